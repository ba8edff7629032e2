// The objects in view, with the user's newest edits laid over what the server last sent.
import { computed } from "@preact/signals";
import { buffer, containsXY } from "ol/extent.js";
import { reach } from "../geometry.ts";
import { edit, editsSince, unsaved } from "../server/edits.ts";
import { fetched } from "../server/fetched.ts";
import { state } from "../server/state.ts";
import type { Box, Click, Edit, Found, Point, View } from "../server/types.ts";
import { areObjectsHidden, imageIndex, step, viewport } from "./place.ts";

type Request = { path: string; image: number; box: Box; preview: boolean; revision: number; model: number };

/** Of the view's width: so much more is fetched on each side, for the next pan. */
const MARGIN = 0.15;
/** On the screen, in pixels. */
export const LEAST_TARGET = 6;

export const isPreview = computed(() => step.value === "teach");

export const inView = fetched<View, Request>(() => {
  if (!viewport.value || step.value === "audit") return null;
  const { image, box: seen } = viewport.value;
  const { images, objects_revision, model } = state.value;
  // Detecting on the fly is costly, so then nothing beyond the view is asked for.
  const isStored = images[image]?.counted && !isPreview.value;
  const box = buffer(seen, 1 + (isStored ? MARGIN * (seen[2] - seen[0]) : 0)).map(Math.round) as Box;
  const path = `images/${image}/objects?box=${box.join()}${isPreview.value ? "&preview=1" : ""}`;
  return {
    path,
    image,
    box,
    preview: isPreview.value,
    revision: objects_revision,
    model: model?.number ?? 0,
  };
});

export const view = computed(() => {
  const last = inView.last.value;
  return last?.request.image === imageIndex.value && step.value !== "audit" ? last.answer : null;
});

export const threshold = computed(() => {
  const stored = state.value.threshold;
  const newest = unsaved.value.findLast((each) => each.op === "threshold");
  return (newest ? (newest.value ?? stored?.suggested) : stored?.value) ?? 0;
});

/** Until then a mark is only a point, since a guessed outline could cover its neighbours. */
export const isSizeKnown = computed(() => state.value.model !== null);

const rows = computed(() => {
  const all = rowsOf(view.value);
  return isSizeKnown.value ? all : all.map((object) => ({ ...object, length: 0, width: 0 }));
});

const recent = computed(() => editsSince("objects_revision", view.value?.objects_revision ?? Infinity));

export const shown = computed(() => {
  const above = rows.value.filter(passesThreshold);
  return recent.value.reduce(withEdit, above);
});

/** Marks that have no ellipse yet. */
export const freshMarks = computed<Click[]>(() =>
  recent.value.flatMap((each) =>
    each.op === "add" && each.image === imageIndex.value
      ? each.points.map(([x, y]) => ({ x, y, class: each.class }))
      : [],
  ),
);

export const countInView = computed(() => {
  const box = viewport.value?.box;
  return box ? shown.value.filter(({ x, y, outside }) => !outside && containsXY(box, x, y)).length : 0;
});

export function rowsOf(answer: View | null): Found[] {
  const columns = Object.entries(answer?.objects ?? {});
  return (answer?.objects?.id ?? []).map((_, row) => {
    const object: Record<string, number | undefined> = {};
    for (const [name, values] of columns) object[name] = values[row];
    return object as Found;
  });
}

export function passesThreshold({ status, confidence }: Found): boolean {
  return status > 0 || confidence >= threshold.value;
}

export function objectAt(point: Point): Found | null {
  if (areObjectsHidden.peek()) return null;
  const least = LEAST_TARGET * (viewport.peek()?.scale ?? 1);
  let [nearest, leastReach]: [Found | null, number] = [null, 1];
  for (const object of shown.peek()) {
    if (Math.abs(object.x - point[0]) > object.length + least) continue;
    // An added object's outline is a guess, and must not swallow a click on its neighbour.
    const shrink = object.status === 1 ? 2 : 1;
    const itsReach = shrink * reach(object, point, shrink * least);
    if (itsReach < leastReach) [nearest, leastReach] = [object, itsReach];
  }
  return nearest;
}

export function setThreshold(value: number): void {
  const limits = state.peek().threshold;
  if (!limits) return;
  const short = Number(value.toFixed(3));
  void edit({ op: "threshold", value: Math.min(Math.max(short, limits.min), limits.max) });
}

function withEdit(objects: Found[], edit: Edit): Found[] {
  if (!("ids" in edit)) return objects;
  const ids = new Set(edit.ids);
  if (edit.op === "delete") return objects.filter(({ id }) => !ids.has(id));
  return objects.map((object) => {
    if (!ids.has(object.id)) return object;
    const change =
      edit.op === "move"
        ? { x: object.x + edit.dx, y: object.y + edit.dy }
        : { class: edit.class ?? object.class };
    return { ...object, ...change, status: 2 };
  });
}
