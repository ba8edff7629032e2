// The map, and all that floats over it.
import { useComputed } from "@preact/signals";
import { areTilesLoading } from "../map/imagery.ts";
import { isMoving, map } from "../map/map.ts";
import { isKeyboardPointing } from "../map/pointer.ts";
import { quadrat } from "../work/auditing.ts";
import { inView, view } from "../work/objects.ts";
import { isEditing, isGalleryOpen, isTooFar, step, tool, viewport } from "../work/place.ts";
import { hovered, isSelected, selected } from "../work/selection.ts";
import { Gallery } from "./Gallery.tsx";
import { Hint } from "./Hint.tsx";
import { Legend } from "./Legend.tsx";
import { Messages } from "./Messages.tsx";
import { Overview } from "./Overview.tsx";
import { SelectionBar } from "./SelectionBar.tsx";
import { Tools } from "./Tools.tsx";
import { ViewControls } from "./ViewControls.tsx";

export function Stage() {
  return (
    <main class="stage">
      <div class="scene" inert={isGalleryOpen.value}>
        <MapElement />
        {isKeyboardPointing.value && <div class="cross" />}
        <Tools />
        <ViewControls />
        <div class="foot">
          <Legend />
          <div class="middle">
            <SelectionBar />
            <Hint />
          </div>
          <Overview />
        </div>
      </div>
      {isGalleryOpen.value && <Gallery />}
      <Messages />
    </main>
  );
}

function MapElement() {
  const isBusy = useComputed(() => {
    const lacksObjects = step.value !== "audit" && (!inView.isCurrent.value || !!view.value?.pending);
    return isMoving.value || areTilesLoading.value || lacksObjects;
  });
  return (
    <div
      class="map"
      role="application"
      aria-label="Map"
      aria-busy={isBusy}
      // oxlint-disable-next-line jsx-a11y/no-noninteractive-tabindex -- The map takes the keys.
      tabIndex={0}
      data-box={viewport.value?.box.join()}
      data-cursor={useComputed(cursor)}
      ref={attach}
      onPointerDown={({ currentTarget }) => currentTarget.focus()}
    />
  );
}

function attach(element: HTMLElement | null): void {
  map.setTarget(element ?? undefined);
}

function cursor(): string {
  if (tool.value === "pan" || !(isEditing.value || quadrat.value || step.value === "count")) return "grab";
  if (tool.value !== "mark" && tool.value !== "erase") return "crosshair";
  if (isTooFar.value || view.value?.density) return "zoom-in";
  if (hovered.value) return selected.value.length && isSelected(hovered.value) ? "move" : "pointer";
  return tool.value === "erase" || selected.value.length ? "default" : "crosshair";
}
