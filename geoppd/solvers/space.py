"""What the samplers search: every shape at every pixel of a window, and the cost of any two together.

An object is one integer that packs its row, its column and its shape, and a configuration is an array of them.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from geoppd.base.errors import SettingError
from geoppd.base.jit import kernel
from geoppd.energy.candidates import CANDIDATE
from geoppd.energy.pairs import Prior, ellipse_overlaps
from geoppd.energy.shapes import Shapes

PATCH = 8
"""Births fall only on squares of this many pixels in which some object would lower the energy."""

_MAX_TABLE_ENTRIES = 2**28
_UNKNOWN, _FORBIDDEN, _LEVELS = 0, 65535, 65000
_NO_OBJECT = -1


class Space(NamedTuple):
    """An energy over configurations.

    Attributes
    ----------
    energies
        The data term, as (shapes, rows, columns), and infinite off the ground.
    ground
        The pixels on which objects are born, each as the object of shape 0 there.
    marks
        Each shape's semi-axes and angle, as (shapes, 3).
    overlaps
        A table by two shapes and the rows and columns between them, filled as it is needed.
    reach
        Objects this many pixels apart along an axis do not meet.
    room
        About how many objects would cover the ground.
    """

    energies: np.ndarray
    ground: np.ndarray
    marks: np.ndarray
    overlaps: np.ndarray
    reach: int
    room: int
    max_overlap: float
    overlap_cost: float

    @property
    def sweep(self) -> int:
        """How many different objects can be born."""
        return len(self.ground) * len(self.marks)

    def birth_map(self) -> np.ndarray:
        """`ground` with each pixel repeated 1 to 10 times, more where its best shape has less energy."""
        _, ys, xs = unpack(self.ground)
        best = self.energies.min(axis=0)[ys, xs]
        quality = (best.max() - best) / max(np.ptp(best), 1e-9)
        return np.repeat(self.ground, np.rint(1 + 9 * quality).astype(np.int64))


def space_of(energies: np.ndarray, shapes: Shapes, prior: Prior) -> Space:
    """The space of a table of data energies, as (shapes, rows, columns)."""
    ys, xs = np.nonzero(energies.min(axis=0) < 0)
    patches = np.zeros([-(-side // PATCH) for side in energies.shape[1:]], bool)
    patches[ys // PATCH, xs // PATCH] = True
    inhabited = patches.repeat(PATCH, 0).repeat(PATCH, 1)[: energies.shape[1], : energies.shape[2]]
    ground = pack(np.zeros(inhabited.sum(), np.int64), *(axis.copy() for axis in np.nonzero(inhabited)))
    marks = np.column_stack([shapes.major, shapes.minor, shapes.angle])
    reach = math.ceil(2 * shapes.major.max())
    return Space(
        np.where(inhabited, energies.astype(np.float32, copy=False), np.float32(np.inf)),
        ground,
        marks,
        _overlap_table(marks.tobytes(), len(marks), reach, prior.max_overlap),
        reach,
        math.ceil(len(ground) / (math.pi * np.mean(shapes.major * shapes.minor))),
        float(prior.max_overlap),
        float(prior.overlap_cost),
    )


@lru_cache(maxsize=2)
def _overlap_table(marks: bytes, shapes: int, reach: int, max_overlap: float) -> np.ndarray:
    """One table for all blocks. Threads may race to fill an entry, since they write the same value."""
    if shapes * shapes * reach * (2 * reach - 1) > _MAX_TABLE_ENTRIES:
        raise SettingError(
            f"Objects {reach} working pixels long, in {shapes} shapes, are too many for a sampler. "
            "Narrow --size, or use --solver auto."
        )
    return np.zeros((shapes, shapes, reach, 2 * reach - 1), np.uint16)


@kernel
def pack(shape: Any, y: Any, x: Any) -> Any:
    """Objects sort in reading order. This and `unpack` take numbers or arrays."""
    return y << 36 | x << 12 | shape


@kernel
def unpack(code: Any) -> tuple[Any, Any, Any]:
    """Shape, row and column."""
    return code & 0xFFF, code >> 36, code >> 12 & 0xFFFFFF


@kernel
def below(random: np.random.Generator, count: int) -> int:
    """A whole number from 0 up to `count`, several times faster than `Generator.integers`."""
    return int(random.random() * count)


@kernel
def draw(pixels: np.ndarray, shapes: int, random: np.random.Generator) -> int:
    """An object of any shape on any of the pixels."""
    return pixels[below(random, len(pixels))] + below(random, shapes)


@kernel
def nudged(code: int, step: int) -> int:
    """The object moved to one of the nine pixels around it, which may be outside the window."""
    return code + ((step // 3 - 1) << 36) + ((step % 3 - 1) << 12)


@kernel
def with_shape(code: int, shape: int) -> int:
    return code >> 12 << 12 | shape


@kernel
def data_term(energies: np.ndarray, code: int) -> float:
    """Infinite outside the window."""
    shape, y, x = unpack(code)
    if 0 <= y < energies.shape[1] and x < energies.shape[2]:
        return float(energies[shape, y, x])
    return np.inf


@kernel
def _measure(marks: np.ndarray, max_overlap: float, first: int, second: int, dy: int, dx: int) -> int:
    """An entry of the table of overlaps. A pixel is the centre of one object at most."""
    pair = np.zeros(2, CANDIDATE)
    for place, shape in enumerate((first, second)):
        pair[place].major, pair[place].minor, pair[place].angle = (
            marks[shape, 0],
            marks[shape, 1],
            marks[shape, 2],
        )
    pair[1].y, pair[1].x = dy, dx
    overlap = ellipse_overlaps(pair, np.zeros(1, np.int64), np.ones(1, np.int64))[0]
    return _FORBIDDEN if overlap > max_overlap or dy == dx == 0 else 1 + int(overlap * _LEVELS + 0.5)


class Crowd(NamedTuple):
    """Numbered places for objects, with a linked list of the occupied ones for each square of the window."""

    objects: np.ndarray
    following: np.ndarray
    heads: np.ndarray
    square_bits: int


@kernel
def gather(space: Space, objects: np.ndarray, spare: int) -> Crowd:
    """A crowd of the objects, in the first places, and `spare` empty places after them."""
    bits = 1
    while 1 << bits < space.reach:
        bits += 1
    _, rows, columns = space.energies.shape
    heads = np.full(((rows >> bits) + 3, (columns >> bits) + 3), _NO_OBJECT, np.int32)
    crowd = Crowd(
        np.empty(len(objects) + spare, np.int64), np.empty(len(objects) + spare, np.int32), heads, bits
    )
    for place in range(len(objects)):
        enter(crowd, place, objects[place])
    return crowd


@kernel
def _square(code: int, bits: int) -> tuple[int, int]:
    _, y, x = unpack(code)
    return (y >> bits) + 1, (x >> bits) + 1


@kernel
def enter(crowd: Crowd, place: int, code: int) -> None:
    square = _square(code, crowd.square_bits)
    crowd.objects[place], crowd.following[place] = code, crowd.heads[square]
    crowd.heads[square] = place


@kernel
def leave(crowd: Crowd, place: int) -> None:
    square = _square(crowd.objects[place], crowd.square_bits)
    before = crowd.heads[square]
    if before == place:
        crowd.heads[square] = crowd.following[place]
    else:
        while crowd.following[before] != place:
            before = crowd.following[before]
        crowd.following[before] = crowd.following[place]


@kernel
def meet(space: Space, crowd: Crowd, code: int, rivals: np.ndarray) -> tuple[int, float]:
    """How many of the crowd forbid an object, and what it would pay for overlapping the others.

    The places of those that forbid it go into `rivals`, and the search ends when that is full.
    """
    row, column = _square(code, crowd.square_bits)
    count = levels = 0
    # The object's own square comes first, as the likeliest to hold a rival.
    for square in (4, 1, 3, 5, 7, 0, 2, 6, 8):
        place = crowd.heads[row - 1 + square // 3, column - 1 + square % 3]
        while place != _NO_OBJECT and count < len(rivals):
            first, first_y, first_x = unpack(min(code, crowd.objects[place]))
            second, second_y, second_x = unpack(max(code, crowd.objects[place]))
            dy, dx = second_y - first_y, second_x - first_x
            if max(dy, abs(dx)) < space.reach:
                entry = first, second, dy, dx + space.reach - 1
                if space.overlaps[entry] == _UNKNOWN:
                    space.overlaps[entry] = _measure(space.marks, space.max_overlap, first, second, dy, dx)
                if space.overlaps[entry] == _FORBIDDEN:
                    rivals[count] = place
                    count += 1
                else:
                    levels += space.overlaps[entry] - 1
            place = crowd.following[place]
    return count, levels * space.overlap_cost / _LEVELS


@kernel
def pair_term(space: Space, crowd: Crowd, code: int, scratch: np.ndarray) -> float:
    """What an object would pay for joining the crowd. `scratch` has room for one rival."""
    rivals, cost = meet(space, crowd, code, scratch)
    return np.inf if rivals else cost


@kernel
def total_energy(space: Space, objects: np.ndarray) -> float:
    crowd, scratch, energy = gather(space, objects[:0], len(objects)), np.empty(1, np.int64), 0.0
    for place, code in enumerate(objects):
        energy += data_term(space.energies, code) + pair_term(space, crowd, code, scratch)
        enter(crowd, place, code)
    return energy
