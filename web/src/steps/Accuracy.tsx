import type { Model } from "../server/types.ts";
import { counted, percent } from "../words.ts";

export function Accuracy({ model: { accuracy, verdict, warning, history } }: { model: Model }) {
  return (
    <>
      {accuracy && (
        <>
          <dl class="scores">
            <Score name="of objects found" value={percent(accuracy.recall)} />
            <Score name="of its finds right" value={percent(accuracy.precision)} />
            {accuracy.class_accuracy === null ? (
              <Score name="off in the count" value={percent(Math.abs(accuracy.count_error))} />
            ) : (
              <Score name="in the right class" value={percent(accuracy.class_accuracy)} />
            )}
          </dl>
          <p class="faint">
            On {counted(accuracy.checked, "object")} kept out of its learning. F1{" "}
            {history.length > 1
              ? history
                  .slice(-3)
                  .map(({ f1 }) => f1.toFixed(2))
                  .join(" → ")
              : accuracy.f1.toFixed(2)}
          </p>
        </>
      )}
      <p>{verdict}</p>
      {warning && !verdict.includes(warning) && <p class="caution">{warning}</p>}
    </>
  );
}

function Score({ name, value }: { name: string; value: string }) {
  return (
    <div>
      <dt>{name}</dt>
      <dd>{value}</dd>
    </div>
  );
}
