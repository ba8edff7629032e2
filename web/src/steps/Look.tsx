import { openImage } from "../map/map.ts";
import { Section, StepButton } from "../parts/controls.tsx";
import { state } from "../server/state.ts";
import { distance, whole } from "../words.ts";
import { image, imageIndex } from "../work/place.ts";
import { Totals } from "./Totals.tsx";

export function Look() {
  const { images, count } = state.value;
  const { name, width, height, pixel_size_m, crs } = image.value;
  return (
    <>
      <Section title="Look around">
        <p>
          Drag to pan, and scroll to zoom. If the objects are hard to see, try Contrast, at the top of the
          map.
        </p>
        <dl>
          <dt>Image</dt>
          <dd>{name}</dd>
          <dt>Pixels</dt>
          <dd>
            {whole(width)} × {whole(height)}
            {pixel_size_m && `, each ${distance(pixel_size_m, "m")}`}
          </dd>
          <dt>Placed in</dt>
          <dd>{crs ?? "Nothing: a plain image"}</dd>
        </dl>
        {count ? (
          <StepButton to="correct">Next: correct</StepButton>
        ) : (
          <StepButton to="teach">Next: teach</StepButton>
        )}
      </Section>
      <Totals />
      {images.length > 1 && (
        <Section title={`${whole(images.length)} images`}>
          <div class="images">
            {images.map((each, index) => (
              <button
                key={index}
                class="quiet"
                aria-current={index === imageIndex.value}
                onClick={() => openImage(index)}
              >
                <span class="cut grow">{each.name}</span>
                {each.count !== null && <span>{whole(each.count)}</span>}
              </button>
            ))}
          </div>
        </Section>
      )}
    </>
  );
}
