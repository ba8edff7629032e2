// Every key, once: this table both acts and fills the help sheet.
import { addCorner, sketch } from "./map/drawing.ts";
import { showSubject, showWholeImage } from "./map/guide.ts";
import { centre, focusMap, openImage, panBy, zoomBy } from "./map/map.ts";
import { click, isKeyboardPointing, moveSelectionToPointer, pointedAt, removeAt } from "./map/pointer.ts";
import { edit, unsaved } from "./server/edits.ts";
import { state } from "./server/state.ts";
import { finishQuadrat, goBack } from "./work/auditing.ts";
import { saveVerdicts } from "./work/gallery.ts";
import { setThreshold, threshold } from "./work/objects.ts";
import {
  areObjectsHidden,
  goToStep,
  imageIndex,
  isEditing,
  isGalleryOpen,
  isHelpOpen,
  step,
  STEP_ORDER,
  tool,
  TOOLS_OF,
  type Tool,
} from "./work/place.ts";
import { changeSelection, chooseClass, hasSelection, select } from "./work/selection.ts";
import { judge } from "./work/teaching.ts";

type Shortcut = {
  /** As `nameOf` writes them. */
  keys: string[];
  shown: string;
  does: string;
  run: (key: string, event: KeyboardEvent) => unknown;
  repeats?: boolean;
};

export const TOOL_KEYS: Partial<Record<Tool, string>> = { mark: "a", erase: "e", lasso: "l", zone: "z" };
const ARROWS: Record<string, [number, number]> = {
  arrowleft: [-1, 0],
  arrowright: [1, 0],
  arrowup: [0, -1],
  arrowdown: [0, 1],
};

export const SHORTCUTS: Record<string, Shortcut[]> = {
  Look: [
    {
      keys: ["h"],
      shown: "H",
      does: "Hide or show the objects",
      run: () => (areObjectsHidden.value = !areObjectsHidden.peek()),
    },
    {
      keys: ["+", "=", "-"],
      shown: "+ −",
      does: "Zoom in, out",
      run: (key) => zoomBy(key === "-" ? 0.5 : 2),
    },
    { keys: Object.keys(ARROWS), shown: "Arrows", does: "Pan; finely with Shift", run: pan, repeats: true },
    { keys: ["f"], shown: "F", does: "Go to the square or quadrat", run: showSubject },
    { keys: ["w"], shown: "W", does: "Show the whole image", run: showWholeImage },
    {
      keys: ["[", "]"],
      shown: "[ ]",
      does: "Lower, raise the threshold",
      run: nudgeThreshold,
      repeats: true,
    },
    {
      keys: ["pageup", "pagedown"],
      shown: "PgUp PgDn",
      does: "Previous, next image",
      run: (key) => openImage(imageIndex.peek() + (key === "pageup" ? -1 : 1)),
    },
    {
      keys: [",", "."],
      shown: ", .",
      does: "Previous, next step",
      run: (key) =>
        goToStep(STEP_ORDER[STEP_ORDER.indexOf(step.peek()) + (key === "," ? -1 : 1)] ?? step.peek()),
    },
    { keys: ["?"], shown: "?", does: "This sheet", run: () => (isHelpOpen.value = true) },
  ],
  Edit: [
    {
      keys: Object.values(TOOL_KEYS),
      shown: "A E L Z",
      does: "Mark, erase, lasso, draw a zone",
      run: takeTool,
    },
    { keys: [" "], shown: "Space", does: "Click at the cross that the arrows bring up", run: clickCentre },
    {
      keys: ["delete", "backspace", "x"],
      shown: "Del X",
      does: "Delete the selection, or what you point at",
      run: remove,
    },
    {
      keys: ["y"],
      shown: "Y",
      does: "Accept the selection",
      run: () => changeSelection({ action: "accept" }),
    },
    { keys: ["m"], shown: "M", does: "Move the selection to the pointer", run: moveSelectionToPointer },
    {
      keys: Array.from("123456789"),
      shown: "1–9",
      does: "Class of the selection, or of new marks",
      run: takeClass,
    },
    { keys: ["ctrl+z"], shown: "Ctrl+Z", does: "Undo", run: () => takeBack("undo") },
    { keys: ["ctrl+y", "ctrl+shift+z"], shown: "Ctrl+Y", does: "Redo", run: () => takeBack("redo") },
    { keys: ["escape"], shown: "Esc", does: "Drop the selection or outline", run: escape },
  ],
  Answer: [
    {
      keys: ["enter"],
      shown: "Enter",
      does: "Confirm the square, quadrat, gallery or outline",
      run: confirm,
    },
    {
      keys: ["n"],
      shown: "N",
      does: "Nothing here: it is empty",
      run: () => (step.peek() === "audit" ? finishQuadrat({ isEmpty: true }) : judge("empty")),
    },
    { keys: ["s"], shown: "S", does: "Skip the square", run: () => judge("skip") },
    { keys: ["b"], shown: "B", does: "Back to the quadrat before", run: goBack },
    { keys: ["g"], shown: "G", does: "Open or close the gallery", run: toggleGallery },
  ],
};

export function listenToKeys(): void {
  addEventListener("keydown", (event) => {
    const key = nameOf(event);
    const shortcut = Object.values(SHORTCUTS)
      .flat()
      .find(({ keys }) => keys.includes(key));
    if (!shortcut || belongsToControl(key, event.target as Element)) return;
    event.preventDefault();
    if (!event.repeat || shortcut.repeats) shortcut.run(key, event);
  });
  // A double click would also answer for the next square, unseen.
  addEventListener(
    "click",
    (event) => {
      if (
        event.detail > 1 &&
        (event.target as Element).closest(".panel [aria-keyshortcuts], .gallery .primary")
      )
        event.stopPropagation();
    },
    { capture: true },
  );
  // After a click on a button, Enter must answer the square and not press that button again.
  addEventListener("click", ({ detail, target }) => {
    const control = (target as Element).closest(
      "button, summary, [type=radio], [type=checkbox], [type=range]",
    );
    if (detail > 0 && control && control === document.activeElement && !control.closest("dialog")) {
      if (isGalleryOpen.peek()) (control as HTMLElement).blur();
      else focusMap();
    }
  });
}

function nameOf({ key, ctrlKey, metaKey, shiftKey, altKey }: KeyboardEvent): string {
  // With Alt too it is AltGr, which many keyboards need for [ and ].
  const isCommand = (ctrlKey || metaKey) && !altKey;
  const prefix = isCommand
    ? `ctrl+${shiftKey ? "shift+" : ""}`
    : altKey && key.startsWith("Arrow")
      ? "alt+"
      : "";
  return prefix + key.toLowerCase();
}

function belongsToControl(key: string, target: Element): boolean {
  if (document.querySelector("dialog[open]")) return true;
  if (key === "escape" && document.querySelector(":popover-open")) return true;
  if (target.matches("select, textarea, input:not([type=range], [type=radio], [type=checkbox])")) return true;
  if (key === "enter" || key === " ") return target.matches("button, a, summary, input");
  return (key in ARROWS || key.startsWith("page")) && (target.matches("input") || isGalleryOpen.peek());
}

function pan(key: string, { shiftKey }: KeyboardEvent): void {
  const [right = 0, down = 0] = ARROWS[key] ?? [];
  const pixels = shiftKey ? 4 : 60;
  isKeyboardPointing.value = true;
  panBy([right * pixels, down * pixels]);
}

function nudgeThreshold(key: string): void {
  if (step.peek() !== "audit") setThreshold(threshold.peek() + (key === "[" ? -0.01 : 0.01));
}

function takeTool(key: string): void {
  tool.value = TOOLS_OF[step.peek()].find((each) => TOOL_KEYS[each] === key) ?? tool.peek();
}

function takeClass(key: string): void {
  const chosen = state.peek().classes[Number(key) - 1];
  if (chosen) chooseClass(chosen.id);
}

function clickCentre(_: string, event: KeyboardEvent): void {
  if (isGalleryOpen.peek()) return;
  if (!isKeyboardPointing.peek()) isKeyboardPointing.value = true;
  else if (tool.peek() === "zone" || tool.peek() === "exclusion") addCorner(centre());
  else click(centre(), event);
}

function remove(): void {
  const point = pointedAt();
  if (sketch.peek()) sketch.peek()?.removeLastPoint();
  else if (hasSelection.peek()) changeSelection({ action: "delete" });
  else if (point && !isGalleryOpen.peek()) removeAt(point);
}

export function takeBack(op: "undo" | "redo"): void {
  select([]);
  if (state.peek()[op] || unsaved.peek().length) void edit({ op });
}

function confirm(): void {
  if (sketch.peek()) sketch.peek()?.finishDrawing();
  else if (isGalleryOpen.peek()) saveVerdicts();
  else if (step.peek() === "audit") finishQuadrat({ isEmpty: false });
  else judge("confirm");
}

function escape(): void {
  if (sketch.peek()) sketch.peek()?.abortDrawing();
  else if (isEditing.peek() && hasSelection.peek()) select([]);
  else goToStep(step.peek());
}

export function toggleGallery(): void {
  const wasOpen = isGalleryOpen.peek();
  if (!state.peek().count) return;
  goToStep("correct");
  select([]);
  isGalleryOpen.value = !wasOpen;
}
