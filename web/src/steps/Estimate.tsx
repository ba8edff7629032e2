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
  () => (isWanted.value ? { path: "audit/estimate", revision: state.value.audit_revision } : null),
  { isQuiet: true },
);

export function Estimate() {
  return (
    <>
      {state.value.audit?.stale && (
        <section>
          <p class="caution">
            The objects have changed since the quadrats were drawn. The audit corrects the count as it was
            then.
          </p>
        </section>
      )}
      {canEstimate.value && <Result />}
    </>
  );
}

function Result() {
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

function Details({ figures }: { figures: Figures }) {
  const { classes = [], zones = [], high, high_if_scanned, more_quadrats, method } = figures;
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
      {high && high_if_scanned && whole(high_if_scanned) !== whole(high) ? (
        <p class="faint">
          The upper limit allows for a group that the detector missed whole. If you have looked over the image
          and found none, it is {whole(high_if_scanned)}.
        </p>
      ) : null}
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
