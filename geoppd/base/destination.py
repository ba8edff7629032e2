"""Where output goes: checked before the long work, and written whole or not at all."""

import filecmp
import ntpath
import os
import secrets
import shutil
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from geoppd.base.errors import GeoppdError, GeoppdWarning, OutputError

STAGING_PREFIX = ".geoppd-partial-"
"""Starts the name of a folder of unfinished output. Only a kill or a power cut leaves one behind."""

SET_ASIDE = "set-aside"
"""The folder for people's work that lay in the way of an output."""

_IS_WINDOWS = os.name == "nt"
_WINDOWS_MAX_PATH = 259

PathLike = str | os.PathLike[str]


def check_destination(path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> None:
    """Raise `OutputError` unless a file may be written at `path`.

    Its folder must exist and be writable. It must not be one of `inputs`, under any name or link, and must
    not exist unless `overwrite` is set.
    """
    path = Path(path)
    if _IS_WINDOWS and ntpath.isreserved(f"./{path.name}"):
        raise OutputError(
            f'Windows allows no file called {path.name}. Choose a name without < > : " | ? or *, and not that of '
            "a device, such as CON or AUX."
        )
    with reporting_failure(path):
        if is_taken(path):
            _check_replaceable(path, overwrite, inputs)
        elif not path.parent.is_dir():
            raise OutputError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    check_writable(path)


def check_writable(path: Path) -> None:
    """Try the name in its folder: permission bits do not tell of read-only mounts, shares or a disk's own rules."""
    with reporting_failure(path), staging_folder(path) as folder:
        (folder / path.name).touch()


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
    try:
        path.rename(path)  # This does nothing, but Windows refuses it while the file is open.
    except PermissionError as error:
        raise OutputError(
            f"{path} is open in another program, such as QGIS or Excel. Close it there, or choose another name."
        ) from error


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
        if (
            _IS_WINDOWS and len(str(error.filename)) > _WINDOWS_MAX_PATH - 12
        ):  # A folder needs room for a name.
            raise OutputError(
                f"Cannot write {path}: with the folder that it is prepared in, its path passes Windows' limit of "
                "260 characters. Choose a shorter one, or turn on long paths in Windows."
            ) from error
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise OutputError(
            f"Cannot write {path}: {reason}. Check that the disk has room, that the folder is writable and "
            "that no other program has the file open."
        ) from error


@contextmanager
def staging_folder(path: Path) -> Iterator[Path]:
    """A hidden folder on the same disk as `path`, so that moving a file from it is atomic."""
    # Not tempfile's: on Windows, it retries for ever in a folder that may not be written, and its files stay
    # closed to colleagues once moved. Absolute, as libraries would take "zip:1/a.tif" for an address.
    folder = path.parent.absolute() / (STAGING_PREFIX + secrets.token_hex(4))
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def staged(path: PathLike, *, keep_old: Callable[[Path], bool] | None = None) -> Iterator[Path]:
    """Give a temporary path with the same file name, which replaces `path` if the block ends normally.

    `keep_old` is given the new file, if a different one lies at `path`, and says whether to set that one aside.
    """
    path = Path(path)
    with reporting_failure(path), staging_folder(path) as folder:
        temporary = folder / path.name
        yield temporary
        is_kept = (
            keep_old is not None
            and path.is_file()
            and path.stat().st_size > 0
            and not filecmp.cmp(path, temporary, shallow=False)
            and keep_old(temporary)
        )
        with setting_aside([path] if is_kept else []):
            publish(temporary, path)


@contextmanager
def setting_aside(
    files: Sequence[Path], *, root: Path | None = None, when: float | None = None, quietly: bool = False
) -> Iterator[None]:
    """Move a file and its sidecars to a dated folder in `root`, and say so. If the block fails, they come back.

    By default `root` is their own folder, and `when` is now. With `quietly`, the caller does the saying.
    """
    files = list(filter(is_taken, files))
    if not files:
        yield
        return
    main, root = files[0], root or files[0].parent
    date = time.strftime("%Y-%m-%d_%H%M%S", time.localtime(when))
    folders = (root / SET_ASIDE / (date + "_" * n) / main.parent.relative_to(root) for n in count())
    folder = next(folder for folder in folders if not any(is_taken(folder / file.name) for file in files))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _moved([(file, folder / file.name) for file in files]):
            yield
    except BaseException:
        with suppress(OSError):
            for empty in (folder, *folder.parents[: len(folder.relative_to(root).parts) - 1]):
                empty.rmdir()
        raise
    if quietly:
        return
    warnings.warn(
        f"{main} may hold someone's own work, so it was moved to {folder / main.name}.",
        GeoppdWarning,
        stacklevel=3,
    )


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
        with _moved([(old, folder / f"replaced-{n}") for n, old in enumerate(old_files)] + arrivals):
            pass
    else:
        temporary.replace(path)
    with suppress(OSError):  # Windows and some network shares cannot sync a folder.
        _sync(path.parent, os.O_RDONLY)


@contextmanager
def _moved(moves: Sequence[tuple[Path, Path]]) -> Iterator[None]:
    """Move the files that are there, and back again if that or the block fails."""
    begun = []
    try:
        for source, target in moves:
            if is_taken(source):
                begun.append((source, target))
                source.replace(target)
        yield
    except BaseException:
        for source, target in reversed(begun):
            if not is_taken(source):
                target.replace(source)
        raise


def _sync(path: Path, flags: int) -> None:
    # Windows would open it as text, and cut off a last byte that happens to be Ctrl-Z.
    descriptor = os.open(path, flags | getattr(os, "O_BINARY", 0))
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
