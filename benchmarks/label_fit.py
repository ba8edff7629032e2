"""How often the check of labels against their image refuses right labels, and catches wrong ones.

python benchmarks/label_fit.py FOLDER [SET...], where FOLDER holds sets.toml and each set's train and test folders.
"""

import sys
import time
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np

from geoppd import InputError
from geoppd.labels import read_labels
from geoppd.labels.fit import Labelled, check_fit
from geoppd.labels.marks import Marks
from geoppd.labels.tags import NO_TAGS

MISTAKES = {
    "flipped": lambda marks, size: marks.xy * (1, -1) + (0, size[1]),
    "percent": lambda marks, size: marks.xy / size * 100,
    "half size": lambda marks, size: marks.xy / 2,
    "corner": lambda marks, size: (marks.xy - marks.sizes / 2).clip(0),
}


def is_refused(images: list[Labelled]) -> bool:
    try:
        check_fit(images)
    except InputError:
        return True
    return False


def few(image: Labelled, count: int, random: np.random.Generator) -> Labelled:
    """Scattered labels, or those nearest to one, as in a patch."""
    xy = image.placed.xy
    order = random.random(len(xy)) if random.random() < 0.5 else np.hypot(*(xy - random.choice(xy)).T)
    return image._replace(placed=image.placed.subset(np.argsort(order)[:count]))


def mistaken(image: Labelled, mistake: str) -> Labelled:
    size = image.raster.grid.width, image.raster.grid.height
    return image._replace(placed=replace(image.placed, xy=MISTAKES[mistake](image.placed, size)))


def main(root: Path, only: list[str]) -> None:
    random = np.random.default_rng(0)
    for name, facts in tomllib.loads((root / "sets.toml").read_text()).items():
        if only and name not in only:
            continue
        start = time.process_time()
        # This raises if a whole folder is refused.
        found = [image for part in ("train", "test") for image in read_labels(root / name / part)]
        seconds, side = (time.process_time() - start) / 2, np.mean(facts["size_px"])
        marks = (
            Marks(name, each.points, "pixels", sizes=np.full(each.points.shape, side), may_be_corner=True)
            for each in found
        )
        images = [Labelled(each.raster, own, NO_TAGS) for each, own in zip(found, marks, strict=True)]
        right = images + [
            few(each, n, random) for each in images for n in (10, 20, 50) if len(each.placed.xy) > n
        ]
        fullest = sorted(images, key=lambda each: -len(each.placed.xy))[:3]
        whole = sum(is_refused([mistaken(each, mistake) for each in images]) for mistake in MISTAKES)
        caught = {
            n: sum(
                is_refused([mistaken(few(each, n, random), mistake)])
                for each in fullest
                for mistake in MISTAKES
            )
            for n in (20, 50)
        }
        print(
            f"{name}: refused {sum(is_refused([each]) for each in right)} of {len(right)} right; caught {whole} of "
            f"{len(MISTAKES)} on all images, and by number of labels {caught} of {len(fullest) * len(MISTAKES)}; "
            f"{seconds:.1f} s to read a folder",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
