import { computed, signal } from "@preact/signals";
import { Section, StepButton } from "../parts/controls.tsx";
import { unsaved } from "../server/edits.ts";
import { fetched } from "../server/fetched.ts";
import { state } from "../server/state.ts";
import type { Estimate as Figures, Interval } from "../server/types.ts";
import { counted, whole } from "../words.ts";
import { quadrat } from "../work/auditing.ts";
import { step } from "../work/place.ts";

/** The first quadrats are a random sample too, from this many on. */
const LEAST_QUADRATS = 10;

const isScanned = signal(false);
/** The revision at which the user asked for an estimate before the last quadrat. */
const askedAt = signal<number | null>(null);

const canEstimate = computed(() => {
  const { audit } = state.value;
  return !!audit && audit.done >= Math.min(LEAST_QUADRATS, audit.quadrats);
});

const isWanted = computed(() => {
  const { audit, audit_revision } = state.value;
  if (step.value === "handover") return canEstimate.value;
  const isFinished = audit?.next === null && !quadrat.value && !unsaved.value.length;
  return step.value === "audit" && (isFinished || askedAt.value === audit_revision);
});

const { last, isCurrent, failure } = fetched<Figures>(
  () =>
    isWanted.value
      ? { path: `audit/estimate${isScanned.value ? "?scanned=1" : ""}`, revision: state.value.audit_revision }
      : null,
  { isQuiet: true },
);

export function Estimate() {
  if (!canEstimate.value) return null;
  if (!isWanted.value) {
    return (
      <section>
        <button class="wide" onClick={() => (askedAt.value = state.value.audit_revision)}>
          Estimate from those done
        </button>
      </section>
    );
  }
  const figures = isCurrent.value ? last.value?.answer : null;
  return (
    <Section title="Audited total">
      {failure.value ? (
        <p class="caution" role="alert">
          {failure.value}
        </p>
      ) : figures ? (
        <Headline figures={figures} />
      ) : (
        <p>Estimating…</p>
      )}
      {step.value === "audit" && (
        <>
          {figures && <Details figures={figures} />}
          <label class="check">
            <input
              type="checkbox"
              checked={isScanned.value}
              onChange={() => (isScanned.value = !isScanned.value)}
            />
            I looked over the whole image, and the detector missed no group
          </label>
          <StepButton to="handover" isPrimary={!quadrat.value}>
            Next: hand over
          </StepButton>
        </>
      )}
    </Section>
  );
}

function Headline({ figures }: { figures: Figures }) {
  return (
    <>
      <output class="big" aria-label="Audited total">
        {whole(figures.total)}
      </output>
      <p>
        95% interval{" "}
        <output aria-label="Interval">
          <b>{range(figures)}</b>
        </output>
      </p>
      <p class="faint">
        From {whole(figures.count)} detected, and {counted(figures.quadrats, "quadrat")} counted by you.
      </p>
      {figures.warnings.map((warning) => (
        <p key={warning} class="caution">
          {warning}
        </p>
      ))}
    </>
  );
}

function Details({ figures: { classes = [], zones = [], more_quadrats, method } }: { figures: Figures }) {
  const rows = [
    ...classes.map((each) => ({ ...each, name: each.class })),
    ...zones.map((each) => ({ ...each, name: each.zone })),
  ];
  return (
    <>
      {rows.length > 1 && (
        <table class="figures" aria-label="Audited totals">
          <tbody>
            {rows.map((row, index) => (
              <tr key={index}>
                <th scope="row">{row.name}</th>
                <td>{whole(row.total)}</td>
                <td class="faint">{range(row)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
      {!!more_quadrats && <p>About {whole(more_quadrats)} more quadrats would narrow it to ±5%.</p>}
      <details>
        <summary>The method, for a paper</summary>
        <p>{method}</p>
      </details>
    </>
  );
}

function range({ low, high }: Interval): string {
  return low === null || high === null ? "too few quadrats" : `${whole(low)} to ${whole(high)}`;
}
