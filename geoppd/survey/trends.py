"""Counts across dates, drawn from the long table of a batch."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import pandas

from geoppd.zones.table import WHOLE_IMAGE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LINES = 10
MOST_PANELS = 12
# A zone with less than this imaged is only partly counted.
_WHOLE_SHARE = 0.95
# Images of one day whose shares of a zone add up to more than this must overlap.
_MOST_SHARE = 1.02


def trend_points(counts: pandas.DataFrame) -> pandas.DataFrame:
    """The dated counts of a long table, with `site`, `zone`, `date`, `count` and whether it is `partial`.

    Images of one day are added up where each holds a part of a zone. Where they overlap, or no zones tell,
    each stays a point of its own, since a sum could count an object twice.
    """
    keys = ["site", "zone", "date"]
    points = pandas.DataFrame({name: counts[name].astype("string").fillna("") for name in keys})
    points["date"] = pandas.to_datetime(points["date"], format="ISO8601", errors="coerce")
    points["count"] = counts["count"].astype(float)
    points["share"] = counts["share_imaged"].astype(float) if "share_imaged" in counts else float("nan")
    points = points.dropna(subset=["date", "count"])
    are_parts = points.groupby(keys)["share"].transform("sum").between(0, _MOST_SHARE, "right")
    points = pandas.concat([points[are_parts].groupby(keys, as_index=False).sum(), points[~are_parts]])
    points["partial"] = points.pop("share") < _WHOLE_SHARE
    return points.sort_values(keys, ignore_index=True)


def plot_trends(counts: pandas.DataFrame, ax: Axes) -> Axes:
    """Draw a line for each site and zone, or for the ten largest, from a table like a batch's counts.csv.

    A zone that was not flown has no point. One that was partly imaged has a hollow point, off the line.
    """
    return _draw(trend_points(counts), ax)


def _draw(points: pandas.DataFrame, ax: Axes) -> Axes:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.ticker import MaxNLocator

    series = points.groupby(["site", "zone"])
    largest = sorted(series["count"].max().nlargest(MOST_LINES).index)
    has_sites = points["site"].nunique() > 1
    handles, labels = [], []
    for site, zone in largest:
        rows = series.get_group((site, zone))
        whole, partial = rows[~rows["partial"]], rows[rows["partial"]]
        means = whole.groupby("date")["count"].mean()
        (line,) = ax.plot(means.index.to_numpy(), means.to_numpy(), marker="o", markevery=[])
        for shown, face in ((whole, line.get_color()), (partial, "none")):
            ax.plot(
                shown["date"].to_numpy(),
                shown["count"].to_numpy(),
                "o",
                color=line.get_color(),
                mfc=face,
                ms=5,
            )
        handles.append(line)
        labels.append(", ".join(filter(None, [site * has_sites, zone * (zone != WHOLE_IMAGE)])))
    if points["partial"].any():
        handles += ax.plot([], [], "o", color="grey", mfc="none", ms=5)
        labels.append("partly imaged")
    if any(labels):
        title = f"largest {len(largest)} of {series.ngroups:,}" if series.ngroups > len(largest) else None
        legend = ax.legend(
            handles,
            labels,
            title=title,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            fontsize="small",
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    locator = AutoDateLocator(minticks=3, maxticks=7)
    ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    ax.yaxis.set(major_locator=MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.set(ylabel="Count", ylim=(0, 1.08 * max(points["count"].max() if len(points) else 0, 1)))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", alpha=0.3)
    return ax


def has_trend(counts: pandas.DataFrame) -> bool:
    """Whether any site was counted on two dates."""
    dated = counts[counts["count"].notna() & (counts["date"].fillna("") != "")]
    return bool((dated.groupby("site", dropna=False)["date"].nunique() > 1).any())


def save_trends(counts: pandas.DataFrame, path: Path) -> None:
    """A picture with a panel for each site, or for the twelve largest."""
    from matplotlib.figure import Figure

    sites = trend_points(counts).groupby("site")
    largest = sorted(sites["count"].max().nlargest(MOST_PANELS).index)
    columns = 1 if len(largest) < 3 else 2
    rows = -(-len(largest) // columns)
    figure = Figure(figsize=(7 * columns, 3.2 * rows), layout="constrained")
    for number, site in enumerate(largest, 1):
        ax = figure.add_subplot(rows, columns, number, sharex=figure.axes[0] if figure.axes else None)
        _draw(sites.get_group(site), ax).set_title(site, loc="left", parse_math=False)
    if sites.ngroups > len(largest):
        figure.suptitle(f"The largest {len(largest)} of {sites.ngroups:,} sites")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path, dpi=120, metadata={"Software": "geoppd"})
