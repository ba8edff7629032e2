"""The columns of the layer `objects`, and how ellipses in pixels become its rows."""

from typing import TYPE_CHECKING

import geopandas
import numpy as np
import shapely

if TYPE_CHECKING:
    import pandas

    from geoppd.raster import PixelGrid

# Names fit a Shapefile's ten characters. Each has the decimals that it keeps.
DECIMALS = {
    "id": 0,
    "x_px": 3,
    "y_px": 3,
    "score": 5,
    "length_m": 5,
    "width_m": 5,
    "bearing": 1,
    "length_px": 3,
    "width_px": 3,
    "angle_px": 1,
}
GEOMETRY_TYPES = {"point": "Point", "ellipse": "Polygon"}

_VERTICES = 32


def object_rows(
    objects: np.ndarray, first_id: int, step: tuple[float, float], grid: PixelGrid, geometry: str
) -> geopandas.GeoDataFrame:
    """Rows for objects on a working grid that has `step` (x, y) image pixels to a pixel."""
    x, y = centres_px(objects, step, grid)
    semi_axes = np.array(step)[:, None] * _semi_axes(objects["major"], objects["minor"], objects["angle"])
    length_px, width_px, angle_px = _measure(semi_axes)
    ground_steps = grid.ground_steps(x, y)
    length_m = width_m = bearing = np.full(len(x), np.nan)
    if ground_steps is not None:
        # With north as the first axis, the angle towards the second is a compass bearing.
        length_m, width_m, bearing = _measure(ground_steps[:, ::-1] @ semi_axes)
    values = (
        np.arange(first_id, first_id + len(x)),
        *(x, y, -objects["energy"]),
        *(length_m, width_m, bearing),
        *(length_px, width_px, angle_px),
    )
    columns = {name: value.round(DECIMALS[name]) for name, value in zip(DECIMALS, values, strict=True)}
    if geometry == "point":
        shapes = shapely.points(*grid.to_map(columns["x_px"], columns["y_px"]))
    else:
        rings = np.stack(grid.to_map(*outlines_px(columns)), axis=-1)
        shapes = shapely.orient_polygons(shapely.polygons(rings))
    return geopandas.GeoDataFrame(columns, geometry=geopandas.array.GeometryArray(shapes, crs=grid.crs))


def flip_rows(rows: pandas.DataFrame, height: int) -> None:
    """Make the pixel columns of objects found in a flipped image refer to the image as it is stored."""
    rows["y_px"] = (height - rows["y_px"]).round(DECIMALS["y_px"])
    rows["angle_px"] = (-rows["angle_px"] % 180).round(DECIMALS["angle_px"])


def centres_px(
    objects: np.ndarray, step: tuple[float, float], grid: PixelGrid
) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of objects in image pixels, as they are written."""
    # The last working pixel can overhang the image.
    x, y = (
        np.minimum(objects["x"] * step[0], grid.width - 0.01),
        np.minimum(objects["y"] * step[1], grid.height - 0.01),
    )
    return x.round(DECIMALS["x_px"]), y.round(DECIMALS["y_px"])


def outlines_px(rows: pandas.DataFrame | dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The x and y, in image pixels, of points around each row's ellipse, as (rows, vertices)."""
    x, y, length, width, angle = (
        np.asarray(rows[name], float) for name in ("x_px", "y_px", "length_px", "width_px", "angle_px")
    )
    turn = np.linspace(0, 2 * np.pi, _VERTICES, endpoint=False)
    offsets = _semi_axes(length / 2, width / 2, np.radians(angle)) @ np.stack([np.cos(turn), np.sin(turn)])
    return x[:, None] + offsets[:, 0], y[:, None] + offsets[:, 1]


def _semi_axes(major: np.ndarray, minor: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """(n, 2, 2) matrices that map the unit circle to each ellipse."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([major * cos, -minor * sin, major * sin, minor * cos], axis=-1).reshape(-1, 2, 2)


def _measure(semi_axes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Length, width, and degrees from the first axis towards the second, from 0 up to 180."""
    (a, b), (c, d) = semi_axes.transpose(1, 2, 0)
    first, second, mixed = a * a + b * b, c * c + d * d, a * c + b * d
    mean, spread = (first + second) / 2, np.hypot((first - second) / 2, mixed)
    angle = np.degrees(np.arctan2(2 * mixed, first - second) / 2).round(1) % 180
    # A circle has no direction, and rounding errors should not give it one.
    angle[spread < 1e-3 * mean] = 0
    return 2 * np.sqrt(mean + spread), 2 * np.sqrt(mean - spread), angle
