"""What the records of one or many runs say of the method, as sentences and as a table."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pyproj import CRS

from geoppd.base.file_names import base_name
from geoppd.base.units import parse_length
from geoppd.plot.axes import length_text
from geoppd.vector.record import DetectionRecord, Fitting, Summary

_BUNDLED = "trained on simulated scenes and four public surveys"
_LEARNED = ("trained", "taught")
_POLARITIES = {"auto": "bright or dark"}
_EVIDENCE = {
    "default": (
        f"a convolutional network that proposes centres and ellipses, supplied with geoppd and {_BUNDLED}"
    ),
    "taught": (
        f"a convolutional network that proposes centres and ellipses, first {_BUNDLED} and then adjusted to "
        "labelled examples of the objects"
    ),
    "network": "a small convolutional network, supplied with geoppd and trained on simulated scenes only",
    "trained": "a small convolutional network trained on labelled examples",
    "contrast": "the contrast between the ellipse and the ring around it (the Bhattacharyya distance)",
}
_SOLVERS = {
    "auto": (
        "discrete optimisation over a finite set of candidates (Pham et al. 2016), exactly for small groups of "
        "conflicting candidates and by local search for large ones"
    ),
    "lsa-tr": "local submodular approximation with a trust region, over a finite set of candidates (Pham et al. 2016)",
    "greedy": "greedy selection from a finite set of candidates, the best first",
    "mbc": "multiple birth and cut (described in Gamal-Eldin et al. 2011)",
    "mbc-bp": "multiple birth and cut with belief propagation (Gamal-Eldin et al. 2011)",
    "mbd": "multiple birth and death",
    "rjmcmc": "reversible-jump Markov chain Monte Carlo with simulated annealing",
}
_RIVALS = {"default": "The default network", "before": "The model that it was taught from"}
_SEEDED = ("mbc", "mbc-bp", "mbd", "rjmcmc")
_MOST_VALUES = 6


@dataclass(frozen=True)
class Methods:
    """A paragraph for a paper, and each setting and each piece of software with the values that it took."""

    paragraph: str
    settings: dict[str, str]
    software: dict[str, str]
    models: list[dict[str, Any]]
    """Each model's file, with how it fared when it was made."""
    evidence: set[str]
    """The kinds of evidence that were used without a model's file."""


def describe_methods(records: Sequence[DetectionRecord]) -> Methods | None:
    """None if there are no records."""
    if not records:
        return None
    values = _counted(map(_settings, records))
    software = _counted({"geoppd": record.version} | (record.libraries or {}) for record in records)
    models = {model.sha256: each.summary for each in records if (model := each.summary.model)}
    settings, versions = (
        {name: _tally(each, len(records)) for name, each in table.items() if each}
        for table in (values, software)
    )
    unfitted = {each.summary.evidence for each in records if each.summary.model is None}
    described = list(map(_model, list(models.values())[:_MOST_VALUES]))
    return Methods(_paragraph(values, described), settings, versions, described, unfitted)


def _counted(tables: Iterable[Mapping[str, str | None]]) -> dict[str, Counter[str]]:
    values: dict[str, Counter[str]] = {}
    for table in tables:
        for name, value in table.items():
            values.setdefault(name, Counter()).update([value] if value else [])
    return values


def _model(summary: Summary) -> dict[str, Any]:
    assert summary.model is not None
    fitting = summary.model.fitting or Fitting()
    own = "trained" if summary.evidence in _LEARNED else summary.evidence
    rivals = {_RIVALS[kind]: rates for kind, rates in fitting.validation.items() if kind in _RIVALS}
    return {
        "name": base_name(summary.model.name),
        "sha256": summary.model.sha256,
        "is_recorded": summary.model.fitting is not None,
        "labels": fitting.labels,
        "rates": fitting.validation.get(own),
        "rivals": rivals,
        "class_accuracy": fitting.class_accuracy,
    }


def pixel_text(pixel_size: Sequence[float] | None) -> str:
    return " by ".join(dict.fromkeys(map(length_text, pixel_size or [])))


def _settings(record: DetectionRecord) -> dict[str, str | None]:
    summary, image, settings = record.summary, record.image, record.settings
    sizes = (parse_length(text, "size") for text in summary.size)
    model, weights = summary.model, list(summary.band_weights.values())
    return {
        "geoppd version": record.version,
        "Image size": f"{image.width:,} \N{MULTIPLICATION SIGN} {image.height:,} pixels",
        "Pixel size": pixel_text(image.pixel_size_m) or "unknown",
        "Coordinate system": _crs_name(image.crs),
        "Object size": " to ".join(length_text(size.value, on_ground=size.unit == "m") for size in sizes),
        "Polarity": summary.polarity,
        "Band weights": ", ".join(
            f"{band} {weight:.2g}" for band, weight in zip(image.bands, weights, strict=False) if weight
        ),
        "Evidence": summary.evidence,
        "Model": f"{base_name(model.name)} (SHA-256 {model.sha256[:12]})" if model else None,
        "Classes": ", ".join(summary.classes or ()),
        "Threshold": f"{summary.threshold:.4g}",
        "Overlap limit": f"{summary.max_overlap:.0%}",
        "Overlap cost": f"{settings['overlap_cost']:g}" if settings.get("overlap_cost") else None,
        "Solver": summary.solver,
        "Seed": str(settings["seed"]) if summary.solver in _SEEDED else None,
        "Zones": settings.get("zones") and base_name(settings["zones"]),
        "Exclusions": settings.get("exclude") and base_name(settings["exclude"]),
    }


@lru_cache(maxsize=32)
def _crs_name(wkt: str | None) -> str:
    return CRS.from_wkt(wkt).name if wkt else "none"


def _paragraph(values: dict[str, Counter[str]], models: list[dict[str, Any]]) -> str:
    def said(name: str, words: Callable[[str], str] = str) -> str:
        choices = [words(value) for value, _ in values[name].most_common()]
        return " or ".join(choices) if len(choices) <= 3 else f"{choices[0]} (most often)"

    pixel = "" if "unknown" in values["Pixel size"] else f" in imagery of {said('Pixel size')} per pixel"
    sentences = [
        f"Objects were detected{pixel} with geoppd {said('geoppd version')}, which models them as a marked point "
        "process of ellipses (Gamal-Eldin et al. 2011; Pham et al. 2016).",
        f"It looked for {said('Polarity', lambda kind: _POLARITIES.get(kind, kind))} objects of "
        f"{said('Object size')}, from the narrowest width to the longest length.",
        f"The evidence for each ellipse came from {said('Evidence', lambda kind: _EVIDENCE.get(kind, kind))}, "
        f"with a threshold of {said('Threshold')}.",
        "Settings were fitted to labelled examples."
        * bool(values["Model"] and values["Evidence"].keys().isdisjoint(_LEARNED)),
        *(_validation(model) for model in models if len(models) == 1 and model["rates"]),
        f"Each object was given one of the classes {said('Classes')}." * bool(values["Classes"]),
        f"Two objects could share at most {said('Overlap limit')} of the area of the smaller.",
        "Overlap below that limit was penalised." * bool(values["Overlap cost"]),
        f"The set of ellipses was chosen by {said('Solver', lambda name: _SOLVERS.get(name, name))}.",
        "Only objects with their centre in a counting zone were counted." * bool(values["Zones"]),
        "Excluded ground was left out." * bool(values["Exclusions"]),
    ]
    return " ".join(filter(None, sentences))


def _validation(model: dict[str, Any]) -> str:
    return (
        f"The model was made from {model['labels'] or 0:,} labels, and in cross-validation had a precision of "
        f"{model['rates'].precision:.2f} and a recall of {model['rates'].recall:.2f}."
    )


def _tally(values: Counter[str], runs: int) -> str:
    if list(values.values()) == [runs]:
        return next(iter(values))
    common = [f"{value} ({times:,} of {runs:,})" for value, times in values.most_common(_MOST_VALUES)]
    return "; ".join(common + [f"and {len(values) - _MOST_VALUES:,} more"] * (len(values) > _MOST_VALUES))
