import { SHORTCUTS } from "../keys.ts";
import { isHelpOpen } from "../work/place.ts";
import { Dialog } from "./controls.tsx";

const MOUSE = [
  { shown: "Click", does: "Add an object, or select one" },
  { shown: "Right-click", does: "Delete an object" },
  { shown: "Alt+click", does: "Add one inside another's ellipse" },
  { shown: "Drag", does: "Pan, or move what is selected" },
  { shown: "Shift+drag", does: "Lasso" },
];

export function Help() {
  if (!isHelpOpen.value) return null;
  return (
    <Dialog title="Keys and mouse" close={() => (isHelpOpen.value = false)}>
      <div class="help">
        {Object.entries({ ...SHORTCUTS, Mouse: MOUSE }).map(([group, rows]) => (
          <table key={group}>
            <caption>{group}</caption>
            <tbody>
              {rows.map(({ shown, does }) => (
                <tr key={shown}>
                  <th scope="row">
                    {shown.split(" ").map((key) => (
                      <kbd key={key}>{key}</kbd>
                    ))}
                  </th>
                  <td>{does}</td>
                </tr>
              ))}
            </tbody>
          </table>
        ))}
      </div>
      <p class="faint">
        On a Mac, ⌘ serves for Ctrl. This page is built on OpenLayers and Preact:{" "}
        <a href="licences.txt" target="_blank">
          licences
        </a>
        .
      </p>
    </Dialog>
  );
}
