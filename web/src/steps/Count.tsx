import { Section, StepButton } from "../parts/controls.tsx";
import { command } from "../server/edits.ts";
import { isBusyWith, state } from "../server/state.ts";
import { whole } from "../words.ts";
import { imageIndex } from "../work/place.ts";
import { Totals } from "./Totals.tsx";
import { Zones } from "./Zones.tsx";

export function Count() {
  const { model, count, images } = state.value;
  const isDone = count && !count.stale && count.images === images.length;
  const isCounting = isBusyWith("count");
  const everything = images.length > 1 ? `Count all ${whole(images.length)} images` : "Count the whole image";
  return (
    <>
      <Totals />
      {model ? (
        <Section title={isCounting ? "Counting…" : isDone ? "Counted" : "Count"}>
          {!count && (
            <p>
              Run the detector everywhere. Your marks and corrections are kept, and you can work on while it
              runs.
            </p>
          )}
          {isDone && !isCounting && <StepButton to="correct">Next: correct</StepButton>}
          <button
            class={isDone ? "wide" : "primary wide"}
            disabled={isCounting}
            onClick={() => command("count")}
          >
            {count?.images === images.length ? "Count again" : everything}
          </button>
          {images.length > 1 && (
            <button
              class="wide"
              disabled={isCounting}
              onClick={() => command("count", { images: [imageIndex.value] })}
            >
              Count only this image
            </button>
          )}
        </Section>
      ) : (
        <Section title={count ? "To count again" : "Nothing to count yet"}>
          <p>geoppd must first know what to look for. Three clicks are enough to start.</p>
          <StepButton to="teach">Mark a few animals</StepButton>
        </Section>
      )}
      <Zones />
    </>
  );
}
