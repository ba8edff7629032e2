"""Pictures of what `geoppd.track` found: fates, the displacement of a flight, turnover and survival."""

import math
import warnings
from typing import Any

import numpy as np
import pandas
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from geoppd.base.destination import PathLike, staged
from geoppd.base.errors import SettingError
from geoppd.plot.axes import INK, RULE, add_legend, axes_or_new
from geoppd.tracking import sightings
from geoppd.tracking.fates import ACTIVE, LOST, NOT_FLOWN, VISITOR
from geoppd.tracking.plane import Plane
from geoppd.tracking.sightings import Tracks, read_tracks
from geoppd.tracking.track import FATE_COLOURS
from geoppd.vector.shapes import centres

_MAP_INCHES, _CHART_INCHES = (6.0, 5.5), (5.5, 3.2)
_MOST_DOTS, _MOST_ARROWS, _MOST_LINES, _MOST_MAPS, _MOST_TICKS = 40_000, 400, 8, 9, 6
_COLOURS = {fate: "#{:02x}{:02x}{:02x}".format(*colour) for fate, colour in FATE_COLOURS.items()}
_NEW = "#0072b2"


def fates(tracks: Tracks, *, ax: Axes | None = None) -> Axes:
    """A map of the nests by fate. Of more than 40,000, a random sample is drawn."""
    tracks, ax = read_tracks(tracks), axes_or_new(ax, _MAP_INCHES)
    rows = tracks.iloc[np.unique(tracks["nest"], return_index=True)[1]]
    counts, shown = rows["fate"].value_counts(), _sample(rows)
    xy, keys = _aligned(shown, tracks), {}
    for fate, colour in _COLOURS.items():
        if fate in counts:
            x, y = xy[shown["fate"] == fate].T
            keys[f"{fate} ({counts[fate]:,})"] = ax.scatter(
                x, y, s=_dot_area(len(xy)), c=colour, linewidths=0
            )
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 4, "fontsize": "small"}
    add_legend(ax, list(keys.values()), list(keys), markerscale=6 / math.sqrt(_dot_area(len(xy))), **place)
    return _frame(ax, tracks)


def displacement(tracks: Tracks, *, flight: int | None = None, ax: Axes | None = None) -> Axes:
    """How far a flight, by default the last, lies from the first at each link. Seams show as steps in colour.

    Arrows give the direction, and crosses are the points that have no link.
    """
    tracks, ax = read_tracks(tracks), axes_or_new(ax, _MAP_INCHES)
    summary = tracks.attrs["geoppd"]
    flight = len(summary["flights"]) if flight is None else flight
    if flight not in range(2, len(summary["flights"]) + 1):
        raise SettingError(f"flight {flight!r} must be from 2 to {len(summary['flights'])}.")
    rows = _sample(tracks[tracks["flight"] == flight])
    xy, is_linked, area = _aligned(rows, tracks), rows["link_m"].notna().to_numpy(), _dot_area(len(rows))
    x, y = xy[~is_linked].T
    ax.scatter(x, y, s=area / 2, c=_COLOURS[LOST], marker="x", linewidths=min(area / 10, 0.7))
    xy, shifts = xy[is_linked], rows[["shift_x", "shift_y"]].to_numpy(float)[is_linked]
    if len(xy):
        lengths = np.hypot(*shifts.T)
        dots = ax.scatter(xy[:, 0], xy[:, 1], s=area, c=lengths, cmap="viridis", linewidths=0)
        ax.figure.colorbar(dots, ax=ax, shrink=0.7, label=f"Displacement ({summary['unit']})")
        cell = np.ptp(xy, axis=0).max() / math.sqrt(_MOST_ARROWS) or 1
        some = np.unique(np.floor(xy / cell), axis=0, return_index=True)[1]
        scale = (lengths[some].max() or 1) / cell
        ax.quiver(
            *xy[some].T, *shifts[some].T, angles="xy", scale_units="xy", scale=scale, color=INK, width=0.003
        )
    ax.set_title(f"Flight {flight} against flight 1", loc="left", fontsize="medium")
    return _frame(ax, tracks)


def turnover(tracks: Tracks, *, zone: str | None = None, ax: Axes | None = None) -> Axes:
    """Each flight's active nests, of which some are new, and below the axis those that it found lost."""
    tracks, ax = read_tracks(tracks), axes_or_new(ax, _CHART_INCHES)
    table = pandas.DataFrame(tracks.attrs["geoppd"]["flights"]).set_index("flight")
    if zone is not None:
        zones = sightings.turnover(tracks)
        if zone not in set(zones["zone"]):
            raise SettingError(
                f"There is no zone {zone!r}. The zones are: {', '.join(zones['zone'].unique())}."
            )
        table = zones[zones["zone"] == zone].groupby("flight").sum(numeric_only=True)
    layers = (
        ("active", table["active"] - table["new"], _COLOURS[ACTIVE]),
        ("active and new", table["new"], _NEW),
        ("not flown", table["not_flown"], _COLOURS[NOT_FLOWN]),
        ("visitors", table["visitors"], _COLOURS[VISITOR]),
    )
    below, ax.use_sticky_edges = np.zeros(len(table)), False
    for name, counts, colour in layers:
        if counts.any():
            ax.bar(table.index, counts, 0.6, bottom=below, color=colour, label=name)
            below = below + counts
    ax.bar(table.index, -table["lost"], 0.6, color=_COLOURS[LOST], label="lost")
    ax.axhline(0, color=INK, linewidth=0.6)
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, fontsize="small")
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.yaxis.set_major_formatter(lambda count, _: f"{abs(count):,.0f}")
    return _by_flight(ax, tracks, table.index.to_numpy(), "Nests")


def survival(tracks: Tracks, *, ax: Axes | None = None) -> Axes:
    """The share of nests that last from the first flight, in all and in the eight largest zones or classes."""
    tracks, ax = read_tracks(tracks), axes_or_new(ax, _CHART_INCHES)
    whole, table = pandas.DataFrame(tracks.attrs["geoppd"]["flights"]), sightings.turnover(tracks)
    days = pandas.to_datetime(whole["date"], format="ISO8601")
    is_timed = days.notna().all() and days.is_unique
    x = ((days - days[0]).dt.days if is_timed else whole["flight"]).to_numpy()
    style: dict[str, Any] = {"marker": "o", "markersize": 3, "clip_on": False}
    lines, names = ax.plot(x, whole["survival"].astype(float), color=INK, linewidth=2, **style), ["all"]
    if keys := [key for key in ("zone", "class") if key in table and table[key].nunique() > 1]:
        for key, rows in sorted(table.groupby(keys), key=lambda group: -group[1]["active"].max())[
            :_MOST_LINES
        ]:
            lines += ax.plot(x, rows["survival"], linewidth=1, **style)
            names.append(", ".join(key))
        add_legend(ax, lines, names, loc="lower left", fontsize="small", ncols=2)
    ax.set_ylim(0, 1.02)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return _by_flight(ax, tracks, x, "Survival")


def write_overview(tracks: Tracks, path: PathLike) -> None:
    """All four in one picture, with the displacement of the last nine flights."""
    tracks = read_tracks(tracks)
    flights = range(2, len(tracks.attrs["geoppd"]["flights"]) + 1)[-_MOST_MAPS:]
    rows = len(flights) // 2 + 1
    figure = Figure(figsize=(12, 3.2 + 5.2 * rows), layout="constrained")
    grid = figure.add_gridspec(rows + 1, 2, height_ratios=[3.2] + [5.2] * rows)
    for place, draw in enumerate((turnover, survival, fates)):
        draw(tracks, ax=figure.add_subplot(grid[place]))
    for place, flight in enumerate(flights, 3):
        displacement(tracks, flight=flight, ax=figure.add_subplot(grid[place]))
    with staged(path) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(temporary, dpi=120, metadata={"Software": "geoppd"})


def _sample(rows: Any) -> Any:
    return rows if len(rows) <= _MOST_DOTS else rows.sample(_MOST_DOTS, random_state=0)


def _dot_area(count: int) -> float:
    return float(np.clip(20_000 / max(count, 1), 1.5, 30))


def _aligned(rows: Any, tracks: Any) -> np.ndarray:
    """Where some of the sightings lie on the first flight's map, from the middle of them all."""
    everything = centres(tracks.iloc[:: len(tracks) // 1000 + 1])
    plane = Plane.around(everything, tracks.crs, scale=tracks.attrs["geoppd"]["scale"])
    middle = plane.place(everything, tracks.crs).sum(axis=0) / max(len(everything), 1)
    return plane.place(centres(rows), tracks.crs) - rows[["shift_x", "shift_y"]].to_numpy(float) - middle


def _frame(ax: Axes, tracks: Any) -> Axes:
    unit = tracks.attrs["geoppd"]["unit"]
    ax.set(
        xlabel=f"{'East' if tracks.crs else 'x'} ({unit})",
        ylabel=f"{'North' if tracks.crs else 'y'} ({unit})",
    )
    ax.set_aspect(1, adjustable="datalim")
    ax.spines[:].set(color=RULE, linewidth=0.6)
    return ax


def _by_flight(ax: Axes, tracks: Any, x: np.ndarray, label: str) -> Axes:
    names = [flight["date"] or f"Flight {flight['flight']}" for flight in tracks.attrs["geoppd"]["flights"]]
    ticks = [0]
    for place in range(1, len(x)):
        if x[place] - x[ticks[-1]] >= (x[-1] - x[0]) / _MOST_TICKS:
            ticks.append(place)
    ax.set_xticks(x[ticks], [names[place] for place in ticks], fontsize="small")
    ax.set_ylabel(label)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
