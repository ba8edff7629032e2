"""A second, lenient detection, which shows where the first may have missed objects."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from geoppd.audit.site import Site
from geoppd.base.errors import GeoppdWarning, SettingError
from geoppd.base.parts import in_parts
from geoppd.results.source_image import find_model, open_source_image
from geoppd.vector.streaming import read_centres

LENIENCE = 0.35
"""The share of the result's threshold that a weak candidate must reach."""
_LEAST_THRESHOLD, _LEAST_STRENGTH = 0.01, 0.1
_SAME_SETTINGS = ("size", "polarity", "evidence", "bands", "resolution", "max_overlap")


class Look(NamedTuple):
    weak: np.ndarray
    """The x and y on the plane, and the strength up to 1, of each candidate that is not an object of the result."""
    ground: shapely.Geometry | None
    """The valid ground, on the map."""


def look_again(
    site: Site, image: Any = None, progress: Callable[[float, int], None] | None = None
) -> Look | None:
    """None if the image or the model cannot be found. An `image` that is given must be the result's own."""
    record, zones = site.record, site.map_zones
    raster = open_source_image(record, image, site.path.parent)
    if raster is None:
        return None
    from geoppd.detection.detect import detect_to_file  # Only now is numba needed.

    with raster, tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore", GeoppdWarning)  # The first detection gave those that matter.
        model = find_model(record, site.path.parent)
        if model is None and record.summary.model is not None:
            return None
        settings: dict[str, Any] = {
            name: record.settings[name] for name in _SAME_SETTINGS if name in record.settings
        }
        settings |= {"model": model, "zones": zones.layer, "exclude": zones.exclusions, "solver": "greedy"}
        threshold, output = (
            max(LENIENCE * record.summary.threshold, _LEAST_THRESHOLD),
            Path(scratch, "weak.parquet"),
        )
        try:
            detect_to_file(raster, output, threshold=threshold, progress=progress, **settings)
        except SettingError:  # An earlier release took settings that this one does not.
            return None
        columns, xy, crs, _, footprint = read_centres(output, ["score"])
    xy, scores = site.points_to_plane(site.from_crs(xy, crs)), columns["score"].to_numpy(float)
    return Look(weak_candidates(xy, scores, site.xy, site.object_length), footprint)


def weak_candidates(
    xy: np.ndarray, scores: np.ndarray, objects: np.ndarray, object_length: float
) -> np.ndarray:
    """Of a lenient detection, those that are not the nearest to one of the `objects`, with their strength."""
    is_weak, tree = np.ones(len(xy) + 1, bool), KDTree(xy, leafsize=64, balanced_tree=False)
    for part in in_parts(len(objects)):
        is_weak[tree.query(objects[part], distance_upper_bound=object_length / 2)[1]] = False
    xy, scores = xy[is_weak[:-1]], scores[is_weak[:-1]]
    # A score is 1 - exp(1 - evidence / threshold). The strength is 1 at the result's own threshold.
    strength = -np.log1p(-scores.clip(0, 0.999)) * LENIENCE / (1 - LENIENCE)
    return np.column_stack([xy, strength.clip(_LEAST_STRENGTH, 1)])
