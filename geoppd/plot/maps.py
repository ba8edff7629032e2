"""Maps: an image, its objects, and their density."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas
import shapely
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from shapely.plotting import patch_from_polygon

from geoppd.base.checks import check_number
from geoppd.base.errors import SettingError
from geoppd.base.parts import in_parts
from geoppd.base.window import Window
from geoppd.plot.axes import (
    ACCENT,
    INK,
    add_legend,
    add_north_arrow,
    add_scale_bar,
    axes_or_new,
    frame_map,
    pixel_aspect,
)
from geoppd.plot.cells import Cells
from geoppd.plot.placed import Placed, ResultSource, place
from geoppd.raster import PixelGrid, Raster, open_raster
from geoppd.raster.picture import picture
from geoppd.results.columns import outlines_px
from geoppd.vector.shapes import polygons_of

_YELLOW = "#ffd92e"
_MARKERS, _LINES = "os^D", ("solid", "dashed", "dotted", "dashdot")
_MOST_ZONE_LABELS = 40

_MAP_INCHES = 7.0
_MOST_ELONGATION = 2.5
_LONGEST_PICTURE_PX = 1600
# Below this length on the page, in points, an object is drawn as a dot.
_LEAST_OUTLINE = 4.5
_MOST_OUTLINES = 20_000
_MOST_DOTS, _LEAST_DOT = 100_000, 0.6
_GROUND = "#f1f0eb"
_DENSITY_COLOURS = ListedColormap(colormaps["YlGnBu"](np.linspace(0.1, 1, 200))).with_extremes(under=_GROUND)


def image(
    source: Any,
    *,
    centre: tuple[float, float] | None = None,
    side: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show an image of any size, with a scale bar.

    Parameters
    ----------
    source
        Anything that `geoppd.detect` takes.
    centre, side
        Show only a square, this many pixels across, around (x, y) in pixels. By default, around the middle.
    """
    with open_raster(source) as raster:
        window = _window(raster.grid, raster.grid.window, centre, side)
        ax = _map_axes(ax, raster.grid, window)
        _draw_image(ax, raster, window)
    add_scale_bar(ax, raster.grid, window)
    return ax


def objects(
    result: ResultSource,
    *,
    image: Any = None,
    centre: tuple[float, float] | None = None,
    side: float | None = None,
    colour: str | None = None,
    classes: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a result over its image: ellipses where they are large enough to see, and otherwise dots.

    Parameters
    ----------
    image
        The image, if it has moved or was not a file. Where there is none, the objects lie on plain ground.
    centre, side
        Show only a square, this many pixels across, around (x, y) in pixels. By default, around the middle.
    colour
        Of the objects. By default that of their class, or else yellow, or dark on plain ground.
    classes
        Draw only these.
    """
    with place(result, image, find_image=True) as whole:
        placed = whole.only(classes)
        window = _window(placed.grid, placed.extent, centre, side)
        ax = _map_axes(ax, placed.grid, window)
        draw_result(ax, placed, window, colour)
    add_scale_bar(ax, placed.grid, window)
    if placed.commonest and colour is None:
        _add_legend(ax, placed)
    if side is None:
        _label_zones(ax, placed, window)
        add_north_arrow(ax, placed.grid, window)
    return ax


def density(result: ResultSource, *, classes: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Map the objects, or those of some `classes`, per hectare of surveyed ground, or per cell with no scale."""
    placed = place(result)
    cells, window = Cells.of(placed, classes), with_room(placed.grid, placed.extent)
    ax = _map_axes(ax, placed.grid, window)
    values = cells.density
    occupied = values[values > 0] if cells.counts.any() else np.ones(1)
    # A few packed cells should not wash out all the others.
    most = np.percentile(occupied, 99.5, method="higher")
    step, (rows, columns) = cells.to_pixels, values.shape
    shown = ax.imshow(
        np.where(values == 0, -1, values),
        _DENSITY_COLOURS,
        vmin=0,
        vmax=most,
        extent=(step.c, step.c + columns * step.a, step.f + rows * step.e, step.f),
        interpolation="nearest",
    )
    if placed.footprint is not None and not placed.footprint.is_empty:
        shown.set_clip_path(ax.add_patch(_ground_patch(placed, window, fill=False, color="#9aa3a8")))
    _draw_lines(ax, placed.zones.values(), window, color=INK, linewidth=0.5)
    frame_map(ax, placed.grid, window)
    height = 0.022 * (window.width / (window.height * pixel_aspect(placed.grid))) ** 0.7
    bar = ax.figure.colorbar(
        shown,
        ax.inset_axes((0.15, -2.2 * height, 0.7, height)),
        orientation="horizontal",
        extend="max" if most < occupied.max() else "neither",
        ticks=MaxNLocator(3, integer=bool(most > 4)),
        format="{x:,.10g}",
        label=cells.unit.capitalize(),
    )
    bar.outline.set_visible(False)
    add_scale_bar(ax, placed.grid, window)
    return ax


def with_room(grid: PixelGrid, window: Window) -> Window:
    """A thin strip, such as a transect, widened so that a scale bar and a legend fit beside it."""
    aspect = pixel_aspect(grid)
    rows = max(round((window.width / aspect / _MOST_ELONGATION - window.height) / 2), 0)
    columns = max(round((window.height * aspect / _MOST_ELONGATION - window.width) / 2), 0)
    return Window(window.top - rows, window.left - columns, window.bottom + rows, window.right + columns)


def square_around(grid: PixelGrid, x: float, y: float, side: float) -> Window:
    """A square on the ground, `side` pixels across, moved as far as it must be to lie in the image."""
    width = min(max(round(side), 1), grid.width)
    height = min(max(round(side / pixel_aspect(grid)), 1), grid.height)
    left = min(max(round(x - width / 2), 0), grid.width - width)
    top = min(max(round(y - height / 2), 0), grid.height - height)
    return Window(top, left, top + height, left + width)


def _draw_image(ax: Axes, raster: Raster, window: Window) -> None:
    part = window.intersection(raster.grid.window)
    scale = min(_LONGEST_PICTURE_PX / max(part.shape), 1)
    shape = max(round(part.height * scale), 1), max(round(part.width * scale), 1)
    extent = part.left, part.right, part.bottom, part.top
    ax.imshow(picture(raster, part, shape, masked=255), extent=extent, interpolation="lanczos")
    frame_map(ax, raster.grid, window)


def draw_result(ax: Axes, placed: Placed, window: Window, colour: str | None = None) -> None:
    """The image, the zones and the objects in a window."""
    on_image = placed.raster is not None
    if placed.raster is not None:
        _draw_image(ax, placed.raster, window)
    elif placed.footprint is not None and not placed.footprint.is_empty:
        ax.add_patch(_ground_patch(placed, window, facecolor=_GROUND, edgecolor="#9aa3a8"))
    frame_map(ax, placed.grid, window)
    ax.apply_aspect()
    near = np.flatnonzero(placed.are_in(window.padded(round(placed.object_length))))
    shown = len(near)
    if shown > _MOST_DOTS:
        near = _one_a_spot(placed.rows, near, _LEAST_DOT / _points_a_pixel(ax, window))
    rows = placed.rows.iloc[near]
    if placed.classes and colour is None:
        # The rarest come last, and so lie on top.
        for name in rows["class"].value_counts().loc[lambda counts: counts > 0].index:
            _draw_objects(ax, placed, rows[rows["class"] == name], shown, window, _look_of(placed, name))
    else:
        _draw_objects(ax, placed, rows, shown, window, _Look(colour or (_YELLOW if on_image else ACCENT)))
    line = {"color": "white", "path_effects": _halo(1.9)} if on_image else {"color": INK}
    _draw_lines(ax, placed.zones.values(), window, linewidth=0.8, **line)
    _draw_lines(ax, placed.excluded, window, linewidth=0.8, linestyle=(0, (3, 2.5)), **line)


def _points_a_pixel(ax: Axes, window: Window) -> float:
    return ax.bbox.width * 72 / ax.figure.dpi / window.width


def _one_a_spot(rows: pandas.DataFrame, chosen: np.ndarray, spot: float) -> np.ndarray:
    """Of the `chosen` rows, one for each square of `spot` pixels that has any."""
    x, y = (rows[name].to_numpy() for name in ("x_px", "y_px"))
    kept = pandas.Series(dtype=int)
    for part in (chosen[each] for each in in_parts(len(chosen))):
        spots = (y[part] // spot).astype(int) * 2**32 + (x[part] // spot).astype(int)
        kept = pandas.concat([kept, pandas.Series(part, spots)])
        kept = kept[~kept.index.duplicated()]
    return kept.to_numpy()


class _Look(NamedTuple):
    colour: str
    marker: str = "o"
    line: Any = "solid"


def _look_of(placed: Placed, name: str) -> _Look:
    """A colour that comes round again gets another marker and line, as in QGIS."""
    colours = placed.colours
    repeat = list(colours.values())[: placed.classes.index(name)].count(colours[name]) % len(_MARKERS)
    return _Look(colours[name], _MARKERS[repeat], _LINES[repeat])


def _add_legend(ax: Axes, placed: Placed) -> None:
    """Above the map, where it hides nothing."""
    looks = [_look_of(placed, name) for name in placed.commonest]
    keys = [
        Line2D([], [], ls="", marker=each.marker, ms=6, mfc=each.colour, mec=INK, mew=0.5) for each in looks
    ]
    columns = max(int(ax.bbox.width / ax.figure.dpi / (0.45 + 0.07 * max(map(len, placed.commonest)))), 1)
    add_legend(
        ax, keys, placed.commonest, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.1
    )


def _draw_objects(
    ax: Axes, placed: Placed, rows: pandas.DataFrame, shown: int, window: Window, look: _Look
) -> None:
    """The objects `shown`, of all classes, decide between ellipses and dots."""
    usual, points_a_pixel = placed.object_length, _points_a_pixel(ax, window)
    length = usual * points_a_pixel
    if length >= _LEAST_OUTLINE and shown <= _MOST_OUTLINES:
        # An object that was added by hand has no shape.
        rows = rows.fillna({"length_px": usual, "width_px": usual, "angle_px": 0})
        width = min(0.5 + length / 25, 1.2)
        outlines = np.stack(outlines_px(rows), axis=-1)
        for shade, extra, alpha in (("black", 0.7, 0.5), (look.colour, 0, 1)):
            style: dict[str, Any] = {"edgecolor": shade, "linewidth": width + extra, "alpha": alpha}
            style["linestyle"] = "solid" if extra else look.line
            ax.add_collection(PolyCollection(list(outlines), facecolor="none", **style), autolim=False)
        return
    size = float(np.clip(100 / np.sqrt(shown + 1), _LEAST_DOT, 2.4))
    # Dots that would lie on top of one another are drawn once.
    spots = pandas.DataFrame(rows[["x_px", "y_px"]] * (4 * points_a_pixel / size)).round().duplicated()
    x, y = rows.loc[~spots, ["x_px", "y_px"]].to_numpy().T
    if (placed.raster is not None or placed.classes) and size > 1.2:
        ax.plot(x, y, look.marker, ms=size + 0.7, mew=0, color="black", alpha=0.5, rasterized=True)
    ax.plot(x, y, look.marker, ms=size, mew=0, color=look.colour, rasterized=True)


def _draw_lines(ax: Axes, shapes: Iterable[shapely.Geometry], window: Window, **style: Any) -> None:
    top, left, bottom, right = window.padded(max(window.shape) // 20 + 1)
    edges = shapely.clip_by_rect(shapely.boundary(np.array(list(shapes), object)), left, top, right, bottom)
    lines = [shapely.get_coordinates(line) for line in shapely.get_parts(edges)]
    ax.add_collection(LineCollection(lines, zorder=3, **style), autolim=False)


def _label_zones(ax: Axes, placed: Placed, window: Window) -> None:
    shapes = shapely.make_valid(np.array(list(placed.zones.values()), object))
    shown = shapely.intersection(shapes, shapely.box(window.left, window.top, window.right, window.bottom))
    named = [(name, shape) for name, shape in zip(placed.zones, shown, strict=True) if shape.area > 0]
    for name, shape in named if len(named) <= _MOST_ZONE_LABELS else []:
        x, y = shapely.get_coordinates(shape.point_on_surface())[0]
        label = {"boxstyle": "round,pad=0.25", "color": "white", "alpha": 0.85, "linewidth": 0}
        ax.text(
            x,
            y,
            name,
            size=7,
            color=INK,
            ha="center",
            va="center",
            bbox=label,
            parse_math=False,
            clip_on=True,
            zorder=6,
        )


def _ground_patch(placed: Placed, window: Window, **style: Any) -> PathPatch:
    outline = shapely.orient_polygons(shapely.simplify(placed.footprint, max(window.shape) / 3000))
    return patch_from_polygon(polygons_of(outline), linewidth=0.5, **style)


def _halo(width: float) -> list[Any]:
    return [withStroke(linewidth=width, foreground="black", alpha=0.45)]


def _window(grid: PixelGrid, whole: Window, centre: tuple[float, float] | None, side: float | None) -> Window:
    if side is None:
        if centre is not None:
            raise SettingError(f"centre {centre!r} needs a side as well: how many pixels across to show.")
        return with_room(grid, whole)
    check_number("side", side, 1, 1e9)
    x, y = ((whole.left + whole.right) / 2, (whole.top + whole.bottom) / 2) if centre is None else centre
    return square_around(grid, x, y, side)


def _map_axes(ax: Axes | None, grid: PixelGrid, window: Window) -> Axes:
    tallness = window.height * pixel_aspect(grid) / window.width
    return axes_or_new(ax, (max(_MAP_INCHES / max(tallness, 1), 3), max(_MAP_INCHES * min(tallness, 1), 2)))
