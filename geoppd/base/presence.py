"""Whether an input is there. pathlib says no for a path that may not be reached, which would drop it in silence."""

import errno
import stat
from pathlib import Path

from geoppd.base.errors import InputError

# Windows gives EINVAL for a name that no file can have.
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL)


def exists(path: Path) -> bool:
    return _mode(path) != 0


def is_file(path: Path) -> bool:
    return stat.S_ISREG(_mode(path))


def is_folder(path: Path) -> bool:
    return stat.S_ISDIR(_mode(path))


def _mode(path: Path) -> int:
    """The type and permissions of what lies at `path`, or 0 if nothing does."""
    try:
        return path.stat().st_mode
    except ValueError:  # The name holds a null character.
        return 0
    except OSError as error:
        if error.errno in _ABSENT:
            return 0
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check that you may open its folder, and any that it links to."
        ) from error
