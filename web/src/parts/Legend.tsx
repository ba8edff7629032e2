// The scale bar, and what the drawing over the image means.
import { liveViewport } from "../map/map.ts";
import { mostInCell, RAMP_CSS } from "../map/paint.ts";
import { state } from "../server/state.ts";
import type { Density } from "../server/types.ts";
import { distance, whole } from "../words.ts";
import { countInView, view } from "../work/objects.ts";
import { areObjectsHidden, image } from "../work/place.ts";

const LONGEST_BAR = 120;

export function Legend() {
  const { density, objects, too_wide } = (!areObjectsHidden.value && view.value) || {};
  return (
    <div class="float legend">
      {density && <DensityKey density={density} />}
      {objects && !too_wide && state.value.model && (
        <output aria-label="Objects in view" aria-live="off">
          {whole(countInView.value)} in view
        </output>
      )}
      <ScaleBar />
    </div>
  );
}

function onGround(pixels: number): [number, "m" | "px"] {
  const metres = image.value.pixel_size_m;
  return metres ? [pixels * metres, "m"] : [pixels, "px"];
}

function ScaleBar() {
  const [most, unit] = onGround(LONGEST_BAR * (liveViewport.value?.scale ?? 1));
  const power = 10 ** Math.floor(Math.log10(most));
  const length = power * ([5, 2].find((factor) => factor * power <= most) ?? 1);
  return (
    <figure class="scale" aria-label="Scale" style={{ width: `${(LONGEST_BAR * length) / most}px` }}>
      {distance(length, unit)}
    </figure>
  );
}

function DensityKey({ density }: { density: Density }) {
  return (
    <figure aria-label="Density">
      <div class="ramp" style={{ background: RAMP_CSS }} />0 to {whole(mostInCell(density))} in a cell
      <br />
      of {distance(...onGround(density.cell))}
    </figure>
  );
}
