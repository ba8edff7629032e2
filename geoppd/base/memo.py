"""A bounded cache that threads fill together."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from threading import Lock
from typing import Any


class _Slot:
    def __init__(self) -> None:
        self.lock = Lock()
        self.filled = False
        self.value: Any = None


class Memo[Key: Hashable, Value]:
    """Remembers the `size` values used last, and computes each only once. It pickles as an empty cache."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._slot = lru_cache(size)(lambda key: _Slot())
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, (self._size,)

    def clear(self) -> None:
        self._slot.cache_clear()

    def values(self, keys: Sequence[Key], compute: Callable[[Key], Value]) -> list[Value]:
        with self._lock:
            slots = [self._slot(key) for key in keys]
        # The first round passes over what another thread is computing, so threads share out the work.
        for blocking in (False, True):
            for key, slot in zip(keys, slots, strict=True):
                if not slot.filled and slot.lock.acquire(blocking):
                    try:
                        if not slot.filled:
                            slot.value, slot.filled = compute(key), True
                    finally:
                        slot.lock.release()
        return [slot.value for slot in slots]
