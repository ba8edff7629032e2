"""How well detections agree with labels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geoppd.base.destination import PathLike, check_destination, staged
from geoppd.base.errors import OutputError, SettingError
from geoppd.base.units import Length, ObjectSize, parse_length
from geoppd.detection.config import with_config
from geoppd.detection.detect import detect
from geoppd.evaluation.by_class import accuracy_by_class, confusion_of, with_classes
from geoppd.evaluation.comparison import Comparison, against_detection, against_result
from geoppd.evaluation.outcomes import FALSE_ALARM, HIT, MISS, WRONG_CLASS, outcomes_of
from geoppd.labels import LabelledImage
from geoppd.labels.classes import Merge
from geoppd.labels.images import local_files
from geoppd.results.matching import Accuracy
from geoppd.vector.formats import format_of
from geoppd.vector.layers import LayerSource, reproject_xy
from geoppd.vector.record import EvaluationRecord
from geoppd.vector.style import outline_style
from geoppd.vector.writer import LayerWriter
from geoppd.zones.layers import read_exclusions, read_zones

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# These stay apart for colour-blind eyes.
OUTCOME_COLOURS = {HIT: "86,180,233,255", FALSE_ALARM: "255,90,0,255", MISS: "255,230,0,255"}
_WRONG_CLASS_COLOUR = {WRONG_CLASS: "204,121,167,255"}
PLOT_SUFFIXES = (".png", ".pdf", ".svg")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(Accuracy):
    """The `Accuracy` over all images and whatever the class, with what lies behind it.

    Attributes
    ----------
    radius
        The greatest distance between a detection and its label.
    images
        The name and accuracy of each image.
    outcomes
        A point for each hit, false alarm and miss, with the `id` of its detection and the `label_id` of its label.
    curve
        The precision, recall, F1 and count error of keeping only detections with at least each `score`.
    labels_left_out
        How many labels lie outside the detection's zones or on its exclusions. They are in no other figure.
    confusion
        If both sides have classes, a table with a row for each class of the labels and a last one of false
        alarms, and a column for each class of the detections and a last one of misses. Otherwise None.
    """

    radius: Length
    images: Sequence[tuple[str, Accuracy]]
    outcomes: gpd.GeoDataFrame
    curve: pd.DataFrame
    labels_left_out: int
    confusion: pd.DataFrame | None = None

    @property
    def classes(self) -> dict[str, Accuracy]:
        """The accuracy of each class, in which a hit must have that class too. Empty without classes."""
        return {} if self.confusion is None else accuracy_by_class(self.confusion)

    def summary(self) -> dict[str, Any]:
        """The figures as JSON."""
        errors = [abs(each.found - each.labelled) for _, each in self.images]
        return (
            _figures(self)
            | {
                "mean_absolute_count_error": float(np.mean(errors)),
                "labels_left_out": self.labels_left_out,
                "radius": str(self.radius),
                "images": [{"image": name} | _figures(each) for name, each in self.images],
            }
            | self._class_figures()
        )

    def _class_figures(self) -> dict[str, Any]:
        if self.confusion is None:
            return {}
        counts = self.confusion.to_numpy()
        confusion = {"matrix": counts[:-1, :-1], "missed": counts[:-1, -1], "false": counts[-1, :-1]}
        return {
            "classes": {name: _figures(each) for name, each in self.classes.items()},
            "confusion": {"classes": list(self.classes)}
            | {key: part.tolist() for key, part in confusion.items()},
        }

    def figure(self) -> Figure:
        """The precision-recall plot."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(5.5, 5.5), layout="constrained")
        axes = figure.subplots()
        for f1 in (0.2, 0.4, 0.6, 0.8, 0.9):
            recall = np.linspace(f1 / (2 - f1), 1, 100)
            axes.plot(recall, f1 * recall / (2 * recall - f1), color="0.85", linewidth=0.8, zorder=0)
            axes.annotate(f"F1 {f1}", (1.01, f1 / (2 - f1)), color="0.5", fontsize=8, va="center")
        axes.plot(self.curve["recall"], self.curve["precision"], label="With a higher threshold on score")
        label = f"All {self.found:,} detections: F1 {self.f1:.3f}"
        axes.plot(self.recall, self.precision, "o", color="black", clip_on=False, label=label)
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="Recall", ylabel="Precision", aspect="equal")
        axes.set_title(f"{self.labelled:,} labels, matched within {self.radius}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="lower left")
        return figure


def _figures(accuracy: Accuracy) -> dict[str, Any]:
    return {
        "count": accuracy.found,
        "labels": accuracy.labelled,
        "hits": accuracy.hits,
        "false_alarms": accuracy.false_alarms,
        "misses": accuracy.misses,
        "precision": accuracy.precision,
        "recall": accuracy.recall,
        "f1": accuracy.f1,
        # JSON has no infinity.
        "count_error": accuracy.count_error if math.isfinite(accuracy.count_error) else None,
    }


@with_config
def evaluate(
    result: LayerSource | None = None,
    labels: LayerSource | None = None,
    *,
    radius: str | None = None,
    image: Any = None,
    patches: LayerSource | None = None,
    classes: Sequence[str] | None = None,
    class_column: str | None = None,
    merge: Merge | None = None,
    resolution: str | None = None,
    output: PathLike | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
    progress: Callable[[float, int], None] | None = None,
    **detect_options: Any,
) -> Evaluation:
    """Measure detections against labels, with a maximum one-to-one matching on the labelled ground.

    Ground outside the detection's zones, or on its exclusions, does not count.

    Parameters
    ----------
    result
        A result file or GeoDataFrame, or a folder with a result for each labelled image. Leave it out, as in
        ``evaluate(labels, size=...)``, to run the detection on each labelled image.
    labels, image, patches, classes, class_column, merge, resolution
        As for `geoppd.labels.read_labels`. The image defaults to the one that the result records.
        `classes` and `merge` also apply to the detections, if they have classes.
    radius
        The greatest distance at which a detection matches a label, such as "20cm" or "8px". By default, half
        the longest length in the detection's `size`.
    output
        Write the hits, misses and false alarms to this layer.
    plot
        Write the precision-recall plot to this .png, .pdf or .svg.
    progress
        Called after each image with the share of the work done and the number of detections so far.
    **detect_options
        `size`, `polarity`, `model` and the other options of `geoppd.detect`.
    """
    if labels is None:
        result, labels = None, result
    _check_request(result, labels, detect_options, output, plot)
    length = None if radius is None else parse_length(radius, "radius")
    label_options = {
        "image": image,
        "patches": patches,
        "class_column": class_column,
        "resolution": resolution,
        "to_fit": False,
    }
    if result is None:
        options = _with_layers_read(detect_options)
        source = against_detection(labels, lambda each: _detect(each, options), **label_options)
    else:
        source = against_result(result, labels, **label_options)
    inputs = [*source.inputs, *local_files(*detect_options.values())]
    for path in (output, plot):
        if path is not None:
            check_destination(path, overwrite=overwrite, inputs=inputs)

    comparisons, count = [], 0
    for comparison in source.each:
        comparisons.append(comparison)
        count += len(comparison.found)
        if progress is not None:
            progress(len(comparisons) / source.count, count)
    length = length or _default_radius(comparisons, detect_options.get("size"))
    evaluation = _measure(*with_classes(comparisons, classes, merge), length)
    if output is not None:
        _write_outcomes(evaluation, output, overwrite, inputs)
    if plot is not None:
        with staged(plot) as temporary:
            evaluation.figure().savefig(temporary, dpi=150)
    return evaluation


def _check_request(
    result: Any, labels: Any, detect_options: dict[str, Any], output: PathLike | None, plot: PathLike | None
) -> None:
    given = [name for name, value in detect_options.items() if value is not None]
    if labels is None or (result is None and not {"size", "model", "config"} & set(given)):
        raise SettingError(
            "Give a result and its labels or, to run the detection, labels with --size or --model."
        )
    if result is not None and (unused := [name for name in given if name != "size"]):
        raise SettingError(
            f"--{unused[0].replace('_', '-')} is for running the detection, and a result was given. Leave "
            "out one."
        )
    if output is not None:
        format_of(Path(output))
    if plot is not None and Path(plot).suffix.lower() not in PLOT_SUFFIXES:
        raise OutputError(
            f"Cannot tell the format of {plot} from its suffix. Use {', '.join(PLOT_SUFFIXES)}."
        )


def _with_layers_read(options: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in options.items() if value is not None and name != "config"}
    if "zones" in options:
        options["zones"] = read_zones(options["zones"], options.get("zone_column"))
    if "exclude" in options:
        options["exclude"] = read_exclusions(options["exclude"])
    return options


def _detect(image: LabelledImage, given: dict[str, Any]) -> gpd.GeoDataFrame:
    options = dict(given)
    grid, area = image.raster.grid, shapely.MultiPolygon(image.regions)
    if area.area < grid.width * grid.height:
        # Zones skip the tiles outside them, and change nothing inside. The margin keeps objects on an edge.
        zone = shapely.transform(area.buffer(2).segmentize(256), grid.to_map, interleaved=False)
        options.setdefault("zones", gpd.GeoDataFrame(geometry=[zone], crs=grid.crs))
    with image.raster as raster:
        objects = detect(raster, **options)
    objects.attrs["geoppd"] |= {name: given[name].record for name in ("zones", "exclude") if name in given}
    return objects


def _default_radius(comparisons: list[Comparison], size: Sequence[str] | None) -> Length:
    recorded = (each.size for each in comparisons)
    if size := size or next(filter(None, recorded), None):
        longest = ObjectSize.parse(size).length
        return Length(longest.value / 2, longest.unit)
    lengths = pd.concat(
        [each.found.get("length_px", pd.Series(dtype=float)) for each in comparisons]
    ).dropna()
    if lengths.empty:
        raise SettingError(
            "The result does not say how large its objects are. Give --radius, such as 20cm or 8px."
        )
    return Length(round(float(lengths.max()) / 2, 1), "px")


def _measure(comparisons: list[Comparison], classes: list[str], radius: Length) -> Evaluation:
    tables = [outcomes_of(each, radius) for each in comparisons]
    images = [
        (each.name, Accuracy(*(int((table["outcome"] == name).sum()) for name in OUTCOME_COLOURS)))
        for each, table in zip(comparisons, tables, strict=True)
    ]
    total = sum((accuracy for _, accuracy in images), Accuracy())
    curve = _curve(pd.concat(tables), total.labelled)
    if classes:
        tables = [outcomes_of(each, radius, by_class=True) for each in comparisons]
    crs = comparisons[0].grid.crs
    xy = [
        reproject_xy(np.column_stack(each.grid.to_map(table["x_px"], table["y_px"])), each.grid.crs, crs)
        for each, table in zip(comparisons, tables, strict=True)
    ]
    outcomes = gpd.GeoDataFrame(
        pd.concat(tables, ignore_index=True), geometry=shapely.points(np.concatenate(xy)), crs=crs
    )
    if not comparisons[0].has_real_pixels:
        outcomes[["x_px", "y_px"]] = np.nan
    outcomes["label_id"] = _whole_numbers_or_text(outcomes["label_id"])
    return Evaluation(
        total.hits,
        total.false_alarms,
        total.misses,
        radius=radius,
        images=images,
        outcomes=outcomes,
        curve=curve,
        labels_left_out=sum(int((~each.labels["is_surveyed"]).sum()) for each in comparisons),
        confusion=confusion_of(outcomes, classes) if classes else None,
    )


def _whole_numbers_or_text(ids: pd.Series) -> pd.Series:
    text = ids.convert_dtypes().astype("string").replace("", None)
    return text.astype("Int64") if text.dropna().str.fullmatch("0|[1-9][0-9]{0,14}").all() else text


def _curve(outcomes: pd.DataFrame, labelled: int) -> pd.DataFrame:
    found = outcomes[outcomes["outcome"] != MISS]
    is_hit = (found["outcome"] == HIT).astype(int)
    steps = is_hit.groupby(found["score"].fillna(np.inf)).agg(["sum", "size"])[::-1].cumsum()
    hits, kept = steps["sum"], steps["size"]
    rates = {
        "precision": hits / kept,
        "recall": hits / labelled,
        "f1": 2 * hits / (kept + labelled),
        "count_error": kept / labelled - 1,
    }
    return pd.DataFrame(rates).reset_index()


def _write_outcomes(evaluation: Evaluation, path: PathLike, overwrite: bool, inputs: list[Path]) -> None:
    colours = OUTCOME_COLOURS | (_WRONG_CLASS_COLOUR if evaluation.classes else {})
    with LayerWriter(
        path,
        crs=evaluation.outcomes.crs,
        geometry_type="Point",
        layer="outcomes",
        overwrite=overwrite,
        inputs=inputs,
        style=outline_style("Point", colours_by=("outcome", colours)),
    ) as writer:
        writer.write(evaluation.outcomes)
        writer.finish(EvaluationRecord(evaluation=evaluation.summary()))
