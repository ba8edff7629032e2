"""Counts across dates, drawn from the long table of a batch."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas

from geoppd.results.classes import UNCLASSIFIED
from geoppd.survey.shared_ground import SUBJECT
from geoppd.vector.style import class_colours
from geoppd.zones.table import WHOLE_IMAGE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LINES = 10
MOST_PANELS = 12
# A zone with less than this imaged is only partly counted.
_WHOLE_SHARE = 0.95
# Images of one day whose shares of a zone add up to more than this must overlap.
_MOST_SHARE = 1.02
_SERIES = ["site", "zone", *SUBJECT, "class"]
_ALL_CLASSES, _INK = "all classes", "#333333"
_ASIDE_PT = 7
_MARKERS = "os^vPX<>ph"


def trend_points(counts: pandas.DataFrame) -> pandas.DataFrame:
    """The dated counts of a long table: `site`, `zone`, `class`, `date`, `count` and whether it is `partial`.

    The images of a site and date make one point, by their `count_once`. Those without it are added up where
    their shares show that each holds a part of a zone. Otherwise each stays a point, since a sum could count an
    object twice; and unless its share says that it shows a whole zone, it may be only a part.
    """
    keys = [*_SERIES, "date"]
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


def plot_trends(counts: pandas.DataFrame, ax: Axes, audited: pandas.DataFrame | None = None) -> Axes:
    """Draw a line for each site, zone and class, or for the ten largest, from a batch's counts.csv.

    A zone that was not flown has no point. One that was partly imaged has a hollow point, off the line. The
    totals of a batch's audited.csv, if that is given, are diamonds with their 95% intervals.
    """
    return _draw(_with_all_classes(counts), ax, _colours(counts), _audited_points(audited, counts))


def _with_all_classes(counts: pandas.DataFrame) -> pandas.DataFrame:
    """The points, and those of the classes' sum, which alone can be followed where only some years have classes."""
    points = trend_points(counts)
    if points["class"].nunique() < 2 or "image" not in counts:
        return points
    subject = [name for name in SUBJECT if name in counts]
    images = counts.groupby(["site", "zone", "date", "image", *subject], dropna=False)
    added = images[[name for name in ("count", "count_once") if name in counts]].sum(min_count=1)
    shares = images[[name for name in ("share_imaged", "share_once") if name in counts]].first()
    whole = added.join(shares).reset_index().assign(**{"class": _ALL_CLASSES})
    return pandas.concat([trend_points(whole), points], ignore_index=True)


def _colours(counts: pandas.DataFrame) -> dict[str, str]:
    """Those of the layers: the rows of the long table have the classes in their model's order."""
    if "class" not in counts:
        return {}
    names = [name for name in counts["class"].dropna().unique() if name != UNCLASSIFIED]
    colours = {name: "#{:02x}{:02x}{:02x}".format(*rgb) for name, rgb in class_colours(names).items()}
    return colours | {UNCLASSIFIED: "lightgrey", _ALL_CLASSES: _INK}


def _audited_points(audited: pandas.DataFrame | None, counts: pandas.DataFrame) -> pandas.DataFrame:
    """Of whole sites. A row for one of several overlapping images may be of only a part."""
    columns = ["site", "date", "image", "class", "total", "low", "high"]
    rows = pandas.DataFrame(audited).reindex(columns=columns)
    rows[columns[:4]] = rows[columns[:4]].astype("string").fillna("")
    rows["date"] = pandas.to_datetime(rows["date"], format="ISO8601", errors="coerce")
    rows["class"] = rows["class"].replace("all", _ALL_CLASSES)
    rows = rows[rows["image"].eq("") & rows["site"].isin(counts["site"].astype("string").fillna(""))]
    return rows.dropna(subset=["date", "total"]).astype(dict.fromkeys(columns[4:], float))


def _draw(points: pandas.DataFrame, ax: Axes, colours: dict[str, str], audited: pandas.DataFrame) -> Axes:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.patheffects import withStroke
    from matplotlib.ticker import MaxNLocator
    from matplotlib.transforms import offset_copy

    series = points.groupby(_SERIES)
    largest = sorted(series["count"].max().nlargest(MOST_LINES).index)
    # A label names only what tells the lines apart.
    shown = [name for name in _SERIES if name in ("zone", "class") or points[name].nunique() > 1]
    # The colours of classes are made for photos, and need an edge on white.
    edge: dict[str, Any] = {"path_effects": [withStroke(linewidth=2.5, foreground=_INK)]} if colours else {}
    places = sorted({key[:-1] for key in largest})
    handles: list[Any] = []
    labels, drawn = [], {}
    for key in largest:
        rows, names = series.get_group(key), dict(zip(_SERIES, key, strict=True))
        whole, partial = rows[~rows["partial"]], rows[rows["partial"]]
        means = whole.groupby("date")["count"].mean()
        marker = _MARKERS[places.index(key[:-1])] if colours else "o"
        look = {"marker": marker, "ms": 5, "color": colours.get(names["class"]), **edge}
        (line,) = ax.plot(means.index.to_numpy(), means.to_numpy(), markevery=[], **look)
        look["color"] = drawn[names["site"], names["class"] or _ALL_CLASSES] = line.get_color()
        for dots, face in ((whole, line.get_color()), (partial, "white")):
            ax.plot(dots["date"].to_numpy(), dots["count"].to_numpy(), linestyle="", mfc=face, **look)
        handles.append(line)
        labels.append(", ".join(names[name] for name in shown if names[name] not in ("", WHOLE_IMAGE)))
    has_zones = points["zone"].ne(WHOLE_IMAGE).any()
    for number, ((site, name), rows) in enumerate(audited.groupby(["site", "class"]), 1):
        colour = colours.get(name, _INK if has_zones else drawn.get((site, name), _INK))
        # Each stands a little to the right of its date, so that no interval hides another.
        aside = offset_copy(ax.transData, ax.get_figure(root=True), x=_ASIDE_PT * number, units="points")
        for date, total, low, high in rows[["date", "total", "low", "high"]].itertuples(index=False):
            ax.plot([date, date], [low, high], "_-", color=_INK, lw=1, ms=4, transform=aside, clip_on=False)
            ax.plot(date, total, "D", mfc=colour, mec=_INK, ms=5, transform=aside, clip_on=False)
    if len(audited):
        labels = [label or "count" for label in labels]
        handles += ax.plot([], [], "D", mfc="lightgrey", mec=_INK, ms=5)
        ax.margins(x=0.1)
        labels.append(f"audited{', all zones' * bool(has_zones)}\n(95% interval)")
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
    ax.set(
        ylabel="Count", ylim=(0, 1.08 * np.nanmax([*points["count"], *audited["total"], *audited["high"], 1]))
    )
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", alpha=0.3)
    return ax


def has_trend(counts: pandas.DataFrame) -> bool:
    """Whether any site was counted on two dates."""
    dated = counts[counts["count"].notna() & (counts["date"].fillna("") != "")]
    return bool((dated.groupby("site", dropna=False)["date"].nunique() > 1).any())


def save_trends(counts: pandas.DataFrame, path: Path, audited: pandas.DataFrame | None = None) -> None:
    """A picture with a panel for each site, or for the twelve largest."""
    from matplotlib.figure import Figure

    sites = _with_all_classes(counts).groupby("site")
    colours, totals = _colours(counts), _audited_points(audited, counts)
    largest = sorted(sites["count"].max().nlargest(MOST_PANELS).index)
    columns = 1 if len(largest) < 3 else 2
    rows = -(-len(largest) // columns)
    figure = Figure(figsize=(7 * columns, 3.2 * rows), layout="constrained")
    for number, site in enumerate(largest, 1):
        ax = figure.add_subplot(rows, columns, number, sharex=figure.axes[0] if figure.axes else None)
        _draw(sites.get_group(site), ax, colours, totals[totals["site"] == site])
        ax.set_title(site, loc="left", parse_math=False)
    if sites.ngroups > len(largest):
        figure.suptitle(f"The largest {len(largest)} of {sites.ngroups:,} sites")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path, dpi=120, metadata={"Software": "geoppd"})
