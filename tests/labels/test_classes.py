"""Labels keep their classes and sizes."""

import numpy as np
import pandas as pd
import pytest
import shapely
from labels.scenes import POINTS, mosaic, on_map, photo

from geoppd import SettingError
from geoppd.labels import read_labels


@pytest.fixture
def read(tmp_path):
    def read(names, xy=POINTS, **options):
        frame = pd.DataFrame(xy, columns=["x", "y"]).assign(label=names)
        return read_labels(frame, image=photo(tmp_path / "a.png"), **options)[0]

    return read


def test_a_class_takes_its_commonest_spelling(read):
    image = read(["Young male", "young  MALE ", "Young male", "cow"])
    assert image.classes.tolist() == ["Young male"] * 3 + ["cow"]
    assert image.only_class is None


@pytest.mark.parametrize("names", [["Tree"] * 4, ["Tree", "tree", None, "Tree"]])
def test_one_class_is_no_classes(read, names):
    image = read(names)
    assert (image.classes, image.present_classes, image.only_class) == (None, None, "Tree")


def test_names_of_single_labels_are_no_classes(read):
    xy, names = np.random.default_rng(0).uniform(0, 100, (20, 2)), [f"nest {n}" for n in range(20)]
    assert read(names, xy).classes is None
    assert read(names, xy, class_column="label").classes.tolist() == names


def test_merging_and_keeping(read):
    names, young = ["pup", "Weaner", "cow", "bull"], {"young": ["PUP", "weaner"]}
    assert read(names, merge=young).classes.tolist() == ["young", "young", "cow", "bull"]
    assert read(names, merge={"Cow": "bull"}).classes.tolist() == ["pup", "Weaner", "Cow", "Cow"]
    for keep, left in ((["young", "cow"], [0, 1, 2]), (["pup", "cow"], [0, 2])):
        image = read(names, merge=young, classes=keep)
        assert (image.points.tolist(), set(image.classes)) == (POINTS[left].tolist(), {"young", "cow"})
    with pytest.raises(SettingError, match=r"class 'puup'\. The classes are: Weaner, bull, cow, pup"):
        read(names, merge={"young": ["puup", "weaner"]})
    with pytest.raises(SettingError, match="merged into both"):
        read(names, merge=young | {"small": ["pup"]})


def test_classes_are_those_of_all_the_images(tmp_path):
    for stem, name in (("a", "pup"), ("b", "cow")):
        photo(tmp_path / f"{stem}.png")
        (tmp_path / f"{stem}.csv").write_text(f"x,y,class\n5,5,{name}\n")
    assert [image.classes.tolist() for image in read_labels(tmp_path)] == [["pup"], ["cow"]]


def test_boxes_on_a_map_give_extents_in_pixels(tmp_path):
    image, boxes = (
        mosaic(tmp_path / "a.tif"),
        list(shapely.box(*(POINTS - (4, 2)).T, *(POINTS + np.array([4, 2])).T)),
    )
    corners = pd.DataFrame(on_map(boxes).bounds.to_numpy(), columns=["xmin", "ymin", "xmax", "ymax"])
    for labels in (on_map(boxes).to_crs(3031), corners):
        assert read_labels(labels, image=image)[0].extents == pytest.approx(np.tile([8, 4], (4, 1)), abs=0.01)
    assert read_labels(on_map([*boxes[:3], shapely.Point(5, 5)]), image=image)[0].extents is None
