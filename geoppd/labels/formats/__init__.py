"""A reader for each format of labels. A file is known by what it holds; only GIS layers go by their suffix."""

import codecs
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd

from geoppd.base.errors import GeoppdError, InputError
from geoppd.base.file_names import LAYER_SUFFIXES
from geoppd.base.presence import exists
from geoppd.labels.formats import (
    coco,
    dotdotgoose,
    imagej,
    label_studio,
    labelme,
    layers,
    sheets,
    tables,
    voc,
    yolo,
)
from geoppd.labels.marks import Marks, NotLabelsError
from geoppd.vector.layers import LayerSource, split_layer_name

_JSON_FORMATS = (dotdotgoose, labelme, label_studio, coco)
_START_BYTES = 2**16


def read_marks(source: LayerSource, *, class_column: str | None = None) -> list[Marks]:
    """Read any label file, or a data frame: one entry for each image that it labels."""
    if isinstance(source, gpd.GeoDataFrame | gpd.GeoSeries):
        return layers.from_frame(source, class_column)
    if isinstance(source, pd.DataFrame | np.ndarray):
        return tables.from_frame(source, class_column)
    path, layer = split_layer_name(source)
    if not exists(path):
        raise InputError(f"There is no file or folder {path}. Check the name.")
    if path.suffix.lower() in LAYER_SUFFIXES:
        return layers.read(path, layer, class_column)
    try:
        found = _read_by_content(path, class_column)
    except GeoppdError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        SyntaxError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(
            f"{path} is not a whole file of labels ({cause}). Save it again in the program that made it."
        ) from error
    if not found:
        raise InputError(f"{path} holds no labels. Make some, and save or export them again.")
    return found


def holds_labels(path: Path) -> bool:
    """Whether a file is in a format of labels. A damaged one is, so that its damage is reported."""
    try:
        read_marks(path)
    except GeoppdError as error:
        return not isinstance(error, NotLabelsError)
    return True


def _read_by_content(path: Path, class_column: str | None) -> list[Marks]:
    with path.open("rb") as file:
        start = file.read(_START_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    if re.match(rb"\{|\[\s*[{\]]", start) or (start and path.suffix.lower() == ".json"):
        return _read_json(path, class_column)
    if start.startswith(b"<"):
        return _read_xml(path, class_column)
    if start.startswith(b"PK\x03\x04"):
        return sheets.read(path, class_column)
    if yolo.recognises(path, start):
        return yolo.read(path)
    if not start:
        raise ValueError("it is empty")
    if label_studio.recognises_table(start):
        return label_studio.read_table_export(path)
    return tables.read(path, class_column)


def _read_json(path: Path, class_column: str | None) -> list[Marks]:
    document = json.loads(path.read_bytes())
    if isinstance(document, dict) and "features" in document:
        return layers.read(path, None, class_column)
    for reader in _JSON_FORMATS:
        if reader.recognises(document):
            return reader.read(path, document)
    raise NotLabelsError(
        f"{path} is JSON, but not that of COCO, labelme, Label Studio, DotDotGoose or GeoJSON."
    )


def _read_xml(path: Path, class_column: str | None) -> list[Marks]:
    # Cell Counter does not escape the ampersands in names.
    text = re.sub(rb"&(?!(?:amp|lt|gt|quot|apos|#\w+);)", b"&amp;", path.read_bytes())
    root = ElementTree.fromstring(text.removeprefix(codecs.BOM_UTF8).lstrip())
    match root.tag.rpartition("}")[2]:
        case "CellCounter_Marker_File":
            return imagej.read_markers(path, root)
        case "annotation":
            return voc.read(path, root)
        case "gpx":
            return layers.read_waypoints(path, root, class_column)
    raise NotLabelsError(
        f"{path} starts with <{root.tag[:40]}>, and is not the XML of Pascal VOC, GPX or ImageJ's Cell Counter."
    )
