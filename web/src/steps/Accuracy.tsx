import type { Model } from "../server/types.ts";
import { percent, signedPercent } from "../words.ts";

export function Accuracy({ model: { accuracy, verdict, warning, history } }: { model: Model }) {
  return (
    <>
      <p>{verdict}</p>
      {accuracy && (
        <dl class="scores">
          <Score name="score (F1), of 1" value={accuracy.f1.toFixed(2)} />
          <Score name="error of the count" value={signedPercent(accuracy.count_error)} />
          {accuracy.class_accuracy !== null && (
            <Score name="in the right class" value={percent(accuracy.class_accuracy)} />
          )}
        </dl>
      )}
      {history.length > 1 && (
        <p class="faint">
          Its last scores:{" "}
          {history
            .slice(-5)
            .map(({ f1 }) => f1.toFixed(2))
            .join(" → ")}
        </p>
      )}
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
