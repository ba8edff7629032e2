"""Pictures of an image for the map, at every scale.

Near tiles are read from the image as they are asked for. Far ones would each decode much of it, so without overviews
they are made once, in the background, and kept on the disk.
"""

import io
import math
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image as Pillow

from geoppd.base.errors import GeoppdError, SettingError
from geoppd.base.memo import Memo
from geoppd.base.window import Window
from geoppd.raster.picture import MASKED_GREY, overview_factors, picture, stretch_of
from geoppd.review.facts import Image
from geoppd.review.sheet import open_image

SIDE, CROP_SIDE = 512, 128
# A tile is read from the image if that decodes at most 2 ** this times its own pixels along a side.
_DIRECT_LEVELS = 3
# A file in strips decodes its whole width for any tile, so this many are made at once.
_TILES_A_STRIP = 8
_REPORT_EVERY_S = 0.7
# The far tiles wait this long after a near one, whose view may have more to come.
_GIVE_WAY_S = 0.4

type Key = tuple[int, int, int]
"""Level, column and row."""


def levels_of(image: Image) -> int:
    return max(math.ceil(math.log2(max(image.width, image.height) / SIDE)), 0) + 1


class Tiles:
    """Of one image. `progress` is the share of the far tiles that is made, while they are being made."""

    def __init__(
        self, image: Image, cache: Path, on_progress: Callable[[], None], on_error: Callable[[str], None]
    ):
        self.image, self._raster = image, open_image(image)
        self._on_progress, self._on_error = on_progress, on_error
        self._folder = cache / str(image.id) / image.stamp
        self._top = levels_of(image) - 1
        self._base = _DIRECT_LEVELS + int(math.log2(max(overview_factors(self._raster), default=1)))
        self._group = _TILES_A_STRIP if self._raster.block_shape[1] >= image.width > SIDE else 1
        self._groups: Memo[Key, np.ndarray] = Memo(12)
        self._unfinished: dict[Key, Pillow.Image] = {}
        self._lock = threading.Lock()
        self._is_started = self._is_closed = False
        self._wait_until = 0.0
        self.progress: float | None = None

    @cached_property
    def _stretch(self) -> tuple[float, float] | None:
        return stretch_of(self._raster)

    def tile(self, key: Key) -> tuple[bytes, str, bool]:
        """The picture, its media type, and whether it is finished."""
        level, column, row = key
        if level > self._top or column >= (shape := self._shape(level))[0] or row >= shape[1]:
            raise SettingError("There is no such tile.")
        self._start()
        if level >= self._base:
            with self._lock:
                partial = self._unfinished[key].copy() if key in self._unfinished else None
            with suppress(OSError):
                return self._path(key).read_bytes(), "image/jpeg", True
            if level > self._base:
                return _jpeg(partial or _blank()), "image/jpeg", False
        if level < self._base:
            self._wait_until = time.monotonic() + _GIVE_WAY_S
        tile = self._read(key)
        # At full resolution, an object of a few pixels should show no blocks that the image does not have.
        return (_png(tile), "image/png", True) if level == 0 else (_jpeg(tile), "image/jpeg", True)

    def crop(self, x: float, y: float, side: int) -> bytes:
        top, left = round(y - side / 2), round(x - side / 2)
        return _png(
            Pillow.fromarray(self._picture(Window(top, left, top + side, left + side), CROP_SIDE / side))
        )

    def close(self) -> None:
        self._is_closed = True

    def _shape(self, level: int) -> tuple[int, int]:
        return -(-self.image.width // (SIDE << level)), -(-self.image.height // (SIDE << level))

    def _picture(self, window: Window, scale: float) -> np.ndarray:
        shape = round(window.height * scale), round(window.width * scale)
        return picture(self._raster, window, shape, stretch=self._stretch)

    def _read(self, key: Key) -> Pillow.Image:
        level, column, row = key
        group, place = divmod(column, self._group)
        (pixels,) = self._groups.values([(level, group, row)], self._read_group)
        return Pillow.fromarray(pixels[:, place * SIDE : (place + 1) * SIDE])

    def _read_group(self, key: Key) -> np.ndarray:
        level, group, row = key
        side, first = SIDE << level, group * self._group
        end = min(first + self._group, self._shape(level)[0])
        return self._picture(Window(row * side, first * side, (row + 1) * side, end * side), 0.5**level)

    def _path(self, key: Key) -> Path:
        return self._folder / "{}-{}-{}.jpg".format(*key)

    def _start(self) -> None:
        with self._lock:
            if self._is_started or self._top <= self._base:
                return
            self._is_started = True
            if self._path((self._top, 0, 0)).is_file():
                return
            self.progress = 0.0
        threading.Thread(target=self._build, daemon=True).start()
        self._on_progress()

    def _build(self) -> None:
        columns, rows = self._shape(self._base)
        reported = 0.0
        try:
            for earlier in set(self._folder.parent.glob("*")) - {self._folder}:
                shutil.rmtree(earlier, ignore_errors=True)
            for number, (row, column) in enumerate(np.ndindex(rows, columns), 1):
                while (pause := self._wait_until - time.monotonic()) > 0:
                    time.sleep(pause)
                if self._is_closed:
                    return
                self._add((self._base, column, row), columns, rows)
                if time.monotonic() - reported > _REPORT_EVERY_S:
                    self.progress, reported = number / (rows * columns), time.monotonic()
                    self._on_progress()
        except GeoppdError as error:
            self._on_error(str(error))
        finally:
            self.progress = None
            self._on_progress()

    def _add(self, key: Key, columns: int, rows: int) -> None:
        """Make a tile of the base level, and paint it into those above it. Each is kept after its last part."""
        _, column, row = key
        try:
            with Pillow.open(self._path(key)) as stored:
                tile = stored.convert("RGB")
        except OSError:
            self._keep(key, tile := self._read(key))
        for level in range(self._base + 1, self._top + 1):
            across = 1 << (level - self._base)
            above, side = (level, column // across, row // across), max(SIDE // across, 1)
            corner = column % across * SIDE // across, row % across * SIDE // across
            tile = tile.resize((side, side), Pillow.Resampling.BOX)
            with self._lock:
                if above not in self._unfinished:
                    self._unfinished[above] = _blank()
                self._unfinished[above].paste(tile, corner)
            is_last = all(
                (n + 1) % across == 0 or n + 1 == end for n, end in ((column, columns), (row, rows))
            )
            if is_last and self._keep(above, self._unfinished[above]):
                with self._lock:
                    del self._unfinished[above]

    def _keep(self, key: Key, tile: Pillow.Image) -> bool:
        """Whether it is on the disk. On a full one it stays in memory, and the last tile is not written."""
        path = self._path(key)
        if key[0] == self._top and len(self._unfinished) > 1:
            return False
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".part").write_bytes(_jpeg(tile))
            path.with_suffix(".part").replace(path)
        except OSError:
            return False
        return True


def _blank() -> Pillow.Image:
    return Pillow.new("RGB", (SIDE, SIDE), (MASKED_GREY,) * 3)


def _jpeg(tile: Pillow.Image) -> bytes:
    tile.save(file := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    return file.getvalue()


def _png(tile: Pillow.Image) -> bytes:
    # It only crosses this computer, so packing it would cost more time than it saves.
    tile.save(file := io.BytesIO(), "PNG", compress_level=0)
    return file.getvalue()


class Atlas:
    """The tiles of the few images that were looked at last."""

    _MOST_OPEN = 4

    def __init__(self, cache: Path, on_change: Callable[[], None], on_error: Callable[[str], None]) -> None:
        self._cache, self._on_change, self._on_error = cache, on_change, on_error
        self._open: dict[int, Tiles] = {}
        self._lock = threading.Lock()
        self._version = 0

    def of(self, image: Image) -> Tiles:
        with self._lock:
            tiles = self._open.get(image.id) or Tiles(image, self._cache, self._changed, self._on_error)
            recent = [*(each for each in self._open.values() if each is not tiles), tiles]
            for old in recent[: -self._MOST_OPEN]:
                old.close()
            self._open = {each.image.id: each for each in recent[-self._MOST_OPEN :]}
            return tiles

    @property
    def overview(self) -> dict[str, float] | None:
        """The far tiles that are being made, of the image that was looked at last."""
        for tiles in reversed(self._open.values()):
            if (progress := tiles.progress) is not None:
                return {"image": tiles.image.id, "progress": round(progress, 3), "version": self._version}
        return None

    def close(self) -> None:
        for tiles in self._open.values():
            tiles.close()

    def _changed(self) -> None:
        self._version += 1
        self._on_change()
