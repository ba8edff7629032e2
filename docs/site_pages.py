"""The MkDocs hook that gathers the site's pages, and writes the API reference's list of names."""

import re
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import geoppd

ROOT = Path(__file__).parent.parent
# The site mirrors the repository, so that one relative link works in both.
PUBLISHED = [
    "*.md",
    "LICENSE",
    "NOTICE",
    "CITATION.cff",
    "docs/**/*.md",
    "docs/images/*",
    "notebooks/*.*",
    "sample_data/*.md",
]
IN_MODULES = [
    "tracking.nests",
    "tracking.turnover",
    "vector.result.read_result",
    "survey.counts.read_survey",
    "survey.trends.plot_trends",
]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    theme = [file for file in files if file.src_dir != config.docs_dir]
    pages = [
        File(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, config.use_directory_urls)
        for pattern in PUBLISHED
        for path in sorted(ROOT.glob(pattern))
    ]
    reference = "\n".join(["# API reference\n", *map(reference_entry, public_names())])
    return Files([*theme, *pages, File.generated(config, "docs/reference.md", content=reference)])


def public_names() -> list[str]:
    errors = [name for name in geoppd.__all__ if name[0].isupper()]
    functions = [name for name in geoppd.__all__ if name[0].islower() and not name.startswith("audit_")]
    grouped = [f"{group}.{name}" for group in ("audit", "plot") for name in getattr(geoppd, group).__all__]
    return [f"geoppd.{name}" for name in (*functions, *grouped, *IN_MODULES, *errors)]


def reference_entry(name: str) -> str:
    """geoppd imports its functions on first use, so mkdocstrings must be told where each is defined."""
    value = resolve_name(name)
    options = f"{{heading: {name}, toc_label: {name.removeprefix('geoppd.')}}}"
    return f"::: {value.__module__}.{value.__name__}\n    options: {options}\n"


class OneParameterAnEntry(griffe.Extension):
    """Splits an entry such as ``solver, seed``, or both would be shown with the first one's type and default."""

    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        def split(entry: re.Match[str]) -> str:
            return "".join(name + entry["text"] for name in entry["names"].split(", "))

        if func.docstring:
            shared = r"(?m)^(?P<names>\w+(, [*\w]+)+)(?P<text>\n(    .*\n)+)"
            func.docstring.value = re.sub(shared, split, func.docstring.value + "\n")
