import { discardUnsaved, obstacle, tryAgain, unsaved } from "../server/edits.ts";
import { connected } from "../server/http.ts";
import { counted } from "../words.ts";

/** The banner that stays for as long as nothing can be saved. */
export function Trouble() {
  if (connected.value && !obstacle.value) return null;
  const waiting = unsaved.value.length;
  return (
    <div class="trouble" role="alert">
      <p>
        <strong>{connected.value ? obstacle.value?.message : "geoppd does not answer."}</strong>{" "}
        {waiting > 0
          ? `Your last ${waiting === 1 ? "edit is" : `${counted(waiting, "edit")} are`} not saved; all before that is.`
          : "All your edits are saved."}{" "}
        {!connected.value &&
          "This page keeps trying. If geoppd has stopped, run the same command again, and go on in the page that it opens."}
      </p>
      {obstacle.value && connected.value && <button onClick={tryAgain}>Try again</button>}
      {obstacle.value && <button onClick={discardUnsaved}>Discard</button>}
    </div>
  );
}
