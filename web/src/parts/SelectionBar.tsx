import { state } from "../server/state.ts";
import { whole } from "../words.ts";
import {
  changeSelection,
  chooseClass,
  hasSelection,
  select,
  selected,
  selectedArea,
} from "../work/selection.ts";
import { KeyButton, RemoveButton } from "./controls.tsx";

export function SelectionBar() {
  if (!hasSelection.value) return null;
  const { classes } = state.value;
  return (
    <div class="float selection" role="toolbar" aria-label="Selection">
      <strong>
        {selectedArea.value ? "All in the outline" : `${whole(selected.value.length)} selected`}
      </strong>
      <KeyButton hotkey="Delete" onClick={() => changeSelection({ action: "delete" })}>
        Delete
      </KeyButton>
      <KeyButton
        hotkey="Y"
        title="Keep, whatever the threshold or model"
        onClick={() => changeSelection({ action: "accept" })}
      >
        Accept
      </KeyButton>
      {classes.length > 1 &&
        classes.map(({ id, name, colour }, index) => (
          <KeyButton
            key={id}
            hotkey={index < 9 ? String(index + 1) : undefined}
            onClick={() => chooseClass(id)}
          >
            <span class="swatch" style={{ background: colour }} />
            <span class="cut">{name}</span>
          </KeyButton>
        ))}
      <RemoveButton label="Deselect" onClick={() => select([])} />
    </div>
  );
}
