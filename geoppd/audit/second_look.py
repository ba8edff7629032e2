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
from geoppd.results.source_image import find_model, open_source_image
from geoppd.results.survey import read_survey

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
    from geoppd.detection.detect import detect_to_file  # Only now is numba needed.

    record, zones = site.record, site.survey.zones
    raster = open_source_image(record, image, site.path.parent)
    if raster is None:
        return None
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
        found = read_survey(output)
    xy, scores = site.points_to_plane(found.xy), found.objects["score"].to_numpy(float)
    return Look(weak_candidates(xy, scores, site.xy, site.object_length), found.footprint)


def weak_candidates(
    xy: np.ndarray, scores: np.ndarray, objects: np.ndarray, object_length: float
) -> np.ndarray:
    """Of a lenient detection, those that are not the nearest to one of the `objects`, with their strength."""
    is_weak = np.ones(len(xy) + 1, bool)
    is_weak[KDTree(xy).query(objects, distance_upper_bound=object_length / 2)[1]] = False
    # A score is 1 - exp(1 - evidence / threshold). The strength is 1 at the result's own threshold.
    strength = -np.log1p(-scores.clip(0, 0.999)) * LENIENCE / (1 - LENIENCE)
    return np.column_stack([xy, strength.clip(_LEAST_STRENGTH, 1)])[is_weak[:-1]]
