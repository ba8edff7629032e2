"""Detect, train, count by zone and track."""

from __future__ import annotations

import json
from typing import Any, ClassVar

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputFile,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
)

from .algorithm import OBJECTS, POLYGONS, Command, load_table

_MODELS = "Models (*.model)"
_SURVEY = {
    "taxon": "Taxon",
    "counted": "What is counted, such as nests",
    "site": "Site",
    "date": "Date of the flight",
    "observer": "Observer",
    "licence": "Licence of the data",
}


def _add_zones(command: Command, *, exclusions: bool = True) -> None:
    command.add(QgsProcessingParameterFeatureSource("ZONES", "Zones", POLYGONS, optional=True), "--zones")
    names = QgsProcessingParameterField("ZONE_COLUMN", "Names of the zones", None, "ZONES", optional=True)
    command.add(names, "--zone-column")
    if exclusions:
        excluded = QgsProcessingParameterFeatureSource(
            "EXCLUDE", "Ground to leave out", POLYGONS, optional=True
        )
        command.add(excluded, "--exclude")


def _classes(found: dict) -> str:
    return "".join(f"\n  {name}: {count:,}" for name, count in (found.get("classes") or {}).items())


class _Sized(Command):
    def add_size(self) -> None:
        self.add(QgsProcessingParameterString("WIDTH", "Narrowest width, such as 25cm or 6px", optional=True))
        self.add(
            QgsProcessingParameterString("LENGTH", "Longest length, such as 45cm or 12px", optional=True)
        )
        polarities = ["bright", "dark"]
        polarity = QgsProcessingParameterEnum("POLARITY", "Only objects that are", polarities, optional=True)
        self.add(polarity, "--polarity", advanced=True)

    def own_arguments(self, parameters: dict, context: QgsProcessingContext) -> list[Any]:
        size = [self.parameterAsString(parameters, name, context).strip() for name in ("WIDTH", "LENGTH")]
        if any(size) and not all(size):
            raise QgsProcessingException("Give both the narrowest width and the longest length.")
        return ["--size", *size] if any(size) else []


class Detect(_Sized):
    """Finds and counts the objects in an image. Give their size, or a model from Train.

    The result opens as outlines over the photo. Correct it by editing it in place: it remembers what was detected and
    which ground was surveyed. A long run that is cancelled goes on where it was, if it has the same output file.
    """

    words, title = "detect", "Detect objects"
    numbers: ClassVar = {"count": "Objects"}

    def declare(self) -> None:
        self.add(QgsProcessingParameterRasterLayer("IMAGE", "Image"), "")
        self.add_size()
        self.add(QgsProcessingParameterFile("MODEL", "Model", optional=True, fileFilter=_MODELS), "--model")
        _add_zones(self)
        for name, label in _SURVEY.items():
            self.add(
                QgsProcessingParameterString(name.upper(), label, optional=True), f"--{name}", advanced=True
            )
        shapes = QgsProcessingParameterEnum(
            "GEOMETRY", "Shape of each object", ["point", "ellipse"], optional=True
        )
        self.add(shapes, "--geometry", advanced=True)
        decimal = QgsProcessingParameterNumber.Type.Double
        threshold = QgsProcessingParameterNumber(
            "THRESHOLD", "Threshold; lower finds more", decimal, optional=True
        )
        self.add(threshold, "--threshold", advanced=True)
        config = QgsProcessingParameterFile(
            "CONFIG", "Settings file", optional=True, fileFilter="TOML (*.toml)"
        )
        self.add(config, "--config", advanced=True)
        self.add(QgsProcessingParameterVectorDestination("OUTPUT", "Objects"))

    def finish(self, found: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> dict:
        if found["count"] == 0 == found["valid_share"]:
            feedback.pushWarning(
                "No ground was surveyed, so this is not a count of zero. Do the zones meet the image?"
            )
        else:
            feedback.pushInfo(f"Objects: {found['count']:,}{_classes(found)}")
        if found.get("zones") and self.will_load:
            load_table(f"{self.output}.zones.csv", "Counts by zone", context)
        return {}


class Train(_Sized):
    """Teaches the detector from points on the objects, or from a result that you have corrected. About fifty make
    a good start.

    Draw patches around the ground in which every object is labelled. Without them, the whole image is taken to be
    labelled; of a result, only what you changed is learned. Labels with classes give a model with classes.
    """

    words, title = "train", "Train a model"
    numbers: ClassVar = {"labels": "Labels used"}

    def declare(self) -> None:
        self.add(QgsProcessingParameterFeatureSource("LABELS", "Labels, or a corrected result", OBJECTS), "")
        self.add(QgsProcessingParameterRasterLayer("IMAGE", "Image"), "--image")
        patches = QgsProcessingParameterFeatureSource(
            "PATCHES", "Fully labelled patches", POLYGONS, optional=True
        )
        self.add(patches, "--patches")
        classes = QgsProcessingParameterField("CLASS_COLUMN", "Classes", None, "LABELS", optional=True)
        self.add(classes, "--class-column")
        self.add_size()
        earlier = QgsProcessingParameterFile(
            "MODEL", "Model to go on from", optional=True, fileFilter=_MODELS
        )
        self.add(earlier, "--model", advanced=True)
        self.add(QgsProcessingParameterFileDestination("OUTPUT", "Model", _MODELS))

    def own_arguments(self, parameters: dict, context: QgsProcessingContext) -> list[Any]:
        (labels,) = self.values["LABELS"]
        if labels.is_partial and "image" in json.loads(labels.record() or "{}").get("record", {}):
            raise QgsProcessingException(
                f"{labels.name} is a result, so what its filter or selection leaves out would be learned as false. "
                "Use all of it, with patches around the ground that you checked."
            )
        return super().own_arguments(parameters, context)

    def finish(self, found: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> dict:
        for kind, rates in found["validation"].items():
            feedback.pushInfo(
                f"On labels left out of the learning, {kind}: "
                "precision {precision:.2f}, recall {recall:.2f}, count error {count_error:+.1%}".format(
                    **rates
                )
            )
        return {}


class Count(Command):
    """Counts a result's objects by zone and class, where they lie now, with unsaved edits too.

    Leave the zones blank for those of the detection. A zone that was not flown has no count, which is not a zero.
    """

    words, title = "count", "Count by zone"
    numbers: ClassVar = {"count": "Objects"}

    def declare(self) -> None:
        self.add(QgsProcessingParameterFeatureSource("RESULT", "Result", OBJECTS), "")
        _add_zones(self)
        self.add(QgsProcessingParameterFileDestination("OUTPUT", "Counts", "CSV (*.csv)"))

    def finish(self, found: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> dict:
        feedback.pushInfo(f"Objects: {found['count']:,}{_classes(found)}")
        load_table(self.output, "Counts by zone", context)
        return {}


class Track(Command):
    """Links the objects of several flights, so that the sightings of one nest share a number. Put the oldest first.

    The flights are aligned by their patterns of points. The sightings open coloured by each nest's fate, with a
    table of the active, new and lost nests of each flight and zone.
    """

    words, title = "track", "Track nests across flights"
    numbers: ClassVar = {"nests": "Nests"}

    def declare(self) -> None:
        anything = QgsProcessing.SourceType.TypeVectorAnyGeometry
        flights = QgsProcessingParameterMultipleLayers("FLIGHTS", "Flights, oldest first", anything)
        flights.setMinimumNumberInputs(2)
        self.add(flights, "")
        dates = "Dates, one a line, if the flights do not have them"
        self.add(QgsProcessingParameterString("DATES", dates, multiLine=True, optional=True), "--date")
        radius = QgsProcessingParameterString(
            "RADIUS", "Longest link after aligning, such as 40cm", optional=True
        )
        self.add(radius, "--radius")
        _add_zones(self, exclusions=False)
        self.add(QgsProcessingParameterVectorDestination("OUTPUT", "Sightings"))
        self.addOutput(QgsProcessingOutputFile("TABLE", "Nests by flight and zone"))

    def finish(self, found: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> dict:
        feedback.pushInfo(f"Nests: {found['nests']:,}{_classes({'classes': found['fates']})}")
        table = f"{self.output}.zones.csv"
        if self.will_load:
            load_table(table, "Nests by flight and zone", context)
        return {"TABLE": table}
