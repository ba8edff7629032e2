"""What the screen costs and what it saves, on the test splits: ``python benchmarks/screen.py SURVEYS``.

An object is also looked at for the sake of anything else in its block. So the cost for a lone one on plain ground is
measured as the share of the labels, among those found with no screen, whose own square the screen does not pass.
"""

import numpy as np
from accuracy_surveys import Survey, centres, detected, parse_arguments, print_table
from scipy import ndimage

from geoppd.detection.model_choice import model_for
from geoppd.detection.settings import Settings
from geoppd.labels import LabelledImage
from geoppd.network.channels import channels
from geoppd.network.layers import LATTICE
from geoppd.network.screen import promising
from geoppd.raster.plane import WorkingGrid
from geoppd.results.matching import Accuracy, accuracy, match_points

# Just below the default, where the screen is not used.
UNSCREENED = 0.499999
COLUMNS = "F1 with no screen", "F1", "Objects lost if each were alone", "Empty squares passed"


def passed_squares(image: LabelledImage, size: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The screen's flags, and the x and y side of a square in the image's pixels."""
    with image.raster as raster:
        model = model_for(raster, Settings(size=size))
        grid = WorkingGrid(raster, model.weights, model.working_scale(raster.grid)[0])
        bottom, right = (-(-side // LATTICE) * LATTICE for side in grid.window.shape)
        planes = grid.read(grid.window._replace(bottom=bottom, right=right).padded(LATTICE))
        return promising(channels(planes, model.hints(raster)))[1:-1, 1:-1], LATTICE * np.array(grid.step)


def figures(survey: Survey) -> list[str]:
    without, screened, kept, empty = Accuracy(), Accuracy(), [], []
    for image in survey.test:
        found = centres(detected(image, size=survey.size, threshold=UNSCREENED))
        without += accuracy(found, image.points, survey.match_px)
        screened += accuracy(centres(detected(image, size=survey.size)), image.points, survey.match_px)
        flags, side = passed_squares(image, survey.size)
        true, labels = (
            tuple(np.clip(points // side, 0, np.array(flags.shape[::-1]) - 1).astype(int).T[::-1])
            for points in (found[match_points(found, image.points, survey.match_px)[0]], image.points)
        )
        is_labelled = np.zeros_like(flags)
        is_labelled[labels] = True
        kept.extend(flags[true])
        empty.extend(flags[~ndimage.maximum_filter(is_labelled, 3)])
    return [f"{without.f1:.3f}", f"{screened.f1:.3f}", f"{1 - np.mean(kept):.1%}", f"{np.mean(empty):.0%}"]


if __name__ == "__main__":
    surveys = parse_arguments(__doc__, ["screen"]).surveys
    print_table("The screen", COLUMNS, ((survey.name, figures(survey)) for survey in surveys))
