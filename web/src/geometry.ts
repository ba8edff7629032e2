// Between the image's pixels, with y down, and OpenLayers' coordinates, with y up.
import type { Coordinate } from "ol/coordinate.js";
import type { Extent } from "ol/extent.js";
import MultiPolygon from "ol/geom/MultiPolygon.js";
import type Polygon from "ol/geom/Polygon.js";
import type { Box, Ellipse, Point, Polygons } from "./server/types.ts";

/** Serves both ways, as does `flipBox`. */
export function flip([x = 0, y = 0]: Coordinate): Point {
  return [x, -y];
}

export function flipBox([left = 0, low = 0, right = 0, high = 0]: Extent): Box {
  return [left, -high, right, -low];
}

export function onMap(polygons: Polygons): MultiPolygon {
  return new MultiPolygon(polygons.map((rings) => rings.map((ring) => ring.map(flip))));
}

export function outlineOf(polygon: Polygon): Point[] {
  return polygon.getCoordinates()[0]?.map(flip) ?? [];
}

export function radians(degrees: number): number {
  return (degrees * Math.PI) / 180;
}

/** How far a point is from an ellipse's centre: 1 on its outline. No half axis counts as less than `least`. */
export function reach({ x, y, length, width, angle }: Ellipse, [px, py]: Point, least: number): number {
  const [cos, sin] = [Math.cos(radians(angle)), Math.sin(radians(angle))];
  const along = (px - x) * cos + (py - y) * sin;
  const across = (py - y) * cos - (px - x) * sin;
  return Math.hypot(along / Math.max(length / 2, least), across / Math.max(width / 2, least));
}
