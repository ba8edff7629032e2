// What this tab has to tell its user. Notices for every tab come in the state.
import { signal } from "@preact/signals";
import type { Notice } from "./types.ts";

const INFO_MS = 6000;

export const messages = signal<Notice[]>([]);
let made = 0;

export function say(text: string, level: Notice["level"] = "info"): void {
  const id = ++made;
  const others = messages.peek().filter((each) => each.text !== text && each.level !== "info");
  messages.value = [...others, { id, level, text }];
  if (level === "info") setTimeout(() => dismiss(id), INFO_MS);
}

export function dismiss(id: number): void {
  messages.value = messages.peek().filter((each) => each.id !== id);
}

export function wordsOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
