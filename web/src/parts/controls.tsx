// Small controls that several parts share.
import type { ButtonHTMLAttributes, ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import { focusMap } from "../map/map.ts";
import { goToStep, type Step } from "../work/place.ts";

/** A button that shows its key, which stays out of its name. */
export function KeyButton({
  hotkey,
  children,
  ...rest
}: ButtonHTMLAttributes<HTMLButtonElement> & { hotkey?: string }) {
  return (
    <button aria-keyshortcuts={hotkey} {...rest}>
      {children}
      {hotkey && <kbd aria-hidden="true">{hotkey === "Delete" ? "Del" : hotkey}</kbd>}
    </button>
  );
}

export function StepButton({
  to,
  isPrimary = true,
  children,
}: {
  to: Step;
  isPrimary?: boolean;
  children: string;
}) {
  return (
    <button class={isPrimary ? "wide primary" : "wide"} onClick={() => goToStep(to)}>
      {children}
    </button>
  );
}

/** A name that is edited in place. It falls back to the stored one if `save` fails. */
export function NameField(props: { label: string; name: string; save: (name: string) => Promise<boolean> }) {
  return (
    <input
      key={props.name}
      class="name"
      type="text"
      aria-label={props.label}
      title="Click to rename"
      defaultValue={props.name}
      onChange={async ({ currentTarget: field }) => {
        const typed = field.value.trim();
        if (!typed || !(await props.save(typed))) field.value = props.name;
      }}
      onKeyDown={({ key, currentTarget: field }) => {
        if (key === "Escape") field.value = props.name;
        // Later, or this same key would reach the map as a shortcut.
        if (key === "Enter" || key === "Escape") setTimeout(focusMap);
      }}
    />
  );
}

export function RemoveButton({ label, onClick }: { label: string; onClick: () => void }) {
  return (
    <button class="quiet remove" aria-label={label} title={label} onClick={onClick}>
      ×
    </button>
  );
}

export function Section({ title, children }: { title: string; children: ComponentChildren }) {
  const id = useId();
  return (
    <section aria-labelledby={id}>
      <h2 id={id}>{title}</h2>
      {children}
    </section>
  );
}

export function Dialog({
  title,
  close,
  children,
}: {
  title: string;
  close: () => void;
  children: ComponentChildren;
}) {
  return (
    <dialog aria-label={title} ref={openModal} onClose={close}>
      <header>
        <h2>{title}</h2>
        <RemoveButton label="Close" onClick={close} />
      </header>
      {children}
    </dialog>
  );
}

function openModal(dialog: HTMLDialogElement | null): void {
  dialog?.showModal();
}
