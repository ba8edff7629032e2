"""What geoppd is timed against: decoding alone, and blob detectors run over tiles, each as a command.

    python benchmarks/peers.py PEER IMAGE OUT.npy WIDTH LENGTH POLARITY THRESHOLD

They get every advantage: a process a core, tiles that follow the file's blocks with no overlap (so no block is
decoded twice, at the price of a few objects on the seams), and no layer to write.
"""

import os
import pyexpat  # noqa: F401  (before rasterio: see geoppd/__init__.py)
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import rasterio

_TILE_PIXELS = 2048**2


def blob_log(grey, width, length, threshold):
    from skimage.feature import blob_log

    return blob_log(grey, width / 8**0.5, length / 8**0.5, num_sigma=4, threshold=threshold)[:, 1::-1] + 0.5


def blob_dog(grey, width, length, threshold):
    from skimage.feature import blob_dog

    return blob_dog(grey, width / 8**0.5, length / 8**0.5, threshold=threshold)[:, 1::-1] + 0.5


def opencv_dog(grey, width, length, threshold):
    import cv2

    cv2.setNumThreads(1)
    sigma = (width * length / 8) ** 0.5 / 1.6**0.5
    response = (cv2.GaussianBlur(grey, (0, 0), sigma) - cv2.GaussianBlur(grey, (0, 0), 1.6 * sigma)) / 0.6
    peaks = (response == cv2.dilate(response, np.ones((int(width) | 1,) * 2, np.uint8))) & (
        response > threshold
    )
    return np.column_stack(np.divmod(np.flatnonzero(peaks), grey.shape[1])[::-1]) + 0.5


DETECTORS = {"blob_log": blob_log, "blob_dog": blob_dog, "opencv_dog": opencv_dog}


def to_grey(pixels, polarity):
    """From 0 to 1, with the objects bright."""
    grey = pixels[:3].mean(axis=0, dtype=np.float32) / np.float32(np.iinfo(pixels.dtype).max)
    return grey if polarity == "bright" else 1 - grey


def _in_tile(peer, image, width, length, polarity, threshold, window):
    with rasterio.Env(GDAL_CACHEMAX=32 << 20), rasterio.open(image) as dataset:
        if peer == "decode":
            # Small reads stay in the processor's cache, which is the fastest way that we found to decode.
            (top, bottom), columns = window
            step = max(dataset.block_shapes[0][0], 16)
            for row in range(top, bottom, step):
                dataset.read(window=((row, min(row + step, bottom)), columns))
            return np.zeros((0, 2))
        grey = to_grey(dataset.read(window=window), polarity)
    return DETECTORS[peer](grey, width, length, threshold) + np.array([window[1][0], window[0][0]])


def main(peer, image, output, width, length, polarity, threshold):
    with rasterio.open(image) as dataset:
        columns = dataset.width if dataset.block_shapes[0][1] == dataset.width else 2048
        rows = _TILE_PIXELS // columns
        windows = [
            ((top, min(top + rows, dataset.height)), (left, min(left + columns, dataset.width)))
            for top in range(0, dataset.height, rows)
            for left in range(0, dataset.width, columns)
        ]
    job = partial(_in_tile, peer, image, float(width), float(length), polarity, float(threshold))
    with ProcessPoolExecutor(os.process_cpu_count(), get_context("fork")) as pool:
        np.save(output, np.concatenate(list(pool.map(job, windows))))


if __name__ == "__main__":
    main(*sys.argv[1:])
