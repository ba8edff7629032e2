// The most doubtful objects, and the user's verdicts on them until they are saved.
import { computed, signal } from "@preact/signals";
import { edit, editsSince } from "../server/edits.ts";
import { fetched } from "../server/fetched.ts";
import { state } from "../server/state.ts";
import type { Doubtful, Gallery } from "../server/types.ts";
import { isGalleryOpen } from "./place.ts";

/** As many as fit a small screen, so that none is decided unseen. */
const PER_PAGE = 32;

const { last, isCurrent } = fetched<Gallery>(() =>
  isGalleryOpen.value ? { path: `gallery?limit=${PER_PAGE}`, revision: state.value.objects_revision } : null,
);
const verdicts = signal(new Map<number, boolean>());

export const gallery = computed(() => last.value?.answer ?? null);
export const isLoading = computed(() => {
  const newer = editsSince("objects_revision", last.value?.request.revision ?? 0);
  return !isCurrent.value || newer.some(({ op }) => op === "decide");
});
export const canSave = computed(() => !isLoading.value && !!gallery.value?.items.length);

export function isKept({ id, counted }: Doubtful): boolean {
  return verdicts.value.get(id) ?? counted;
}

export function setKept(items: Doubtful[], keep: boolean): void {
  verdicts.value = new Map([...verdicts.peek(), ...items.map(({ id }) => [id, keep] as const)]);
}

export function saveVerdicts(): void {
  if (!canSave.peek()) return;
  const { kept = [], rejected = [] } = Object.groupBy(gallery.peek()?.items ?? [], (item) =>
    isKept(item) ? "kept" : "rejected",
  );
  void edit({ op: "decide", accept: kept.map(({ id }) => id), reject: rejected.map(({ id }) => id) });
}
