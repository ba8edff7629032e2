"""Charts: the sizes and scores of a result, and counts across dates."""

from pathlib import Path

import numpy as np
import pandas
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from geoppd.base.destination import PathLike
from geoppd.plot.axes import ACCENT, axes_or_new
from geoppd.plot.placed import ResultSource, place
from geoppd.survey.tables import read_counts
from geoppd.survey.trends import plot_trends

_CHART_INCHES = 5.0, 3.0
_SIZE_BINS, _SCORE_BINS = 10, 30
_SECOND = "#d08c2e"


def sizes(result: ResultSource, *, ax: Axes | None = None) -> Axes:
    """Histograms of the ellipses' lengths and widths, on the ground where the image has a scale."""
    rows, ax = place(result).rows, axes_or_new(ax, _CHART_INCHES)
    values, unit = rows[["length_m", "width_m"]].dropna().to_numpy(), "m"
    if not len(values):
        values, unit = rows[["length_px", "width_px"]].dropna().to_numpy(), "pixels"
    elif np.median(values) < 1:
        values, unit = values * 100, "cm"
    # Ellipses come in a few sizes, which fine bins would show as a comb.
    ax.hist(values, _SIZE_BINS, color=[ACCENT, _SECOND], alpha=0.8, label=["Length", "Width"])
    ax.legend(frameon=False)
    return _finish(ax, f"Size ({unit})")


def scores(result: ResultSource, *, ax: Axes | None = None) -> Axes:
    """A histogram of the scores. Many objects near 0 mean that the count hangs on the threshold."""
    rows, ax = place(result).rows, axes_or_new(ax, _CHART_INCHES)
    ax.stairs(*np.histogram(rows["score"].dropna(), _SCORE_BINS, (0, 1)), fill=True, color=ACCENT, alpha=0.8)
    ax.set_xlim(0, 1)
    return _finish(ax, "Score")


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
