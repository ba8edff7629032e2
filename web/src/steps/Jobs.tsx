import { command } from "../server/edits.ts";
import { state } from "../server/state.ts";
import { percent, whole } from "../words.ts";

export function Jobs() {
  // These two come and go with every pan and edit.
  const jobs = state.value.jobs.filter(({ kind }) => kind !== "preview" && kind !== "save");
  return jobs.map(({ id, kind, text, progress, found }) => (
    <section key={id} class="job" aria-label="In progress">
      <span>
        {text}
        {progress === null ? "…" : ` · ${percent(progress)}`}
        {found !== null && ` · ${whole(found)} found`}
      </span>
      {progress !== null && <progress aria-label={text} value={progress} />}
      {(kind === "count" || kind === "audit") && (
        <button onClick={() => command(`jobs/${id}/cancel`)}>Cancel</button>
      )}
    </section>
  ));
}
