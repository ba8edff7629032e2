"""Made-up results with known errors, and a person who counts without any."""

import sqlite3
from contextlib import closing

import geopandas
import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from vector.samples import record_of

import geoppd
from geoppd.vector.writer import LayerWriter
from geoppd.zones.layers import read_zones

UTM = ("EPSG:32620", Affine(0.05, 0, 500_000, 0, -0.05, 7_000_000), [0.05, 0.05])
DEGREES = ("EPSG:4326", Affine(9.6e-7, 0, -59, 0, -4.5e-7, -62), [0.05, 0.05])
PHOTO = (None, Affine.scale(1, -1), None)
GROUND = shapely.box(0, 0, 1000, 800).difference(shapely.Point(500, 400).buffer(90))


class Colony:
    """A result whose detector misses a third in the west and adds false alarms in the east."""

    def __init__(
        self,
        folder,
        place=UTM,
        birds=900,
        zones=None,
        detects=True,
        name="nests.gpkg",
        top=200,
        classes=None,
        ground=GROUND,
        doubt=None,
    ):
        self.crs, self.transform, pixel = place
        random = np.random.default_rng(0)
        # Half of the centres are whole pixels, as on the lines between quadrats.
        xy = (random.uniform((1, top), (999, 799), (birds, 2)) * 2).round() / 2
        xy = xy[shapely.contains_xy(GROUND, xy)]
        is_false = (xy[:, 0] > 700) & (random.random(len(xy)) < 0.3)
        found = xy[((xy[:, 0] > 300) | (random.random(len(xy)) < 0.67)) & detects]
        self.truth, self.detected = self.on_map(shapely.points(xy[~is_false])), len(found)
        columns = {"score": random.random(len(found))}
        if classes:
            # A tenth of the objects are given a class at random.
            def class_of(xy):
                return np.array(list(classes))[
                    np.searchsorted(np.cumsum(list(classes.values())), xy @ (0.618, 0.414) % 1)
                ]

            self.truth["class"] = class_of(xy[~is_false])
            columns["class"] = np.where(
                random.random(len(found)) < 0.1, random.choice(list(classes), len(found)), class_of(found)
            )
        self.result, self.quadrats = folder / name, folder / "quadrats.gpkg"
        image = {"name": "site.tif", "width": 1000, "height": 800, "pixel_size_m": pixel}
        image |= {"crs": self.crs and CRS(self.crs).to_wkt(), "transform": list(self.transform[:6])}
        record = {"image": image, "settings": {}, "summary": {"count": len(found), "size": ["4px", "8px"]}}
        record["summary"]["doubt"] = doubt
        if zones:
            self.zones = self.on_map(list(zones.values()))
            record["zones"] = read_zones(self.zones.assign(zone=list(zones))).record
        with LayerWriter(self.result, crs=self.crs, geometry_type="Point") as writer:
            writer.write(self.on_map(shapely.points(found)).assign(**columns))
            writer.finish(record_of(**record), self.on_map([ground]).geometry[0])

    def on_map(self, shapes):
        moved = shapely.transform(shapes, lambda xy: np.column_stack(self.transform @ tuple(xy.T)))
        return geopandas.GeoDataFrame(geometry=moved, crs=self.crs)

    def sample(self, **options):
        geoppd.audit.sample(self.result, self.quadrats, overwrite=True, **options)
        return self.filled(self.quadrats)

    def filled(self, path):
        rows = geopandas.read_file(path, layer="quadrats")
        xy = self.truth.get_coordinates().to_numpy() + abs(self.transform.e) * 1e-4
        inside = np.array([shapely.contains_xy(shape, xy) for shape in rows.geometry])
        if "class" not in self.truth:
            return rows.assign(count=inside.sum(axis=1))
        kinds = self.truth["class"]
        return rows.assign(
            **{f"count_{name}": inside[:, kinds == name].sum(axis=1) for name in kinds.unique()}
        )

    def estimate(self, rows, **options):
        return geoppd.audit.estimate(self.result, rows, **options)

    def edit(self, statement):
        with closing(sqlite3.connect(self.result)) as database, database:
            for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
                database.create_function(name, 1, None)  # Triggers name them, but only a move sets them off.
            database.execute(statement)
