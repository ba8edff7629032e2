import { edit } from "../server/edits.ts";
import { state } from "../server/state.ts";
import { distance } from "../words.ts";
import { image } from "../work/place.ts";

export function Size() {
  const { size } = state.value;
  const unit = size?.unit ?? (image.value.pixel_size_m ? "m" : "px");
  const summary = size
    ? `Size: ${distance(size.width, unit)} to ${distance(size.length, unit)}`
    : "Or type their size";

  function save(event: SubmitEvent): void {
    event.preventDefault();
    const typed = new FormData(event.currentTarget as HTMLFormElement);
    void edit({ op: "size", width: Number(typed.get("width")), length: Number(typed.get("length")), unit });
  }

  const field = (name: "width" | "length", label: string) => (
    <label class="row">
      <span class="grow">
        {label}, in {unit}
      </span>
      <input
        name={name}
        type="number"
        required
        min="0"
        step="any"
        defaultValue={size ? Number(size[name].toPrecision(3)) : ""}
      />
    </label>
  );

  return (
    <details>
      <summary>{summary}</summary>
      <form key={summary} onSubmit={save}>
        {size?.measured && (
          <p class="faint">Measured at your marks. Change it if the ellipses are much too large or small.</p>
        )}
        {field("width", "Narrowest width")}
        {field("length", "Longest length")}
        <button>Use this size</button>
      </form>
    </details>
  );
}
