"""Charts: the sizes and scores of a result, and counts across dates."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from geoppd.base.destination import PathLike
from geoppd.plot.axes import ACCENT, INK, RULE, add_legend, axes_or_new
from geoppd.plot.placed import Placed, ResultSource, place
from geoppd.survey.tables import read_counts
from geoppd.survey.trends import plot_trends

_CHART_INCHES = 5.0, 3.0
_SIZE_BINS, _CLASS_BINS, _SCORE_BINS = 10, 16, 30
_SECOND = "#d08c2e"


def sizes(result: ResultSource, *, classes: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Histograms of the ellipses' lengths and widths, or of the lengths by class, on the ground if it has a scale."""
    placed, ax = place(result).only(classes), axes_or_new(ax, _CHART_INCHES)
    values, unit = placed.rows[["length_m", "width_m"]].dropna(), "m"
    if not len(values):
        values, unit = placed.rows[["length_px", "width_px"]].dropna(), "pixels"
    elif np.median(values[:: len(values) // 100_000 + 1]) < 1:
        values, unit = values * 100, "cm"
    if len(placed.commonest) > 1:
        _stack_by_class(ax, placed, values.iloc[:, 0], np.histogram_bin_edges(values.iloc[:, 0], _CLASS_BINS))
        return _finish(ax, f"Length ({unit})")
    # Ellipses may come in a few sizes, which fine bins would show as a comb.
    edges = np.histogram_bin_edges([*values.min(), *values.max()] if len(values) else [], _SIZE_BINS)
    counts = [np.histogram(values[name], edges)[0] for name in values]
    look: dict[str, Any] = {"color": [ACCENT, _SECOND], "alpha": 0.8, "label": ["Length", "Width"]}
    ax.hist([(edges[:-1] + edges[1:]) / 2] * 2, edges.tolist(), weights=counts, **look)
    ax.legend(frameon=False)
    return _finish(ax, f"Size ({unit})")


def scores(result: ResultSource, *, classes: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """A histogram of the scores, by class. Many objects near 0 mean that the count hangs on the threshold."""
    placed, ax = place(result).only(classes), axes_or_new(ax, _CHART_INCHES)
    values, edges = placed.rows["score"].dropna(), np.linspace(0, 1, _SCORE_BINS + 1)
    if len(placed.commonest) > 1:
        _stack_by_class(ax, placed, values, edges)
    else:
        ax.stairs(*np.histogram(values, edges), fill=True, color=ACCENT, alpha=0.8)
    ax.set_xlim(0, 1)
    return _finish(ax, "Score")


def _stack_by_class(ax: Axes, placed: Placed, values: pandas.Series, edges: np.ndarray) -> None:
    """A colour that comes round again is hatched, and classes that the legend has no room for are grey."""
    names, of_row, colours = placed.commonest, placed.rows["class"].reindex(values.index), placed.colours
    groups = [(name, of_row == name, colours[name]) for name in names]
    if (is_other := ~of_row.isin(names)).any():
        groups.append(("others", is_other, RULE))
    below, keys = np.zeros(len(edges) - 1), []
    for number, (_, is_member, colour) in enumerate(groups):
        above = below + np.histogram(values.to_numpy()[is_member], edges)[0]
        hatch = "////" * any(colour == earlier for *_, earlier in groups[:number])
        style: dict[str, Any] = {"facecolor": colour, "edgecolor": INK, "linewidth": 0.4, "hatch": hatch}
        keys.append(ax.stairs(above, edges, baseline=below, fill=True, **style))
        below = above
    add_legend(
        ax,
        keys,
        [name for name, *_ in groups],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        handlelength=1,
        fontsize="small",
    )


def trends(counts: pandas.DataFrame | PathLike, *, ax: Axes | None = None) -> Axes:
    """A line for each site and zone across dates, from a batch's folder of results or its table of counts."""
    table = counts if isinstance(counts, pandas.DataFrame) else read_counts(Path(counts))
    return plot_trends(table, axes_or_new(ax, (7, 3.2)))


def _finish(ax: Axes, label: str) -> Axes:
    ax.set(xlabel=label, ylabel="Objects", ylim=(0, max(ax.get_ylim()[1], 1)))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax
