"""What a user says of a survey. It is stored with the result, and has no bearing on what is found."""

from collections.abc import Mapping
from datetime import date
from numbers import Integral
from typing import Any

from geoppd.base.dates import read_date
from geoppd.base.errors import SettingError
from geoppd.base.tables import plain_name
from geoppd.detection.settings import METADATA, Settings
from geoppd.vector.record import SurveyRecord


def survey_of(options: Mapping[str, Any]) -> SurveyRecord:
    """The metadata among some options, tidied. A blank says nothing.

    >>> survey_of({"site": " Cape  Royds", "date": "25/1/2024", "observer": ["Ana", "Bo"], "taxon": ""}).given
    {'site': 'Cape Royds', 'date': '2024-01-25', 'observer': 'Ana | Bo'}
    """
    return SurveyRecord(**{name: _tidied(name, options.get(name)) or None for name in METADATA})


def settings_with_survey(options: Mapping[str, Any]) -> Settings:
    """From the keywords of `detect` or `batch`."""
    own = {name: value for name, value in options.items() if name not in METADATA}
    return Settings(**own, survey=survey_of(options))


def _tidied(name: str, value: Any) -> str:
    if value is None:
        return ""
    if name == "observer" and isinstance(value, list | tuple):
        return " | ".join(filter(None, (_tidied(name, each) for each in value)))
    if isinstance(value, bool) or not isinstance(value, str | Integral | date):
        raise SettingError(f"{name} cannot be {value!r}. Give it as text.")
    text = plain_name(str(value))
    return read_date(text) if name == "date" else text
