// What the server sends and takes. Places are in pixels of one image, with y down.

export type Point = [x: number, y: number];
export type Box = [left: number, top: number, right: number, bottom: number];
export type Polygons = Point[][][];

export type Image = {
  name: string;
  width: number;
  height: number;
  pixel_size_m: number | null;
  crs: string | null;
  levels: number;
  counted: boolean;
  count: number | null;
};

export type Class = { id: number; name: string; colour: string };
export type Size = { width: number; length: number; unit: "px" | "m" };
export type Tally = { total: number; by_class: Record<string, number> };
export type Notice = { id: number; level: "error" | "warning" | "info"; text: string };

export type Model = {
  number: number;
  kind: "default" | "taught" | "given";
  labels: number;
  warning: string | null;
  accuracy: {
    f1: number;
    precision: number;
    recall: number;
    count_error: number;
    checked: number;
    class_accuracy: number | null;
  } | null;
  verdict: string;
  history: { labels: number; f1: number }[];
};

export type Square = {
  id: number;
  image: number;
  box: Box;
  reason: "first" | "uncertain" | "unlike" | "random" | "drawn";
  checked: boolean;
};

export type Job = {
  id: number;
  kind: "size" | "preview" | "learn" | "propose" | "count" | "audit" | "save";
  text: string;
  progress: number | null;
  found: number | null;
};

export type State = {
  revision: number;
  objects_revision: number;
  zones_revision: number;
  audit_revision: number;
  name: string;
  folder: string;
  images: Image[];
  overview: { image: number; progress: number; version: number } | null;
  classes: [Class, ...Class[]];
  size: (Size & { measured: boolean }) | null;
  /** The geometric mean of the objects' width and length. */
  object_px: number | null;
  marks: number;
  model: Model | null;
  threshold: { value: number; suggested: number; min: number; max: number } | null;
  squares: { checked: number; current: Square | null };
  count: { images: number; stale: boolean; doubt: string | null } | null;
  totals:
    (Tally & { outside: number; added: number; deleted: number; zones: (Tally & { name: string })[] }) | null;
  audit: { quadrats: number; done: number; next: number | null; stale: boolean } | null;
  undo: string | null;
  redo: string | null;
  jobs: Job[];
  notices: Notice[];
};

export type Ellipse = { x: number; y: number; length: number; width: number; angle: number };

export type Found = Ellipse & {
  id: number;
  class: number;
  confidence: number;
  /** 0 as detected, 1 added by the person, 2 confirmed or corrected. */
  status: number;
  /** 1 in an exclusion, or outside all zones. */
  outside: number;
};

export type Density = {
  left: number;
  top: number;
  cell: number;
  columns: number;
  rows: number;
  counts: number[];
};

export type View = {
  objects_revision: number;
  pending: boolean;
  too_wide: boolean;
  objects: Record<keyof Found, number[]> | null;
  density: Density | null;
};

export type Zone = { id: number; name: string; kind: "zone" | "exclusion"; polygons: Polygons };
export type Shapes = { zones: Zone[]; squares: Square[] };

export type Doubtful = Ellipse & { id: number; image: number; class: number; counted: boolean; side: number };
export type Gallery = { left: number; items: Doubtful[] };

export type Click = { x: number; y: number; class: number };
export type Quadrat = {
  number: number;
  image: number;
  polygons: Polygons;
  box: Box;
  clicks: Click[];
  done: boolean;
};

export type Interval = { total: number; low: number | null; high: number | null };
export type Estimate = Interval & {
  count: number;
  quadrats: number;
  high_if_scanned: number | null;
  more_quadrats: number | null;
  method: string;
  zones?: (Interval & { zone: string })[];
  classes?: (Interval & { class: string })[];
  warnings: string[];
};

export type Download = {
  id: string;
  group: "layer" | "table" | "report" | "model" | "labels" | "audit";
  title: string;
  file: string;
  unavailable: string | null;
};

export type Field = {
  name: string;
  label: string;
  help: string;
  required: boolean;
  choices: string[] | null;
  value: string;
};

export type Handover = {
  downloads: Download[];
  command: string | null;
  folder: string;
  archive: { fields: Field[]; unavailable: string | null };
};

export type Change = { action: "delete" | "accept" } | { action: "reclassify"; class: number };

export type Edit =
  | { op: "add"; image: number; points: Point[]; class: number; preview: boolean }
  | { op: "move"; ids: number[]; dx: number; dy: number }
  | { op: Change["action"]; ids: number[]; class?: number }
  | { op: "decide"; accept: number[]; reject: number[] }
  | ({ op: "lasso"; image: number; polygon: Point[]; preview: boolean } & Change)
  | { op: "square"; id: number; verdict: "confirm" | "empty" | "skip"; model: number }
  | { op: "draw_square"; image: number; box: Box }
  | { op: "threshold"; value: number | null }
  | ({ op: "size" } & Size)
  | { op: "class"; id?: number; name?: string; colour?: string }
  | { op: "remove_class" | "remove_zone"; id: number }
  | { op: "zone"; image: number; kind: Zone["kind"]; polygon: Point[] }
  | { op: "change_zone"; id: number; name?: string; polygon?: Point[] }
  | { op: "quadrat"; number: number; clicks: Click[]; done: boolean }
  | { op: "undo" | "redo" };
