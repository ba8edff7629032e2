import { sketch } from "../map/drawing.ts";
import { state } from "../server/state.ts";
import { percent } from "../words.ts";
import { quadrat } from "../work/auditing.ts";
import { view } from "../work/objects.ts";
import { areObjectsHidden, imageIndex, isEditing, isTooFar, tool } from "../work/place.ts";
import { hasSelection } from "../work/selection.ts";

/** One line on what the map is doing, or what the pointer will do. */
export function Hint() {
  const text = hasSelection.value ? null : hint();
  return text ? <p class="hint">{text}</p> : null;
}

function hint(): string | null {
  const { overview, model } = state.value;
  if (areObjectsHidden.value) return "Hidden. Press H to show them again.";
  if (sketch.value && (tool.value === "zone" || tool.value === "exclusion")) {
    return "Double-click or Enter ends it. Backspace takes a corner back.";
  }
  switch (tool.value) {
    case "zone":
    case "exclusion":
      return `Click around the ground to ${tool.value === "zone" ? "count" : "leave out"}.`;
    case "reshape":
      return "Drag a corner or an edge. Alt+click removes a corner.";
    case "lasso":
      return "Drag around the objects to select.";
    case "square":
      return "Drag a box over ground that you want to check.";
  }
  if (overview?.image === imageIndex.value)
    return `Reading the image for this far view: ${percent(overview.progress)}. You can zoom in now.`;
  if (quadrat.value && isTooFar.value)
    return "Objects are too small to see from here. Zoom in, and search all of it.";
  if (isEditing.value && (isTooFar.value || view.value?.density))
    return "Too far out to mark. Click or scroll to zoom in.";
  if (model && view.value?.too_wide) return "Zoom in to see what it finds, or count the whole image.";
  if (view.value?.pending) return "Looking for objects…";
  if (tool.value === "erase") return "Click an object to delete it.";
  if (quadrat.value) return "Click each object. Click a mark to remove it.";
  if (isEditing.value)
    return model ? "Click adds or selects. Right-click deletes." : "Click the middle of an animal.";
  return null;
}
