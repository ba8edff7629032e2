"""The figures of what a person checked: by an audit, by labels or by editing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas

from geoppd.audit.hand_counts import HandCounts
from geoppd.reporting.figures import agreement_figure
from geoppd.results.classes import UNCLASSIFIED
from geoppd.results.edits import Edits

if TYPE_CHECKING:
    from geoppd.evaluation.evaluate import Evaluation

EDITS = ("added", "deleted", "moved", "reclassified")


@dataclass(frozen=True)
class Checks:
    """Of a result, or of all a batch's."""

    estimate: dict[str, Any] | None = None
    hand_counts: HandCounts | None = None
    evaluation: Evaluation | None = None

    def describe(self) -> dict[str, Any]:
        return {
            "estimate": self.estimate,
            "agreement": self.hand_counts and _agreement(self.hand_counts.quadrats),
            "evaluation": self.evaluation and self.evaluation.summary(),
        }


def describe_edits(edits: Edits | None) -> dict[str, Any] | None:
    """How the objects differ from what the detector wrote, if they do."""
    if edits is None or not edits.is_changed:
        return None
    classes = {name: getattr(edits, name)["class"] for name in EDITS} | {
        "left": edits.reclassified["old_class"]
    }
    by_class = pandas.DataFrame(
        {name: each.fillna(UNCLASSIFIED).value_counts() for name, each in classes.items()}
    )
    has_classes = any(each.count() for each in classes.values())
    return {name: len(classes[name]) for name in EDITS} | {
        "detected": edits.detected,
        "classes": by_class.fillna(0).to_dict("index") if has_classes else {},
    }


def _agreement(quadrats: pandas.DataFrame) -> dict[str, Any]:
    errors = quadrats["detected"] - quadrats["counted"]
    tallies = {"under": errors < 0, "exact": errors == 0, "over": errors > 0}
    return {name: int(each.sum()) for name, each in tallies.items()} | {
        "detected": int(quadrats["detected"].sum()),
        "src": agreement_figure(quadrats),
    }
