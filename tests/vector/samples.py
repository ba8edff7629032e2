"""Small results for the tests of writing and reading."""

import geopandas as gpd
import numpy as np
import shapely

from geoppd.vector.writer import LayerWriter

UTM = 32633
FOOTPRINT = shapely.box(500_000, 6_000_000, 500_100, 6_000_100)
RECORD = {"version": "0.1.0", "settings": {"size": ["25cm", "45cm"], "zones": "<Île & co>"}}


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
        writer.finish(RECORD, FOOTPRINT)
    return path


def snapshot(folder):
    """Everything on disk, hidden or not."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
