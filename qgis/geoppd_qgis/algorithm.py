"""An algorithm that is one geoppd command, whose parameters become its arguments."""

from __future__ import annotations

import inspect
import json
from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    QgsMapLayer,
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingOutputNumber,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterString,
    QgsRunProcess,
)

from .layers import Features, image_path
from .process import Process

POLYGONS = [QgsProcessing.SourceType.TypeVectorPolygon]
OBJECTS = [QgsProcessing.SourceType.TypeVectorPoint, *POLYGONS]


class _OwnStyle(QgsProcessingLayerPostProcessorInterface):
    """Processing opens its outputs without the style that they come with."""

    # QGIS owns each of these, but calls the Python method only while Python holds it too.
    alive: ClassVar[list[_OwnStyle]] = []

    def postProcessLayer(self, layer: QgsMapLayer, *_: object) -> None:
        layer.loadDefaultStyle()
        layer.triggerRepaint()


class Command(QgsProcessingAlgorithm):
    """A subclass's docstring is its help. Its `declare` adds the parameters, and `finish` shows the results."""

    words: ClassVar[str]
    title: ClassVar[str]
    numbers: ClassVar[dict[str, str]] = {}
    """The figures in the command's JSON that are outputs, with their labels."""

    def name(self) -> str:
        return self.words.replace(" ", "")

    def displayName(self) -> str:
        return self.title

    def shortHelpString(self) -> str:
        return "\n".join(
            " ".join(each.split()) for each in inspect.cleandoc(self.__doc__ or "").split("\n\n")
        )

    def createInstance(self) -> Command:
        return type(self)()

    def initAlgorithm(self, configuration: Any = None) -> None:
        self._flags: dict[str, str] = {}
        self.declare()
        label = f"More options, as for `geoppd {self.words}`"
        self.add(QgsProcessingParameterString("MORE", label, optional=True), advanced=True)
        for key, label in self.numbers.items():
            self.addOutput(QgsProcessingOutputNumber(key.upper(), label))

    def declare(self) -> None:
        raise NotImplementedError

    def add(self, parameter: Any, flag: str | None = None, *, advanced: bool = False) -> None:
        """The flag "" makes it a plain argument. With none, `own_arguments` passes it."""
        if advanced:
            parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
        self.addParameter(parameter)
        if flag is not None:
            self._flags[parameter.name()] = flag

    def own_arguments(self, parameters: dict, context: QgsProcessingContext) -> list[Any]:
        return []

    def prepareAlgorithm(self, parameters: dict, context: QgsProcessingContext, _: object) -> bool:
        """Only this runs on the main thread, where layers may be touched. Errors wait, or QGIS would not show them."""
        self._refusal = None
        try:
            self.values = {name: self._values(name, parameters, context) for name in self._flags}
            self._arguments: list[Any] = self.words.split()
            for name, flag in self._flags.items():
                for value in self.values[name]:
                    self._arguments += [flag] if value is True else [flag, value] if flag else [value]
            self._arguments += self.own_arguments(parameters, context)
            self._arguments += QgsRunProcess.splitCommand(self.parameterAsString(parameters, "MORE", context))
        except QgsProcessingException as error:
            self._refusal = error
        return True

    def _values(self, name: str, parameters: dict, context: QgsProcessingContext) -> list[Any]:
        """What follows the parameter's flag, once for each time that it is given."""
        definition, asked = self.parameterDefinition(name), (parameters, name, context)
        kind, given = definition.type(), parameters.get(name, definition.defaultValue())
        if given is None or given == "" or (hasattr(given, "isNull") and given.isNull()):
            return []
        if kind == "raster":
            return [image_path(self.require(self.parameterAsRasterLayer(*asked), name))]
        if kind in ("source", "vector"):
            source = given.source if hasattr(given, "selectedFeaturesOnly") else given
            layer = self.parameterAsVectorLayer({name: source}, name, context)
            return [Features(self.require(layer, name), context, given)]
        if kind == "multilayer":
            return [Features(layer, context) for layer in self.parameterAsLayerList(*asked)]
        if kind == "boolean":
            return [True] * self.parameterAsBoolean(*asked)
        if kind == "enum":
            return [definition.options()[self.parameterAsEnum(*asked)]]
        if kind == "number":
            return [f"{self.parameterAsDouble(*asked):.15g}"]
        text = self.parameterAsString(*asked).strip()
        if kind == "string" and definition.multiLine():
            return [line.strip() for line in text.splitlines() if line.strip()]
        return [str(Path(text).absolute()) if kind == "file" else text] if text else []

    def require(self, layer: QgsMapLayer | None, name: str) -> QgsMapLayer:
        if layer is None or not layer.isValid():
            label = self.parameterDefinition(name).description()
            raise QgsProcessingException(f"Cannot open the layer for “{label}”.")
        return layer

    def arguments(self, feedback: QgsProcessingFeedback) -> list[str]:
        if self._refusal is not None:
            raise self._refusal
        return [each.path(feedback) if isinstance(each, Features) else each for each in self._arguments]

    def processAlgorithm(
        self, parameters: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        # Only here does asking for an output also have it opened afterwards.
        is_layer = self.parameterDefinition("OUTPUT").type() == "vectorDestination"
        output = (self.parameterAsOutputLayer if is_layer else self.parameterAsFileOutput)(
            parameters, "OUTPUT", context
        )
        self.output, self.will_load = str(Path(output).absolute()), context.willLoadLayerOnCompletion(output)
        # Processing always replaces an output. geoppd first sets aside one that holds someone's work.
        process = Process([*self.arguments(feedback), "-o", self.output, "--overwrite", "--json"], feedback)
        process.follow(feedback)
        feedback.setProgress(100)
        found = json.loads(process.output)
        results = {"OUTPUT": self.output, **{key.upper(): found[key] for key in self.numbers}}
        if self.will_load:
            _style_when_loaded(output, context)
        for warning in filter(None, map(found.get, ("doubt", "warning"))):
            feedback.pushWarning(warning)
        return {**results, **self.finish(found, context, feedback)}

    def finish(self, found: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> dict:
        """Tell the user what was `found`, and give any further results."""
        return {}


def load(source: str, name: str, context: QgsProcessingContext) -> None:
    """Add a further layer to the project, once the algorithm is done."""
    if context.project() is not None:
        details = QgsProcessingContext.LayerDetails(name, context.project())
        details.forceName = True
        context.addLayerToLoadOnCompletion(source, details)
        _style_when_loaded(source, context)


def load_table(path: str, name: str, context: QgsProcessingContext) -> None:
    """With numbers as numbers, so that they can be joined and mapped."""
    load(f"{path}|option:AUTODETECT_TYPE=YES", name, context)


def _style_when_loaded(source: str, context: QgsProcessingContext) -> None:
    _OwnStyle.alive.append(_OwnStyle())
    context.layerToLoadOnCompletionDetails(source).setPostProcessor(_OwnStyle.alive[-1])
