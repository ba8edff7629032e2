// Where this tab is, and what its user holds. Other tabs have their own.
import { batch, computed, signal } from "@preact/signals";
import { state } from "../server/state.ts";
import type { Box, Class } from "../server/types.ts";

export const STEPS = {
  look: "Look",
  teach: "Teach",
  count: "Count",
  correct: "Correct",
  audit: "Audit",
  handover: "Hand over",
};
export type Step = keyof typeof STEPS;
export const STEP_ORDER = Object.keys(STEPS) as Step[];

export type Tool = "pan" | "mark" | "erase" | "lasso" | "square" | "zone" | "exclusion" | "reshape";
export const TOOLS_OF: Record<Step, [Tool, ...Tool[]]> = {
  look: ["pan"],
  teach: ["mark", "erase", "lasso", "square"],
  count: ["pan", "zone", "exclusion", "reshape"],
  correct: ["mark", "erase", "lasso"],
  audit: ["mark"],
  handover: ["pan"],
};

export const step = signal<Step>(state.peek().count ? "look" : "teach");
export const tool = signal<Tool>(TOOLS_OF[step.peek()][0]);
export const isEditing = computed(() => step.value === "teach" || step.value === "correct");
export const areObjectsHidden = signal(false);
export const isGalleryOpen = signal(false);
export const isHelpOpen = signal(false);

export const imageIndex = signal(0);
export const image = computed(() => state.value.images[imageIndex.value]!);

/** The part of the image in view, and its pixels to one of the screen's. */
export type Viewport = { image: number; box: Box; scale: number };
/** Changes when the map comes to rest. */
export const viewport = signal<Viewport | null>(null);

export const chosenClass = signal<number | null>(null);
export const activeClass = computed(() => classOf(chosenClass.value));

export function classOf(id: number | null): Class {
  return state.value.classes.find((each) => each.id === id) ?? state.value.classes[0];
}

export function goToStep(next: Step): void {
  batch(() => {
    step.value = next;
    tool.value = TOOLS_OF[next][0];
    isGalleryOpen.value = false;
    areObjectsHidden.value = false;
  });
}

/** Whether objects are too small on the screen for a click to mean one of them. */
export const isTooFar = computed(() => {
  const scale = viewport.value?.scale ?? 1;
  const size = state.value.object_px;
  return size ? size / scale < 4 && scale > 0.5 : scale > 4;
});
