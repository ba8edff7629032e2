import { computed, signal } from "@preact/signals";
import { flip, onMap } from "../geometry.ts";
import { edit } from "../server/edits.ts";
import { say } from "../server/messages.ts";
import { state } from "../server/state.ts";
import type { Change, Found, Point } from "../server/types.ts";
import { isPreview, shown, threshold, view } from "./objects.ts";
import { areObjectsHidden, chosenClass, imageIndex, step } from "./place.ts";

export const selected = signal<Found[]>([]);
/** A lasso around density, whose objects only the server knows. */
export const selectedArea = signal<Point[] | null>(null);
export const hasSelection = computed(() => selected.value.length > 0 || selectedArea.value !== null);
export const hovered = signal<Found | null>(null);
/** How far the selection is being dragged. */
export const dragged = signal<Point>([0, 0]);

// What is selected must be what the user sees.
const previewedModel = computed(() => isPreview.value && state.value.model?.number);
for (const sight of [step, imageIndex, threshold, areObjectsHidden, previewedModel])
  sight.subscribe(() => select([]));

export function select(objects: Found[]): void {
  selected.value = objects;
  selectedArea.value = null;
  hovered.value = null;
}

export function isSelected(object: Found): boolean {
  return selected.peek().some(({ id }) => id === object.id);
}

export function toggle(object: Found): void {
  const others = selected.peek().filter(({ id }) => id !== object.id);
  select(isSelected(object) ? others : [...others, object]);
}

export function selectWithin(outline: Point[]): void {
  const area = onMap([[outline]]);
  areObjectsHidden.value = false;
  select(shown.peek().filter(({ x, y }) => area.intersectsCoordinate(flip([x, y]))));
  if (view.peek()?.density) selectedArea.value = outline;
  else if (!hasSelection.peek()) say("There is no object in that outline.");
}

export function changeSelection(change: Change): void {
  const { action, ...rest } = change;
  const polygon = selectedArea.peek();
  if (polygon)
    void edit({ op: "lasso", image: imageIndex.peek(), polygon, preview: isPreview.peek(), ...change });
  else if (hasSelection.peek()) void edit({ op: action, ids: selectedIds(), ...rest });
  select([]);
}

export function moveSelection([dx, dy]: Point): void {
  if (selected.peek().length) void edit({ op: "move", ids: selectedIds(), dx, dy });
  select([]);
}

/** Gives the selection this class or, with none, the marks to come. */
export function chooseClass(id: number): void {
  if (hasSelection.peek()) changeSelection({ action: "reclassify", class: id });
  else chosenClass.value = id;
}

function selectedIds(): number[] {
  return selected.peek().map(({ id }) => id);
}
