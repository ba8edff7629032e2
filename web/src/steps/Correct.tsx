import { toggleGallery } from "../keys.ts";
import { KeyButton, Section, StepButton } from "../parts/controls.tsx";
import { state } from "../server/state.ts";
import { isGalleryOpen } from "../work/place.ts";
import { Classes } from "./Classes.tsx";
import { Totals } from "./Totals.tsx";

export function Correct() {
  return (
    <>
      <Totals />
      {state.value.count ? (
        <Section title="Correct what is plainly wrong">
          <p>
            <b>Click</b> to add or select, <b>right-click</b> to delete, and <b>Shift+drag</b> around many.
            Drag what is selected to move it. The audit allows for the errors that you leave.
          </p>
          <KeyButton class="wide" hotkey="G" aria-pressed={isGalleryOpen.value} onClick={toggleGallery}>
            Check doubtful objects
          </KeyButton>
          <StepButton to="audit">Next: audit</StepButton>
        </Section>
      ) : (
        <NeedsCount purpose="Correcting is quickest once everything is counted. Edits that you make now are kept too." />
      )}
      <Classes />
    </>
  );
}

export function NeedsCount({ purpose }: { purpose: string }) {
  return (
    <Section title="Count first">
      <p>{purpose}</p>
      <StepButton to="count">Go to the count</StepButton>
    </Section>
  );
}
