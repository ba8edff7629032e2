import { edit } from "../server/edits.ts";
import { state } from "../server/state.ts";
import { setThreshold, threshold } from "../work/objects.ts";

export function Threshold() {
  const limits = state.value.threshold;
  if (!limits) return null;
  const shift = threshold.value - limits.suggested;
  return (
    <div class="threshold">
      <div class="row">
        <label htmlFor="threshold">Threshold</label>
        <span class="grow faint">{shift === 0 ? "as suggested" : shift > 0 ? "stricter" : "looser"}</span>
        {shift !== 0 && (
          <button class="link" onClick={() => edit({ op: "threshold", value: null })}>
            Back to the suggested
          </button>
        )}
      </div>
      <div class="row faint">
        more
        <input
          id="threshold"
          class="grow"
          type="range"
          min={limits.min}
          max={limits.max}
          step="any"
          value={threshold.value}
          onInput={({ currentTarget }) => setThreshold(currentTarget.valueAsNumber)}
        />
        fewer
      </div>
    </div>
  );
}
