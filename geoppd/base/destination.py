"""Where output goes: checked before the long work, and written whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from geoppd.base.errors import GeoppdError, OutputError

STAGING_PREFIX = ".geoppd-partial-"
"""Starts the name of a folder of unfinished output. Only a kill or a power cut leaves one behind."""

PathLike = str | os.PathLike[str]


def check_destination(path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> None:
    """Raise `OutputError` unless a file may be written at `path`.

    Its folder must exist and be writable. It must not be one of `inputs`, under any name or link, and must
    not exist unless `overwrite` is set.
    """
    path = Path(path)
    with reporting_failure(path):
        if is_taken(path):
            _check_replaceable(path, overwrite, inputs)
        elif not path.parent.is_dir():
            raise OutputError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
        # Permission bits do not tell of read-only mounts or network shares.
        tempfile.TemporaryFile(dir=path.parent).close()


def is_taken(path: Path) -> bool:
    """Whether anything lies at `path`. Unlike `Path.exists`, it refuses a name that is too long or out of reach."""
    with reporting_failure(path):
        try:
            path.lstat()
        except FileNotFoundError, NotADirectoryError:
            return False
    return True


def _check_replaceable(path: Path, overwrite: bool, inputs: Iterable[PathLike]) -> None:
    if any(_is_same_file(path, source) for source in inputs):
        raise OutputError(f"{path} is an input, and an input is never replaced. Choose another name.")
    if path.exists() and not path.is_file():
        raise OutputError(f"{path} is a folder or a device, not a file. Choose another name.")
    if not overwrite:
        raise OutputError(f"{path} already exists. Add --overwrite to replace it, or choose another name.")
    if path.exists() and not os.access(path, os.W_OK):
        raise OutputError(f"{path} is read-only. Make it writable, or choose another name.")


def _is_same_file(path: Path, other: PathLike) -> bool:
    try:
        return path.samefile(other)
    except OSError:  # An input can be a URL.
        return False


@contextmanager
def reporting_failure(path: Path) -> Iterator[None]:
    """Turn an `OSError`, such as a full disk, into an `OutputError` that names `path`."""
    try:
        yield
    except GeoppdError:
        raise
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise OutputError(
            f"Cannot write {path}: {reason}. Check that the disk has room, that the folder is writable and "
            "that no other program has the file open."
        ) from error


def staging_folder(path: Path) -> tempfile.TemporaryDirectory[str]:
    """A hidden folder on the same disk as `path`, so that moving a file from it is atomic."""
    # Libraries would take a relative path such as "zip:1/a.tif" for an address.
    folder = path.parent.absolute()
    return tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=folder, ignore_cleanup_errors=True)


@contextmanager
def staged(path: PathLike) -> Iterator[Path]:
    """Give a temporary path with the same file name, which replaces `path` if the block ends normally."""
    path = Path(path)
    with reporting_failure(path), staging_folder(path) as folder:
        temporary = Path(folder, path.name)
        yield temporary
        publish(temporary, path)


def publish(temporary: Path, path: Path, *, sidecars: Sequence[str] = ()) -> None:
    """Sync a finished file to disk and move it from its staging folder to `path`.

    Each name in `sidecars` is moved along if it lies beside `temporary`, and otherwise removed from beside
    `path` as stale. The main file leaves first and arrives last, so nobody sees it with the wrong sidecars,
    and a failure puts everything back.
    """
    folder = temporary.parent
    arrivals = [(folder / name, path.parent / name) for name in sidecars if (folder / name).exists()]
    arrivals.append((temporary, path))
    for source, _ in arrivals:
        _sync(source, os.O_RDWR)
    if sidecars:
        old_files = [path, *(path.parent / name for name in sidecars)]
        _move_all([(old, folder / f"replaced-{n}") for n, old in enumerate(old_files)] + arrivals)
    else:
        temporary.replace(path)
    with suppress(OSError):  # Windows and some network shares cannot sync a folder.
        _sync(path.parent, os.O_RDONLY)


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    begun = []
    try:
        for source, target in moves:
            if is_taken(source):
                begun.append((source, target))
                source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not is_taken(source):
                target.replace(source)
        raise


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
