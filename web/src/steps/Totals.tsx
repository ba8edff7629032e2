import { Section } from "../parts/controls.tsx";
import { state } from "../server/state.ts";
import type { Tally } from "../server/types.ts";
import { whole } from "../words.ts";

export function Totals() {
  const { totals, count, images, classes } = state.value;
  if (!totals || !count) return null;
  const notes = [
    count.images < images.length && `only ${whole(count.images)} of ${whole(images.length)} images`,
    totals.added > 0 && `${whole(totals.added)} added by you`,
    totals.deleted > 0 && `${whole(totals.deleted)} deleted`,
    totals.outside > 0 && `${whole(totals.outside)} more on ground left out`,
  ];
  const columns = classes.length > 1 ? classes : [];
  const row = (name: string, { total, by_class }: Tally, key?: number) => (
    <tr key={key}>
      <th scope="row">{name}</th>
      {columns.map(({ id }) => (
        <td key={id}>{whole(by_class[id] ?? 0)}</td>
      ))}
      <td>{whole(total)}</td>
    </tr>
  );
  return (
    <Section title="Count so far">
      <output class="big" aria-label="Total">
        {whole(totals.total)}
      </output>
      <p class="faint">{notes.filter(Boolean).join(" · ")}</p>
      {count.stale && (
        <p class="caution">The model has changed since this count. Count again to use it; your edits stay.</p>
      )}
      {count.doubt && <p class="caution">{count.doubt}</p>}
      {(columns.length > 0 || totals.zones.length > 0) && (
        <div class="scrolls">
          <table class="figures" aria-label="Totals">
            <thead>
              <tr>
                <th scope="col">Zone</th>
                {columns.map(({ id, name, colour }) => (
                  <th key={id} scope="col">
                    <span class="swatch" style={{ background: colour }} /> {name}
                  </th>
                ))}
                <th scope="col">Total</th>
              </tr>
            </thead>
            <tbody>{totals.zones.map((zone, index) => row(zone.name, zone, index))}</tbody>
            <tfoot>{row("All", totals)}</tfoot>
          </table>
        </div>
      )}
    </Section>
  );
}
