import hashlib
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from fitting.colonies import COLOURS, centres, colony, rewrite, write_image

import geoppd
from geoppd import GeoppdWarning, InputError, SettingError
from geoppd.base.units import ObjectSize
from geoppd.models.contrast import ContrastModel
from geoppd.models.file import MAX_BYTES, read_model, write_model
from geoppd.models.graphs import HeatModel
from geoppd.results.matching import accuracy

PIXELS, BIRDS = colony(1)
COMMON = {
    "size": ObjectSize.parse(("25cm", "45cm")),
    "polarity": "dark",
    "bands": COLOURS,
    "weights": ((-0.7, -0.2, -0.1),),
    "threshold": 0.4,
    "max_overlap": 0.5,
    "flank_share": 0.9,
}
RELEASED = Path(__file__).parents[1] / "released" / "0.1.0" / "models" / "network.model"
MODEL = HeatModel(onnx=read_model(RELEASED).onnx, **COMMON)
CONTRAST = ContrastModel(object_px=6.7, ring=2.5, variance_floor=4.0, size_factors=(1.2, 0.9), **COMMON)
RATES = {"precision": 0.9, "recall": 0.8, "f1": 0.85, "count_error": -0.11}
FITTING = {"labels": 48, "validation": {"network": RATES}}


@pytest.fixture
def model(tmp_path):
    write_model(MODEL, tmp_path / "birds.model", FITTING)
    return tmp_path / "birds.model"


@pytest.fixture
def image(tmp_path):
    return write_image(tmp_path / "birds.tif", PIXELS)


@pytest.mark.parametrize("original", [MODEL, CONTRAST])
def test_a_model_comes_back_as_written_and_pickles(tmp_path, original):
    write_model(original, tmp_path / "m", {})
    read = read_model(tmp_path / "m")
    assert replace(read, origin=None) == original
    assert pickle.loads(pickle.dumps(read)) == read


def test_a_run_records_its_model(model, image):
    objects = geoppd.detect(image, model=model)
    assert accuracy(centres(objects), BIRDS, 3).f1 > 0.95
    recorded = objects.attrs["geoppd"]["summary"]["model"]
    sha256 = hashlib.sha256(model.read_bytes()).hexdigest()
    assert recorded == {"name": "birds.model", "sha256": sha256, "fitting": FITTING}
    assert objects.attrs["geoppd"]["libraries"]["numpy"] == np.__version__


def test_size_is_kept_on_the_ground(tmp_path, model):
    finer = write_image(tmp_path / "fine.tif", PIXELS.repeat(3, 1).repeat(3, 2), pixel=0.05 / 3)
    assert accuracy(centres(geoppd.detect(finer, model=model)) / 3, BIRDS, 3).f1 > 0.95


def test_band_order_and_bit_depth_do_not_matter(tmp_path, model, image):
    other = write_image(tmp_path / "bgr.tif", PIXELS[::-1].astype("uint16") * 64, names=COLOURS[::-1])
    expected = centres(geoppd.detect(image, model=model))
    np.testing.assert_allclose(centres(geoppd.detect(other, model=model)), expected, atol=0.02)


def test_other_bands_are_refused_until_they_are_named(tmp_path, model, image):
    with pytest.raises(InputError, match=r"needs the bands red, green, blue, but .* has grey"):
        geoppd.detect(write_image(tmp_path / "grey.tif", PIXELS[:1]), model=model)
    five = write_image(tmp_path / "five.tif", np.concatenate([PIXELS[:1] // 2, PIXELS, 255 - PIXELS[:1]]))
    with pytest.raises(InputError, match="--bands"):
        geoppd.detect(five, model=model)
    named = geoppd.detect(five, model=model, bands="2,3,4")
    np.testing.assert_array_equal(centres(named), centres(geoppd.detect(image, model=model)))


@pytest.mark.parametrize("option", [{"polarity": "bright"}, {"evidence": "contrast"}, {"bands": "red"}])
def test_a_contradiction_is_refused_by_name(model, image, option):
    with pytest.raises(SettingError, match=f"--{next(iter(option))}"):
        geoppd.detect(image, model=model, **option)


def test_size_threshold_and_overlap_override_the_model(model):
    objects = geoppd.detect(PIXELS, model=model, size=("5px", "9px"), threshold=0.2, max_overlap=0.1)
    summary = objects.attrs["geoppd"]["summary"]
    assert (summary["size"], summary["threshold"], summary["max_overlap"]) == (["5px", "9px"], 0.2, 0.1)


def test_an_image_with_no_scale(tmp_path, model):
    with pytest.raises(SettingError, match="--resolution"):
        geoppd.detect(PIXELS, model=model)
    with pytest.warns(GeoppdWarning, match="taken to be 5px 9px"):
        objects = geoppd.detect(PIXELS, model=rewrite(model, tmp_path / "px", size_px=["5px", "9px"]))
    assert accuracy(centres(objects), BIRDS, 3).f1 > 0.95


def test_a_newer_format_is_refused(tmp_path, model):
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        read_model(rewrite(model, tmp_path / "new", format_version=3))


@pytest.mark.parametrize(
    "change",
    [
        {"format": "other"},
        {"format_version": "one"},
        {"threshold": float("nan")},
        {"weights": [[1, 2]]},
        {"weights": [[1, 0, 0], [0, 1, 0]]},
        {"weights": []},
        {"size": None},
        {"margin": 10**9},
        {"object_px": 0},
        {"evidence": "pickle"},
        {"onnx": b"not a graph"},
        {"onnx": b""},
        {"onnx": bytes(MAX_BYTES + 1)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_wrong_contents_are_refused(tmp_path, model, change):
    with pytest.raises(InputError, match="damaged or is not a geoppd model"):
        read_model(rewrite(model, tmp_path / "wrong", **change))


def test_damage_is_refused_or_harmless(tmp_path, model):
    data, whole, rng = model.read_bytes(), replace(read_model(model), origin=None), np.random.default_rng(0)
    for damaged in (b"", data[: len(data) // 2], pickle.dumps(MODEL)):
        model.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            read_model(model)
    for place in [*range(60), *range(len(data) - 150, len(data)), *rng.integers(len(data), size=20)]:
        model.write_bytes(data[:place] + bytes([data[place] ^ 0xFF]) + data[place + 1 :])
        try:
            assert replace(read_model(model), origin=None) == whole
        except InputError as error:
            assert "damaged" in str(error)


def test_a_missing_file_and_another_zip(tmp_path):
    with pytest.raises(InputError, match="Cannot read the model"):
        read_model(tmp_path / "absent")
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("data.pkl", b"")
    with pytest.raises(InputError, match=r"no model\.json"):
        read_model(tmp_path / "other.zip")


def test_a_network_may_hold_only_layers_and_weights(tmp_path, model):
    outside, looping, custom = (onnx.load_from_string(MODEL.onnx) for _ in range(3))
    onnx.external_data_helper.set_external_data(outside.graph.initializer[0], "weights.bin")
    looping.graph.node[-1].op_type = "Loop"
    custom.graph.node[-1].domain = "com.example"
    for graph, reason in ((outside, "more than layers"), (looping, "Loop"), (custom, "more than layers")):
        with pytest.raises(InputError, match=reason):
            read_model(rewrite(model, tmp_path / "odd", onnx=graph.SerializeToString()))


def test_a_small_file_cannot_ask_for_gigabytes(tmp_path, model):
    graph = onnx.load_from_string(MODEL.onnx)
    doubled = [f"copy {number}" for number in range(20)]
    for source, target in zip(["channels", *doubled], doubled, strict=False):
        graph.graph.node.append(onnx.helper.make_node("Concat", [source, source], [target], axis=1))
    with pytest.raises(InputError, match="far more memory"):
        read_model(rewrite(model, tmp_path / "greedy", onnx=graph.SerializeToString()))
