"""What a person counted in each quadrat, typed or clicked, by class."""

import warnings
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import geopandas
import numpy as np
import pandas
import shapely

from geoppd.audit.interval import LEAST_QUADRATS
from geoppd.audit.layer import Quadrats, count_columns, listed
from geoppd.audit.quadtree import holder
from geoppd.audit.subject import Subject
from geoppd.base.errors import GeoppdWarning, InputError, SettingError
from geoppd.base.file_names import base_name
from geoppd.base.tables import column_key
from geoppd.labels.classes import as_names, class_column, class_key
from geoppd.vector.layers import LayerSource, files_of, list_layers, read_layer, source_name

_IMAGE_COLUMNS = ("image", "image_path", "images", "file", "filename")
_ALL = "all"


class Counts(NamedTuple):
    """Of quadrats 1 to n, which are a random sample. The ones that a person chose would not be."""

    values: np.ndarray
    """A column for each of `classes`, or one if there are none."""
    classes: list[str]
    is_click_counted: np.ndarray
    """For each placed click, whether its class is among those that were counted."""


def read_clicks(quadrats: LayerSource, clicks: LayerSource | None) -> geopandas.GeoDataFrame:
    """A row for each point of `clicks` or, by default, of the layer of that name beside the quadrats."""
    if clicks is None:
        path = next(iter(files_of(quadrats)), None)
        if path is None or "clicks" not in map(str.lower, list_layers(path)):
            return geopandas.GeoDataFrame(geometry=[])
        clicks = f"{path}:clicks"
    points = read_layer(clicks, prefer="clicks", kind="Point")
    if (others := shapely.get_dimensions(points.geometry.array) > 0).any():
        raise InputError(
            f"{source_name(clicks)} holds a {points.geom_type[others].iloc[0]}, but clicks must be points."
        )
    return points.explode(ignore_index=True)


def place_clicks(
    clicks: geopandas.GeoDataFrame, sample: Quadrats, subject: Subject, column: str | None, name: str
) -> pandas.DataFrame:
    """The `quadrat` (its index), `class`, and `x` and `y` on the image's map, of each click that lies in one."""
    titles = [str(title) for title in clicks.columns.drop(clicks.geometry.name)]
    column = class_column(titles, column, "The layer of clicks")
    by_key = {column_key(title): title for title in titles if subject.is_batch}
    image = next((by_key[key] for key in _IMAGE_COLUMNS if key in by_key), None)
    table = pandas.DataFrame(shapely.get_coordinates(clicks.geometry.array), columns=["x", "y"])
    for key, title in (("class", column), ("image", image)):
        table[key] = "" if title is None else as_names(clicks[title])
    # A layer that was pasted twice would double the count.
    table, hits = table.drop_duplicates(), []
    by_image = table.groupby(table["image"].str.replace("\\", "/").str.casefold()).indices
    for number in np.unique(sample.site):
        site, own = subject.sites[number], np.flatnonzero(sample.site == number)
        names = [
            each for each in by_image if not each or _names_image(each, (subject.images or [""])[number])
        ]
        rows = table.iloc[[row for each in names for row in by_image[each]]]
        xy = site.from_crs(rows[["x", "y"]].to_numpy(), clicks.crs)
        found = holder(sample.shapes[own], site.points_to_plane(xy))
        hits.append(rows.assign(x=xy[:, 0], y=xy[:, 1], quadrat=own[found])[found >= 0])
    placed = pandas.concat(hits)
    if len(table) and placed.empty:
        raise InputError(f"None of the {len(table):,} clicks lies in a quadrat of {name}. Check their CRS.")
    unsure = placed[placed.index.duplicated(keep=False)]
    # Clicks all over several images of one place would each fall in whatever quadrat lies there.
    if (
        unsure.empty
        and len(placed) < 0.8 * len(table)
        and (placed["image"] == "").any()
        and subject.images_meet
    ):
        unsure = placed[placed["image"] == ""]
    if len(unsure):
        raise InputError(
            f"The clicks in {listed(sample.records['number'][unsure['quadrat']])} of {name} could belong to more "
            "than one image. Give the clicks a column 'image', with the names that the quadrats have in theirs."
        )
    return placed[["quadrat", "class", "x", "y"]]


def _names_image(name: str, image: str) -> bool:
    """Whether one path ends in the other, or `name` is the image's stem."""
    image = image.casefold()
    return (
        f"/{name}".endswith(f"/{image}")
        or f"/{image}".endswith(f"/{name}")
        or name == PurePosixPath(base_name(image)).stem
    )


def count_quadrats(
    sample: Quadrats, clicks: pandas.DataFrame, wanted: Sequence[str] | None, all_clicked: bool, name: str
) -> Counts:
    """From the typed counts and the placed clicks. Only the `wanted` classes are counted, if any are named."""
    is_clicked = np.bincount(clicks["quadrat"], minlength=len(sample.typed)) > 0
    if all_clicked and not is_clicked.any():
        raise SettingError(
            f"--all-clicked needs clicks, and {name} has none. Save your edits, or add --clicks."
        )
    keys = clicks["class"].map(class_key).astype(str)
    spelling = dict(zip(keys, clicks["class"], strict=True)) | {
        class_key(each): each for each in sample.classes
    }
    chosen = _chosen_keys(spelling, sample, wanted, name)
    whole, typed = sample.typed[:, :1], sample.typed[:, 1:]
    by_class = bool(sample.classes) and ((keys != "").any() or not np.isnan(typed).all())
    if not by_class:
        if sample.classes and wanted:
            raise SettingError(f"--class needs counts by class, and {name} has only totals.")
        is_kept = np.ones(len(clicks), bool) if chosen is None else keys.isin(chosen).to_numpy()
        kept = clicks[is_kept]
        values = _merged(
            sample, whole, np.bincount(kept["quadrat"], minlength=len(whole))[:, None], is_clicked, name
        )
        counts = Counts(_leading(sample, np.nan_to_num(values) if all_clicked else values, name), [], is_kept)
        if sample.classes:
            _warn(f"{name} has no counts by class, so only the total of all classes is estimated.")
        return counts
    if (keys == "").any():
        numbers = sample.records["number"][clicks["quadrat"][keys == ""]]
        raise InputError(f"Some clicks in {listed(numbers)} of {name} have no class. Give each one a class.")
    own = list(map(class_key, sample.classes))
    every = [*own, *(key for key in spelling if key not in own)]
    clicked = np.zeros((len(typed), len(every)))
    np.add.at(clicked, (clicks["quadrat"].to_numpy(int), [every.index(key) for key in keys]), 1)
    # A class that only the clicks have has no column to type in.
    is_typed = ~np.isnan(typed).all(axis=1) & ~is_clicked
    typed = np.hstack([typed, np.where(is_typed[:, None], clicked[:, len(own) :], np.nan)])
    values = _completed(
        sample, _merged(sample, typed, clicked, is_clicked, name), all_clicked, bool(wanted), name
    )
    chosen = chosen or own
    values = values[:, [every.index(key) for key in chosen]]
    if (gaps := np.isnan(values).any(axis=1) & ~np.isnan(values).all(axis=1)).any():
        raise InputError(
            f"{name} has a blank for some classes in {listed(sample.records['number'][gaps])}. A blank is not a "
            f"zero: fill in each of {', '.join(count_columns(sample.classes)[1:])}, or type their sum in 'count'."
        )
    return Counts(
        _leading(sample, values, name), [spelling[key] for key in chosen], keys.isin(chosen).to_numpy()
    )


def _chosen_keys(
    spelling: dict[str, str], sample: Quadrats, wanted: Sequence[str] | None, name: str
) -> list[str] | None:
    """The classes to count. Refuses to count clicks of different classes together unless it is asked to."""
    known = {key: each for key, each in spelling.items() if key}
    if not wanted:
        if len(known) > max(len(sample.classes), 1):
            has = f"the classes {', '.join(sample.classes)}" if sample.classes else "no classes"
            raise InputError(
                f"The clicks in {name} have the classes {', '.join(sorted(list(known.values())[:20]))}, and the "
                f"result has {has}. Say which to count with --class, once for each, or give --class {_ALL}."
            )
        return None
    keys = list(dict.fromkeys(map(class_key, [wanted] if isinstance(wanted, str) else wanted)))
    if keys == [_ALL] and _ALL not in known:
        own = list(map(class_key, sample.classes))
        return [*own, *(key for key in spelling if key not in own)]
    if unknown := [key for key in keys if key not in known]:
        raise SettingError(
            f"Nothing in {name} has the class {unknown[0]!r}. The classes are: {', '.join(known.values()) or 'none'}."
        )
    return keys


def _merged(
    sample: Quadrats, typed: np.ndarray, clicked: np.ndarray, is_clicked: np.ndarray, name: str
) -> np.ndarray:
    """The typed counts, or else the clicked ones in a quadrat that has any click. They must agree."""
    if (differ := (clicked > 0) & (clicked != typed) & ~np.isnan(typed)).any():
        raise InputError(
            f"The typed count and the clicks disagree in {listed(sample.records['number'][differ.any(axis=1)])} of "
            f"{name}: {typed[differ][0]:.0f} against {clicked[differ][0]:.0f} in the first. Clear the count, "
            "or mend the clicks."
        )
    return np.where(np.isnan(typed) & is_clicked[:, None], clicked, typed)


def _completed(
    sample: Quadrats, values: np.ndarray, all_clicked: bool, is_partial: bool, name: str
) -> np.ndarray:
    """Blank classes are zero where the others add up to the column `count`."""
    whole, known = sample.typed[:, 0], np.nansum(values, axis=1)
    is_done = (known == whole) | (all_clicked & np.isnan(values).all(axis=1) & np.isnan(whole))
    if (differ := (known > whole) | ((known < whole) & (not is_partial))).any():
        raise InputError(
            f"In {listed(sample.records['number'][differ])} of {name}, the classes do not add up to 'count': "
            f"{known[differ][0]:.0f} against {whole[differ][0]:.0f} in the first. Mend them, or clear 'count'."
        )
    return np.where(is_done[:, None], np.nan_to_num(values), values)


def _warn(message: str) -> None:
    warnings.warn(message, GeoppdWarning, stacklevel=4)


def _leading(sample: Quadrats, counts: np.ndarray, name: str) -> np.ndarray:
    numbers, is_counted = sample.records["number"], ~np.isnan(counts).any(axis=1)
    if not is_counted.any():
        raise InputError(
            f"Every count in {name} is blank, and a blank is not a zero. Fill in the column 'count', or click "
            "on the objects, and save the edits."
        )
    last = int(numbers[is_counted].max())
    if len(deleted := np.setdiff1d(np.arange(last) + 1, numbers)):
        raise InputError(
            f"{name} has lost {listed(deleted)}, and leaving any out would bias the total. Put back what "
            "was deleted: the same seed draws the same quadrats again."
        )
    if not is_counted[:last].all():
        raise InputError(
            f"{name} has a blank count in {listed(numbers[:last][~is_counted[:last]])}. A blank is not a "
            "zero, and skipping quadrats would bias the total. Count each, and type 0 where there is nothing; "
            "or add --all-clicked if you searched them all."
        )
    if last < min(LEAST_QUADRATS, sample.drawn):
        raise InputError(
            f"Only {last} quadrats of {name} are counted, and the rest are blank. Count at least the first "
            f"{min(LEAST_QUADRATS, sample.drawn)}."
        )
    if last < sample.drawn:
        _warn(
            f"Only the first {last} of {sample.drawn} quadrats are used: the rest are blank or deleted. "
            "Type 0 in any that you found empty."
        )
    return counts[:last]
