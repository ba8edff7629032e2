"""Pictures of images and results, on matplotlib axes. The report is drawn with them too.

Each function draws on `ax`, or on a new figure, and returns the axes. A `result` is what `geoppd.detect`
returns, or the path of a layer that geoppd wrote. Maps are in the image's pixels, x right and y down, so
``ax.scatter(x_px, y_px)`` adds to them.
"""

from geoppd.plot.charts import scores, sizes, trends
from geoppd.plot.maps import density, image, objects

__all__ = ["density", "image", "objects", "scores", "sizes", "trends"]
