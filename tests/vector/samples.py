"""Small results for the tests of writing and reading."""

import sqlite3
from contextlib import closing

import geopandas as gpd
import msgspec
import numpy as np
import shapely

from geoppd.vector.record import DetectionRecord, as_plain
from geoppd.vector.result import read_result
from geoppd.vector.writer import LayerWriter

UTM = 32633
FOOTPRINT = shapely.box(500_000, 6_000_000, 500_100, 6_000_100)


def record_of(image=(), summary=(), settings=(), **layers):
    """The record of a made-up detection, with the given facts in place of the usual ones."""
    usual_image = {
        "name": "a.tif",
        "path": None,
        "width": 1000,
        "height": 1000,
        "bands": ["grey"],
        "crs": None,
    }
    usual_image |= {"transform": [1, 0, 0, 0, -1, 0], "pixel_size_m": None}
    usual_summary = {"count": 0, "area_m2": None, "valid_share": 1, "model": None, "size": ["0.25m", "0.45m"]}
    usual_summary |= {"polarity": "bright", "evidence": "contrast", "band_weights": {"1": 1}, "threshold": 1}
    usual_summary |= {"max_overlap": 0.3, "solver": "auto", "energy": 0, "optimal_share": None}
    usual_summary |= {"seconds": 0, "seam_seconds": 0, "resumed_tiles": 0}
    record = {"version": "0.1.0", "settings": dict(settings), "model_sha256": None, **layers}
    record |= {"image": usual_image | dict(image), "summary": usual_summary | dict(summary)}
    return msgspec.convert(as_plain(record), DetectionRecord)


TYPED_RECORD = record_of(settings={"size": ["25cm", "45cm"], "zones": "<Île & co>"})
RECORD = as_plain(TYPED_RECORD)


def objects(count, geometry="Point", crs=UTM):
    random = np.random.default_rng(count)
    shapes = shapely.points(random.uniform(1, 99, (count, 2)) + FOOTPRINT.bounds[:2])
    columns = {name: random.random(count) for name in ("x_px", "score", "length_m")}
    return gpd.GeoDataFrame(
        {"id": np.arange(1, count + 1), **columns},
        geometry=shapes if geometry == "Point" else shapely.buffer(shapes, 0.2),
        crs=crs,
    )


def write(path, *batches, geometry_type="Point", **options):
    with LayerWriter(path, crs=batches[0].crs, geometry_type=geometry_type, **options) as writer:
        for batch in batches:
            writer.write(batch)
        writer.finish(TYPED_RECORD, FOOTPRINT)
    return path


def snapshot(folder):
    """Everything on disk, hidden or not."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def save_edits(path, rows):
    """Put other rows in a result's place, as a GIS does: the record stays."""
    crs = read_result(path).objects.crs
    rows = rows.to_crs(crs).reset_index(drop=True)
    match path.suffix:
        case ".gpkg":
            with closing(sqlite3.connect(path)) as database, database:
                database.execute("DELETE FROM objects")
                known = {column[1] for column in database.execute("PRAGMA table_info(objects)")}
                for name in set(rows.columns) - known - {"geometry"}:
                    database.execute(f'ALTER TABLE objects ADD COLUMN "{name}" TEXT')
            rows.to_file(path, layer="objects", mode="a")
        case ".parquet":
            rows.to_parquet(path)
        case ".csv":
            rows.assign(x_map=rows.geometry.x, y_map=rows.geometry.y).drop(columns="geometry").to_csv(
                path, index=False
            )
        case _:
            path.unlink()
            rows.to_file(
                path, **{".fgb": {"SPATIAL_INDEX": "NO"}, ".kml": {"driver": "KML"}}.get(path.suffix, {})
            )
    return path
