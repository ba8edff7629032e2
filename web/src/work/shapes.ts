import { computed } from "@preact/signals";
import { fetched } from "../server/fetched.ts";
import { state } from "../server/state.ts";
import type { Shapes } from "../server/types.ts";
import { imageIndex } from "./place.ts";

const path = computed(() => `images/${imageIndex.value}/shapes`);
const { last } = fetched<Shapes>(() => ({ path: path.value, revision: state.value.zones_revision }));

/** The zones, exclusions and squares of the image in view. */
export const shapes = computed<Shapes>(() =>
  last.value?.request.path === path.value ? last.value.answer : { zones: [], squares: [] },
);
