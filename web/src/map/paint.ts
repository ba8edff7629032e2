// Objects, marks and density on a canvas whose units are the screen's pixels.
import { radians } from "../geometry.ts";
import type { Class, Click, Density, Found, Point } from "../server/types.ts";

export type Sheet = {
  context: CanvasRenderingContext2D;
  place: (x: number, y: number) => Point;
  scale: number;
};

const DARK = "rgb(0 0 0 / 0.65)";
/** From few to many. Lightness rises all the way, so it reads without colour vision. */
const RAMP = ["#3b0f70", "#8c2981", "#de4968", "#fe9f6d", "#fcfdbf"];
/** A canvas is slow to draw one path of very many ellipses. */
const PER_PATH = 100;
/** With more objects than this, their dark edges and class numbers would only clutter. */
const MOST_DETAILED = 2500;
/** Mean lengths on the screen: under the first, objects are dots; over the second, there is room for a number. */
const [FAR_LENGTH, CLOSE_LENGTH] = [6, 20];

export const RAMP_CSS = `linear-gradient(to right, ${RAMP.join()})`;

export function paintObjects(sheet: Sheet, objects: Found[], classes: Class[]): void {
  const { context, scale } = sheet;
  const isDetailed = objects.length <= MOST_DETAILED;
  // One look for all, or the smaller ones would seem to be missed.
  const meanLength = objects.reduce((sum, { length }) => sum + length, 0) / objects.length / scale;
  const [isFar, isClose] = [meanLength < FAR_LENGTH, meanLength > CLOSE_LENGTH];
  const weight = isDetailed ? (isClose ? 2 : 1.3) : 1;
  for (const [index, { id, colour }] of classes.entries()) {
    const own = objects.filter((each) => each.class === id);
    const {
      left = [],
      dots = [],
      rings = [],
    } = Object.groupBy(own, ({ outside }) => (outside ? "left" : isFar ? "dots" : "rings"));
    context.setLineDash([2, 3]);
    outline(sheet, left, "rgb(255 255 255 / 0.6)", 1);
    context.setLineDash([]);
    if (isDetailed) outline(sheet, rings, DARK, weight + 1.6);
    outline(sheet, rings, colour, weight);
    context.fillStyle = colour;
    for (const [x, y] of dots.map((each) => sheet.place(each.x, each.y)))
      context.fillRect(x - 1, y - 1, 2.5, 2.5);
    for (const each of rings) {
      if (each.status > 0) dot(sheet, each, colour, Math.min(3, each.length / scale / 6));
      // So that classes are told apart by more than colour.
      if (isDetailed && isClose && classes.length > 1)
        label(sheet, each, index + 1, colour, each.width / scale);
    }
  }
}

export function paintSelection(sheet: Sheet, objects: Found[]): void {
  const grown = objects.map((each) => ({
    ...each,
    length: Math.max(each.length + 6 * sheet.scale, 16 * sheet.scale),
    width: Math.max(each.width + 6 * sheet.scale, 16 * sheet.scale),
  }));
  outline(sheet, grown, DARK, 5);
  outline(sheet, grown, "white", 2.5, "rgb(255 255 255 / 0.35)");
}

export function paintMarks(sheet: Sheet, marks: Click[], classes: Class[]): void {
  for (const [index, { id, colour }] of classes.entries()) {
    for (const mark of marks.filter((each) => each.class === id)) {
      dot(sheet, mark, colour, 4.5);
      if (classes.length > 1) label(sheet, mark, index + 1, colour, 12);
    }
  }
}

export function mostInCell({ counts }: Density): number {
  return counts.reduce((most, count) => Math.max(most, count), 0);
}

export function paintDensity({ context, place, scale }: Sheet, density: Density): void {
  const { left, top, cell, columns, rows, counts } = density;
  const cells = new OffscreenCanvas(Math.max(columns, 1), Math.max(rows, 1)).getContext("2d");
  if (!cells) return;
  const [most, colours] = [mostInCell(density), rampPixels()];
  const pixels = cells.createImageData(cells.canvas.width, cells.canvas.height);
  const words = new Uint32Array(pixels.data.buffer);
  for (const [at, count] of counts.entries()) {
    if (count) words[at] = colours[Math.round((255 * count) / most)] ?? 0;
  }
  cells.putImageData(pixels, 0, 0);
  context.globalAlpha = 0.8;
  context.imageSmoothingEnabled = false;
  context.drawImage(cells.canvas, ...place(left, top), (columns * cell) / scale, (rows * cell) / scale);
  context.globalAlpha = 1;
}

function rampPixels(): Uint32Array {
  const strip = new OffscreenCanvas(256, 1).getContext("2d")!;
  const gradient = strip.createLinearGradient(0, 0, 256, 0);
  for (const [at, colour] of RAMP.entries()) gradient.addColorStop(at / (RAMP.length - 1), colour);
  strip.fillStyle = gradient;
  strip.fillRect(0, 0, 256, 1);
  return new Uint32Array(strip.getImageData(0, 0, 256, 1).data.buffer);
}

function outline(
  { context, place, scale }: Sheet,
  objects: Found[],
  colour: string,
  width: number,
  fill?: string,
): void {
  context.strokeStyle = colour;
  context.lineWidth = width;
  for (let start = 0; start < objects.length; start += PER_PATH) {
    context.beginPath();
    for (const object of objects.slice(start, start + PER_PATH)) {
      const [x, y] = place(object.x, object.y);
      const [long, short, turn] = [
        object.length / scale / 2,
        object.width / scale / 2,
        radians(object.angle),
      ];
      context.moveTo(x + long * Math.cos(turn), y + long * Math.sin(turn));
      context.ellipse(x, y, long, short, turn, 0, 2 * Math.PI);
    }
    if (fill) Object.assign(context, { fillStyle: fill }).fill();
    context.stroke();
  }
}

function dot({ context, place }: Sheet, { x, y }: Click, colour: string, radius: number): void {
  context.beginPath();
  context.arc(...place(x, y), radius, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: colour, strokeStyle: DARK, lineWidth: 2.5 });
  context.stroke();
  context.fill();
}

function label({ context, place }: Sheet, at: Click, number: number, colour: string, width: number): void {
  const [x, y] = place(at.x, at.y);
  const corner = [x + width * 0.45, y - width * 0.45] as const;
  Object.assign(context, {
    font: "bold 12px sans-serif",
    fillStyle: colour,
    strokeStyle: DARK,
    lineWidth: 3,
  });
  context.strokeText(String(number), ...corner);
  context.fillText(String(number), ...corner);
}
