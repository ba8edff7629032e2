import { computed, effect, signal, type ReadonlySignal } from "@preact/signals";
import { connected, get } from "./http.ts";
import { say, wordsOf } from "./messages.ts";

export type Fetched<Request, T> = {
  last: ReadonlySignal<{ request: Request; answer: T } | null>;
  /** Whether `last` answers what is wanted now. */
  isCurrent: ReadonlySignal<boolean>;
  failure: ReadonlySignal<string | null>;
};

/**
 * Keeps an answer of the server current: it is fetched again whenever anything in `wanted()` changes, but one request
 * at a time, so that a quick hand never piles them up. A failure is told to the user, unless `isQuiet`.
 */
export function fetched<T, Request extends { path: string } = { path: string; revision: number }>(
  wanted: () => Request | null,
  { isQuiet = false } = {},
): Fetched<Request, T> {
  const request = computed(() => (connected.value ? wanted() : null));
  const key = computed(() => JSON.stringify(request.value));
  const last = signal<{ request: Request; answer: T } | null>(null);
  const failure = signal<string | null>(null);
  const isCurrent = computed(() => JSON.stringify(last.value?.request) === key.value);
  let isRunning = false;

  async function catchUp(): Promise<void> {
    isRunning = true;
    for (let done; done !== key.peek();) {
      done = key.peek();
      const asked = request.peek();
      failure.value = null;
      if (!asked || isCurrent.peek()) break;
      try {
        last.value = { request: asked, answer: await get<T>(asked.path) };
      } catch (error) {
        if (done !== key.peek()) continue;
        failure.value = wordsOf(error);
        if (!isQuiet) say(wordsOf(error), "error");
      }
    }
    isRunning = false;
  }

  effect(() => {
    if (key.value && !isRunning) void catchUp();
  });
  return { last, failure, isCurrent };
}
