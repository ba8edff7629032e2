"""The truth about the sample colony, which stands in for a person's eyes."""

import math
from pathlib import Path

import numpy as np
from playwright.sync_api import expect
from scipy.spatial import KDTree

COLONY = Path(__file__).parents[3] / "sample_data/colony.tif"
SIZE = ("30cm", "80cm")
BIRDS = np.loadtxt(COLONY.with_suffix(".csv"), delimiter=",", skiprows=1)
MIDDLE = BIRDS[KDTree(BIRDS).query((320, 256))[1]]


def birds_near(point, count):
    return BIRDS[KDTree(BIRDS).query(point, count)[1]]


def birds_in(left, top, right, bottom):
    return BIRDS[(((left, top) <= BIRDS) & ((right, bottom) > BIRDS)).all(axis=1)]


def bare_ground(point, reach=40):
    """The spot near this point that is farthest from any bird."""
    spots = point + np.mgrid[-reach:reach, -reach:reach].reshape(2, -1).T
    return spots[KDTree(BIRDS).query(spots)[0].argmax()]


def corners(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def put_square_right(user):
    """Deletes what is on no bird, and adds the birds that have no ellipse."""
    expect(user.button("Confirm square")).to_be_enabled()
    user.wait()
    left, top, right, bottom = box = user.ask("state")["squares"]["current"]["box"]
    for found in user.objects_in(*box, preview=True):
        if KDTree(BIRDS).query(place := (found["x"], found["y"]))[0] > 3:
            user.click(*place, button="right")
    user.wait()
    drawn = [
        (each["x"], each["y"])
        for each in user.objects_in(left - 3, top - 3, right + 3, bottom + 3, preview=True)
    ]
    for bird in birds_in(*box):
        if all(math.dist(bird, place) > 3 for place in drawn):
            user.click(*bird)
    user.wait()
