// The image's tiles, and their contrast.
import { computed, signal } from "@preact/signals";
import TileLayer from "ol/layer/Tile.js";
import ImageTile from "ol/source/ImageTile.js";
import TileGrid from "ol/tilegrid/TileGrid.js";
import { flipBox } from "../geometry.ts";
import { connected } from "../server/http.ts";
import { say } from "../server/messages.ts";
import { state } from "../server/state.ts";
import { image, imageIndex } from "../work/place.ts";
import { map, projection, wholeImage } from "./map.ts";

export const TILE_SIDE = 512;
export const PLAIN = { brightness: 1, contrast: 1, colour: 1 };
/** The share of pixels that a stretch turns black, and the share that it turns white. */
const CLIPPED = 0.005;

export const tone = signal(PLAIN);
export const areTilesLoading = signal(false);

/** Changes as the far-out tiles of a large image are filled in. */
const version = computed(() => {
  const { overview } = state.value;
  return overview?.image === imageIndex.value ? overview.version : "whole";
});

export function tileUrl(level: number, column: number, row: number): string {
  const query = level > 0 ? `?v=${version.value}` : "";
  return `api/images/${imageIndex.value}/tiles/${level}/${column}/${row}${query}`;
}

export function showImagery(): void {
  const layer = new TileLayer<ImageTile>({ className: "imagery", cacheSize: 200 });
  map.addLayer(layer);
  map.on("loadstart", () => (areTilesLoading.value = true));
  map.on("loadend", () => (areTilesLoading.value = false));

  imageIndex.subscribe(() => {
    const extent = flipBox(wholeImage());
    const resolutions = Array.from({ length: image.peek().levels }, (_, level) => 2 ** level).toReversed();
    const tileGrid = new TileGrid({ extent, resolutions, tileSize: TILE_SIDE });
    const source = new ImageTile({ projection, tileGrid, transition: 0, zDirection: -1, url: urlOfTile() });
    source.on("tileloaderror", () => {
      if (connected.peek()) say("A part of the image could not be read, and is left blank.");
    });
    layer.setExtent(extent);
    layer.setSource(source);
  });

  // The tiles are loaded again, and the old ones stay in place meanwhile.
  for (const cause of [version, connected]) {
    cause.subscribe(() => connected.peek() && layer.getSource()?.setUrl(urlOfTile()));
  }

  tone.subscribe(({ brightness, contrast, colour }) => {
    const filter = `brightness(${brightness}) contrast(${contrast}) saturate(${colour})`;
    document.body.style.setProperty("--tone", tone.peek() === PLAIN ? "none" : filter);
  });
}

/** Sets the tone so that what is in view runs from black to white. */
export function stretchToView(): void {
  const canvas = map.getViewport()?.querySelector<HTMLCanvasElement>(".imagery canvas");
  const small = new OffscreenCanvas(200, 200).getContext("2d");
  if (!canvas || !small) return;
  small.imageSmoothingEnabled = false;
  small.drawImage(canvas, 0, 0, 200, 200);
  const { data } = small.getImageData(0, 0, 200, 200);
  const values = data.filter((_, at) => at % 4 < 3 && data[at - (at % 4) + 3] === 255).sort();
  const [dark = 0, light = 0] = [CLIPPED, 1 - CLIPPED].map(
    (share) => values[Math.floor(share * values.length)],
  );
  if (light <= dark) return;
  tone.value = {
    ...tone.peek(),
    brightness: 255 / (dark + light),
    contrast: (dark + light) / (light - dark),
  };
}

function urlOfTile(): (z: number, column: number, row: number) => string {
  const top = image.peek().levels - 1;
  return (z, column, row) => tileUrl(top - z, column, row);
}
