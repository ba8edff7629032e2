import { signal } from "@preact/signals";
import { afterEdits } from "../server/edits.ts";
import { say } from "../server/messages.ts";

/** The download that the server is making. */
export const making = signal<string | null>(null);

export async function download(id: string, body?: object): Promise<void> {
  making.value = id;
  try {
    const made = await afterEdits<{ url: string; file: string; warnings: string[] }>(`downloads/${id}`, body);
    Object.assign(document.createElement("a"), { href: made.url, download: made.file }).click();
    for (const warning of made.warnings) say(warning, "warning");
    say(`${made.file} is in your downloads.`);
  } finally {
    making.value = null;
  }
}
