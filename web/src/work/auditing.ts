// The quadrats, and the one that is being counted.
import { computed, signal } from "@preact/signals";
import { flip, onMap } from "../geometry.ts";
import { edit, editsSince } from "../server/edits.ts";
import { fetched } from "../server/fetched.ts";
import { say } from "../server/messages.ts";
import { state } from "../server/state.ts";
import type { Click, Point, Quadrat } from "../server/types.ts";
import { LEAST_TARGET } from "./objects.ts";
import { activeClass, imageIndex, step, viewport } from "./place.ts";

const isAuditing = computed(() => step.value === "audit" && state.value.audit !== null);

const { last } = fetched<{ quadrats: Quadrat[] }>(() =>
  isAuditing.value ? { path: "audit", revision: state.value.audit_revision } : null,
);

export const quadrats = computed(() => {
  if (!isAuditing.value || !last.value) return [];
  const edits = editsSince("audit_revision", last.value.request.revision).filter(
    (each) => each.op === "quadrat",
  );
  return last.value.answer.quadrats.map((stored) => {
    const { clicks, done } = edits.findLast(({ number }) => number === stored.number) ?? stored;
    return { ...stored, clicks, done };
  });
});

/** The place of a finished quadrat that the user went back to. */
export const revisited = signal<number | null>(null);
const firstOpen = computed(() => quadrats.value.findIndex(({ done }) => !done));
/** In `quadrats`; one past the end when all are done. None can be skipped, or the sample would not be random. */
export const position = computed(() =>
  Math.min(revisited.value ?? Infinity, firstOpen.value < 0 ? quadrats.value.length : firstOpen.value),
);
export const quadrat = computed(() => quadrats.value[position.value] ?? null);

export function goBack(): void {
  if (position.peek() > 0) revisited.value = position.peek() - 1;
}

export function finishQuadrat({ isEmpty }: { isEmpty: boolean }): void {
  const current = quadrat.peek();
  if (!current) return;
  if (isEmpty && current.clicks.length) {
    say("This quadrat has marks. Click them to remove them, or press Enter to keep them.");
    return;
  }
  // So that Enter, pressed twice, cannot pass the next quadrat off as empty.
  if (!isEmpty && !current.clicks.length && !current.done) {
    say("This quadrat has no marks. If it is empty, press N.");
    return;
  }
  if (!current.done) void edit({ op: "quadrat", number: current.number, clicks: current.clicks, done: true });
  revisited.value = current.done && position.peek() + 1 < quadrats.peek().length ? position.peek() + 1 : null;
}

export function clickAt([x, y]: Point): Click | undefined {
  const near = LEAST_TARGET * (viewport.peek()?.scale ?? 1);
  return quadrat.peek()?.clicks.find((click) => Math.hypot(click.x - x, click.y - y) < near);
}

export function addClick([x, y]: Point): void {
  const current = quadrat.peek();
  if (!current) return;
  if (current.image === imageIndex.peek() && onMap(current.polygons).intersectsCoordinate(flip([x, y]))) {
    setClicks(current, [...current.clicks, { x, y, class: activeClass.peek().id }]);
  } else {
    say("That is outside the quadrat. Mark only objects whose centre is inside.");
  }
}

export function removeClick(click: Click): void {
  const current = quadrat.peek();
  if (current)
    setClicks(
      current,
      current.clicks.filter((each) => each !== click),
    );
}

function setClicks({ number, done }: Quadrat, clicks: Click[]): void {
  void edit({ op: "quadrat", number, clicks, done });
}
