import { showSubject } from "../map/guide.ts";
import { KeyButton, Section, StepButton } from "../parts/controls.tsx";
import { command } from "../server/edits.ts";
import { isBusyWith, state } from "../server/state.ts";
import type { Square } from "../server/types.ts";
import { counted } from "../words.ts";
import { canJudge, isJudged, judge, square } from "../work/teaching.ts";
import { Accuracy } from "./Accuracy.tsx";
import { Classes } from "./Classes.tsx";
import { Size } from "./Size.tsx";

const FIRST_MARKS = 3;
const GOOD_START = 50;
const REASONS: Record<Square["reason"], string> = {
  first: "This is the ground around your first marks.",
  uncertain: "The detector is unsure here.",
  unlike: "This ground is unlike any that you checked.",
  random: "This one is by chance, as a check.",
  drawn: "You drew this one.",
};

export function Teach() {
  const { model } = state.value;
  return (
    <>
      {square.value ? <Question square={square.value} /> : model ? <NoSquare /> : <FirstMarks />}
      {!model && <Size />}
      <Classes />
      {model && (
        <Section title="How good is it?">
          <Accuracy model={model} />
          <StepButton to="count" isPrimary={false}>
            Next: count
          </StepButton>
        </Section>
      )}
      {model && <Size />}
    </>
  );
}

function FirstMarks() {
  const { marks } = state.value;
  return (
    <Section title="Click three animals">
      <p>
        Or nests, or trees: whatever you count. Scroll to zoom in on some, and click the middle of three
        typical ones, near each other.
      </p>
      <div class="row">
        {Array.from({ length: FIRST_MARKS }, (_, index) => (
          <span key={index} class={index < marks ? "pip done" : "pip"} />
        ))}
        <output aria-label="Marks">
          {marks < FIRST_MARKS
            ? `${marks} of ${FIRST_MARKS}`
            : isBusyWith("size")
              ? "Measuring…"
              : "Mark a few more, or give the size below."}
        </output>
      </div>
      <p class="faint">
        That gives geoppd their size. It then shows what it finds, and learns from your corrections.
      </p>
    </Section>
  );
}

function Question({ square }: { square: Square }) {
  return (
    <Section title={`Make square ${state.value.squares.checked + 1} right`}>
      <p>
        Inside the white frame, <b>click</b> each object that has no ellipse, and <b>right-click</b> each
        ellipse that is wrong.
      </p>
      <KeyButton
        class="primary wide"
        hotkey="Enter"
        disabled={!canJudge.value}
        onClick={() => judge("confirm")}
      >
        Confirm square
      </KeyButton>
      <div class="row even">
        <KeyButton
          hotkey="N"
          disabled={!canJudge.value}
          title="There is no object in the square"
          onClick={() => judge("empty")}
        >
          Empty
        </KeyButton>
        <KeyButton
          hotkey="S"
          disabled={isJudged.value}
          title="It is too hard to tell"
          onClick={() => judge("skip")}
        >
          Skip
        </KeyButton>
        <KeyButton hotkey="F" title="Take the map to the square" onClick={showSubject}>
          Find it
        </KeyButton>
      </div>
      <p class="faint">
        {REASONS[square.reason]} You have given it {counted(state.value.marks, "object")}
        {state.value.marks < GOOD_START && `; about ${GOOD_START} make a good start`}.
      </p>
    </Section>
  );
}

function NoSquare() {
  if (isBusyWith("size", "learn", "propose")) {
    return (
      <Section title="Choosing the next square…">
        <p>Meanwhile, you can correct any object on the map.</p>
      </Section>
    );
  }
  return (
    <Section title="Teach it more">
      <p>
        geoppd learns from your corrections, and then leads you through the small squares that would teach it
        most.
      </p>
      <button class="primary wide" onClick={() => command("learn")}>
        Learn, and show me a square
      </button>
    </Section>
  );
}
