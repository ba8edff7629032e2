"""What each class is in Darwin Core's terms: its taxon, life stage, sex, and what its number counts."""

import re
import warnings
from collections.abc import Collection, Mapping

from geoppd.base.errors import GeoppdWarning, SettingError
from geoppd.base.tables import fold, plain_name
from geoppd.exporting.sources import NO_CLASS
from geoppd.results.classes import UNCLASSIFIED
from geoppd.vector.record import SurveyRecord

type ByName = str | Mapping[str, str] | None
"""One value, or a value for each name, in which "*" stands for all the others."""

OTHERS = "*"
INDIVIDUALS = "individuals"
_ONE = {"organismQuantityType": INDIVIDUALS}
_MEANINGS: dict[str, dict[str, str]] = {
    **{
        word: _ONE | {"lifeStage": word}
        for word in ("adult", "subadult", "immature", "nestling", "fledgling")
    },
    **{word: _ONE | {"lifeStage": word} for word in ("juvenile", "seedling", "sapling")},
    **{
        word: _ONE | {"lifeStage": "juvenile"}
        for word in ("chick", "pup", "calf", "calves", "weaner", "young")
    },
    **{word: _ONE | {"sex": word} for word in ("female", "male")},
    "cow": _ONE | {"lifeStage": "adult", "sex": "female"},
    "bull": _ONE | {"lifeStage": "adult", "sex": "male"},
    **{word: _ONE | {"vitality": "alive"} for word in ("live", "alive")},
    **{word: _ONE | {"vitality": "dead"} for word in ("dead", "carcass", "carcasses")},
    "individual": _ONE,
    "egg": {"organismQuantityType": "eggs", "lifeStage": "egg"},
    **{word: {"organismQuantityType": f"{word}s"} for word in ("nest", "pair", "burrow")},
}
_DOUBTS = {"no", "non", "not", "without", "or", "and", "empty", "maybe"}
_WORMS = "urn:lsid:marinespecies.org:taxname:"


def by_name(given: ByName) -> dict[str, str]:
    values = given if isinstance(given, Mapping) else {} if given is None else {OTHERS: given}
    return {fold(plain_name(str(name))): plain_name(str(value)) for name, value in values.items()}


def for_all(given: ByName) -> str | None:
    return given.get(OTHERS) if isinstance(given, Mapping) else given


def meaning_of(name: str) -> dict[str, str]:
    """What the words of a name say. Nothing, if they disagree.

    >>> meaning_of("Dead_pups")
    {'organismQuantityType': 'individuals', 'vitality': 'dead', 'lifeStage': 'juvenile'}
    >>> meaning_of("sub-adult")["lifeStage"], meaning_of("non-adult"), meaning_of("adult on nest")
    ('subadult', {}, {})
    """
    words, terms = _words(name), dict[str, str]()
    for word in words:
        for term, value in _MEANINGS.get(word, {}).items():
            if terms.setdefault(term, value) != value:
                return {}
    return {} if _DOUBTS.intersection(words) else terms


def _words(name: str) -> list[str]:
    words = re.findall(r"[^\W_]+", re.sub(r"sub[\W_]+adult", "subadult", fold(name)))
    return [word.removesuffix("s") if word.removesuffix("s") in _MEANINGS else word for word in words]


class Taxa:
    """What was given for a class holds; then what its name says; then what was given for all."""

    def __init__(
        self, *, taxon: ByName, taxon_id: ByName, counted: ByName, life_stage: ByName, sex: ByName
    ) -> None:
        self._taxa, self._ids, self._counted = by_name(taxon), by_name(taxon_id), by_name(counted)
        self._traits = {"lifeStage": by_name(life_stage), "sex": by_name(sex)}
        self._known: dict[tuple[str, SurveyRecord], dict[str, str]] = {}

    def check(self, classes: Collection[tuple[str, SurveyRecord]]) -> None:
        """Refuse a name that matches nothing, and warn of classes that may not be of the taxon."""
        names = dict.fromkeys(name for name, _ in classes if name != NO_CLASS)
        known = {OTHERS, *map(fold, names)}
        taxa = {fold(self._taxon(*each)) for each in classes}
        given = [*self._taxa, *self._counted, *(name for values in self._traits.values() for name in values)]
        for name in (*given, *self._ids.keys() - taxa):
            if name not in known:
                raise SettingError(
                    f"The archive has no class {name!r}. Its classes are: {', '.join(names) or 'none'}."
                )
        if OTHERS in self._ids and len(taxa - self._ids.keys()) > 1:
            raise SettingError(
                'There are several taxa. Give each its id, as in --taxon-id "Uria aalge=137133".'
            )
        unclear = [
            name
            for name in names
            if fold(name) not in (*given, UNCLASSIFIED) and not _MEANINGS.keys() >= {*_words(name)}
        ]
        if unclear:
            warnings.warn(
                f"These classes are taken to be of the survey's taxon: {', '.join(unclear)}. For one that is "
                f'not, add --taxon "{unclear[0]}=NAME" or --leave-out "{unclear[0]}".',
                GeoppdWarning,
                stacklevel=3,
            )

    def terms(self, name: str, survey: SurveyRecord) -> dict[str, str]:
        if (name, survey) not in self._known:
            self._known[name, survey] = self._terms(name, survey)
        return self._known[name, survey]

    def _terms(self, name: str, survey: SurveyRecord) -> dict[str, str]:
        key, taxon = fold(name), self._taxon(name, survey)
        shared = _as_counted(survey.counted) | {
            term: values[OTHERS] for term, values in self._traits.items() if OTHERS in values
        }
        # Of a survey of adults, the class "female" is adult and the class "nest" is not.
        own = meaning_of(name) | (_as_counted(self._counted[key]) if key in self._counted else {})
        terms = shared | own if own.get("organismQuantityType", INDIVIDUALS) == INDIVIDUALS else own
        terms |= {term: values[key] for term, values in self._traits.items() if key in values}
        taxon_id = self._ids.get(key) or self._ids.get(fold(taxon)) or self._ids.get(OTHERS, "")
        return terms | {
            "scientificName": taxon,
            "scientificNameID": _WORMS * taxon_id.isdecimal() + taxon_id,
            "verbatimIdentification": name,
        }

    def _taxon(self, name: str, survey: SurveyRecord) -> str:
        if taxon := self._taxa.get(fold(name)) or survey.taxon:
            return taxon
        which = f' For the class {name!r} alone, add --taxon "{name}=NAME".' * bool(name)
        raise SettingError(
            f'Give the scientific name of what was counted, as in --taxon "Uria aalge".{which}'
        )


def _as_counted(counted: str | None) -> dict[str, str]:
    """A plain word, such as chicks, has its meaning. "Apparently occupied nests" is a unit of its own."""
    if not counted:
        return _ONE
    is_plain = _MEANINGS.keys() >= {*_words(counted)}
    return (is_plain and meaning_of(counted)) or {"organismQuantityType": counted}
