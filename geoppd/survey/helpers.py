"""Other processes for an archive's small images, most of whose cost holds Python's interpreter lock."""

import signal
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# A helper that a killed batch has left behind ends when it has been idle for this long.
_IDLE_S = 20
# One that it works on, and one that is ready for it.
CALLS_A_HELPER = 2


class Helpers:
    """Processes that take a call when they have room for it."""

    def __init__(self, count: int) -> None:
        # Python's own processes would run the user's script again, unless it is guarded against that.
        from loky import ProcessPoolExecutor

        self._room = threading.Semaphore(CALLS_A_HELPER * count)
        self._is_broken = False
        # Ctrl-C reaches them too, and is the batch's to handle.
        self._pool = ProcessPoolExecutor(
            count, timeout=_IDLE_S, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
        )

    def offer[Value](self, function: Callable[..., Value], *arguments: Any) -> Value | None:
        """The function's value, with its warnings given here.

        None if no helper has room, or if the call fails or its helper dies. The caller then does the work itself.
        """
        from loky import BrokenProcessPool

        if self._is_broken or not self._room.acquire(blocking=False):
            return None
        try:
            value, messages = self._pool.submit(_with_warnings, function, *arguments).result()
        except BrokenProcessPool:
            self._is_broken = True
            return None
        finally:
            self._room.release()
        for message in messages:
            warnings.warn(message, stacklevel=2)
        return value

    def stop(self) -> None:
        self._pool.shutdown(kill_workers=True)


def _with_warnings[Value](
    function: Callable[..., Value], *arguments: Any
) -> tuple[Value | None, list[Warning | str]]:
    # Not every library's errors survive pickling.
    with suppress(Exception), warnings.catch_warnings(record=True) as caught:
        return function(*arguments), [each.message for each in caught]
    return None, []
