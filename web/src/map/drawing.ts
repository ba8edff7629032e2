// The tools that draw an outline: the lasso, a square of one's own, zones and exclusions.
import { effect, signal } from "@preact/signals";
import { getWidth, getHeight } from "ol/extent.js";
import { always, never, primaryAction, shiftKeyOnly } from "ol/events/condition.js";
import type MultiPolygon from "ol/geom/MultiPolygon.js";
import type Polygon from "ol/geom/Polygon.js";
import Draw, { createBox, type Options } from "ol/interaction/Draw.js";
import type Interaction from "ol/interaction/Interaction.js";
import Modify from "ol/interaction/Modify.js";
import { Circle, Fill, Stroke, Style } from "ol/style.js";
import { flip, flipBox, onMap, outlineOf } from "../geometry.ts";
import { edit } from "../server/edits.ts";
import { say } from "../server/messages.ts";
import type { Point } from "../server/types.ts";
import { imageIndex, isEditing, tool, type Tool } from "../work/place.ts";
import { selectWithin } from "../work/selection.ts";
import { shapes } from "../work/shapes.ts";
import { map } from "./map.ts";
import { edged, zoneSource } from "./shapeLayer.ts";

const CORNER = new Style({
  image: new Circle({
    radius: 5,
    fill: new Fill({ color: "white" }),
    stroke: new Stroke({ color: "black" }),
  }),
});
/** On the screen, in pixels. Anything smaller was a slip. */
const LEAST_SIDE = 8;

/** The outline that is being drawn. */
export const sketch = signal<Draw | null>(null);
let current: Interaction | null = null;

export function offerDrawing(): void {
  effect(() => {
    const interaction = interactionOf(tool.value, imageIndex.value, isEditing.value);
    if (!interaction) return;
    map.addInteraction((current = interaction));
    return () => {
      map.removeInteraction(interaction);
      current = sketch.value = null;
    };
  });
}

/** For the keyboard. */
export function addCorner(point: Point): void {
  if (current instanceof Draw) current.appendCoordinates([flip(point)]);
}

function interactionOf(held: Tool, image: number, canSelect: boolean): Interaction | null {
  const lasso = (polygon: Polygon) => selectWithin(outlineOf(polygon));
  switch (held) {
    case "mark":
    case "erase":
      return canSelect ? drawing({ condition: never, freehandCondition: shiftKeyOnly }, lasso) : null;
    case "lasso":
      return drawing({ freehand: true }, (polygon) => {
        lasso(polygon);
        tool.value = "mark";
      });
    case "square":
      return drawing(
        { type: "Circle", freehandCondition: always, geometryFunction: createBox() },
        (polygon) => {
          void edit({ op: "draw_square", image, box: flipBox(polygon.getExtent()) });
          tool.value = "mark";
        },
      );
    case "zone":
    case "exclusion":
      return drawing({ condition: primaryAction, style: [...edged("white", 2), CORNER] }, (polygon) => {
        void edit({ op: "zone", image, kind: held, polygon: outlineOf(polygon) });
        tool.value = "pan";
      });
    case "reshape":
      return reshaping();
    case "pan":
      return null;
  }
}

function drawing(options: Partial<Options>, finish: (polygon: Polygon) => void): Draw {
  const draw = new Draw({ type: "Polygon", style: edged("white", 2, [6, 5]), ...options });
  draw.on("drawstart", () => (sketch.value = draw));
  draw.on(["drawabort", "drawend"], () => (sketch.value = null));
  draw.on("drawend", ({ feature }) => {
    const polygon = feature.getGeometry() as Polygon;
    const side = Math.min(getWidth(polygon.getExtent()), getHeight(polygon.getExtent()));
    // After OpenLayers is done with the event, since finishing may put the tool away.
    if (side / (map.getView().getResolution() ?? 1) >= LEAST_SIDE) queueMicrotask(() => finish(polygon));
  });
  return draw;
}

function reshaping(): Modify {
  const modify = new Modify({ source: zoneSource, style: CORNER });
  modify.on("modifyend", async ({ features }) => {
    for (const feature of features.getArray().slice()) {
      const [part, ...others] = (feature.getGeometry() as MultiPolygon).getPolygons();
      const id = Number(feature.getId());
      const isSimple = part?.getLinearRingCount() === 1 && !others.length;
      if (!isSimple)
        say("A zone with holes or several parts cannot be reshaped here. Change it in a GIS.", "warning");
      if (isSimple && (await edit({ op: "change_zone", id, polygon: outlineOf(part) }))) continue;
      const stored = shapes.peek().zones.find((zone) => zone.id === id);
      if (stored) feature.setGeometry(onMap(stored.polygons));
    }
  });
  return modify;
}
