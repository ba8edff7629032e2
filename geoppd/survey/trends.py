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
    """The dated counts of a long table: `site`, `zone`, `class`, `date`, `count` and whether it is `partial`.

    The images of a site and date make one point, by their `count_once`. Those without it are added up where
    their shares show that each holds a part of a zone. Otherwise each stays a point, since a sum could count an
    object twice; and unless its share says that it shows a whole zone, it may be only a part.
    """
    keys = ["site", "zone", "class", "date"]
    counts = counts.reset_index(drop=True)
    points = counts.reindex(columns=keys).astype("string").fillna("")
    points["date"] = pandas.to_datetime(points["date"], format="ISO8601", errors="coerce")
    numbers = counts.reindex(columns=["count", "share_imaged", "count_once", "share_once"]).astype(float)
    is_known = numbers["count_once"].notna()
    points["count"] = numbers["count_once"].where(is_known, numbers["count"])
    points["share"] = numbers["share_once"].where(is_known, numbers["share_imaged"])
    points = points.assign(is_known=is_known).dropna(subset=["date", "count"])
    days = points.groupby(keys)
    adds_up = points.pop("is_known") | days["share"].transform("sum").between(0, _MOST_SHARE, "right")
    is_alone = days["count"].transform("size").eq(1) & ("count_once" not in counts)
    points.loc[~adds_up & ~is_alone & points["share"].isna(), "share"] = 0
    points = pandas.concat([points[adds_up].groupby(keys, as_index=False).sum(min_count=1), points[~adds_up]])
    points["partial"] = points.pop("share") < _WHOLE_SHARE
    return points.sort_values(keys, ignore_index=True)


def plot_trends(counts: pandas.DataFrame, ax: Axes) -> Axes:
    """Draw a line for each site, zone and class, or for the ten largest, from a batch's counts.csv.

    A zone that was not flown has no point. One that was partly imaged has a hollow point, off the line.
    """
    return _draw(_with_all_classes(counts), ax)


def _with_all_classes(counts: pandas.DataFrame) -> pandas.DataFrame:
    """The points, and those of the classes' sum, which alone can be followed where only some years have classes."""
    points = trend_points(counts)
    if points["class"].nunique() < 2 or "image" not in counts:
        return points
    images = counts.groupby(["site", "zone", "date", "image"], dropna=False)
    added = images[[name for name in ("count", "count_once") if name in counts]].sum(min_count=1)
    shares = images[[name for name in ("share_imaged", "share_once") if name in counts]].first()
    whole = added.join(shares).reset_index().assign(**{"class": "all classes"})
    return pandas.concat([trend_points(whole), points], ignore_index=True)


def _draw(points: pandas.DataFrame, ax: Axes) -> Axes:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.ticker import MaxNLocator

    series = points.groupby(["site", "zone", "class"])
    largest = sorted(series["count"].max().nlargest(MOST_LINES).index)
    has_sites = points["site"].nunique() > 1
    handles, labels = [], []
    for site, zone, name in largest:
        rows = series.get_group((site, zone, name))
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
        labels.append(", ".join(filter(None, [site * has_sites, zone * (zone != WHOLE_IMAGE), name])))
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

    sites = _with_all_classes(counts).groupby("site")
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
