import { showWholeImage } from "../map/guide.ts";
import { PLAIN, stretchToView, tone } from "../map/imagery.ts";
import { zoomBy } from "../map/map.ts";
import { areObjectsHidden, step } from "../work/place.ts";
import { KeyButton } from "./controls.tsx";

const SLIDERS = { brightness: "Brightness", contrast: "Contrast", colour: "Colour" };

export function ViewControls() {
  return (
    <div class="float view" role="toolbar" aria-label="View">
      <KeyButton
        hotkey="H"
        aria-pressed={areObjectsHidden.value}
        onClick={() => (areObjectsHidden.value = !areObjectsHidden.value)}
      >
        {step.value === "audit" ? "Hide marks" : "Hide objects"}
      </KeyButton>
      <button popovertarget="tone">Contrast</button>
      <Tone />
      <button aria-label="Zoom out" title="Zoom out (−)" onClick={() => zoomBy(0.5)}>
        −
      </button>
      <button aria-label="Zoom in" title="Zoom in (+)" onClick={() => zoomBy(2)}>
        +
      </button>
      <button title="Show the whole image (W)" onClick={showWholeImage}>
        Whole image
      </button>
    </div>
  );
}

function Tone() {
  return (
    <div id="tone" class="tone" popover="auto">
      {(Object.keys(SLIDERS) as (keyof typeof SLIDERS)[]).map((name) => (
        <label key={name}>
          {SLIDERS[name]}
          {/* In doublings, so that the middle changes nothing. */}
          <input
            type="range"
            min={-2.5}
            max={2.5}
            step={0.05}
            value={Math.log2(tone.value[name])}
            onInput={({ currentTarget }) =>
              (tone.value = { ...tone.value, [name]: 2 ** currentTarget.valueAsNumber })
            }
          />
        </label>
      ))}
      <div class="row">
        <button onClick={stretchToView}>Fit to this view</button>
        <button onClick={() => (tone.value = PLAIN)}>Reset</button>
      </div>
      <p class="faint">This changes only what you see, not the count.</p>
    </div>
  );
}
