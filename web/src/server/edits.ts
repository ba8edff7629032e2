// Edits go to the server one at a time, in order. One that cannot be stored waits in sight of the user.
import { batch, computed, effect, signal } from "@preact/signals";
import { connected, Failure, post } from "./http.ts";
import { say, wordsOf } from "./messages.ts";
import { receive } from "./state.ts";
import type { Edit, State } from "./types.ts";

type Waiting = { edit: Edit; key: string; settle: (isSaved: boolean) => void };

const REMEMBERED = 50;

const queue = signal<Waiting[]>([]);
const saved = signal<{ edit: Edit; after: State }[]>([]);
let isSending = false;

export const unsaved = computed(() => queue.value.map(({ edit }) => edit));
/** Why the first unsaved edit was not stored. */
export const obstacle = signal<Failure | null>(null);

/** Resolves to whether the edit was stored. If not, the user has been told. */
export function edit(edit: Edit): Promise<boolean> {
  if (obstacle.peek() || !connected.peek()) {
    say("That edit was not made, because nothing can be saved at the moment.");
    return Promise.resolve(false);
  }
  const { promise, resolve } = Promise.withResolvers<boolean>();
  const waiting = [...queue.peek()];
  // Of a slider's many values, only the newest need wait.
  if (edit.op === "threshold" && waiting.length > 1 && waiting.at(-1)?.edit.op === "threshold") {
    waiting.pop()?.settle(false);
  }
  queue.value = [...waiting, { edit, key: crypto.randomUUID(), settle: resolve }];
  void sendAll();
  return promise;
}

/** The edits that an answer from that revision does not show yet, oldest first. */
export function editsSince(kind: "objects_revision" | "audit_revision", revision: number): Edit[] {
  return [
    ...saved.value.filter(({ after }) => after[kind] > revision).map(({ edit }) => edit),
    ...unsaved.value,
  ];
}

/** Asks for something that is no edit, once the edits before it are stored. */
export async function afterEdits<T>(path: string, body?: object): Promise<T> {
  const { promise, resolve } = Promise.withResolvers<void>();
  const stop = effect(() => {
    if (!queue.value.length || obstacle.value) resolve();
  });
  await promise.finally(stop);
  if (obstacle.peek()) throw new Error("An edit is not saved yet. Save or discard it first.");
  return post<T>(path, body);
}

export async function command(path: string, body?: object): Promise<void> {
  try {
    receive(await afterEdits<State>(path, body));
  } catch (error) {
    say(wordsOf(error), "error");
  }
}

export function tryAgain(): void {
  obstacle.value = null;
  void sendAll();
}

export function discardUnsaved(): void {
  for (const { settle } of queue.peek()) settle(false);
  queue.value = [];
  obstacle.value = null;
}

export function guardEdits(): void {
  connected.subscribe((is) => {
    if (is && obstacle.peek()?.code === "lost") tryAgain();
  });
  addEventListener("beforeunload", (event) => {
    if (queue.peek().length) event.preventDefault();
  });
}

async function sendAll(): Promise<void> {
  if (isSending) return;
  isSending = true;
  for (let first; (first = queue.peek()[0]) && !obstacle.peek();) await send(first);
  isSending = false;
}

async function send({ edit, key, settle }: Waiting): Promise<void> {
  const path = edit.op === "undo" || edit.op === "redo" ? edit.op : "edit";
  try {
    // With the key, the server knows an edit that it stored and whose answer was lost.
    const after = await post<State>(path, path === "edit" ? edit : {}, { "Idempotency-Key": key });
    if (path === "undo" && after.redo) say(`Undone: ${after.redo}`);
    if (path === "redo" && after.undo) say(`Redone: ${after.undo}`);
    batch(() => {
      saved.value = [...saved.peek().slice(-REMEMBERED), { edit, after }];
      queue.value = queue.peek().slice(1);
      receive(after);
    });
    settle(true);
  } catch (error) {
    if (error instanceof Failure && ["lost", "disk"].includes(error.code)) {
      obstacle.value = error;
      return;
    }
    say(wordsOf(error), "error");
    queue.value = queue.peek().slice(1);
    settle(false);
  }
}
