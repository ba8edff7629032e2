"""The pictures of a page, as data URIs. Their number and size do not depend on the number of objects."""

import io
import string
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas
import shapely
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.rcsetup import cycler
from matplotlib.transforms import Bbox
from shapely.plotting import patch_from_polygon

from geoppd import plot
from geoppd.base.window import Window
from geoppd.plot.axes import ACCENT, INK, add_scale_bar, length_text, pixel_aspect
from geoppd.plot.cells import Cells
from geoppd.plot.maps import draw_result, square_around, with_room
from geoppd.plot.placed import Placed
from geoppd.reporting.crops import YELLOW, crop, crop_side, data_uri
from geoppd.survey.trends import plot_trends
from geoppd.vector.shapes import polygons_of

_DOUBTFUL = 18
_ENOUGH_FOR_CROWDING = 500_000

_PAGE_INCHES, _HALF_INCHES, _TALLEST_INCHES = 7.0, 3.4, 4.8
_DPI = 220
# A map this much taller than wide shares a row with another.
_TALL = 1.15
_CLOSEUP_LENGTHS = 22
# How crowded each close-up's ground is, as a quantile over the objects.
_CROWDING = (1.0, 0.65, 0.3, 0.02)
# Paul Tol's muted colours, for colour-blind eyes, after the page's own.
_LINES = (
    ACCENT,
    "#cc6677",
    "#332288",
    "#999933",
    "#88ccee",
    "#882255",
    "#ddcc77",
    "#aa4499",
    "#44aa99",
    "#777777",
)
_MOST_CLASS_MAPS = 6
# A density map of fewer squares would be a block of colour.
_LEAST_CELLS = 6
_STYLE = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans"],
    # The browser sets the text of a chart, so names in any script show.
    "svg.fonttype": "none",
    "svg.hashsalt": "geoppd",
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), "#9aa3a8"),
    "axes.prop_cycle": cycler(color=_LINES),
}


@contextmanager
def house_style() -> Iterator[None]:
    """The same look whatever the user's own matplotlib settings."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def result_figures(placed: Placed) -> dict[str, Any]:
    """Every picture of one result."""
    window, rows = with_room(placed.grid, placed.extent), placed.rows
    tallness = window.height * pixel_aspect(placed.grid) / window.width
    width = _HALF_INCHES if tallness > _TALL else _PAGE_INCHES
    map_size = width, float(np.clip(width * tallness, 1.0, _TALLEST_INCHES))
    places = _closeup_places(placed) if placed.raster is not None else []
    has_shapes = bool(rows["length_px"].notna().any() or rows["length_m"].notna().any())
    with house_style():
        closeups = [
            {"letter": letter, "src": _closeup(placed, window), "count": int(placed.are_in(window).sum())}
            for letter, window in zip(string.ascii_uppercase, places, strict=False)
        ]
        cells = Cells.of(placed)
        has_density = len(rows) > 0 and cells.counts.size >= _LEAST_CELLS
        return {
            "is_tall": tallness > _TALL,
            "has_objects": len(rows) > 0,
            "has_image": placed.raster is not None,
            "is_stretched": placed.raster is not None and placed.raster.dtype != np.uint8,
            "closeups": closeups,
            "doubtful": _weakest(placed) if placed.raster is not None else [],
            "crop_side": length_text(
                crop_side(placed) * (placed.grid.pixel_size or [1])[0],
                on_ground=cells.is_per_hectare,
                figures=2,
            ),
            "overview": _overview(placed, map_size, places),
            "density": _as_jpeg(plot.density(placed, ax=_map_axes(map_size))) if has_density else None,
            "class_densities": _class_densities(placed, tallness) if has_density else [],
            "classes": placed.commonest,
            "cell": length_text(cells.side, on_ground=cells.is_per_hectare),
            "sizes": _as_svg(plot.sizes(placed, ax=_chart_axes(_HALF_INCHES, 2.2))) if has_shapes else None,
            "scores": (
                _as_svg(plot.scores(placed, ax=_chart_axes(_HALF_INCHES, 2.2)))
                if rows["score"].count()
                else None
            ),
        }


def _class_densities(placed: Placed, tallness: float) -> list[dict[str, str]]:
    if len(placed.commonest) < 2:
        return []
    largest = placed.rows["class"].value_counts().head(_MOST_CLASS_MAPS).index
    size = _HALF_INCHES, float(np.clip(_HALF_INCHES * tallness, 1.0, _HALF_INCHES))
    return [
        {"name": name, "src": _as_jpeg(plot.density(placed, classes=[name], ax=_map_axes(size)))}
        for name in placed.commonest
        if name in largest
    ]


def trend_figure(counts: pandas.DataFrame, audited: pandas.DataFrame | None) -> str:
    with house_style():
        return _as_svg(plot_trends(counts, _chart_axes(_PAGE_INCHES, 2.3), audited))


def _overview(placed: Placed, size: tuple[float, float], closeups: list[Window]) -> str:
    ax = plot.objects(placed, ax=_map_axes(size))
    halo: list[Any] = [withStroke(linewidth=2, foreground=INK)]
    least = max(placed.extent.shape) / 70
    for letter, window in zip(string.ascii_uppercase, closeups, strict=False):
        top, left, bottom, right = window.padded(round(max(least - window.width, 0) / 2))
        box = Rectangle(
            (left, top), right - left, bottom - top, fill=False, color="white", linewidth=0.9, zorder=4
        )
        ax.add_patch(box).set_path_effects(halo)
        is_small = window.width < 3 * least
        ax.annotate(
            letter,
            (right if is_small else left, top),
            (3, -3 + 3 * is_small),
            textcoords="offset points",
            va="top",
            color="white",
            weight="bold",
            path_effects=halo,
            zorder=5,
        )
    return _as_jpeg(ax)


def _closeup_places(placed: Placed) -> list[Window]:
    """Places chosen by rule, from crowded to thin, so that nobody has picked the flattering ones."""
    side = max(_CLOSEUP_LENGTHS * placed.object_length, 48)
    every = len(placed.rows) // _ENOUGH_FOR_CROWDING + 1
    centres = placed.rows[["x_px", "y_px"]][::every][placed.are_in(placed.grid.window)[::every]]
    cells = centres.groupby([centres["x_px"] // side, centres["y_px"] // side]).agg(["mean", "size"])
    cells = cells.sort_values(("x_px", "size"), kind="stable")
    below = cells["x_px", "size"].cumsum().to_numpy()
    places: list[Window] = []
    for quantile in _CROWDING:
        rank = np.searchsorted(below, quantile * len(centres))
        for nearest in np.argsort(np.abs(np.arange(len(cells)) - rank), kind="stable")[:50]:
            x, y = cells.iloc[nearest][:, "mean"]
            window = square_around(placed.grid, x, y, side)
            if all(window.intersection(other).is_empty for other in places):
                places.append(window)
                break
    return sorted(places, key=lambda window: -placed.are_in(window).sum())


def quadrat_figure(placed: Placed, window: Window, quadrat: shapely.Geometry) -> str:
    """With the ground around it dimmed, and no scale bar, which would hide objects."""
    ax = _map_axes((2.2, 2.2))
    draw_result(ax, replace(placed, zones={"": quadrat}, excluded=[]), window)
    top, left, bottom, right = window.padded(2)
    around = shapely.orient_polygons(polygons_of(shapely.box(left, top, right, bottom).difference(quadrat)))
    ax.add_artist(patch_from_polygon(around, color="black", alpha=0.4, linewidth=0, zorder=0.5))
    return _as_jpeg(ax)


def _closeup(placed: Placed, window: Window) -> str:
    ax = _map_axes((_HALF_INCHES, _HALF_INCHES))
    draw_result(ax, placed, window)
    add_scale_bar(ax, placed.grid, window)
    return _as_jpeg(ax)


def _weakest(placed: Placed) -> list[dict[str, Any]]:
    scores = placed.rows["score"].where(placed.are_in(placed.grid.window)).nsmallest(_DOUBTFUL).dropna()
    return [
        {
            "id": int(row["id"]) if row["id"] >= 0 else None,
            "score": row["score"],
            "class": row.get("class"),
            "src": crop(placed, row["x_px"], row["y_px"], placed.colours.get(row.get("class", ""), YELLOW)),
        }
        for _, row in placed.rows.loc[scores.index].iterrows()
    ]


def agreement_figure(quadrats: pandas.DataFrame) -> str:
    """Each quadrat's count by hand against its detections. Where several are alike, the dot is larger."""
    pairs = quadrats.value_counts(["detected", "counted"])
    most = 1.08 * max(quadrats["detected"].max(), quadrats["counted"].max(), 1)
    with house_style():
        ax = _chart_axes(_HALF_INCHES, 2.6)
        ax.axline((0, 0), slope=1, color="#9aa3a8", linewidth=0.7, zorder=0)
        x, y = zip(*pairs.index, strict=True)
        ax.scatter(x, y, 14 * np.sqrt(pairs), ACCENT, alpha=0.75, linewidths=0, clip_on=False)
        ax.set(xlabel="Detected", ylabel="Counted by hand", xlim=(0, most), ylim=(0, most))
        ax.locator_params(integer=True, nbins=5)
        ax.spines[["top", "right"]].set_visible(False)
        return _as_svg(ax)


def _map_axes(size: tuple[float, float]) -> Axes:
    return Figure(figsize=size, dpi=_DPI).add_axes((0, 0, 1, 1), anchor="W")


def _chart_axes(width: float, height: float) -> Axes:
    return Figure(figsize=(width, height), layout="constrained").add_subplot()


def _as_jpeg(ax: Axes) -> str:
    """Cropped above and below only, so that maps side by side keep one scale."""
    drawn = ax.figure.get_tightbbox()
    right = max(drawn.x1, ax.figure.figure.get_figwidth())
    shown = Bbox.from_extents(min(drawn.x0, 0), drawn.y0, right, drawn.y1).padded(0.005)
    return _data_uri(
        ax, "image/jpeg", format="jpeg", bbox_inches=shown, pil_kwargs={"quality": 85, "subsampling": 0}
    )


def _as_svg(ax: Axes) -> str:
    return _data_uri(
        ax, "image/svg+xml", format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )


def _data_uri(ax: Axes, kind: str, **options: Any) -> str:
    figure, file = ax.figure.figure, io.BytesIO()
    figure.savefig(file, **options)
    figure.clear()  # A figure holds its pixels in reference cycles.
    return data_uri(kind, file.getvalue())
