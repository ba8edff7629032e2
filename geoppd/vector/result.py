"""Read a result back."""

from pathlib import Path
from typing import Any, NamedTuple

import geopandas as gpd
import shapely

from geoppd.destination import PathLike
from geoppd.vector import geopackage
from geoppd.vector.record import parse, sidecar_path


class Result(NamedTuple):
    objects: gpd.GeoDataFrame
    record: dict[str, Any] | None
    footprint: shapely.Geometry | None


def read_result(path: PathLike) -> Result:
    path = Path(path)
    if path.suffix == ".gpkg":
        description = geopackage.read_descriptions(path)["objects"]
    else:
        description = parse(sidecar_path(path).read_bytes(), path)
    objects = gpd.read_parquet(path) if path.suffix == ".parquet" else gpd.read_file(path)
    area = description["footprint"]
    return Result(objects, description["record"], area and shapely.from_wkt(area["wkt"]))
