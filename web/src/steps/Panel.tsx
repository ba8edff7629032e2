import { step, STEPS } from "../work/place.ts";
import { Audit } from "./Audit.tsx";
import { Correct } from "./Correct.tsx";
import { Count } from "./Count.tsx";
import { HandOver } from "./HandOver.tsx";
import { Jobs } from "./Jobs.tsx";
import { Look } from "./Look.tsx";
import { Teach } from "./Teach.tsx";
import { Threshold } from "./Threshold.tsx";

const CONTENTS = {
  look: Look,
  teach: Teach,
  count: Count,
  correct: Correct,
  audit: Audit,
  handover: HandOver,
};

export function Panel() {
  const Content = CONTENTS[step.value];
  return (
    <aside class="panel" aria-label={STEPS[step.value]}>
      <div class="content" key={step.value}>
        <Content />
      </div>
      <Jobs />
      {step.value !== "audit" && step.value !== "handover" && <Threshold />}
    </aside>
  );
}
