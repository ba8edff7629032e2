// Takes the map to the square or quadrat that is asked about, and keeps the place in the address for a reload.
import { computed, effect, untracked } from "@preact/signals";
import { getCenter } from "ol/extent.js";
import { quadrat, quadrats } from "../work/auditing.ts";
import { goToStep, imageIndex, step, STEP_ORDER, viewport } from "../work/place.ts";
import { square } from "../work/teaching.ts";
import { openImage, showBox, showPoint, wholeImage } from "./map.ts";

const ADDRESS_MS = 150;

const subject = computed(() => square.value ?? quadrat.value);
const subjectAsText = computed(() => subject.value && `${subject.value.image} ${subject.value.box.join()}`);
/** The step, if it is best begun with the whole image in view. */
const wholeStep = computed(() => {
  const isAudited = quadrats.value.length > 0 && !quadrat.value;
  return (isAudited || step.value === "count" || step.value === "handover") && step.value;
});

export function guideMap(): void {
  openImage(0);
  readAddress(location.href);
  addEventListener("hashchange", ({ newURL }) => readAddress(newURL));
  effect(() => {
    if (subjectAsText.value) untracked(showSubject);
  });
  let before = wholeStep.peek();
  wholeStep.subscribe((now) => {
    if (now && now !== before) showWholeImage();
    before = now;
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
  showBox(imageIndex.peek(), wholeImage(), { hasContext: false });
}

function readAddress(address: string): void {
  const given = new URLSearchParams(new URL(address).hash.slice(1));
  const named = STEP_ORDER.find((each) => each === given.get("step"));
  if (named && named !== step.peek()) goToStep(named);
  const [image = NaN, x = NaN, y = NaN, scale = NaN] = ["image", "x", "y", "scale"].map((name) =>
    Number(given.get(name) ?? NaN),
  );
  if ([image, x, y, scale].every(Number.isFinite) && scale > 0) showPoint(image, [x, y], scale);
}

function writeAddress(): (() => void) | undefined {
  if (!viewport.value) return;
  const { image, box, scale } = viewport.value;
  const [x, y] = getCenter(box).map((value) => value.toFixed(1));
  const place = `#step=${step.value}&image=${image}&x=${x}&y=${y}&scale=${scale.toPrecision(4)}`;
  // Browsers limit how often the address may change, and a held arrow key would pass that.
  const timer = setTimeout(() => history.replaceState(null, "", place), ADDRESS_MS);
  return () => clearTimeout(timer);
}
