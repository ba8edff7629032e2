import shutil

import matplotlib.figure
import pandas
import pytest
import rasterio
import shapely
from audited import Colony
from matplotlib.colors import to_rgb
from reporting.pages import SIZE, Page, colony
from vector.samples import record_of

import geoppd
from geoppd.reporting.methods import describe_methods
from geoppd.vector.style import class_colours

pytestmark = [pytest.mark.usefixtures("quick"), pytest.mark.filterwarnings("ignore:The image of")]

CLASSES = {"pup": 0.6, "_cow": 0.3, r"<b>$\frac{$": 0.1}
DOUBT = "The detector does not seem to see these objects."


def test_the_page_counts_and_corrects_by_class(tmp_path):
    zones = {"west": shapely.box(0, 0, 500, 800), "east": shapely.box(500, 0, 1000, 800)}
    seals = Colony(tmp_path, classes=CLASSES, zones=zones)
    geoppd.audit.sample(seals.result, seals.quadrats, quadrats=1000)
    seals.truth.set_geometry(seals.truth.translate(1e-5, 1e-5)).to_file(seals.quadrats, layer="clicks")
    options = {"audit": seals.quadrats, "all_clicked": True, "density": tmp_path / "density.tif"}
    geoppd.report(seals.result, tmp_path / "page.html", **options)
    page, west = Page(tmp_path / "page.html"), seals.truth[seals.truth.within(seals.zones.geometry[0])]
    for name, total in seals.truth["class"].value_counts().items():
        assert page.row(name, f"{total} to {total}")[0] == name
        assert page.row("west", name)[3] == str((west["class"] == name).sum())
    assert len(page.showing("density of one class")) == 3
    assert "<b>$" not in page.source
    with rasterio.open(tmp_path / "density.tif") as density:
        assert set(density.descriptions[2:]) == set(CLASSES)
        counts = density.read(masked=True).sum(axis=(1, 2))
    assert counts[1] == counts[2:].sum() == seals.detected


@pytest.mark.parametrize("draw", ["objects", "sizes", "scores"])
def test_plots_have_the_colours_of_the_qgis_style(draw):
    objects = geoppd.detect("sample_data/colony.tif", size=SIZE, polarity="bright", evidence="contrast")
    objects["class"] = [list(CLASSES)[row % 3] for row in range(len(objects))]
    legend = getattr(geoppd.plot, draw)(objects, ax=matplotlib.figure.Figure().add_subplot()).get_legend()
    legend.figure.draw_without_rendering()
    names = [text.get_text() for text in legend.get_texts()]
    assert set(names) == set(CLASSES)
    shown = [
        key.get_markerfacecolor() if draw == "objects" else key.get_facecolor()
        for key in legend.legend_handles
    ]
    assert [tuple(round(255 * part) for part in to_rgb(each)) for each in shown] == [
        *class_colours(names).values()
    ]
    with pytest.raises(geoppd.SettingError, match="no class 'bull'"):
        getattr(geoppd.plot, draw)(objects, classes=["bull"], ax=legend.axes)


def test_a_doubt_stands_beside_the_count(tmp_path):
    geoppd.report(Colony(tmp_path, doubt=DOUBT).result, tmp_path / "page.html")
    headline = Page(tmp_path / "page.html").source.partition('class="headline"')[2].partition("</section>")[0]
    assert DOUBT in headline and "optimal" not in headline


@pytest.mark.parametrize(
    ("evidence", "said", "unsaid"),
    [
        ("default", "four public surveys", "labelled"),
        ("taught", "then adjusted to labelled examples", "Settings were fitted"),
        ("network", "simulated scenes only", "public"),
        ("contrast", "Bhattacharyya", "network"),
    ],
)
def test_the_methods_say_where_the_evidence_came_from(evidence, said, unsaid):
    model = {"name": "a.model", "sha256": "0" * 64} if evidence == "taught" else None
    record = record_of(summary={"evidence": evidence, "polarity": "auto", "model": model})
    paragraph = describe_methods([record]).paragraph
    assert said in paragraph and unsaid not in paragraph and "bright or dark objects" in paragraph


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    root = tmp_path_factory.mktemp("batch")
    for seed, site in enumerate(("cape", "isle", "reef")):
        (root / "flights" / site).mkdir(parents=True)
        colony(root / "flights" / site / f"{site}.tif", 40 + 10 * seed, seed)
    geoppd.batch(
        root / "flights", root / "results", size=SIZE, polarity="bright", evidence="contrast", workers=1
    )
    return root / "results"


def with_columns(batch, folder, **columns):
    results = shutil.copytree(batch, folder / "results")
    summary = pandas.read_csv(results / "summary.csv").assign(**columns)
    summary.to_csv(results / "summary.csv", index=False)
    return results, summary["count"]


def test_a_batch_shows_classes_and_doubts_and_sums_no_frames(batch, tmp_path):
    columns = {"count_pup": [7, 8, 9], "doubt": ["", DOUBT, ""], "in_total": [True, True, False]}
    results, counts = with_columns(batch, tmp_path, **columns)
    assert geoppd.report(results, tmp_path / "page.html")["count"] == counts[:2].sum()
    page = Page(tmp_path / "page.html")
    assert page.row("pup", "15") and page.row("isle.tif")[3:5] == [f"in doubt {counts[1]}", "8"]
    assert page.row("reef.tif (raw frame)")[3] == str(counts[2])
    assert "orthomosaic" in page.text and f"1 image are in doubt. {DOUBT}" in page.text
    with pytest.warns(geoppd.GeoppdWarning, match="raw frames"):
        assert (
            geoppd.audit.sample(results, tmp_path / "q.gpkg", second_look=False)["count"] == counts[:2].sum()
        )


def test_raw_frames_alone_have_no_total(batch, tmp_path):
    results, counts = with_columns(batch, tmp_path, in_total=False)
    assert geoppd.report(results, tmp_path / "page.html")["count"] is None
    text = Page(tmp_path / "page.html").text
    assert "No total" in text and f" {counts.sum()} " not in text
    with pytest.raises(geoppd.InputError, match="raw frames"):
        geoppd.audit.sample(results, tmp_path / "q.gpkg")
