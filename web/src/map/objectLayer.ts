// Objects are painted once to a picture, which a pan only shifts. So panning costs the same for any number of them.
import { computed } from "@preact/signals";
import { buffer, containsXY } from "ol/extent.js";
import ImageLayer from "ol/layer/Image.js";
import ImageCanvas from "ol/source/ImageCanvas.js";
import { flipBox } from "../geometry.ts";
import { state } from "../server/state.ts";
import type { Class } from "../server/types.ts";
import { quadrat } from "../work/auditing.ts";
import { freshMarks, isSizeKnown, shown, view } from "../work/objects.ts";
import { areObjectsHidden, imageIndex } from "../work/place.ts";
import { dragged, selected } from "../work/selection.ts";
import { map, projection } from "./map.ts";
import { paintDensity, paintMarks, paintObjects, paintSelection, type Sheet } from "./paint.ts";

// As text, so that a new state with the same classes paints nothing.
const classesAsText = computed(() => JSON.stringify(state.value.classes));

const scene = computed(() => {
  const [dx, dy] = dragged.value;
  const points = isSizeKnown.value ? [] : shown.value;
  return {
    classes: JSON.parse(classesAsText.value) as Class[],
    density: view.value?.density,
    objects: isSizeKnown.value ? shown.value : [],
    marks:
      quadrat.value?.image === imageIndex.value ? quadrat.value.clicks : [...points, ...freshMarks.value],
    selection: selected.value.map((each) => ({ ...each, x: each.x + dx, y: each.y + dy })),
  };
});

export function showObjects(): void {
  const canvas = document.createElement("canvas");
  const source = new ImageCanvas({
    projection,
    ratio: 1.3,
    canvasFunction(extent, scale, pixelRatio, [width = 0, height = 0]) {
      Object.assign(canvas, { width, height });
      const context = canvas.getContext("2d")!;
      context.scale(pixelRatio, pixelRatio);
      const box = flipBox(extent);
      const sheet: Sheet = { context, scale, place: (x, y) => [(x - box[0]) / scale, (y - box[1]) / scale] };
      const { classes, density, objects, marks, selection } = scene.peek();
      const near = buffer(box, state.peek().object_px ?? 0);
      if (density) paintDensity(sheet, density);
      paintObjects(
        sheet,
        objects.filter(({ x, y }) => containsXY(near, x, y)),
        classes,
      );
      paintMarks(sheet, marks, classes);
      paintSelection(sheet, selection);
      return canvas;
    },
  });
  const layer = new ImageLayer({ source, className: "objects" });
  map.addLayer(layer);
  scene.subscribe(() => source.changed());
  areObjectsHidden.subscribe((isHidden) => layer.setVisible(!isHidden));
}
