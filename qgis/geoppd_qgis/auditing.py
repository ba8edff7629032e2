"""Draw quadrats, correct the count from them, and report it."""

from __future__ import annotations

from typing import Any, ClassVar

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
    QgsProcessingParameterVectorLayer,
    QgsVectorLayer,
)

from .algorithm import OBJECTS, POLYGONS, Command, load, load_table
from .layers import Features, is_temporary, open_layers, whole_layer


def _result() -> QgsProcessingParameterVectorLayer:
    return QgsProcessingParameterVectorLayer("RESULT", "Result", OBJECTS)


def _moved_image() -> QgsProcessingParameterRasterLayer:
    return QgsProcessingParameterRasterLayer("IMAGE", "Image, if it has moved", optional=True)


def _clicks_beside(quadrats: QgsVectorLayer, context: QgsProcessingContext) -> QgsVectorLayer | None:
    """The layer `clicks` of the quadrats' file: the open one if there is one, since it may have unsaved edits."""
    own = Features(quadrats, context)
    if own.table is None:
        return None
    for layer in open_layers(context):
        is_edited = isinstance(layer, QgsVectorLayer) and layer.isModified()
        if is_edited and Features(layer, context).saved == f"{own.file}:clicks":
            return layer
    clicks = QgsVectorLayer(f"{own.file}|layername=clicks", "clicks", "ogr")
    return context.temporaryLayerStore().addMapLayer(clicks) if clicks.isValid() else None


class AuditSample(Command):
    """Draws quadrats to count by eye, from which Audit 2 corrects the total. Finish tuning and editing first.

    Hide the detections. In the order of their numbers, count the objects whose centre lies in each quadrat, and type
    that in its form, with 0 for none. Or put a point on each object in the layer clicks.
    """

    words, title = "audit sample", "Audit 1: draw quadrats"

    def declare(self) -> None:
        self.add(_result(), "")
        self.add(
            QgsProcessingParameterNumber("QUADRATS", "Quadrats", optional=True, minValue=1), "--quadrats"
        )
        self.add(QgsProcessingParameterVectorLayer("EXTEND", "Sample to add to", POLYGONS, optional=True))
        size = QgsProcessingParameterString("SIZE", "One side for all, such as 5m", optional=True)
        self.add(size, "--quadrat-size", advanced=True)
        self.add(
            QgsProcessingParameterNumber("SEED", "Seed", optional=True, minValue=0), "--seed", advanced=True
        )
        quicker = QgsProcessingParameterBoolean("QUICK", "Skip the second look, for a wider interval", False)
        self.add(quicker, "--no-second-look", advanced=True)
        self.add(_moved_image(), "--image", advanced=True)
        self.add(QgsProcessingParameterVectorDestination("OUTPUT", "Quadrats"))

    def own_arguments(self, parameters: dict, context: QgsProcessingContext) -> list[Any]:
        if (earlier := self.parameterAsVectorLayer(parameters, "EXTEND", context)) is None:
            return []
        # A copy of the quadrats would lack their clicks.
        clicks = _clicks_beside(earlier, context)
        if clicks is not None:
            Features(clicks, context).require_saved()
        return ["--extend", Features(earlier, context).require_saved()]

    def finish(self, found: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> dict:
        output = self.output
        feedback.pushInfo(f"Quadrats to count: {found['new_quadrats']:,}")
        if not (found["second_look"] or self.values["QUICK"]):
            feedback.pushWarning("The image or its model was not found, so the interval may be wider.")
        if is_temporary(output):
            feedback.pushWarning(
                "These quadrats go when QGIS closes. To keep your counts, draw them to a file."
            )
        if self.will_load and output.lower().endswith(".gpkg"):
            load(f"{output}|layername=clicks", "clicks", context)
        return {}


class _Counted(Command):
    """A command that takes counted quadrats, after the words `before_quadrats`."""

    before_quadrats: ClassVar[list[str]] = []

    def add_quadrats(self, *, optional: bool) -> None:
        self.add(
            QgsProcessingParameterVectorLayer("QUADRATS", "Counted quadrats", POLYGONS, optional=optional)
        )
        clicks = QgsProcessingParameterVectorLayer(
            "CLICKS", "Clicks, if in another file", OBJECTS[:1], optional=True
        )
        self.add(clicks, advanced=True)
        searched = QgsProcessingParameterBoolean("ALL_CLICKED", "A quadrat with no click is empty", False)
        self.add(searched, "--all-clicked")
        scanned = QgsProcessingParameterBoolean(
            "SCANNED", "I looked it all over, and no group was missed", False
        )
        self.add(scanned, "--scanned")
        classes = QgsProcessingParameterString(
            "CLASSES", "Only these classes, one a line", multiLine=True, optional=True
        )
        self.add(classes, "--class", advanced=True)

    def own_arguments(self, parameters: dict, context: QgsProcessingContext) -> list[Any]:
        if (quadrats := self.parameterAsVectorLayer(parameters, "QUADRATS", context)) is None:
            return []
        if (clicks := self.parameterAsVectorLayer(parameters, "CLICKS", context)) is None:
            clicks = _clicks_beside(quadrats, context)
        arguments = [*self.before_quadrats, whole_layer(quadrats, context)]
        return arguments if clicks is None else [*arguments, "--clicks", whole_layer(clicks, context)]


class AuditEstimate(_Counted):
    """Corrects a result's total from the counted quadrats, with a 95% interval, overall and by zone and class.

    A blank count is not a zero. Counts and clicks that are not yet saved are used too.
    """

    words, title = "audit estimate", "Audit 2: estimate the total"
    numbers: ClassVar = {"total": "Corrected total", "low": "Lower 95% limit", "high": "Upper 95% limit"}

    def declare(self) -> None:
        self.add(_result(), "")
        self.add_quadrats(optional=False)
        self.add(QgsProcessingParameterFileDestination("OUTPUT", "Totals", "CSV (*.csv)"))

    def finish(self, found: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> dict:
        feedback.pushInfo(
            "Total: {total:,}, 95% interval {low:,} to {high:,}, from {count:,} detected".format(**found)
        )
        if found["more_quadrats"]:
            feedback.pushInfo(f"About {found['more_quadrats']:,} more quadrats would reach ±5%.")
        feedback.pushInfo(found["method"])
        load_table(self.output, "Corrected totals", context)
        return {}


class Report(_Counted):
    """Writes one web page with the count, maps, examples and methods, to send on or to print to PDF.

    With counted quadrats, it leads with the corrected total and its interval.
    """

    words, title = "report", "Write a report"
    before_quadrats: ClassVar = ["--audit"]

    def declare(self) -> None:
        self.add(_result(), "")
        self.add(QgsProcessingParameterString("TITLE", "Title", optional=True), "--title")
        self.add_quadrats(optional=True)
        self.add(_moved_image(), "--image", advanced=True)
        self.add(QgsProcessingParameterFileDestination("OUTPUT", "Report", "HTML files (*.html)"))
