"""Pictures of images and results, on matplotlib axes. The report is drawn with them too.

Each function draws on `ax`, or on a new figure, and returns the axes. A `result` is what `geoppd.detect`
returns, or the path of a layer that geoppd wrote. Maps are in the image's pixels, x right and y down, so
``ax.scatter(x_px, y_px)`` adds to them. Those of `geoppd.track`'s sightings are in metres from their middle.
"""

from geoppd.plot.charts import scores, sizes, trends
from geoppd.plot.maps import density, image, objects
from geoppd.plot.tracks import displacement, fates, survival, turnover

__all__ = [
    "density",
    "displacement",
    "fates",
    "image",
    "objects",
    "scores",
    "sizes",
    "survival",
    "trends",
    "turnover",
]
