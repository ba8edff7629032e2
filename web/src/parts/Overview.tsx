import { TILE_SIDE, tileUrl } from "../map/imagery.ts";
import { liveViewport, showPoint } from "../map/map.ts";
import { image, imageIndex } from "../work/place.ts";

const SIDE = 132;

/** The whole image, small, with the view on it. A click or a drag goes there. */
export function Overview() {
  const { width, height, levels } = image.value;
  const shrink = SIDE / Math.max(width, height);
  const [left = 0, top = 0, right = 0, bottom = 0] = liveViewport.value?.box ?? [];
  const px = (length: number) => `${length * shrink}px`;

  function go({ buttons, offsetX, offsetY }: PointerEvent): void {
    if (buttons === 1) showPoint(imageIndex.value, [offsetX / shrink, offsetY / shrink]);
  }

  return (
    <figure
      class="float overview"
      aria-label="Overview"
      style={{ width: px(width), height: px(height) }}
      onPointerDown={go}
      onPointerMove={go}
    >
      <img src={tileUrl(levels - 1, 0, 0)} alt="" style={{ width: px(TILE_SIDE * 2 ** (levels - 1)) }} />
      <div
        style={{
          left: px((left + right) / 2),
          top: px((top + bottom) / 2),
          width: px(right - left),
          height: px(bottom - top),
        }}
      />
    </figure>
  );
}
