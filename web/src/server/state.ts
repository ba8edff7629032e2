// The server's state, kept current. That shows the progress of jobs, and keeps a second tab in step.
import { signal } from "@preact/signals";
import { connected, get } from "./http.ts";
import type { Job, State } from "./types.ts";

const RETRY_MS = 1000;
/** Twice as long as the server holds a request while nothing changes. */
const PATIENCE_MS = 40_000;

export const state = signal(await firstState());

export function receive(next: State): void {
  if (next.revision >= state.peek().revision) state.value = next;
}

export function isBusyWith(...kinds: Job["kind"][]): boolean {
  return state.value.jobs.some((job) => kinds.includes(job.kind));
}

export async function followServer(): Promise<never> {
  for (;;) {
    // A browser opens only six connections to a server, and tabs out of sight would hold them all.
    if (document.hidden) {
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    }
    try {
      await (connected.peek() ? awaitChange() : reconnect());
    } catch {
      connected.value = false;
      await pause();
    }
  }
}

async function awaitChange(): Promise<void> {
  const loss = new AbortController();
  const stopWatching = connected.subscribe((is) => is || loss.abort());
  const signal = AbortSignal.any([loss.signal, AbortSignal.timeout(PATIENCE_MS)]);
  receive(await get<State>(`state?after=${state.peek().revision}`, { signal }).finally(stopWatching));
}

async function reconnect(): Promise<void> {
  receive(await get<State>("state"));
  connected.value = true;
}

async function firstState(): Promise<State> {
  for (;;) {
    try {
      const first = await get<State>("state");
      connected.value = true;
      return first;
    } catch {
      document.body.textContent =
        "geoppd does not answer. Run geoppd review again, and open the address that it prints.";
      await pause();
    }
  }
}

function pause(): Promise<void> {
  return new Promise((wake) => setTimeout(wake, RETRY_MS));
}
