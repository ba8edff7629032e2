import { useSignal } from "@preact/signals";
import { showSubject } from "../map/guide.ts";
import { Dialog, KeyButton, Section } from "../parts/controls.tsx";
import { command } from "../server/edits.ts";
import { isBusyWith, state } from "../server/state.ts";
import type { Quadrat } from "../server/types.ts";
import { finishQuadrat, goBack, position, quadrat, quadrats, revisited } from "../work/auditing.ts";
import { ClassChoice } from "./Classes.tsx";
import { NeedsCount } from "./Correct.tsx";
import { Estimate } from "./Estimate.tsx";

export function Audit() {
  const { audit, count, images } = state.value;
  if (!audit && count?.images !== images.length) {
    return (
      <NeedsCount purpose="An audit checks the finished count of every image, and gives it a 95% interval." />
    );
  }
  if (!audit) {
    return (
      <Section title="How far off is the count?">
        <p>
          Count some small quadrats by eye, with the detections hidden. geoppd then corrects its total, and
          gives the 95% interval that you can publish.
        </p>
        <p class="faint">Finish teaching and correcting first. Most quadrats hold up to about 16 objects.</p>
        <DrawForm isMore={false} label="Draw quadrats" isPrimary />
      </Section>
    );
  }
  return (
    <>
      {quadrat.value && <Counting quadrat={quadrat.value} />}
      <Estimate />
      {!quadrat.value && quadrats.value.length > 0 && (
        <Section title="Narrow the interval">
          <DrawForm isMore label="Add quadrats" />
          <button class="link" onClick={goBack}>
            Look at the quadrats again
          </button>
        </Section>
      )}
      <StartOver />
    </>
  );
}

function Counting({ quadrat: { clicks } }: { quadrat: Quadrat }) {
  const { classes } = state.value;
  return (
    <Section title={`Quadrat ${position.value + 1} of ${quadrats.value.length}`}>
      <progress
        aria-label="Quadrats done"
        max={quadrats.value.length}
        value={quadrats.value.filter(({ done }) => done).length}
      />
      <p>
        Click every object whose <b>centre</b> is inside the white frame. Zoom in to search a large one.
      </p>
      <p>
        <output class="big" aria-label="Marked">
          {clicks.length}
        </output>{" "}
        marked
      </p>
      {classes.length > 1 &&
        classes.map(({ id, name, colour }, index) => (
          <label key={id} class="row">
            <ClassChoice id={id} name={name} />
            <span class="swatch" style={{ background: colour }} />
            <span class="cut grow">{name}</span>
            {clicks.filter((click) => click.class === id).length}
            <kbd>{index + 1}</kbd>
          </label>
        ))}
      <KeyButton class="primary wide" hotkey="Enter" onClick={() => finishQuadrat({ isEmpty: false })}>
        Quadrat done
      </KeyButton>
      <div class="row even">
        <KeyButton hotkey="N" disabled={clicks.length > 0} onClick={() => finishQuadrat({ isEmpty: true })}>
          Empty
        </KeyButton>
        <KeyButton hotkey="B" disabled={position.value === 0} onClick={goBack}>
          Back
        </KeyButton>
        <KeyButton hotkey="F" title="Take the map to the quadrat" onClick={showSubject}>
          Find it
        </KeyButton>
      </div>
    </Section>
  );
}

function DrawForm(props: { isMore: boolean; label: string; isPrimary?: boolean; onDraw?: () => void }) {
  function draw(event: SubmitEvent): void {
    event.preventDefault();
    const typed = new FormData(event.currentTarget as HTMLFormElement).get("quadrats");
    revisited.value = null;
    void command("audit", { quadrats: typed ? Number(typed) : undefined, more: props.isMore });
    props.onDraw?.();
  }

  return (
    <form onSubmit={draw}>
      <label class="row">
        <span class="grow">Number of quadrats</span>
        <input name="quadrats" type="number" min="10" placeholder="auto" />
      </label>
      <button class={props.isPrimary ? "primary wide" : "wide"} disabled={isBusyWith("audit", "count")}>
        {props.label}
      </button>
    </form>
  );
}

function StartOver() {
  const isAsking = useSignal(false);
  const close = () => (isAsking.value = false);
  return (
    <section>
      <button class="link" onClick={() => (isAsking.value = true)}>
        Start a new audit…
      </button>
      {isAsking.value && (
        <Dialog title="Start a new audit?" close={close}>
          <p>
            These quadrats and your counts of them are set aside, and no longer used. Do this after a new
            count, and not because you dislike the result: that would bias it.
          </p>
          <DrawForm isMore={false} label="Set them aside, and draw new ones" isPrimary onDraw={close} />
        </Dialog>
      )}
    </section>
  );
}
