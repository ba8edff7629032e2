import { useSignal } from "@preact/signals";
import { Section } from "../parts/controls.tsx";
import { fetched } from "../server/fetched.ts";
import { say, wordsOf } from "../server/messages.ts";
import { state } from "../server/state.ts";
import type { Download, Handover } from "../server/types.ts";
import { download, making } from "../work/downloads.ts";
import { step } from "../work/place.ts";
import { Archive } from "./Archive.tsx";
import { NeedsCount } from "./Correct.tsx";
import { Estimate } from "./Estimate.tsx";

const { last } = fetched<Handover>(() =>
  step.value === "handover" ? { path: "handover", revision: state.value.revision } : null,
);

export function HandOver() {
  const { count, audit } = state.value;
  if (!last.value) return null;
  const { downloads, command, folder, archive } = last.value.answer;
  const { layers = [], others = [] } = Object.groupBy(downloads, ({ group }) =>
    group === "layer" ? "layers" : "others",
  );
  return (
    <>
      {count ? <Estimate /> : <NeedsCount purpose="The layer, the tables and the report need a count." />}
      <Section title="Download">
        {count && !audit && (
          <p class="caution">This count is not audited, so the report will give no interval.</p>
        )}
        <Layer formats={layers} />
        <div class="downloads">
          {others.map((each) => (
            <DownloadButton key={each.id} item={each} />
          ))}
          <Archive {...archive} />
        </div>
      </Section>
      {command && (
        <Section title="Count other flights alike">
          <pre aria-label="Command">{command}</pre>
          <button class="wide" onClick={() => copy(command)}>
            Copy the command
          </button>
        </Section>
      )}
      <Section title="Your work is kept in">
        <pre>{folder}</pre>
        <p class="faint">
          QGIS and the geoppd commands open these files. Run the same command again to go on.
        </p>
      </Section>
    </>
  );
}

function Layer({ formats }: { formats: Download[] }) {
  const chosen = useSignal(0);
  const item = formats[chosen.value];
  if (!item) return null;
  return (
    <div class="row layer">
      <DownloadButton item={{ ...item, title: "Layer" }} />
      <select
        aria-label="Format of the layer"
        onChange={({ currentTarget }) => (chosen.value = currentTarget.selectedIndex)}
      >
        {formats.map(({ id, title }) => (
          <option key={id}>{title}</option>
        ))}
      </select>
    </div>
  );
}

function DownloadButton({ item: { id, title, file, unavailable } }: { item: Download }) {
  return (
    <button
      class="download"
      aria-label={title}
      disabled={!!unavailable || making.value !== null}
      onClick={() => download(id).catch((error) => say(wordsOf(error), "error"))}
    >
      {title}
      <small>{making.value === id ? "Making it…" : (unavailable ?? file.slice(file.lastIndexOf(".")))}</small>
    </button>
  );
}

async function copy(text: string): Promise<void> {
  try {
    await navigator.clipboard.writeText(text);
    say("Copied. Paste it in a terminal, with your folder of images for ARCHIVE.");
  } catch {
    say("The browser did not allow that. Select the command, and copy it yourself.", "warning");
  }
}
