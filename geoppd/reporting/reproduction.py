"""The commands that make a result again. Files go by their names alone, so that a page tells of no folder."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from geoppd.base.destination import PathLike
from geoppd.base.file_names import PATH_SEPARATOR, base_name, without_secrets
from geoppd.detection.settings import OPTIONS
from geoppd.vector.layers import source_name
from geoppd.vector.record import DetectionRecord

# Anything else means something to one shell or another, even between double quotes.
_SAFE_IN_DOUBLE_QUOTES = re.compile(r'[^"$`\\!%]*')


def detect_command(record: DetectionRecord, result: PurePath) -> str:
    images = (record.image.path or "IMAGE").split(PATH_SEPARATOR)
    output = ["-o", _name(f"{result.stem}-again{result.suffix}")]
    return _command("detect", *map(_name, images), *output, *_settings(record), *_flags(record.survey.given))


def batch_commands(records: Mapping[str, DetectionRecord]) -> list[str]:
    """One command for results, given by their paths, that have the same settings. Otherwise one for each."""
    settings = {tuple(_settings(record)) for record in records.values()}
    if len(settings) != 1:
        names = {output: PurePath("-".join(PurePath(output).parts)) for output in records}
        return [detect_command(record, names[output]) for output, record in records.items()]
    first, *others = (record.survey.given for record in records.values())
    shared = {name: value for name, value in first.items() if all(each.get(name) == value for each in others)}
    suffix = PurePath(next(iter(records))).suffix.removeprefix(".")
    words = [*settings.pop(), *_flags(shared), *["--format", suffix] * (suffix != "gpkg")]
    return [_command("batch", "IMAGES", "-o", "again", *words)]


def check_commands(result: PathLike, audit: Mapping[str, Any], labels: Mapping[str, Any]) -> list[str]:
    """Those that give the page's figures, from the options of the audit and of the labels as `report` has them."""
    commands = [] if Path(result).is_dir() else [_command("count", _name(result))]
    for words, options, key in (("audit estimate", audit, "audit"), ("evaluate", labels, "labels")):
        if options[key] is not None:
            rest = {name: value for name, value in options.items() if name != key}
            rest |= {name: _name(rest[name]) for name in ("clicks", "patches") if rest.get(name) is not None}
            commands.append(_command(*words.split(), _name(result), _name(options[key]), *_flags(rest)))
    return commands


def _settings(record: DetectionRecord) -> Iterator[str]:
    for name, option in OPTIONS.items():
        if (value := record.settings.get(name)) is None or value == option.default:
            continue
        yield f"--{name.replace('_', '-')}"
        if option.is_file:
            yield name.upper() if value == source_name(None) else _name(value)
        elif name == "size":
            yield from map(str, value)
        else:
            yield ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = "--class" if name == "classes" else f"--{name.replace('_', '-')}"
        if value is True:
            yield flag
        elif value:
            values: Sequence[str] = [value] if isinstance(value, str) else value
            yield from (word for each in values for word in (flag, each))


def _name(source: Any) -> str:
    if not isinstance(source, str | os.PathLike):
        return "LAYER"
    name = base_name(without_secrets(os.fspath(source)))
    return f"./{name}" if name.startswith("-") else name


def _command(*words: str) -> str:
    """In double quotes where that is safe, since Windows knows no others."""

    def quoted(word: str) -> str:
        is_plain = shlex.quote(word) == word
        return f'"{word}"' if not is_plain and _SAFE_IN_DOUBLE_QUOTES.fullmatch(word) else shlex.quote(word)

    return " ".join(map(quoted, ("geoppd", *words)))
