"""How accurate geoppd is after teaching: ``python benchmarks/teaching.py SURVEYS``.

SURVEYS is laid out as for accuracy.py. Models learn from train/ and are scored on test/. Few labels are those of random
patches that hold about ten each. Each figure is F1, with the error of the total count in brackets.
"""

import tempfile
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from accuracy_surveys import Survey, centres, detected, figure, parse_arguments, print_table, without_classes

from geoppd import GeoppdWarning
from geoppd.fitting.fit import first_model
from geoppd.fitting.teaching import QUICK, teach
from geoppd.models.file import write_model
from geoppd.models.model import Model
from geoppd.results.matching import Accuracy, accuracy

type Row = tuple[str, list[str]]


def found_with(model: Model, survey: Survey, workers: int = 2) -> list:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(workers) as pool:
        write_model(model, path := Path(folder, "model"), {})
        return list(pool.map(lambda image: detected(image, model=path), survey.test))


def pooled(found: Sequence, survey: Survey) -> Accuracy:
    pairs = zip(found, survey.test, strict=True)
    return sum(
        (accuracy(centres(objects), image.points, survey.match_px) for objects, image in pairs), Accuracy()
    )


class Benchmark:
    """Each public method gives the rows of one part."""

    def __init__(self, surveys: list[Survey], draws: int) -> None:
        self._surveys, self._draws = surveys, range(draws)
        self._run = cache(self._teach_and_detect)

    def _teach_and_detect(
        self,
        index: int,
        labels: int | None,
        draw: int = 0,
        effort: float = 1.0,
        has_size: bool = True,
    ) -> list:
        """The objects in the test images. All labels come with their classes."""
        survey = self._surveys[index]
        images = survey.train if labels is None else without_classes(survey.few_labels(labels, draw))
        model = teach(images, first_model(images, survey.size if has_size else None), effort=effort).model
        return found_with(model, survey)

    def _scores(self, index: int, labels: int | None, draws: Sequence[int], *more: object) -> list[Accuracy]:
        return [pooled(self._run(index, labels, draw, *more), self._surveys[index]) for draw in draws]

    def _few(self, labels: int, draws: Sequence[int]) -> Iterator[Row]:
        scores = [self._scores(index, labels, draws) for index in range(len(self._surveys))]
        yield f"`train`, {labels} labels", [_mean(each) for each in scores]
        if len(draws) > 1:
            yield (
                f"The worst of those {len(draws)} draws",
                [f"{min(one.f1 for one in each):.3f}" for each in scores],
            )

    def fifty(self) -> Iterator[Row]:
        yield from self._few(50, self._draws)

    def all(self) -> Iterator[Row]:
        indexes = range(len(self._surveys))
        yield "`train`, all labels", [figure(self._scores(index, None, [0])) for index in indexes]
        for index, survey in enumerate(self._surveys):
            for name in survey.classes:
                pairs = zip(self._run(index, None, 0), survey.test, strict=True)
                each = [
                    accuracy(
                        centres(objects[objects["class"] == name]),
                        image.points[image.classes == name],
                        survey.match_px,
                    )
                    for objects, image in pairs
                ]
                yield f"The same, class {name}", [figure(each) if other == index else "" for other in indexes]

    def others(self) -> Iterator[Row]:
        for labels in (20, 200):
            yield from self._few(labels, self._draws[:1])

    def variants(self) -> Iterator[Row]:
        for name, more in (
            ("`train`, the first draw of 50", ()),
            ("The same with no `--size`", (1.0, False)),
            ("The same with `calibrate`", (QUICK,)),
        ):
            yield name, [figure(self._scores(index, 50, [0], *more)) for index in range(len(self._surveys))]


def _mean(scores: Sequence[Accuracy]) -> str:
    f1, error = np.mean([(each.f1, each.count_error) for each in scores], axis=0)
    return f"{f1:.3f} ({error:+.0%})"


if __name__ == "__main__":
    draws = {"type": int, "default": 3, "help": "of 50 labels"}
    options = parse_arguments(__doc__, ["fifty", "variants", "others", "all"], draws=draws)
    warnings.simplefilter("ignore", GeoppdWarning)
    benchmark = Benchmark(options.surveys, options.draws)
    rows = (row for part in options.parts for row in getattr(benchmark, part)())
    print_table("After teaching", [survey.name for survey in options.surveys], rows)
