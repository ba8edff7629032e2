// Takes the map to the square or quadrat that is asked about, and keeps the place in the address for a reload.
import { computed, effect, untracked } from "@preact/signals";
import { getCenter } from "ol/extent.js";
import { quadrat } from "../work/auditing.ts";
import { goToStep, imageIndex, step, STEP_ORDER, viewport } from "../work/place.ts";
import { square } from "../work/teaching.ts";
import { openImage, showBox, showPoint, wholeImage } from "./map.ts";

const subject = computed(() => square.value ?? quadrat.value);
const subjectAsText = computed(() => subject.value && `${subject.value.image} ${subject.value.box.join()}`);

export function guideMap(): void {
  openImage(0);
  readAddress();
  addEventListener("hashchange", readAddress);
  effect(() => {
    if (subjectAsText.value) untracked(showSubject);
  });
  effect(writeAddress);
}

/** The square or quadrat, or else the whole image. */
export function showSubject(): void {
  const asked = subject.peek();
  if (asked) showBox(asked.image, asked.box);
  else showWholeImage();
}

export function showWholeImage(): void {
  showBox(imageIndex.peek(), wholeImage(), 16);
}

function readAddress(): void {
  const given = new URLSearchParams(location.hash.slice(1));
  const named = STEP_ORDER.find((each) => each === given.get("step"));
  if (named && named !== step.peek()) goToStep(named);
  const [image = NaN, x = NaN, y = NaN, scale = NaN] = ["image", "x", "y", "scale"].map((name) =>
    Number(given.get(name) ?? NaN),
  );
  if ([image, x, y, scale].every(Number.isFinite) && scale > 0) showPoint(image, [x, y], scale);
}

function writeAddress(): void {
  if (!viewport.value) return;
  const { image, box, scale } = viewport.value;
  const [x, y] = getCenter(box).map((value) => value.toFixed(1));
  history.replaceState(
    null,
    "",
    `#step=${step.value}&image=${image}&x=${x}&y=${y}&scale=${scale.toPrecision(4)}`,
  );
}
