"""What the public functions read from stored files, as JSON values."""

import json

import shapely

import geoppd
from geoppd.vector.result import read_result

FORMATS = ["gpkg", "shp", "parquet", "fgb", "geojson", "kml", "csv"]
MODELS = ["contrast", "network", "trained"]


def columns_of(table):
    return {
        name: column.astype(object).where(column.notna(), None).tolist() for name, column in table.items()
    }


def rows_of(objects):
    return columns_of(objects.drop(columns="geometry")) | {
        "geometry": shapely.get_coordinates(objects.geometry).ravel().tolist()
    }


def result_contents(path):
    objects, record, footprint = read_result(path)
    contents = {
        "rows": rows_of(objects),
        "types": {name: dtype.kind for name, dtype in objects.dtypes.items()},
        "epsg": objects.crs.to_epsg(),
        "record": record,
        "footprint": footprint and shapely.get_coordinates(footprint).ravel().tolist(),
        "zones": columns_of(geoppd.count(path)),
    }
    return json.loads(json.dumps(contents))
