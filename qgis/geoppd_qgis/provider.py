"""What QGIS loads: the provider of the algorithms, and its one setting."""

from __future__ import annotations

from pathlib import Path

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsApplication, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from . import review
from .auditing import AuditEstimate, AuditSample, Report
from .counting import Count, Detect, Track, Train
from .installation import SETTING


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "geoppd"

    name = id

    def icon(self) -> QIcon:
        return QIcon(str(Path(__file__).with_name("icon.svg")))

    def load(self) -> bool:
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        label = "The geoppd command (blank: look for it)"
        setting = Setting(self.name(), SETTING, label, "", valuetype=Setting.FILE)
        ProcessingConfig.addSetting(setting)
        setting.read()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(SETTING)

    def loadAlgorithms(self) -> None:
        for algorithm in (Detect, Train, Count, AuditSample, AuditEstimate, Report, Track, review.Review):
            self.addAlgorithm(algorithm())

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg", "shp", "fgb", "geojson"]

    def defaultVectorFileExtension(self, hasGeometry: bool = True) -> str:
        return "gpkg"

    def supportsNonFileBasedOutput(self) -> bool:
        return False


class Plugin:
    def initProcessing(self) -> None:
        registry = QgsApplication.processingRegistry()
        if registry.providerById("geoppd") is None:
            self.provider = Provider()
            registry.addProvider(self.provider)

    initGui = initProcessing

    def unload(self) -> None:
        review.stop_all()
        QgsApplication.processingRegistry().removeProvider("geoppd")
