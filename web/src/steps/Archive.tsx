// The Darwin Core Archive and its form, whose fields the server names.
import { useSignal } from "@preact/signals";
import { Dialog } from "../parts/controls.tsx";
import { wordsOf } from "../server/messages.ts";
import type { Field, Handover } from "../server/types.ts";
import { download, making } from "../work/downloads.ts";

const TITLE = "Darwin Core Archive";

export function Archive({ fields, unavailable }: Handover["archive"]) {
  const isOpen = useSignal(false);
  const close = () => (isOpen.value = false);
  return (
    <>
      <button
        class="download"
        aria-label={TITLE}
        disabled={!!unavailable || making.value !== null}
        onClick={() => (isOpen.value = true)}
      >
        {TITLE}
        <small>{unavailable ?? "For GBIF or OBIS"}</small>
      </button>
      {isOpen.value && (
        <Dialog title={TITLE} close={close}>
          <Form fields={fields} close={close} />
        </Dialog>
      )}
    </>
  );
}

function Form({ fields, close }: { fields: Field[]; close: () => void }) {
  const refusal = useSignal<string | null>(null);

  async function submit(event: SubmitEvent): Promise<void> {
    event.preventDefault();
    refusal.value = null;
    const typed = Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement));
    await download("archive", { fields: typed }).then(close, (error) => (refusal.value = wordsOf(error)));
  }

  return (
    <form onSubmit={submit}>
      <div class="fields">
        {fields.map((field) => (
          <Entry key={field.name} {...field} />
        ))}
      </div>
      {refusal.value && (
        <p class="caution" role="alert">
          {refusal.value}
        </p>
      )}
      <button class="primary wide" disabled={making.value !== null}>
        {making.value ? "Making it…" : "Download the archive"}
      </button>
    </form>
  );
}

function Entry({ name, label, help, required, choices, value }: Field) {
  const id = `archive-${encodeURIComponent(name)}`;
  const shared = { id, name, required, "aria-describedby": `${id}-help` };
  return (
    <div>
      <label htmlFor={id}>{label}</label> {!required && <span class="faint">optional</span>}
      {choices ? (
        <select {...shared}>
          {[...new Set([value, ...choices])].map((choice) => (
            <option key={choice}>{choice}</option>
          ))}
        </select>
      ) : (
        <input {...shared} type="text" defaultValue={value} />
      )}
      <p id={`${id}-help`} class="faint">
        {help}
      </p>
    </div>
  );
}
