// The square that the user is asked about.
import { computed, effect, signal } from "@preact/signals";
import { containsExtent, intersects } from "ol/extent.js";
import { edit, unsaved } from "../server/edits.ts";
import { say } from "../server/messages.ts";
import { state } from "../server/state.ts";
import { inView } from "./objects.ts";
import { step } from "./place.ts";
import { select } from "./selection.ts";

export const square = computed(() => (step.value === "teach" ? state.value.squares.current : null));

/** A verdict holds only for detections that were shown, whole. */
const seen = signal<{ square: number; model: number } | null>(null);

effect(() => {
  if (!square.value || !inView.last.value) return;
  const { id, image, box } = square.value;
  const { request, answer } = inView.last.value;
  // Once seen whole, it may be looked at in parts.
  const covers = seen.peek()?.square === id ? intersects : containsExtent;
  const isInView = request.preview && request.image === image && covers(request.box, box);
  const isReady = answer.objects && !answer.pending && !answer.too_wide;
  if (isReady && isInView) seen.value = { square: id, model: request.model };
});

export const isJudged = computed(() => unsaved.value.some(({ op }) => op === "square"));
export const canJudge = computed(
  () => !!square.value && seen.value?.square === square.value.id && !isJudged.value,
);

export function judge(verdict: "confirm" | "empty" | "skip"): void {
  const current = square.peek();
  if (!current || isJudged.peek()) return;
  if (verdict !== "skip" && !canJudge.peek()) {
    say("The whole square and its objects must be in view first. F goes to it.");
    return;
  }
  const model = verdict === "confirm" ? seen.peek()?.model : state.peek().model?.number;
  select([]);
  void edit({ op: "square", id: current.id, verdict, model: model ?? 0 });
}
