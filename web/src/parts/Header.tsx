import { takeBack } from "../keys.ts";
import { openImage } from "../map/map.ts";
import { obstacle, unsaved } from "../server/edits.ts";
import { connected } from "../server/http.ts";
import { state } from "../server/state.ts";
import { goToStep, imageIndex, isHelpOpen, step, STEP_ORDER, STEPS } from "../work/place.ts";
import { KeyButton } from "./controls.tsx";

export function Header() {
  const { name, images, undo, redo } = state.value;
  return (
    <header class="top">
      <div class="title">
        <img src="icon.svg" alt="geoppd" width="24" height="24" />
        <h1 title={name} class={images.length > 1 ? "unseen" : ""}>
          {name}
        </h1>
        {images.length > 1 && <ImagePicker />}
      </div>
      <nav aria-label="Steps">
        {STEP_ORDER.map((each) => (
          <button
            key={each}
            aria-current={each === step.value ? "step" : undefined}
            onClick={() => goToStep(each)}
          >
            {STEPS[each]}
          </button>
        ))}
      </nav>
      <Saving />
      <button disabled={!undo} title={undo ? `Undo: ${undo} (Ctrl+Z)` : ""} onClick={() => takeBack("undo")}>
        Undo
      </button>
      <button disabled={!redo} title={redo ? `Redo: ${redo} (Ctrl+Y)` : ""} onClick={() => takeBack("redo")}>
        Redo
      </button>
      <KeyButton hotkey="?" onClick={() => (isHelpOpen.value = true)}>
        Keys
      </KeyButton>
    </header>
  );
}

function ImagePicker() {
  const { images } = state.value;
  return (
    <>
      <select
        aria-label="Image"
        value={imageIndex.value}
        onChange={({ currentTarget }) => openImage(currentTarget.selectedIndex)}
      >
        {images.map(({ name }, index) => (
          <option key={index} value={index}>
            {name}
          </option>
        ))}
      </select>
      <span class="faint">
        {imageIndex.value + 1}/{images.length}
      </span>
    </>
  );
}

function Saving() {
  const isWaiting = unsaved.value.length > 0;
  const isStuck = obstacle.value !== null || !connected.value;
  const text = isStuck ? (isWaiting ? "Not saved" : "Offline") : isWaiting ? "Saving…" : "Saved";
  return (
    <output
      class={isStuck ? "saving stuck" : "saving"}
      aria-label="Saving"
      aria-live="off"
      title={`Your work is in ${state.value.folder}`}
    >
      {text}
    </output>
  );
}
