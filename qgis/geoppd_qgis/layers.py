"""QGIS's layers as files that geoppd reads."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from osgeo import gdal
from qgis.core import (
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsFields,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingFeedback,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

_READ_BY_GEOPPD = (".gpkg", ".shp", ".geojson", ".fgb", ".parquet", ".kml")
# Where a result keeps its record: in a GeoPackage's metadata, or else beside the file.
_RECORD_KEY, _RECORD_DOMAIN, _SIDECAR = "RESULT", "GEOPPD", ".geoppd.json"
# Unsaved features have ids from -1 down, and come last once they are saved.
_SAVED_ORDER = "if($id < 0, 1e15 - $id, $id)"


def image_path(layer: QgsRasterLayer) -> str:
    if layer.providerType() != "gdal":
        raise QgsProcessingException(
            f"{layer.name()} is not an image file. Save it as a GeoTIFF first, with Export > Save As."
        )
    own = layer.dataProvider().crs()
    if own.isValid() and layer.crs() != own:
        raise QgsProcessingException(
            f"{layer.name()} was given another CRS in QGIS, which its file does not have. Write it there with "
            "Raster > Projections > Assign Projection."
        )
    source = layer.source().partition("|")[0]
    return str(Path(source).absolute()) if Path(source).exists() else source


class Features:
    """A vector layer as the user sees it: with its unsaved edits, its filter and any choice of features.

    It is made on QGIS's main thread, and `path` may then be called on another.

    Attributes
    ----------
    file, table
        The file on disk, if there is one, and the layer's name in it if that is a GeoPackage.
    is_partial
        Whether a filter or a selection leaves features out.
    """

    def __init__(self, layer: QgsVectorLayer, context: QgsProcessingContext, chosen: Any = None) -> None:
        """`chosen` is the value of a parameter, which may ask for only some features."""
        parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        path = Path(parts.get("path") or "").absolute()
        self.name, self.file = layer.name(), path if path.is_file() else None
        self.table = self._table_name(parts) if self.file and path.suffix.lower() == ".gpkg" else None
        self.is_modified = layer.isModified()
        is_chosen = hasattr(chosen, "selectedFeaturesOnly") and bool(
            chosen.selectedFeaturesOnly or chosen.featureLimit >= 0 or getattr(chosen, "filterExpression", "")
        )
        self.is_partial = is_chosen or bool(layer.subsetString())
        self._is_as_saved = (
            layer.providerType() == "ogr"
            and not (self.is_partial or self.is_modified or parts.get("geometryType"))
            and (path.suffix.lower() != ".kml" or not parts.get("layerName"))
            and layer.crs() == layer.dataProvider().crs()
            and layer.fields().names() == layer.dataProvider().fields().names()
        )
        self._source = QgsProcessingUtils.variantToSource(chosen if is_chosen else layer, context)

    @property
    def saved(self) -> str | None:
        """The layer on disk, as geoppd names it."""
        if self.file is None or self.file.suffix.lower() not in _READ_BY_GEOPPD:
            return None
        return f"{self.file}:{self.table}" if self.table else str(self.file)

    def require_saved(self) -> str:
        if self.saved is None:
            raise QgsProcessingException(
                f"{self.name} is not a file that geoppd reads. Save it as a GeoPackage."
            )
        if self.is_modified:
            raise QgsProcessingException(f"{self.name} has unsaved edits. Save them first.")
        return self.saved

    def path(self, feedback: QgsProcessingFeedback) -> str:
        """The layer's own file if that says the same, and otherwise a temporary copy with its record."""
        if self._is_as_saved and self.saved:
            return self.saved
        # A flight's date may be in its name.
        stem = self.file.stem if self.file else re.sub(r"[^\w -]", "_", self.name)[:60]
        copy = Path(QgsProcessingUtils.generateTempFilename("copy")).with_name(f"{stem or 'layer'}.gpkg")
        count = self._write(str(copy), feedback)
        if record := self.record():
            dataset = gdal.OpenEx(str(copy), gdal.OF_VECTOR | gdal.OF_UPDATE)
            dataset.GetLayer(0).SetMetadataItem(_RECORD_KEY, record, _RECORD_DOMAIN)
            del dataset
        if self.is_partial:
            feedback.pushWarning(
                f"Of {self.name}, only the {count:,} filtered or selected features are used."
            )
        if self.is_modified:
            feedback.pushInfo(f"{self.name} is used with its unsaved edits.")
        return str(copy)

    def record(self) -> str | None:
        """What geoppd stored with the layer, such as the surveyed ground."""
        if self.file is None:
            return None
        if self.table:
            dataset = gdal.OpenEx(str(self.file), gdal.OF_VECTOR)
            return dataset.GetLayerByName(self.table).GetMetadataItem(_RECORD_KEY, _RECORD_DOMAIN)
        sidecar = self.file.with_name(self.file.name + _SIDECAR)
        return sidecar.read_text(encoding="utf-8") if sidecar.is_file() else None

    def _table_name(self, parts: dict[str, Any]) -> str:
        if parts.get("layerName"):
            return parts["layerName"]
        dataset = gdal.OpenEx(str(self.file), gdal.OF_VECTOR)
        return dataset.GetLayer(parts.get("layerId") or 0).GetName()

    def _write(self, path: str, feedback: QgsProcessingFeedback) -> int:
        source, fields, kept = self._source, QgsFields(), []
        for index, field in enumerate(source.fields()):
            # A GeoPackage would take this for its key, which new and pasted features lack or repeat.
            if field.name().lower() != "fid":
                fields.append(field)
                kept.append(index)
        options = QgsVectorFileWriter.SaveVectorOptions()
        options.driverName, options.layerName, options.fileEncoding = "GPKG", "objects", "UTF-8"
        options.layerOptions = ["SPATIAL_INDEX=NO"]
        writer = QgsVectorFileWriter.create(
            path, fields, source.wkbType(), source.sourceCrs(), QgsCoordinateTransformContext(), options
        )
        request, count = QgsFeatureRequest(), 0
        if self.is_modified:
            request.addOrderBy(_SAVED_ORDER)
        # geoppd mends outlines that cross themselves.
        unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
        for feature in source.getFeatures(request, unchecked) if not writer.errorMessage() else ():
            if feedback.isCanceled():
                raise QgsProcessingException("Cancelled.")
            copy, values = QgsFeature(fields), feature.attributes()
            copy.setAttributes([values[index] for index in kept])
            copy.setGeometry(feature.geometry())
            if not writer.addFeature(copy):
                break
            count += 1
        if writer.errorMessage():
            raise QgsProcessingException(f"Cannot copy {self.name} for geoppd: {writer.errorMessage()}")
        return count


def whole_layer(layer: QgsVectorLayer, context: QgsProcessingContext) -> Features | str:
    """With the features that a filter hides, since quadrats are filtered to see one image's at a time."""
    features = Features(layer, context)
    return features.require_saved() if features.is_partial else features


def is_temporary(path: str | Path) -> bool:
    return Path(QgsProcessingUtils.tempFolder()) in Path(path).parents


def open_layers(context: QgsProcessingContext) -> list[QgsMapLayer]:
    return list(context.project().mapLayers().values()) if context.project() else []
