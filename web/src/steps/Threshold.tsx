import { edit } from "../server/edits.ts";
import { state } from "../server/state.ts";
import { setThreshold, threshold } from "../work/objects.ts";

export function Threshold() {
  const limits = state.value.threshold;
  if (!limits) return null;
  return (
    <div class="threshold">
      <div class="row">
        <label htmlFor="threshold">Threshold</label>
        <span class="grow">{threshold.value.toFixed(2)}</span>
        {threshold.value !== limits.suggested && (
          <button class="link" onClick={() => edit({ op: "threshold", value: null })}>
            Back to {limits.suggested.toFixed(2)}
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
