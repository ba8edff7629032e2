import { useEffect, useState } from "preact/hooks";
import { toggleGallery } from "../keys.ts";
import { easyScale, showPoint } from "../map/map.ts";
import { connected, get } from "../server/http.ts";
import { say, wordsOf } from "../server/messages.ts";
import { state } from "../server/state.ts";
import type { Doubtful, View } from "../server/types.ts";
import { whole } from "../words.ts";
import { canSave, gallery, isKept, isLoading, saveVerdicts, setKept } from "../work/gallery.ts";
import { passesThreshold, rowsOf } from "../work/objects.ts";
import { classOf } from "../work/place.ts";
import { KeyButton } from "./controls.tsx";

const COLUMNS = 8;
const STRIDES: Record<string, number> = {
  ArrowLeft: -1,
  ArrowRight: 1,
  ArrowUp: -COLUMNS,
  ArrowDown: COLUMNS,
};

export function Gallery() {
  const { items = [], left = 0 } = gallery.value ?? {};
  const kept = items.filter(isKept).length;
  return (
    <section class="gallery" aria-label="Doubtful objects" aria-busy={isLoading.value}>
      <header>
        <div>
          <h2>Is each of these one of yours?</h2>
          <p class="faint">Click to change an answer; right-click for the map. Dots are counted already.</p>
        </div>
        <button onClick={() => setKept(items, true)}>Keep all</button>
        <button onClick={() => setKept(items, false)}>Reject all</button>
        <KeyButton hotkey="G" onClick={toggleGallery}>
          Back to the map
        </KeyButton>
      </header>
      {items.length > 0 ? (
        <div class="cards">
          {items.map((item, index) => (
            <Card key={item.id} item={item} number={index + 1} />
          ))}
        </div>
      ) : (
        <p class="nothing">
          {gallery.value ? "No doubtful objects are left. Go on to the audit." : "Looking…"}
        </p>
      )}
      <footer>
        <span class="faint">{whole(left)} left, the most doubtful first</span>
        <KeyButton class="primary" hotkey="Enter" disabled={!canSave.value} onClick={saveVerdicts}>
          Keep {kept}, reject {items.length - kept}
        </KeyButton>
      </footer>
    </section>
  );
}

function Card({ item, number }: { item: Doubtful; number: number }) {
  const { image, x, y, side, length, width, angle } = item;
  const keep = isKept(item);

  function showOnMap(event: Event): void {
    event.preventDefault();
    toggleGallery();
    showPoint(image, [x, y], easyScale() / 2);
  }

  return (
    <button
      class="card"
      aria-label={`Keep object ${number}`}
      aria-pressed={keep}
      onClick={() => setKept([item], !keep)}
      onContextMenu={showOnMap}
      onKeyDown={({ key, currentTarget }) => focusCard(currentTarget, number - 1 + (STRIDES[key] ?? 0))}
    >
      <img src={`api/images/${image}/crop?x=${x}&y=${y}&side=${side}`} alt="" />
      <svg viewBox={`${-side / 2} ${-side / 2} ${side} ${side}`} preserveAspectRatio="xMidYMid slice">
        <ellipse
          rx={length * 0.6}
          ry={width / 2 + length * 0.1}
          transform={`rotate(${angle})`}
          stroke={classOf(item.class).colour}
        />
        <Neighbours item={item} />
      </svg>
      <span>{keep ? "✓ Keep" : "✕ Reject"}</span>
    </button>
  );
}

/** Without them, a second ellipse on an animal that is counted already would look like one to keep. */
function Neighbours({ item: { id, image, x, y, side } }: { item: Doubtful }) {
  const [around, setAround] = useState<View | null>(null);
  const path = `images/${image}/objects?box=${x - side / 2},${y - side / 2},${x + side / 2},${y + side / 2}`;
  const revision = state.value.objects_revision;
  useEffect(() => {
    get<View>(path).then(setAround, (error) => connected.peek() && say(wordsOf(error), "error"));
  }, [path, revision]);
  return rowsOf(around)
    .filter((other) => other.id !== id && passesThreshold(other))
    .map((other) => (
      <circle
        key={other.id}
        cx={other.x - x}
        cy={other.y - y}
        r={side / 40}
        fill={classOf(other.class).colour}
      />
    ));
}

function focusCard(card: HTMLElement, index: number): void {
  card.parentElement?.querySelectorAll("button")[index]?.focus();
}
