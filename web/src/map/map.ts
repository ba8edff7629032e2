// The map and its camera.
import { batch, signal } from "@preact/signals";
import { getCenter, intersects } from "ol/extent.js";
import DragPan from "ol/interaction/DragPan.js";
import MouseWheelZoom from "ol/interaction/MouseWheelZoom.js";
import PinchZoom from "ol/interaction/PinchZoom.js";
import Map from "ol/Map.js";
import Projection from "ol/proj/Projection.js";
import View from "ol/View.js";
import { flip, flipBox } from "../geometry.ts";
import { state } from "../server/state.ts";
import type { Box, Point } from "../server/types.ts";
import { image, imageIndex, viewport, type Viewport } from "../work/place.ts";

const CLOSEST_SCALE = 1 / 32;
const GLIDE_MS = matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : 200;
/** On the screen, in pixels: the size at which an object is easy to judge. */
const EASY_SIZE = 24;
/** Around a whole image, clear of the toolbars. */
const CLEAR = [52, 12, 12, 12];

export const projection = new Projection({ code: "pixels", units: "pixels" });

export const map = new Map({
  controls: [],
  interactions: [new DragPan(), new PinchZoom(), new MouseWheelZoom()],
  // A click that slips a little is still a click.
  moveTolerance: 4,
  // Of a browser's six connections to the server, some must stay free for edits.
  maxTilesLoading: 3,
});

/** Unlike `viewport`, this follows every frame. */
export const liveViewport = signal<Viewport | null>(null);
export const isMoving = signal(false);

map.on("movestart", () => (isMoving.value = true));
map.on("postrender", () => {
  const now = currentViewport();
  if (String(now.box) !== String(liveViewport.peek()?.box)) liveViewport.value = now;
});
map.on("moveend", rest);

export function focusMap(): void {
  map.getTargetElement()?.focus();
}

export function wholeImage(): Box {
  return [0, 0, image.peek().width, image.peek().height];
}

export function openImage(index: number): void {
  const opened = state.peek().images[index];
  if (!opened) return;
  const extent = flipBox([0, 0, opened.width, opened.height]);
  const maxResolution = Math.max(opened.width, opened.height) / 200;
  const view = new View({
    projection,
    extent,
    constrainOnlyCenter: true,
    maxResolution,
    minResolution: CLOSEST_SCALE,
  });
  map.setView(view);
  view.fit(extent, { padding: CLEAR });
  batch(() => {
    imageIndex.value = index;
    rest();
  });
}

/** Shows a box, gliding there if it is in sight. With `hasContext`, the ground around it shows too. */
export function showBox(index: number, box: Box, { hasContext = true } = {}): void {
  const isNear = index === imageIndex.peek() && intersects(box, currentViewport().box);
  const duration = isNear ? 2 * GLIDE_MS : 0;
  // Small objects turn to blur if they fill the screen.
  const closest = Math.min(easyScale() * 0.6, 1 / 3);
  const fit = hasContext ? { padding: [64, 64, 64, 64], minResolution: closest } : { padding: CLEAR };
  batch(() => {
    if (index !== imageIndex.peek()) openImage(index);
    isMoving.value = true;
    map.getView().fit(flipBox(box), { ...fit, duration, callback: rest });
    if (!duration) rest();
  });
}

export function showPoint(index: number, point: Point, scale?: number): void {
  batch(() => {
    if (index !== imageIndex.peek()) openImage(index);
    map.getView().cancelAnimations();
    if (scale) map.getView().setResolution(scale);
    map.getView().setCenter(flip(point));
    rest();
  });
}

export function easyScale(): number {
  const size = state.peek().object_px;
  return size ? size / EASY_SIZE : 1;
}

export function zoomBy(factor: number): void {
  const view = map.getView();
  view.animate({
    resolution: view.getConstrainedResolution(currentViewport().scale / factor),
    duration: GLIDE_MS,
  });
}

/** In pixels of the screen. */
export function panBy([right, down]: Point): void {
  const { scale } = currentViewport();
  map.getView().adjustCenter(flip([right * scale, down * scale]));
}

export function centre(): Point {
  return getCenter(currentViewport().box) as Point;
}

function rest(): void {
  batch(() => {
    viewport.value = liveViewport.value = currentViewport();
    isMoving.value = false;
  });
}

function currentViewport(): Viewport {
  const view = map.getView();
  const box = flipBox(view.isDef() ? view.calculateExtent() : []);
  return { image: imageIndex.peek(), box, scale: view.getResolution() ?? 1 };
}
