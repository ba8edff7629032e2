"""The classes of labels: one name for each however it was typed, merged and chosen as the user asks."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoppd.base.errors import SettingError
from geoppd.base.tables import column_key, fold
from geoppd.vector import layers

type Names = NDArray[np.str_]
type Merge = Mapping[str, Sequence[str] | str]

_COLUMNS = (
    *("class", "classname", "class_name", "label", "labels", "label_name", "species", "category"),
    *("category_name", "type", "class_id", "category_id", "counter"),
    *("clase", "classe", "klasse", "osztály", "lớp", "类别"),
)


def class_column(titles: Sequence[str], named: str | None, origin: str) -> str | None:
    """The column that the user named, or else the first with a usual name."""
    by_key = {column_key(title): title for title in titles}
    if named is None:
        return next((by_key[key] for key in _COLUMNS if key in by_key), None)
    if column_key(named) not in by_key:
        raise SettingError(f"{origin} has no column {named!r}. Its columns are: {', '.join(titles)}.")
    return by_key[column_key(named)]


def as_names(column: pd.Series) -> Names:
    """A column as text, with "" for a blank."""
    return layers.as_names(column).str.replace(r"^([0-9]+)\.0$", r"\1", regex=True).fillna("").to_numpy(str)


def class_key(name: object) -> str:
    """What is left of a name without its case and stray spaces.

    >>> class_key(" Young  Male")
    'young male'
    """
    return " ".join(fold(str(name)).split())


@dataclass(frozen=True)
class Classes:
    """What becomes of each spelling of a class: its one name, and whether it is wanted. A blank stays blank."""

    names: dict[str, str]
    unwanted: frozenset[str]

    @classmethod
    def of(cls, columns: Iterable[Names], keep: Sequence[str] | str | None, merge: Merge | None) -> Classes:
        """A class takes its commonest spelling. `keep` may name classes as they are before or after `merge`."""
        counts = Counter[str]()
        for column in columns:
            counts.update(pd.Series(column).value_counts().to_dict())
        # The commonest comes last, and so stays.
        by_key = {
            class_key(name): " ".join(name.split()) for name in sorted(sorted(counts), key=counts.__getitem__)
        }
        groups = _groups(merge or {})
        wanted = {class_key(name) for name in _listed(keep or ())}
        # A group's own name need not be a class already.
        group_keys = set(map(class_key, groups.values()))
        if unknown := (wanted | set(groups)) - set(by_key) - group_keys:
            raise SettingError(
                f"No label has the class {min(unknown)!r}. The classes are: "
                f"{', '.join(sorted(filter(None, by_key.values()))[:20]) or 'none'}."
            )
        names = {name: (by_key | groups)[class_key(name)] for name in counts}
        unwanted = [
            old for old, new in names.items() if wanted and not wanted & {class_key(old), class_key(new)}
        ]
        return cls(names, frozenset(unwanted))

    @property
    def wanted(self) -> list[str]:
        """The classes that are left, in alphabetical order."""
        return sorted(
            {new for old, new in self.names.items() if old not in self.unwanted} - {""}, key=class_key
        )

    def rename(self, column: Names) -> Names:
        spellings, rows = np.unique(column, return_inverse=True)
        return np.array([self.names[name] for name in spellings], str)[rows]

    def is_wanted(self, column: Names) -> NDArray[np.bool_]:
        return ~np.isin(column, np.array(list(self.unwanted), str))


def _listed(names: Sequence[str] | str) -> Sequence[str]:
    return [names] if isinstance(names, str | int) else names


def _groups(merge: Merge) -> dict[str, str]:
    """The new name of each class that is merged, by its key."""
    if not isinstance(merge, Mapping):
        raise SettingError(
            'Give `merge` as new names with their classes, such as {"young": ["pup", "weaner"]}.'
        )
    groups: dict[str, str] = {}
    for name, members in merge.items():
        if not class_key(name) or not _listed(members):
            raise SettingError(f"Cannot merge {members!r} into {name!r}. Write it as young=pup,weaner.")
        for key in map(class_key, _listed(members)):
            if groups.setdefault(key, str(name).strip()) != str(name).strip():
                raise SettingError(f"The class {key!r} is merged into both {groups[key]!r} and {name!r}.")
    return {class_key(name): name for name in groups.values()} | groups
