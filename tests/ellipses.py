"""Random candidates, and slow references for their overlaps and energy."""

import numpy as np
import shapely
from shapely import affinity

from geoppd.energy.candidates import new_candidates

REACH = 8


def random_ellipses(random, count, width, height=None):
    major = random.uniform(1.5, REACH / 2, count)
    return new_candidates(
        count,
        x=random.uniform(0, width, count),
        y=random.uniform(0, height or width, count),
        major=major,
        minor=major * random.uniform(0.3, 1, count),
        angle=random.uniform(0, np.pi, count),
        energy=-random.uniform(0.01, 1, count),
        tag=np.arange(count),
    )


def polygon(ellipse):
    shape = affinity.scale(shapely.Point(0, 0).buffer(1, quad_segs=64), ellipse["major"], ellipse["minor"])
    shape = affinity.rotate(shape, ellipse["angle"], origin=(0, 0), use_radians=True)
    return affinity.translate(shape, ellipse["x"], ellipse["y"])


def polygon_overlaps(polygons):
    """{(first, second): shared area over the smaller area} for the polygons that meet."""
    polygons = np.asarray(polygons, object)
    first, second = shapely.STRtree(polygons).query(polygons, "intersects")
    first, second = first[first < second], second[first < second]
    shared = shapely.area(shapely.intersection(polygons[first], polygons[second]))
    overlap = shared / np.minimum(shapely.area(polygons[first]), shapely.area(polygons[second]))
    return dict(zip(zip(first.tolist(), second.tolist(), strict=True), overlap, strict=True))


def total_energy(objects, prior):
    return objects["energy"].sum() + prior.pairs(objects, REACH).cost.sum()
