import { flipBox, onMap } from "../geometry.ts";
import { showBox } from "../map/map.ts";
import { NameField, RemoveButton, Section } from "../parts/controls.tsx";
import { command, edit } from "../server/edits.ts";
import type { Zone } from "../server/types.ts";
import { imageIndex } from "../work/place.ts";
import { shapes } from "../work/shapes.ts";

export function Zones() {
  const { zones } = shapes.value;
  return (
    <Section title="Zones and exclusions">
      {!zones.length && (
        <p class="faint">
          Optional. With zones, only they are counted, each with its own total. An exclusion leaves out a
          roost or pale rock. Draw them with the tools on the map, or load them.
        </p>
      )}
      {zones.map(({ id, name, kind, polygons }) => (
        <div key={id} class="row">
          <button
            class={`outline ${kind}`}
            aria-label={`Show ${kind} ${name}`}
            title={`Show this ${kind}`}
            onClick={() => showBox(imageIndex.value, flipBox(onMap(polygons).getExtent()))}
          />
          <NameField
            label={`Name of ${kind}`}
            name={name}
            save={(name) => edit({ op: "change_zone", id, name })}
          />
          <RemoveButton label={`Remove ${kind} ${name}`} onClick={() => edit({ op: "remove_zone", id })} />
        </div>
      ))}
      <div class="row even">
        <Load kind="zone" />
        <Load kind="exclusion" />
      </div>
    </Section>
  );
}

function Load({ kind }: { kind: Zone["kind"] }) {
  async function send(input: HTMLInputElement): Promise<void> {
    const form = new FormData();
    for (const file of input.files ?? []) form.append("files", file);
    if (form.has("files")) await command(`images/${imageIndex.value}/zones?kind=${kind}`, form);
    // So that the same file can be chosen again.
    input.value = "";
  }

  return (
    <label class="button" title="GeoPackage, GeoJSON, KML, or all the files of a Shapefile">
      Load {kind}s…
      <input class="unseen" type="file" multiple onChange={({ currentTarget }) => send(currentTarget)} />
    </label>
  );
}
