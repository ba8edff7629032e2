"""Axes for maps and charts, and what a map needs to be read: a scale bar and a north arrow."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from geoppd.base.geodesy import is_on_earth
from geoppd.base.window import Window
from geoppd.plot.cells import round_length
from geoppd.raster import PixelGrid

INK, ACCENT, RULE = "#22303a", "#1f6f78", "#c5ccd0"
_ON_TOP = 10
_LONGEST_NAME = 28


def axes_or_new(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # It chooses a backend, which a report has no need of.

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def pixel_aspect(grid: PixelGrid) -> float:
    """The height of a pixel on the ground over its width."""
    across, down = grid.pixel_size or (1.0, 1.0)
    return down / across


def frame_map(ax: Axes, grid: PixelGrid, window: Window) -> None:
    """Show just `window`, with equal lengths on the ground drawn equal."""
    ax.set(xlim=(window.left, window.right), ylim=(window.bottom, window.top), xticks=[], yticks=[])
    ax.set_aspect(pixel_aspect(grid))
    ax.spines[:].set(color=RULE, linewidth=0.6)


def length_text(length: float, *, on_ground: bool = True, figures: int = 3) -> str:
    """A length in metres, or in pixels, in the unit that suits it.

    >>> length_text(0.0267), length_text(2000), length_text(50, on_ground=False)
    ('2.67 cm', '2 km', '50 px')
    """
    if not on_ground:
        return f"{round(length, 1):,g} px"
    factor, unit = (1e-3, "km") if length >= 1000 else (1, "m") if length >= 1 else (100, "cm")
    return f"{float(f'{length * factor:.{figures}g}'):g} {unit}"


def add_legend(ax: Axes, keys: Sequence[Any], names: Sequence[str], **place: Any) -> None:
    """Of names that users chose, which stay text."""
    # matplotlib leaves out a label that starts with an underscore, but not one that is set afterwards.
    legend = ax.legend(keys, ["x"] * len(names), frameon=False, handletextpad=0.2, columnspacing=1, **place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(
            text=name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…", parse_math=False
        )


def add_scale_bar(ax: Axes, grid: PixelGrid, window: Window) -> None:
    pixel = grid.pixel_size[0] if grid.pixel_size else 1.0
    length = round_length(0.28 * window.width * pixel)
    thickness = window.width / pixel_aspect(grid) * 1.6 / max(ax.bbox.width * 72 / ax.figure.dpi, 1)
    bar = AnchoredSizeBar(
        ax.transData,
        length / pixel,
        length_text(length, on_ground=grid.pixel_size is not None),
        "lower left",
        pad=0.45,
        borderpad=0.6,
        sep=3,
        size_vertical=thickness,
        label_top=True,
        color=INK,
        fontproperties=FontProperties(size=7.5),
    )
    bar.patch.set(alpha=0.85, linewidth=0)
    ax.add_artist(bar).set_zorder(_ON_TOP)


def add_north_arrow(ax: Axes, grid: PixelGrid, window: Window) -> None:
    """True north, where the image lies on the globe."""
    if not is_on_earth(grid.crs):
        return
    steps = grid.ground_steps([(window.left + window.right) / 2], [(window.top + window.bottom) / 2])
    if steps is None or not np.linalg.det(steps[0]):
        return
    across, down = np.linalg.solve(steps[0], (0, 1))
    ax.annotate(
        "N",
        (1, 1),
        (-15, -17),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="center",
        va="center",
        size=7.5,
        color=INK,
        bbox={"boxstyle": "circle,pad=1", "color": "white", "linewidth": 0},
        zorder=_ON_TOP,
    )
    bearing = math.atan2(across, -down * pixel_aspect(grid))
    ax.annotate(
        "\N{BLACK UP-POINTING TRIANGLE}",
        (1, 1),
        (-15 + 7.3 * math.sin(bearing), -17 + 7.3 * math.cos(bearing)),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="center",
        va="center",
        size=6,
        color=INK,
        rotation=-math.degrees(bearing),
        zorder=_ON_TOP,
    )
