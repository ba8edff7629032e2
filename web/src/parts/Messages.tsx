import { command } from "../server/edits.ts";
import { dismiss, messages } from "../server/messages.ts";
import { state } from "../server/state.ts";
import type { Notice } from "../server/types.ts";
import { RemoveButton } from "./controls.tsx";

/** More would bury the map. The others show as these are dismissed. */
const MOST_NOTICES = 2;

export function Messages() {
  return (
    <div class="messages" aria-live="polite">
      {state.value.notices.slice(-MOST_NOTICES).map((notice) => (
        <Message
          key={`server ${notice.id}`}
          notice={notice}
          close={() => command(`notices/${notice.id}/dismiss`)}
        />
      ))}
      {messages.value.map((notice) => (
        <Message key={notice.id} notice={notice} close={() => dismiss(notice.id)} />
      ))}
    </div>
  );
}

function Message({ notice: { level, text }, close }: { notice: Notice; close: () => void }) {
  return (
    <div class={`message ${level}`} role={level === "error" ? "alert" : undefined}>
      <p>{text}</p>
      <RemoveButton label="Dismiss" onClick={close} />
    </div>
  );
}
