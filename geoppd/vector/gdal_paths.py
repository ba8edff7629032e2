"""Paths that reach GDAL as they are.

pyogrio reads every path as a URI: it drops all before a "!" and all after a ";" in a file's name, and so opens or
replaces some other file. It has no way to take a path literally, so such a file is reached through a link.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyogrio.util import vsi_path

_PLAIN_STEM = "layer"


def _is_literal(path: Path) -> bool:
    return vsi_path(str(path)) in (str(path), f"/vsizip/{path}")


def _parts(path: Path) -> dict[Path, str]:
    """A file and its sidecars, each with what follows the stem in its name."""
    files = (file for file in path.parent.iterdir() if file == path or file.name.startswith(f"{path.stem}."))
    return {file: file.name.removeprefix(path.stem) for file in files}


@contextmanager
def _links(targets: dict[str, Path]) -> Iterator[Path]:
    """A temporary folder with a link of each name."""
    with tempfile.TemporaryDirectory(prefix="geoppd-") as name:
        folder = Path(name)
        try:
            if not _is_literal(folder / _PLAIN_STEM):
                raise OSError(f"{folder} is no plainer")
            for link, target in targets.items():
                (folder / link).symlink_to(target, target_is_directory=target.is_dir())
        except OSError as error:
            raise OSError("a '!' or a semicolon in its path cannot be used here, so rename it") from error
        yield folder


def check_reachable(path: Path) -> None:
    """Raise `OSError` if `path` needs a link and none can be made."""
    if not _is_literal(path.absolute()):
        with _links({"folder": path.absolute().parent}):
            pass


@contextmanager
def path_to_read(path: Path) -> Iterator[Path]:
    """The path by which pyogrio reads `path` and its sidecars."""
    path = path.absolute()
    if _is_literal(path):
        yield path
        return
    with _links({_PLAIN_STEM + ending: file for file, ending in _parts(path).items()}) as folder:
        yield folder / (_PLAIN_STEM + path.suffix)


@contextmanager
def path_to_write(path: Path) -> Iterator[Path]:
    """The path by which pyogrio writes or updates `path`, which lies in a staging folder."""
    path = path.absolute()
    if _is_literal(path):
        yield path
        return
    plain = path.with_stem(_PLAIN_STEM)
    with _links({"staging": path.parent}) as folder:
        _rename(path, plain.stem)
        yield folder / "staging" / plain.name
        _rename(plain, path.stem)


def _rename(path: Path, stem: str) -> None:
    for file, ending in _parts(path).items():
        file.replace(file.with_name(stem + ending))
