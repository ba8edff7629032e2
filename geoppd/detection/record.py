"""What a finished run says of itself: its summary, and the record stored with its result."""

import math
import time
from typing import Any

import msgspec
import numpy as np

from geoppd._version import __version__
from geoppd.base.libraries import library_versions
from geoppd.detection.fingerprints import model_digest
from geoppd.detection.inputs import image_record
from geoppd.detection.run import Run
from geoppd.vector.record import NO_SURVEY, DetectionRecord, Summary, as_plain

# Reprojected zones leave slivers up to this large.
_SLIVER_M2 = 0.01
NO_GROUND = (
    "No ground was surveyed: every pixel is transparent or nodata, excluded, or outside the zones. This is not a "
    "count of zero."
)


def summary_of(run: Run) -> Summary:
    grid, valid_share = run.raster.grid, run.valid_share()
    tally = run.tally
    area = (
        None
        if grid.pixel_size is None
        else valid_share * grid.width * grid.height * math.prod(grid.pixel_size)
    )
    summary = {
        "count": tally.count,
        "area_m2": None if area is None else round(area, 3),
        "valid_share": round(valid_share, 6),
        **run.model.describe(run.raster),
        "polarity": tally.polarity,
        "classes": dict(zip(tally.classes, tally.by_class.tolist(), strict=False)) or None,
        "doubt": tally.doubt if valid_share else None,
        "solver": run.settings.solver,
        "energy": round(tally.energy, 4),
        "optimal_share": round(tally.optimal / tally.count, 6) if tally.count and run.proves else None,
        "seconds": round(time.perf_counter() - run.started, 3),
        "seam_seconds": round(run.seam_seconds, 3),
        "resumed_tiles": run.resumed,
    }
    return msgspec.convert(as_plain(summary), Summary)


def record_of(run: Run) -> DetectionRecord:
    """What is stored with a result so that it can be understood and reproduced."""
    settings = {name: _plain(value) for name, value in run.settings.options.items()}
    zones, exclude = (layer and layer.record for layer in (run.settings.zones, run.settings.exclude))
    model = model_digest(run.settings.model)
    image = msgspec.structs.replace(image_record(run.raster), bend=run.raster.grid.bend)
    survey, libraries = run.settings.survey or NO_SURVEY, library_versions()
    return DetectionRecord(
        __version__, image, settings, model, summary_of(run), zones, exclude, libraries, survey
    )


def saw_no_ground(summary: Summary) -> bool:
    area = summary.area_m2
    return not summary.count and (summary.valid_share == 0 if area is None else area < _SLIVER_M2)


def _plain(value: Any) -> Any:
    """A setting as JSON holds it."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return value if value is None or isinstance(value, str | int | float) else str(value)
