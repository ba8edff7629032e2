"""How accurate geoppd is on labelled surveys: ``python benchmarks/accuracy.py SURVEYS``.

SURVEYS holds sets.toml, which gives each set's size_px, polarity and match_px, and a folder for each set with
train/ and test/ in it. Models are fitted on train/ and all figures come from test/. geoppd is told the size
of the objects and nothing else. Each figure is F1, with the error of the total count in brackets.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from accuracy_surveys import Survey, blob_detector, read_surveys, tune_blobs
from scipy.spatial import KDTree

import geoppd
from geoppd.labels import LabelledImage
from geoppd.models.file import read_model, write_model
from geoppd.results.matching import Accuracy
from geoppd.simulation import Scene

FITTERS: dict[str, Callable[..., Any]] = {
    "calibrate, contrast only": partial(geoppd.calibrate, evidence="contrast"),
    "calibrate": geoppd.calibrate,
    "train": geoppd.train,
}
FEW_LABELS = 50, 200
COARSER = 0.7
# Ground this many object lengths from every label is taken to be empty.
EMPTY_LENGTHS = 5


@cache
def found(image: LabelledImage, **options: Any) -> np.ndarray:
    with image.raster as raster:
        return geoppd.detect(raster, **options)[["x_px", "y_px"]].to_numpy()


def figure(each: Sequence[Accuracy]) -> str:
    total = sum(each, Accuracy())
    return f"{total.f1:.3f} ({total.count_error:+.1%})"


def mean_miscount(each: Sequence[Accuracy]) -> str:
    return f"{np.mean([abs(one.found - one.labelled) for one in each]):.1f}"


def print_table(title: str, columns: Iterable[str], rows: Iterable[tuple[str, Iterable[str]]]) -> None:
    def line(cells: Sequence[str]) -> None:
        print(f"| {cells[0]:40} | " + " | ".join(f"{cell:16}" for cell in cells[1:]) + " |", flush=True)

    print(f"\n{title}\n")
    line(header := ["", *columns])
    line(["---"] * len(header))
    for name, cells in rows:
        line([name, *cells])


class Benchmark:
    """Each public method prints one part. Fitted models are kept in `folder`, and used again if found there."""

    def __init__(self, surveys: list[Survey], folder: Path, scratch: Path) -> None:
        self._surveys, self._folder, self._scratch = surveys, folder, scratch

    def table(self) -> None:
        methods: dict[str, Callable[[Survey], list[Accuracy]]] = {
            "blob_log, tuned": self._blobs,
            "no labels": lambda survey: survey.measure(partial(found, size=tuple(survey.size))),
        }
        methods |= {name: partial(self._fitted, fitter=name) for name in FITTERS}
        results = {
            name: cache(lambda index, method=method: method(self._surveys[index]))
            for name, method in methods.items()
        }
        for title, cell in (
            ("F1 (count error)", figure),
            ("Mean absolute count error an image", mean_miscount),
        ):
            indexes = range(len(self._surveys))
            self._print(title, ((name, map(cell, map(result, indexes))) for name, result in results.items()))

    def solver(self) -> None:
        def rows() -> Iterable[tuple[str, list[str]]]:
            for fitter in FITTERS:
                yield f"{fitter}: peaks", [figure(self._peaks(survey, fitter)) for survey in self._surveys]
                yield f"{fitter}: solver", [figure(self._fitted(survey, fitter)) for survey in self._surveys]

        self._print("Every peak of the evidence above the model's threshold, and the solver's choice", rows())

    def labels(self) -> None:
        rows = (
            (
                f"{fitter}, {count or 'all'} labels",
                [figure(self._fitted(each, fitter, count)) for each in self._surveys],
            )
            for fitter in ("calibrate", "train")
            for count in (*FEW_LABELS, None)
        )
        self._print("From a few labels in random patches", rows)

    def empty(self) -> None:
        rows = [
            (
                f"ground {EMPTY_LENGTHS} lengths from any label",
                [_false_alarms(each, each.test) for each in self._surveys],
            ),
            (
                "images with no object, of either split",
                [
                    _false_alarms(each, [x for x in each.train + each.test if not len(x.points)])
                    for each in self._surveys
                ],
            ),
        ]
        self._print("False alarms a megapixel with no labels (megapixels measured)", rows)

    def speck(self) -> None:
        def counts(polarity: str) -> list[str]:
            colony = Scene(width=512, height=512, count=1500, polarity=polarity, shadows=True, clutter=True)
            alone, _ = colony.arrays()
            mosaic, _ = replace(colony, width=5120, height=5184, count=0).arrays()
            mosaic[:, :512, :512] = alone
            size = [f"{length}px" for length in colony.size]
            before, after = (len(geoppd.detect(image, size=size)) for image in (alone, mosaic))
            return [f"{colony.count:,}", f"{before:,}", f"{after:,}", f"{after / before - 1:+.1%}"]

        print_table(
            "A simulated colony with no labels, alone and in 100 times as much empty ground with clutter",
            ["birds", "found alone", "in the mosaic", "change"],
            ((f"{polarity} birds", counts(polarity)) for polarity in ("bright", "dark")),
        )

    def resolution(self) -> None:
        # Only a georeferenced image tells a model that its pixels have grown.
        surveys = [each for each in self._surveys if all(image.raster.grid.pixel_size for image in each.test)]
        coarse = [
            each.write_resampled_test(COARSER, Path(tempfile.mkdtemp(dir=self._scratch))) for each in surveys
        ]

        def rows() -> Iterable[tuple[str, list[str]]]:
            for fitter in ("calibrate", "train"):
                detectors = [partial(found, model=self._model(each, fitter)) for each in surveys]
                for name, tests in (("as flown", surveys), (f"at {COARSER} times", coarse)):
                    yield (
                        f"{fitter}, {name}",
                        [figure(a.measure(b)) for a, b in zip(tests, detectors, strict=True)],
                    )

        print_table("The same model at another resolution", [each.name for each in surveys], rows())

    def _print(self, title: str, rows: Iterable[tuple[str, Iterable[str]]]) -> None:
        print_table(title, [survey.name for survey in self._surveys], rows)

    def _model(self, survey: Survey, fitter: str, labels: int | None = None) -> Path:
        path = (
            self._folder
            / f"{survey.name}-{fitter.replace(',', '').replace(' ', '-')}-{labels or 'all'}.model"
        )
        if not path.exists():
            folder, patches = survey.folder / "train", "all"
            if labels is not None:
                folder, patches = Path(tempfile.mkdtemp(dir=self._scratch)), None
                survey.write_few_labels(labels, folder)
            started, cpu = time.perf_counter(), time.process_time()
            FITTERS[fitter](folder, path, size=survey.size, patches=patches)
            seconds = f"{time.perf_counter() - started:.0f} s ({time.process_time() - cpu:.0f} s of CPU)"
            print(f"Fitted {path.name} in {seconds}", file=sys.stderr)
        return path

    def _fitted(self, survey: Survey, fitter: str, labels: int | None = None) -> list[Accuracy]:
        return survey.measure(partial(found, model=self._model(survey, fitter, labels)))

    def _peaks(self, survey: Survey, fitter: str) -> list[Accuracy]:
        """The model with only local maxima as candidates, and next to no limit on overlap."""
        source = self._model(survey, fitter)
        path = self._scratch / f"peaks-{source.name}"
        write_model(replace(read_model(source), flank_share=1.0, max_overlap=0.99), path, {})
        return survey.measure(partial(found, model=path))

    def _blobs(self, survey: Survey) -> list[Accuracy]:
        path = self._folder / f"{survey.name}-blob_log.json"
        if not path.exists():
            path.write_text(json.dumps(tune_blobs(survey)))
        return survey.measure(blob_detector(survey, *json.loads(path.read_text())))


def _false_alarms(survey: Survey, images: list[LabelledImage]) -> str:
    alarms = pixels = 0
    for image in images:
        labels, reach = KDTree(image.points.reshape(-1, 2)), EMPTY_LENGTHS * survey.size_px[1]
        with image.raster as raster:
            valid = raster.read(raster.grid.window).valid
        lattice = np.argwhere((np.ones(raster.grid.window.shape, bool) if valid is None else valid)[::4, ::4])
        pixels += 16 * int((labels.query(4 * lattice[:, ::-1] + 0.5)[0] > reach).sum())
        alarms += int((labels.query(found(image, size=tuple(survey.size)))[0] > reach).sum())
    return f"{alarms / pixels * 1e6:.0f} ({pixels / 1e6:.2f})" if pixels else "none to measure"


def main() -> None:
    parts = [name for name in vars(Benchmark) if not name.startswith("_")]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("surveys", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="default: all")
    parser.add_argument("--sets", nargs="+", metavar="NAME", help="default: all in sets.toml")
    parser.add_argument(
        "--models", type=Path, metavar="FOLDER", help="keep fitted models here and reuse them"
    )
    options = parser.parse_args()
    if not (options.surveys / "sets.toml").is_file():
        parser.error(f"there is no sets.toml in {options.surveys}")
    surveys = {survey.name: survey for survey in read_surveys(options.surveys)}
    if unknown := set(options.sets or ()) - set(surveys):
        parser.error(f"there is no set {unknown.pop()}; choose from {', '.join(surveys)}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.models or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        benchmark = Benchmark([surveys[name] for name in options.sets or surveys], folder, Path(scratch))
        for part in options.parts:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
