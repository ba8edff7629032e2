// Zones, exclusions, squares and quadrats.
import { effect } from "@preact/signals";
import { buffer } from "ol/extent.js";
import Feature from "ol/Feature.js";
import type Geometry from "ol/geom/Geometry.js";
import type LinearRing from "ol/geom/LinearRing.js";
import type MultiPolygon from "ol/geom/MultiPolygon.js";
import { fromExtent } from "ol/geom/Polygon.js";
import VectorLayer from "ol/layer/Vector.js";
import VectorSource from "ol/source/Vector.js";
import { Fill, Stroke, Style, Text } from "ol/style.js";
import { flipBox, onMap } from "../geometry.ts";
import type { Zone } from "../server/types.ts";
import { quadrat, quadrats } from "../work/auditing.ts";
import { imageIndex, step } from "../work/place.ts";
import { selectedArea } from "../work/selection.ts";
import { shapes } from "../work/shapes.ts";
import { square } from "../work/teaching.ts";
import { map, wholeImage } from "./map.ts";

const SHADE = new Style({ fill: new Fill({ color: "rgb(10 16 24 / 0.4)" }) });

export const zoneSource = new VectorSource<Feature<MultiPolygon>>();

/** A line with a dark edge, which shows on any ground. */
export function edged(color: string, width: number, lineDash?: number[]): Style[] {
  return [
    new Style({ stroke: new Stroke({ color: "rgb(0 0 0 / 0.6)", width: width + 2 }) }),
    new Style({ stroke: new Stroke({ color, width, lineDash }) }),
  ];
}

export function showShapes(): void {
  const frames = new VectorSource();
  for (const source of [zoneSource, frames])
    map.addLayer(new VectorLayer({ source, updateWhileAnimating: true }));

  effect(() => {
    zoneSource.clear();
    zoneSource.addFeatures(shapes.value.zones.map(zoneFeature));
  });

  effect(() => {
    const isHere = ({ image }: { image: number }) => image === imageIndex.value;
    const checked = step.value === "teach" ? shapes.value.squares.filter((each) => each.checked) : [];
    const finished = quadrat.value ? [] : quadrats.value.filter(isHere);
    frames.clear();
    frames.addFeatures([
      ...checked.map(({ box }) => styled(fromExtent(flipBox(box)), edged("white", 1, [4, 4]))),
      ...finished.map(({ polygons }) => styled(onMap(polygons), edged("white", 1.5))),
    ]);
    if (square.value && isHere(square.value)) {
      const ring = fromExtent(flipBox(square.value.box));
      frames.addFeatures(spotlight(ring, ring.getLinearRings()));
    }
    if (quadrat.value && isHere(quadrat.value)) {
      const area = onMap(quadrat.value.polygons);
      frames.addFeatures(
        spotlight(
          area,
          area.getPolygons().flatMap((part) => part.getLinearRing(0) ?? []),
        ),
      );
    }
    if (selectedArea.value)
      frames.addFeature(styled(onMap([[selectedArea.value]]), edged("white", 2, [6, 5])));
  });
}

/** An outline, with the ground around it in shade. */
function spotlight(area: Geometry, rings: LinearRing[]): Feature[] {
  const ground = fromExtent(buffer(flipBox(wholeImage()), 1));
  for (const ring of rings) ground.appendLinearRing(ring);
  return [styled(ground, [SHADE]), styled(area, edged("white", 2))];
}

function zoneFeature(zone: Zone): Feature<MultiPolygon> {
  const isExclusion = zone.kind === "exclusion";
  const text = new Text({
    text: zone.name,
    font: "600 13px system-ui, sans-serif",
    fill: new Fill({ color: "white" }),
    stroke: new Stroke({ color: "rgb(0 0 0 / 0.8)", width: 3.5 }),
  });
  const line = isExclusion ? edged("#ffb27a", 2, [8, 6]) : edged("#8fd6ff", 2);
  const feature = styled(onMap(zone.polygons), [
    ...(isExclusion ? [SHADE] : []),
    ...line,
    new Style({ text }),
  ]);
  feature.setId(zone.id);
  return feature;
}

function styled<G extends Geometry>(geometry: G, styles: Style[]): Feature<G> {
  const feature = new Feature<G>(geometry);
  feature.setStyle(styles);
  return feature;
}
