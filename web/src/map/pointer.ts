// What a click or a drag on the map does. The keyboard points with a cross in the map's centre.
import { signal } from "@preact/signals";
import { containsCoordinate } from "ol/extent.js";
import Pointer from "ol/interaction/Pointer.js";
import { flip } from "../geometry.ts";
import { edit } from "../server/edits.ts";
import { say } from "../server/messages.ts";
import type { Point } from "../server/types.ts";
import { addClick, clickAt, quadrat, removeClick } from "../work/auditing.ts";
import { freshMarks, isPreview, LEAST_TARGET, objectAt, view } from "../work/objects.ts";
import {
  activeClass,
  areObjectsHidden,
  imageIndex,
  isEditing,
  isTooFar,
  step,
  tool,
  viewport,
} from "../work/place.ts";
import {
  changeSelection,
  dragged,
  hasSelection,
  hovered,
  isSelected,
  moveSelection,
  select,
  selected,
  toggle,
} from "../work/selection.ts";
import { centre, easyScale, map, showPoint, wholeImage } from "./map.ts";

const DOUBLE_CLICK_MS = 300;

export const isKeyboardPointing = signal(false);
let mouse: Point | null = null;
let lastClick = { point: [0, 0] as Point, time: -Infinity };

export function pointedAt(): Point | null {
  return isKeyboardPointing.peek() ? centre() : mouse;
}

export function followPointer(): void {
  map.on("click", ({ coordinate, originalEvent }) => {
    // On a Mac, Ctrl+click is the right click.
    if (originalEvent.ctrlKey) return;
    // The second click of a double click would undo the first.
    if (!map.getView().getAnimating() && !isRepeat(flip(coordinate))) click(flip(coordinate), originalEvent);
  });
  map.on("pointermove", ({ coordinate, dragging }) => {
    mouse = flip(coordinate);
    isKeyboardPointing.value = false;
    if (!dragging) hovered.value = isEditing.peek() && !isTooFar.peek() ? objectAt(mouse) : null;
  });
  map.getViewport()?.addEventListener("pointerleave", () => (mouse = hovered.value = null));
  map.getViewport()?.addEventListener("contextmenu", (event) => {
    event.preventDefault();
    removeAt(flip(map.getEventCoordinate(event)));
  });
  map.addInteraction(dragging());
}

export function click(point: Point, { shiftKey = false, altKey = false } = {}): void {
  const isMarking = isEditing.peek() ? ["mark", "erase"].includes(tool.peek()) : quadrat.peek();
  if (!isMarking) return;
  if (isTooFar.peek() || view.peek()?.density) {
    const closer = Math.min(Math.max(easyScale(), scale() / 8), scale() / 2);
    if (hasSelection.peek()) select([]);
    else showPoint(imageIndex.peek(), point, closer);
  } else if (areObjectsHidden.peek()) {
    areObjectsHidden.value = false;
    say("The objects are shown again, so that none is marked twice. Click once more.");
  } else if (tool.peek() === "erase" || (quadrat.peek() && clickAt(point) && !altKey)) {
    removeAt(point);
  } else if (quadrat.peek()) {
    addClick(point);
  } else {
    const object = altKey ? null : objectAt(point);
    if (object && shiftKey) toggle(object);
    else if (object) select([object]);
    else if (hasSelection.peek()) select([]);
    else if (!shiftKey) addObject(point);
  }
}

export function removeAt(point: Point): void {
  if (isTooFar.peek() || areObjectsHidden.peek()) return;
  if (step.peek() === "audit") {
    const mark = clickAt(point);
    if (mark) removeClick(mark);
  } else if (isEditing.peek()) {
    const object = objectAt(point);
    if (!object) return;
    if (!isSelected(object)) select([object]);
    changeSelection({ action: "delete" });
  }
}

export function moveSelectionToPointer(): void {
  const [objects, to] = [selected.peek(), pointedAt()];
  const mean = (axis: "x" | "y") => objects.reduce((sum, each) => sum + each[axis], 0) / objects.length;
  if (to && objects.length) moveSelection([to[0] - mean("x"), to[1] - mean("y")]);
}

function addObject(point: Point): void {
  const isMarked = freshMarks.peek().some(({ x, y }) => isClose([x, y], point));
  if (isMarked || !containsCoordinate(wholeImage(), point)) return;
  const place = { image: imageIndex.peek(), points: [point] };
  void edit({ op: "add", ...place, class: activeClass.peek().id, preview: isPreview.peek() });
}

function isRepeat(point: Point): boolean {
  const before = lastClick;
  lastClick = { point, time: performance.now() };
  return lastClick.time - before.time < DOUBLE_CLICK_MS && isClose(point, before.point);
}

function isClose([x, y]: Point, [otherX, otherY]: Point): boolean {
  return Math.hypot(x - otherX, y - otherY) < LEAST_TARGET * scale();
}

function scale(): number {
  return viewport.peek()?.scale ?? 1;
}

/** Only selected objects can be dragged, or a pan in a dense colony would move them. */
function dragging(): Pointer {
  let start: Point = [0, 0];
  return new Pointer({
    handleDownEvent({ coordinate, originalEvent }) {
      const object = objectAt((start = flip(coordinate)));
      const isPlain =
        originalEvent instanceof PointerEvent && originalEvent.button === 0 && !originalEvent.shiftKey;
      return isPlain && tool.peek() === "mark" && !!object && isSelected(object);
    },
    handleDragEvent({ coordinate }) {
      const [x, y] = flip(coordinate);
      dragged.value = [x - start[0], y - start[1]];
    },
    handleUpEvent() {
      if (dragged.peek().some(Boolean)) moveSelection(dragged.peek());
      dragged.value = [0, 0];
      return false;
    },
  });
}
