"""Pieces of the real surveys whose licences let the bundled weights learn from them."""

import math
import tomllib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.random import Generator

from geoppd.network.layers import OBJECT_PX
from geoppd.raster import open_raster
from training.drawing import SIDE, log_uniform

SHARES = {"penguins": 0.11, "seals": 0.1, "trees": 0.025, "terns": 0.008}
"""Of the examples that the network sees. The small sets would be learned by heart if they came more often."""
GROUNDS = {"penguins": 0.5, "seals": 0.4, "terns": 0.1}
"""The sets whose unlabelled ground is empty at any scale."""

# Sheets are kept this much finer than the working grid, so that turning them does not blur.
_FINENESS = 1.4
_SHEET_SIDE, _GUTTER = 300, 5


@dataclass
class Sheet:
    """(rows, columns, 4) bytes, which of them are valid, and the labels' x and y."""

    pixels: np.ndarray
    valid: np.ndarray
    points: np.ndarray

    def piece(
        self, rng: Generator, step: float, near_label: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A turned square of `SIDE` pixels that are `step` of the sheet's apart, as the sheet's three arrays."""
        size = np.array(self.valid.shape[::-1])
        centre = rng.uniform(0, size)
        if near_label and len(self.points):
            centre = rng.choice(self.points) + rng.uniform(-0.4, 0.4, 2) * SIDE * step
        inset = np.minimum(0.45 * SIDE * step, size / 2)
        centre = np.clip(centre, inset, size - inset)
        turn = rng.uniform(0, 2 * np.pi) if rng.random() < 0.7 else np.pi / 2 * rng.integers(4)
        linear = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]])
        linear = linear * step * np.exp(rng.normal(0, 0.05, 2))
        view = np.column_stack([linear, centre - 0.5 - linear @ np.full(2, SIDE / 2 - 0.5)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        pixels, valid = (
            cv2.warpAffine(each, view, (SIDE, SIDE), flags=flags) for each in (self.pixels, self.valid)
        )
        points = (self.points - centre) @ np.linalg.inv(linear).T + SIDE / 2
        return pixels, valid == 255, points[(np.abs(points - SIDE / 2) < SIDE / 2 + 4).all(axis=1)]

    def resized(self, factor: float) -> Sheet:
        rows, columns = self.valid.shape
        size = round(columns * factor), round(rows * factor)
        how = cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR
        pixels, valid = (cv2.resize(each, size, interpolation=how) for each in (self.pixels, self.valid))
        return Sheet(pixels, valid, self.points * size / (columns, rows))


class Survey:
    """The `train` folder of one set. With `held_out`, every fourth image is left for choosing settings."""

    def __init__(self, surveys: Path, name: str, held_out: bool = False) -> None:
        width, length = tomllib.loads((surveys / "sets.toml").read_text())[name]["size_px"]
        self.elongation, self.object_px = length / width, min(math.sqrt(width * length), 2 * width)
        tables = sorted((surveys / name / "train").glob("*.csv"))
        self.originals = [
            _read(table) for index, table in enumerate(tables) if not held_out or index % 4 != 1
        ]
        self.has_infrared = any(sheet.pixels[..., 3].any() for sheet in self.originals)
        self._sheets = _joined(
            [sheet.resized(_FINENESS * OBJECT_PX / self.object_px) for sheet in self.originals]
        )

    def piece(self, rng: Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pixels, validity and labels, as if the size had been measured roughly."""
        step = _FINENESS * float(log_uniform(rng, 0.65, 1.5) ** (1 - rng.random() ** 3))
        return self._sheets[rng.integers(len(self._sheets))].piece(rng, step, near_label=rng.random() < 0.45)

    def empty_ground(self, rng: Generator) -> np.ndarray:
        """A canvas of ground that holds no label, at any scale."""
        while True:
            sheet = self.originals[rng.integers(len(self.originals))]
            pixels, valid, points = sheet.piece(rng, log_uniform(rng, 0.7, 2.2), near_label=False)
            level = pixels[..., :3].mean()
            if valid.all() and not len(points) and level > 25 and (pixels[..., :3].max(axis=2) > 0).all():
                canvas = pixels * np.float32(rng.uniform(0.25, 0.65) / level)
                canvas[..., 3] = 1.1 * canvas[..., 0]
                means = canvas.mean(axis=(0, 1))
                return canvas * (means.mean() / means) ** np.float32(rng.random())


def _read(table: Path) -> Sheet:
    (image,) = (path for path in table.parent.iterdir() if path.stem == table.stem and path != table)
    with open_raster(image) as raster:
        values, _ = raster.read(raster.grid.window)
    pixels = np.zeros((*values.shape[1:], 4), np.uint8)
    pixels[..., : len(values)] = values.transpose(1, 2, 0)
    return Sheet(
        pixels, np.full(values.shape[1:], 255, np.uint8), pd.read_csv(table)[["x", "y"]].to_numpy(float)
    )


def _joined(sheets: list[Sheet]) -> list[Sheet]:
    """Small images side by side with others of like exposure, so that a piece is not mostly empty margin."""
    pitch = max(max(sheet.valid.shape) for sheet in sheets) + _GUTTER
    across = math.ceil(_SHEET_SIDE / pitch)
    sheets = sorted(sheets, key=lambda sheet: sheet.pixels.mean())
    joined = []
    for start in range(0, len(sheets) if across > 1 else 0, across**2):
        group = sheets[max(min(start, len(sheets) - across**2), 0) :][: across**2]
        pixels, valid, points = (
            np.zeros((across * pitch,) * 2 + (4,), "u1"),
            np.zeros((across * pitch,) * 2, "u1"),
            [],
        )
        for index, sheet in enumerate(group):
            top, left = pitch * np.array(divmod(index, across))
            place = np.s_[top : top + sheet.valid.shape[0], left : left + sheet.valid.shape[1]]
            pixels[place], valid[place] = sheet.pixels, sheet.valid
            points.append(sheet.points + np.array([left, top]))
        joined.append(Sheet(pixels, valid, np.vstack(points)))
    return joined or sheets
