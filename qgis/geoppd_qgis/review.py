"""Open the review page. Its server runs on until QGIS closes."""

from __future__ import annotations

import atexit
from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputString,
    QgsProcessingParameterFile,
    QgsProcessingParameterMapLayer,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtGui import QDesktopServices

from .algorithm import OBJECTS, Command
from .layers import Features, image_path, is_temporary
from .process import Process

_SECONDS_TO_SAVE = 30
_servers: dict[tuple[str, ...], Process] = {}


@atexit.register
def stop_all() -> None:
    while _servers:
        _servers.popitem()[1].stop(_SECONDS_TO_SAVE)


class Review(Command):
    """Opens an image or a result in your browser, to mark objects, teach the detector and correct it.

    The page is served from this computer alone, until QGIS closes. Its work is kept in a folder beside the layer's
    file, unless you choose another.
    """

    words, title = "review", "Open the review page"

    def declare(self) -> None:
        kinds = [QgsProcessing.SourceType.TypeRaster, *OBJECTS]
        self.add(QgsProcessingParameterMapLayer("INPUT", "Image or result", types=kinds))
        is_folder = QgsProcessingParameterFile.Behavior.Folder
        self.add(QgsProcessingParameterFile("FOLDER", "Folder for the work", is_folder, optional=True), "-o")
        self.addOutput(QgsProcessingOutputString("ADDRESS", "Address of the page"))

    def own_arguments(self, parameters: dict, context: QgsProcessingContext) -> list[Any]:
        layer = self.require(self.parameterAsLayer(parameters, "INPUT", context), "INPUT")
        path = (
            image_path(layer)
            if isinstance(layer, QgsRasterLayer)
            else Features(layer, context).require_saved()
        )
        if is_temporary(path) and not self.values["FOLDER"]:
            raise QgsProcessingException(
                f"{layer.name()} is temporary, so work kept beside it would go when QGIS closes. Choose a folder for "
                "the work."
            )
        return [path, "--no-browser"]

    def processAlgorithm(
        self, parameters: dict, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        arguments = tuple(self.arguments(feedback))
        if arguments not in _servers or not _servers[arguments].is_running:
            _servers[arguments] = Process(list(arguments), feedback)
        server = _servers[arguments]
        server.follow(feedback, until=lambda: "\n" in server.output)
        self._address = server.output.partition("\n")[0].strip()
        feedback.pushInfo(f"The page is at {self._address} until QGIS closes.")
        return {"ADDRESS": self._address}

    def postProcessAlgorithm(self, *_: object) -> dict[str, Any]:
        QDesktopServices.openUrl(QUrl(self._address))
        return {"ADDRESS": self._address}
