"""How good a model 150 clicks on the review page teach: ``python benchmarks/review_seals.py SURVEYS``.

A scripted user opens a set's training images with nothing but the folder, marks three objects, and then makes each
square that the page shows right, from the true labels. They wait for each lesson before the next square, and do not
tell classes apart. Each object added or deleted is one click, and so is the key that confirms a square or calls it
empty; finding the first objects and downloading the model are not counted. A click is about two pixels off. They stop
before the square that would pass the budget. The model that they download is scored on the test images.

It needs the built page, Playwright and Chromium.
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from accuracy_surveys import centres, detected, parse_arguments, print_table

from geoppd.results.matching import Accuracy, match_points

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from review.page.user import User, chromium, served

_HAND_PX = 2.0
_FIRST_MARKS = 3


class Teacher:
    def __init__(self, user, survey, seed):
        self.user, self.survey, self.rng, self.clicks = user, survey, np.random.default_rng(seed), 0
        by_name = {Path(image.raster.name).name: image.points for image in survey.train}
        self.images = user.ask("state")["images"]
        self.truth = [by_name[image["name"]] for image in self.images]

    def settled(self):
        """The state, once nothing is being learned or found."""
        while (state := self.user.ask("state"))["jobs"]:
            self.user.ask(f"state?after={state['revision']}")
        self.user.wait()
        return state

    def add(self, image, point, box=None):
        size = self.images[image]["width"], self.images[image]["height"]
        low, high = np.reshape(box or (0, 0, *size), (2, 2))
        # With Alt, a click adds even on a neighbour's ellipse.
        self.user.page.keyboard.down("Alt")
        self.user.click(*np.clip(point + self.rng.normal(0, _HAND_PX, 2), low + 1, high - 1))
        self.user.page.keyboard.up("Alt")
        self.clicks += 1
        self.user.wait()

    def mark_first(self):
        """The objects nearest the middle of an image that has enough, and more until they give a size."""
        for image in self.rng.permutation(
            [n for n, own in enumerate(self.truth) if len(own) >= _FIRST_MARKS]
        ):
            middle = np.array([self.images[image]["width"], self.images[image]["height"]]) / 2
            for point in sorted(self.truth[image], key=lambda point: np.hypot(*(point - middle))):
                self.user.look_at(*point, scale=0.5, image=image)
                self.add(image, point)
                if self.settled()["model"]:
                    return

    def errors_in(self, square):
        """The detections that are wrong and the objects that are missed. One on the line may match across it."""
        box, truth, reach = square["box"], self.truth[square["image"]], self.survey.match_px
        wider = np.add(box, [-reach, -reach, reach, reach])
        rows = self.user.objects_in(*wider, image=square["image"], preview=True)
        shown = np.reshape([(row["x"], row["y"]) for row in rows], (-1, 2))
        right, found = match_points(shown, truth, reach)
        kept, wrong, missed = (
            points[((points >= box[:2]) & (points < box[2:])).all(axis=1)]
            for points in (shown[right], np.delete(shown, right, axis=0), np.delete(truth, found, axis=0))
        )
        return wrong, missed, not len(kept) + len(missed)

    def check_square(self, budget, *, pause):
        """Whether it fitted the budget. A new model may arrive until the first click, so each is chosen afresh."""
        if pause or (state := self.user.ask("state"))["squares"]["current"] is None:
            state = self.settled()
        if (square := state["squares"]["current"]) is None:
            return False
        self.user.press("f")
        while (state["squares"]["current"] or {}).get("id") == square["id"]:
            wrong, missed, is_empty = self.errors_in(square)
            if self.clicks + 1 + (0 if is_empty else len(wrong) + len(missed)) > budget:
                return False
            if len(missed):
                self.add(square["image"], missed[0], square["box"])
            elif len(wrong) and not is_empty:
                self.user.click(*wrong[0], button="right")
                self.clicks += 1
            else:
                self.user.press("n" if is_empty else "Enter")
                self.clicks += 1
            self.user.wait()
            state = self.user.ask("state")
        print(f"{self.clicks} clicks, {state['marks']} objects. {state['model']['verdict']}", file=sys.stderr)
        return True


def taught(browser, survey, budget, pause_every, seed):
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as scratch,
        served(survey.folder / "train", Path(scratch, "review")) as server,
    ):
        user = User(browser, server.url)
        user.go_to("Teach")
        teacher = Teacher(user, survey, seed)
        teacher.mark_first()
        for number in itertools.count():
            if not teacher.check_square(budget, pause=number % pause_every == 0):
                break
        state, minutes = teacher.settled(), (time.monotonic() - started) / 60
        user.go_to("Hand over")
        user.page.set_default_timeout(600_000)
        user.download("Model").save_as(model := Path(scratch, "taught.model"))
        user.page.close()
        total = sum(survey.measure(lambda image: centres(detected(image, model=model))), Accuracy())
    shown = state["model"]["accuracy"]["f1"]
    figures = teacher.clicks, state["squares"]["checked"], state["marks"], f"{shown:.2f}", f"{total.f1:.3f}"
    return [*map(str, figures), f"{total.count_error:+.0%}", f"{minutes:.1f}"]


if __name__ == "__main__":
    options = parse_arguments(
        __doc__,
        ["teaching"],
        clicks={"type": int, "default": 150},
        pause={"type": int, "default": 1, "help": "wait for the lesson only after so many squares"},
        seeds={"type": int, "nargs": "+", "default": [0, 1, 2], "help": "each starts on another image"},
    )
    surveys = [each for each in options.surveys if options.sets or each.name == "seals"]
    with chromium() as browser:
        print_table(
            f"Taught through the page in at most {options.clicks} clicks",
            ["Clicks", "Squares", "Objects", "F1 that the page showed", "Test F1", "Count error", "Minutes"],
            (
                (f"{survey.name}, seed {seed}", taught(browser, survey, options.clicks, options.pause, seed))
                for survey in surveys
                for seed in options.seeds
            ),
        )
