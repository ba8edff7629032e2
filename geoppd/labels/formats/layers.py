"""Labels on a map: GIS layers, corrected results and GPS waypoints."""

from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geoppd.base.column_names import IMAGE_COLUMNS
from geoppd.base.tables import column_key
from geoppd.labels import classes
from geoppd.labels.marks import Detections, Marks
from geoppd.vector.formats import WGS84
from geoppd.vector.layers import LayerSource, choose_layer, list_layers, read_layer, source_name
from geoppd.vector.record import DetectionRecord, Record
from geoppd.vector.result import Result, read_any_layer
from geoppd.vector.shapes import centres

_PATCH_LAYERS = ("patches", "squares", "quadrats")


def read(path: Path, layer: str | None, class_column: str | None) -> list[Marks]:
    names = list(list_layers(path))
    patches = next((name for wanted in _PATCH_LAYERS for name in names if name.lower() == wanted), None)
    others = [name for name in names if name != patches]
    if layer is None and len(others) == 1:
        layer = others[0]
    layer = choose_layer(path, layer, prefer="labels" if "labels" in names else "objects", kind="Point")
    source = path if len(names) == 1 else f"{path}:{layer}"
    found = _from_layer(read_any_layer(source), source, str(path), class_column)
    return (
        found if patches in (None, layer) else [replace(each, patches=f"{path}:{patches}") for each in found]
    )


def read_result_table(path: Path, class_column: str | None) -> list[Marks]:
    return _from_layer(read_any_layer(path), path, str(path), class_column)


def from_frame(frame: gpd.GeoDataFrame | gpd.GeoSeries, class_column: str | None) -> list[Marks]:
    layer: Result[Record] = Result(read_layer(frame, prefer="labels"), None, None)
    return _from_layer(layer, frame, source_name(frame), class_column)


def read_waypoints(path: Path, root: Element, class_column: str | None) -> list[Marks]:
    """Those of a GPX file. Its tracks are where someone walked."""
    points = root.findall("{*}wpt")
    if not points:
        raise ValueError("it has no waypoints")
    columns = {
        name: [point.findtext(f"{{*}}{name}") for point in points]
        for name in ("name", "type", "sym", "desc", "cmt")
    }
    degrees = np.array([(point.attrib["lon"], point.attrib["lat"]) for point in points], float)
    frame = gpd.GeoDataFrame(columns | {"id": columns["name"]}, geometry=shapely.points(degrees), crs=WGS84)
    return _from_layer(Result(frame, None, None), path, str(path), class_column)


def recorded_image(record: Record | None) -> str | None:
    """The path of the image that a result was made from."""
    return record.image.path if isinstance(record, DetectionRecord) else None


def image_names(layer: gpd.GeoDataFrame) -> pd.Series | None:
    """The image of each row, or "" for none, if a column tells."""
    titles = {column_key(str(title)): title for title in layer.columns}
    title = next((titles[key] for key in IMAGE_COLUMNS if key in titles), None)
    return None if title is None else pd.Series(classes.as_names(layer[title])).str.replace("\\", "/")


def one_for_each_point(marks: Marks) -> Marks:
    """Each point of a multipoint is a label. Any other shape is one, however many parts it has."""
    shapes = marks.outlines
    if (
        shapes is None
        or not (is_many := shapely.get_type_id(shapes) == shapely.GeometryType.MULTIPOINT).any()
    ):
        return marks
    xy, rows = shapely.get_coordinates(shapes[is_many], return_index=True)
    points = replace(marks.subset(is_many).subset(rows), xy=xy, outlines=shapely.points(xy))
    return marks.subset(~is_many).joined(points)


def _from_layer(layer: Result[Record], source: LayerSource, origin: str, named: str | None) -> list[Marks]:
    objects, record, footprint = layer
    column = classes.class_column([str(name) for name in objects.columns], named, origin)
    is_result = isinstance(record, DetectionRecord) or {"x_px", "y_px", "score"} <= set(objects.columns)
    written = (
        objects.reindex(columns=["x_px", "y_px"])
        .apply(pd.to_numeric, errors="coerce")
        .astype(float)
        .to_numpy()
    )
    searched = None if footprint is None else gpd.GeoSeries([footprint], crs=objects.crs)
    marks = Marks(
        origin,
        centres(objects),
        "map",
        objects.crs,
        classes=None if column is None else classes.as_names(objects[column]),
        # The ellipses of a result are the detector's guess, and no measure of the objects.
        outlines=None if is_result else np.asarray(objects.geometry.array),
        ids=objects["id"].convert_dtypes().to_numpy(object)
        if "id" in objects
        else np.arange(len(objects)) + 1,
        image=recorded_image(record),
        rows=np.arange(len(objects)),
        result=Detections(source, written, searched) if is_result else None,
    )
    images = image_names(objects)
    if is_result or images is None or images.empty or (images == "").any() or not _is_on_photos(marks):
        return [one_for_each_point(marks)]
    return [
        one_for_each_point(replace(marks.subset(rows), image=str(image)))
        for image, rows in images.groupby(images).indices.items()
    ]


def _is_on_photos(marks: Marks) -> bool:
    """Labels on a map lie on the same ground whichever image they name. QGIS gives those on photos a CRS too."""
    return marks.crs is None or (marks.crs.is_geographic and np.abs(marks.xy[:, 1]).max() > 90)
