"""Running geoppd or a peer on a mosaic as a whole command, and scoring what it finds."""

import shutil
import sys
from typing import NamedTuple

import numpy as np
import peers
import pyogrio
from timing import GEOPPD, Timing, detect, keep_bytecode, timed

from geoppd.results.matching import accuracy


class Entry(NamedTuple):
    timing: Timing
    f1: float | None = None

    @property
    def seconds(self):
        return self.timing.seconds


class Contest:
    """Outputs go to `scratch`, and each run starts with none there."""

    def __init__(self, scratch):
        self._outputs = scratch / "outputs"
        self._outputs.mkdir(parents=True, exist_ok=True)
        keep_bytecode(scratch / "bytecode")

    def _fresh(self, name):
        shutil.rmtree(self._outputs)
        self._outputs.mkdir()
        return self._outputs / name

    def peer(self, peer, mosaic):
        threshold, output = 0 if peer == "decode" else _best_threshold(peer, mosaic), self._fresh("peer.npy")
        arguments = peer, mosaic.path, output, *mosaic.size_px, mosaic.polarity, threshold
        timing = timed(sys.executable, peers.__file__, *arguments)
        return Entry(timing, accuracy(np.load(output), mosaic.truth, mosaic.match_px).f1)

    def geoppd(self, mosaic, *options):
        output = self._fresh("objects.gpkg")
        timing = detect(mosaic.path, None if "--model" in options else mosaic.size_px, output, *options)
        found = pyogrio.read_dataframe(output, columns=["x_px", "y_px"], read_geometry=False, use_arrow=True)
        return Entry(timing, accuracy(found.to_numpy(), mosaic.truth, mosaic.match_px).f1)

    def unscored(self, image, size_px):
        return Entry(detect(image, size_px, self._fresh("objects.gpkg")))

    def batch(self, archive):
        options = "--size", "30cm", "80cm", "--json", "-q"
        return Entry(timed(GEOPPD, "batch", archive, "-o", self._fresh("results"), *options))


def _best_threshold(peer, mosaic):
    """A peer's threshold is tuned on the very labels that it is scored against."""
    grey, labels = peers.to_grey(mosaic.scene[:, :1024, :1024], mosaic.polarity), mosaic.labels
    labels = labels[(labels < 1024).all(axis=1)]

    def f1(threshold):
        found = peers.DETECTORS[peer](grey, *mosaic.size_px, threshold)
        return accuracy(found, labels, mosaic.match_px).f1 or 0

    return max((0.06, 0.09, 0.12, 0.15, 0.18, 0.22), key=f1)
