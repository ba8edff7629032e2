"""What a referee looks for: the survey, the validation, examples, and commands that give the same result."""

import io
import json
import re
import shlex
import shutil
from html import unescape
from pathlib import Path, PurePath

import geopandas
import numpy as np
import pandas
import pytest
import rasterio
import shapely
from click.testing import CliRunner
from msgspec import structs
from PIL import Image
from reporting.pages import SIZE, Page, colony, strips
from vector.samples import record_of

import geoppd
from geoppd.reporting.reproduction import batch_commands, detect_command
from geoppd.vector.result import read_result
from geoppd_cli.main import main

pytestmark = pytest.mark.usefixtures("quick")

MODELS = Path(__file__).parents[1] / "released/0.1.0/models"


def commands_on(page):
    return [shlex.split(unescape(text))[1:] for text in re.findall("<pre>(.*?)</pre>", page.source)]


def run(arguments):
    done = CliRunner().invoke(main, [*arguments, "--json"])
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def page_of(result, **options):
    geoppd.report(result, output := result.with_suffix(".html"), overwrite=True, **options)
    return Page(output)


def truth_of(image):
    truth = pandas.read_csv(image.with_suffix(".csv"))
    with rasterio.open(image) as dataset:
        points = shapely.points(*dataset.transform @ (truth["x"].to_numpy(), truth["y"].to_numpy()))
        return geopandas.GeoDataFrame(geometry=points, crs=dataset.crs)


def show_birds(pictures):
    """Whether the middle of each crop is as bright as a bird."""
    greys = [np.asarray(Image.open(io.BytesIO(picture)).convert("L")) for picture in pictures]
    return [grey[110:130, 110:130].mean() > 150 for grey in greys]


@pytest.fixture
def edited(tmp_path):
    """A result that lacks 7 birds in the middle, and has 4 objects on bare ground."""
    image = colony(tmp_path / "cape.tif", 60, clutter=False, collar=False)
    objects, truth = (
        geoppd.detect(image, size=SIZE, output=(result := tmp_path / "nests.fgb")),
        truth_of(image),
    )
    assert len(objects) == len(truth)
    inner = shapely.box(*truth.total_bounds).buffer(-2)
    places = shapely.points(np.random.default_rng(0).uniform(*np.reshape(inner.bounds, (2, 2)), (200, 2)))
    bare = [place for place in places if truth.distance(place).min() > 1.5][:4]
    added = geopandas.GeoDataFrame(geometry=bare, crs=truth.crs)
    pandas.concat([objects.drop(objects.index[objects.within(inner)][:7]), added]).to_file(result)
    return image, result, truth


def test_labels_and_edits_give_examples_of_the_right_places(edited):
    image, result, _ = edited
    page = page_of(result, labels=image.with_suffix(".csv"))
    assert page.row("All objects")[1:5] == ["60", "53", "7", "4"]
    assert "Misses 6 of 7" in page.text and "Removed 6 of 7" in page.text
    assert (
        show_birds(page.showing("labels: Misses")) == show_birds(page.showing("edits: Removed")) == [True] * 6
    )
    assert show_birds(page.showing("labels: False") + page.showing("edits: Missed")) == [False] * 8
    assert len(page.showing("labels: Hits")) == len(page.showing("Left as detected")) == 6


def test_an_audit_gives_examples_and_commands_give_its_figures(edited, tmp_path, monkeypatch):
    image, result, truth = edited
    geoppd.audit.sample(result, quadrats := tmp_path / "quadrats.gpkg", quadrats=1000, second_look=False)
    truth.to_file(clicks := tmp_path / "my clicks.gpkg")
    page = page_of(result, audit=quadrats, clicks=clicks, all_clicked=True, labels=image.with_suffix(".csv"))
    assert "held 57 detections, and 60 objects counted by hand" in page.text
    assert (
        show_birds(page.showing("audit: Misses") + page.showing("audit: False")) == [True] * 6 + [False] * 4
    )
    assert page.text.count("Hits 6 of 53") == 2 and page.showing("with its detections")

    monkeypatch.chdir(tmp_path)
    detected, counted, estimate, evaluation = map(run, commands_on(page))
    assert (detected["count"], counted["count"], estimate["total"], evaluation["hits"]) == (60, 57, 60, 53)


@pytest.mark.parametrize(
    "options",
    [
        {
            "size": ("3px", "8px"),
            "bands": ["red", "green"],
            "threshold": 0.93,
            "geometry": "ellipse",
            "crs": 4326,
        },
        {
            "size": SIZE,
            "evidence": "contrast",
            "solver": "mbc",
            "seed": 5,
            "max_overlap": 0,
            "polarity": "bright",
        },
        {"model": "trained.model", "overlap_cost": 0.5},
    ],
)
def test_the_printed_command_gives_the_same_rows(tmp_path, monkeypatch, options):
    (private := tmp_path / "private folder").mkdir()
    image = colony(private / "-Ōtago's $cape.tif", 40, width=128, height=96)
    zones = strips(image, ["a", "b"], private / "my plots.gpkg")
    if "model" in options:
        options = options | {"model": shutil.copy(MODELS / options["model"], private)}
    survey = {
        "taxon": "Morus bassanus",
        "site": 'The "<b>" Rock',
        "date": "2024-06-01",
        "observer": ["Ana", "Bo"],
    }
    geoppd.detect(image, output=private / "nests.gpkg", zones=f"{zones}:my plots", **options, **survey)
    page = page_of(private / "nests.gpkg")
    assert 'Taxon Morus bassanus Site The "<b>" Rock Date 2024-06-01 Observer Ana, Bo' in page.text
    assert "private" not in page.source and f"numpy {np.__version__}" in page.text
    if "model" in options:
        assert page.row("trained.model", "48")[2:] == ["1.00", "0.94", "0.97", "\N{MINUS SIGN}6.2%"]

    monkeypatch.chdir(private.rename(tmp_path / "a referee's folder"))
    again, first = read_result(run(commands_on(page)[0])["output"]), read_result("nests.gpkg")
    assert len(first.objects) > 10 and again.objects.equals(first.objects)
    assert again.record["survey"] == first.record["survey"]


def test_a_batch_has_its_edits_examples_and_command(tmp_path, monkeypatch):
    for seed, date in enumerate(("2024-01-05", "2025-01-05")):
        (tmp_path / "IMAGES/cape" / date).mkdir(parents=True)
        colony(tmp_path / "IMAGES/cape" / date / "mosaic.tif", 30 + 20 * seed, seed).with_suffix(
            ".csv"
        ).unlink()
    options = {"size": SIZE, "threshold": 0.6, "format": "fgb", "taxon": "Morus bassanus", "workers": 1}
    summary = geoppd.batch(tmp_path / "IMAGES", results := tmp_path / "results", **options)
    first, second = (read_result(results / output).objects for output in summary["output"])
    first[3:].to_file(results / summary["output"][0])
    page = page_of(results)
    assert page.row("2024-01-05", "mosaic.tif")[3:] == [str(len(first)), "0", "3", "0"]
    assert "Removed 3 of 3" in page.text and "From mosaic.tif, cape, 2024-01-05." in page.text
    assert "Taxon Morus bassanus" in page.text

    monkeypatch.chdir(tmp_path)
    (command,) = commands_on(page)
    run(command)
    for output, objects in zip(summary["output"], (first, second), strict=True):
        assert read_result(Path("again", output)).objects.equals(objects)


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("https://ann:secret@example.org/ann/cape.tif?token=a/secret", "cape.tif"),
        (r"C:\Users\ann\North cape.tif", '"North cape.tif"'),
        ("/home/ann/tiles/a.tif|b.tif", "a.tif b.tif"),
        (None, "IMAGE"),
    ],
)
def test_a_command_names_no_folder_or_secret(path, names):
    record = record_of(settings={"size": list(SIZE), "zones": "the data frame", "seed": 0})
    record = structs.replace(record, image=structs.replace(record.image, path=path))
    command = detect_command(record, PurePath("/home/ann/a.shp"))
    assert command == f"geoppd detect {names} -o a-again.shp --size 30cm 80cm --zones ZONES"


def test_images_with_settings_of_their_own_get_a_command_each():
    records = {
        f"{site}/a.gpkg": record_of(settings={"threshold": value}) for site, value in (("x", 0.3), ("y", 0.4))
    }
    assert [command.partition(" -o ")[2] for command in batch_commands(records)] == [
        "x-a-again.gpkg --threshold 0.3",
        "y-a-again.gpkg --threshold 0.4",
    ]
