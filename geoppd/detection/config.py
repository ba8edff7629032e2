"""Options from a TOML file, and the settings as a function's keywords."""

import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

from geoppd.base.destination import PathLike
from geoppd.base.errors import InputError, SettingError
from geoppd.base.file_names import without_secrets
from geoppd.detection.settings import METADATA, OPTIONS, Option

_KEYS = (*OPTIONS, *METADATA, "tile_size", "workers", "scheduler", "format")
_SPELLINGS = {"license": "licence", "observers": "observer"}


def read_config(path: PathLike) -> dict[str, Any]:
    """The options in a file, spelled as on the command line or as in Python. Paths are relative to the file."""
    path = Path(path).expanduser()
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text goes in quotation marks, as in "
            'size = ["25cm", "45cm"], and a path with backslashes in single ones.'
        ) from error
    options: dict[str, Any] = {}
    for key, value in given.items():
        name = key.strip("-").lower().replace("-", "_")
        name = _SPELLINGS.get(name, name)
        if isinstance(value, dict):
            raise SettingError(f"{path}: remove the heading [{key}]. Settings stand at the top of the file.")
        if name not in _KEYS:
            close = get_close_matches(name, _KEYS, 1)
            remedy = f"Did you mean {close[0]}?" if close else f"The settings are: {', '.join(_KEYS)}."
            raise SettingError(f"{path}: {key!r} is not a setting. {remedy}")
        if name in options:
            raise SettingError(f"{path} sets {name} twice. Keep one.")
        option = OPTIONS.get(name, Option(""))
        if isinstance(value, bool) or ((option.is_file or option.choices) and not isinstance(value, str)):
            raise SettingError(f"{path}: {key} cannot be {value!r}. See `geoppd detect --help`.")
        options[name] = as_option(name, value, path.parent)
    return options


def as_option(name: str, value: Any, folder: Path) -> Any:
    """A value as typed in a file in `folder`, in the form that the Python functions take."""
    option = OPTIONS.get(name, Option(""))
    if option.is_file and "://" in value:
        raise SettingError(f"{name} {without_secrets(value)} is not on disk. Download it, and name the file.")
    if option.is_file:
        return str(folder / Path(value.replace("\\", "/")).expanduser())
    if option.choices:
        return value.lower()
    if option.limits and isinstance(value, str):
        with suppress(ValueError):
            return option.kind(value)
    if name == "size" and isinstance(value, str):
        return split_size(value) or value
    return value


def with_config[**Keywords, Result](function: Callable[Keywords, Result]) -> Callable[Keywords, Result]:
    """Fill in a function's options from the file that its option `config` names. Those that are passed win."""
    takes_format = "format" in signature(function).parameters

    @wraps(function)
    def configured(*arguments: Keywords.args, **options: Keywords.kwargs) -> Result:
        if (config := options.get("config")) is not None:
            for name, value in read_config(config).items():  # type: ignore[arg-type]
                if options.get(name) is None and (takes_format or name != "format"):
                    options[name] = value
        return function(*arguments, **options)

    return configured


def showing_options[Function: Callable[..., Any]](run: Callable[..., Any]) -> Callable[[Function], Function]:
    """Spell out, for `help` and for completion, the `**options` of a function that passes them on to `run`."""
    options = OPTIONS | METADATA
    keywords = [each for each in signature(run).parameters.values() if each.kind is Parameter.KEYWORD_ONLY]
    keywords += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=each.default) for name, each in options.items()
    ]
    entries = "\n".join(
        f"{name}\n    {option.help}" + f" One of: {', '.join(option.choices)}." * bool(option.choices)
        for name, option in options.items()
    )

    def spell_out(function: Function) -> Function:
        shown = signature(function)
        *own, _ = shown.parameters.values()
        own += [each for each in keywords if each.name not in shown.parameters]
        function.__signature__ = shown.replace(parameters=own)  # type: ignore[attr-defined]
        function.__doc__ = (function.__doc__ or "").replace("**options", entries)
        return function

    return spell_out


def split_size(text: str) -> list[str] | None:
    """The two lengths in one piece of text.

    >>> split_size("25 cm - 45 cm"), split_size("0,25m;0,45m")
    (['25 cm', '45 cm'], ['0,25m', '0,45m'])
    """
    match = re.fullmatch(r"\s*(.*?(?:m|px))(?:[\s,;x\N{EN DASH}-]|to)+(.*(?:m|px))\s*", text, re.IGNORECASE)
    return list(match.groups()) if match else None
