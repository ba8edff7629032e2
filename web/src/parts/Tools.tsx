import { TOOL_KEYS } from "../keys.ts";
import { step, tool, TOOLS_OF, type Tool } from "../work/place.ts";
import { KeyButton } from "./controls.tsx";

const NAMES: Record<Tool, string> = {
  pan: "Pan",
  mark: "Mark",
  erase: "Erase",
  lasso: "Lasso",
  square: "Own square",
  zone: "Draw a zone",
  exclusion: "Draw an exclusion",
  reshape: "Reshape",
};

export function Tools() {
  const tools = TOOLS_OF[step.value];
  if (tools.length < 2) return null;
  return (
    <div class="float tools" role="toolbar" aria-label="Tools">
      {tools.map((each) => (
        <KeyButton
          key={each}
          hotkey={TOOL_KEYS[each]?.toUpperCase()}
          aria-pressed={each === tool.value}
          onClick={() => (tool.value = each)}
        >
          {NAMES[each]}
        </KeyButton>
      ))}
    </div>
  );
}
