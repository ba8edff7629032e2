import { NameField, RemoveButton, Section } from "../parts/controls.tsx";
import { edit } from "../server/edits.ts";
import { state } from "../server/state.ts";
import { activeClass, chosenClass } from "../work/place.ts";

export function Classes() {
  const { classes } = state.value;
  const hasSeveral = classes.length > 1;
  return (
    <Section title={hasSeveral ? "Class of new marks" : "Classes"}>
      {classes.map(({ id, name, colour }, index) => (
        <div key={id} class="row">
          {hasSeveral && <ClassChoice id={id} name={name} />}
          <input
            key={colour}
            type="color"
            aria-label={`Colour of class ${index + 1}`}
            defaultValue={colour}
            onChange={({ currentTarget }) => edit({ op: "class", id, colour: currentTarget.value })}
          />
          <NameField
            label={`Name of class ${index + 1}`}
            name={name}
            save={(name) => edit({ op: "class", id, name })}
          />
          {hasSeveral && <kbd>{index + 1}</kbd>}
          {hasSeveral && (
            <RemoveButton label={`Remove class ${name}`} onClick={() => edit({ op: "remove_class", id })} />
          )}
        </div>
      ))}
      <button class="link corner" onClick={addClass}>
        Add a class
      </button>
    </Section>
  );
}

export function ClassChoice({ id, name }: { id: number; name: string }) {
  return (
    <input
      type="radio"
      name="class"
      aria-label={`Mark as ${name}`}
      checked={id === activeClass.value.id}
      onChange={() => (chosenClass.value = id)}
    />
  );
}

async function addClass(): Promise<void> {
  if (!(await edit({ op: "class" }))) return;
  const { classes } = state.peek();
  chosenClass.value = classes.at(-1)?.id ?? null;
  requestAnimationFrame(() => {
    const field = document.querySelector<HTMLInputElement>(`[aria-label="Name of class ${classes.length}"]`);
    field?.focus();
    field?.select();
  });
}
