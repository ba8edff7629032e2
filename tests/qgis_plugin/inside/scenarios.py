"""Each function that takes `qgis` is a test, in a folder with cape.tif, truth.fgb and the result nests.gpkg."""

import json
import os
import socket
import sys
import time
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import qgis.utils as qgis_utils
from processing.tools.dataobjects import createContext
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsEditFormConfig,
    QgsGeometry,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingOutputLayerDefinition,
    QgsRectangle,
    QgsVectorLayerUtils,
)
from qgis.gui import QgsAttributeForm, QgsMapCanvas
from qgis.PyQt.QtCore import QObject, Qt, QUrl, pyqtSlot
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QLineEdit, QMainWindow
from session import Feedback

SIZE = {"WIDTH": "30cm", "LENGTH": "80cm"}
YELLOW, MAGENTA, GREEN = "#ffe600", "#ff00ff", "#00e678"

# Stands in for geoppd: it tells what it was given, starts a child, and neither will stop when asked.
STUBBORN = """
import json, os, signal, subprocess, sys, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
with open("given.json", "w") as file:
    json.dump({"arguments": sys.argv[1:], "environment": dict(os.environ), "ids": [os.getpid(), child.pid]}, file)
print("Progress: 42%", file=sys.stderr, flush=True)
time.sleep(300)
"""


def _opened(qgis, name="TEMPORARY_OUTPUT"):
    """An output with "Open output file after running algorithm" ticked."""
    return QgsProcessingOutputLayerDefinition(name, qgis.project)


def _selected(layer, expression):
    layer.selectByExpression(expression)
    return QgsProcessingFeatureSourceDefinition(layer.id(), selectedFeaturesOnly=True)


def _thirds(qgis):
    box = qgis.image.extent()
    edges = [box.xMinimum() + box.width() * n / 3 for n in range(4)]
    strips = [QgsRectangle(edges[n], box.yMinimum(), edges[n + 1], box.yMaximum()) for n in range(3)]
    shapes = list(map(QgsGeometry.fromRect, strips))
    return qgis.scratch("Polygon", shapes, "a/b: zones", note=list("abc"), plot=["west", "北", "east"])


def _within(shape, points):
    return sum(shape.contains(point) for point in points)


def _shapes(layer):
    return [feature.geometry() for feature in layer.getFeatures()]


def _is_alive(process):
    status = Path(f"/proc/{process}/stat")
    return status.exists() and status.read_text().rpartition(") ")[2][0] != "Z"


def the_command_is_found_kept_clean_and_cancelled(qgis):
    provider = QgsApplication.processingRegistry().providerById("geoppd")
    assert len(provider.algorithms()) == 8
    assert all(len(algorithm.shortHelpString()) > 100 for algorithm in provider.algorithms())
    qgis.use("")
    if not Path("/usr/local/bin/geoppd").exists():
        assert "pip install" in qgis.refusal("detect", IMAGE=qgis.image, **SIZE)
    qgis.use(Path.cwd())
    assert "is not a program" in qgis.refusal("detect", IMAGE=qgis.image, **SIZE)
    qgis.use("")

    command = Path.home() / ".local/bin/geoppd"
    command.parent.mkdir(parents=True)
    command.write_text(f"#!{sys.executable}{STUBBORN}")
    command.chmod(0o755)
    leaks = ["PYTHONHOME", "PYTHONPATH", "GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_LIB", "PROJ_DATA"]
    os.environ.update(dict.fromkeys(leaks, "/qgis"), GDAL_HTTP_TIMEOUT="9")
    feedback = Feedback()
    feedback.progressChanged.connect(feedback.cancel, Qt.ConnectionType.DirectConnection)
    more = '--site "$(touch x) Cape"'
    assert (
        qgis.attempt("detect", feedback, IMAGE=qgis.image, POLARITY=1, THRESHOLD=0.25, MORE=more, **SIZE)
        is None
    )

    given = json.loads(Path("given.json").read_text())
    assert feedback.shares[0] == 42
    assert given["arguments"][:6] == [
        "detect",
        qgis.image.source(),
        "--polarity",
        "dark",
        "--threshold",
        "0.25",
    ]
    assert given["arguments"][6:11] == ["--size", "30cm", "80cm", "--site", "$(touch x) Cape"]
    assert not set(leaks) & set(given["environment"]) and given["environment"]["GDAL_HTTP_TIMEOUT"] == "9"
    for _ in range(100):
        time.sleep(0.05 * any(map(_is_alive, given["ids"])))
    assert not any(map(_is_alive, given["ids"]))


def each_dialog_runs_with_its_defaults(qgis):
    interface = Mock()
    interface.mainWindow.return_value, interface.activeLayer.return_value = QMainWindow(), None
    interface.mapCanvas.return_value, interface.browserModel.return_value = QgsMapCanvas(), None
    for name, module in list(sys.modules.items()):
        if name.startswith(("processing", "qgis.utils")) and "iface" in vars(module):
            module.iface = interface
    from processing.gui.AlgorithmDialog import AlgorithmDialog

    qgis.open("nests.gpkg"), qgis.open("zones.gpkg")
    flags = {}
    for name in ("detect", "train", "count", "auditsample", "auditestimate", "report", "review"):
        algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"geoppd:{name}")
        dialog = AlgorithmDialog(algorithm, parent=interface.mainWindow())
        dialog.resize(900, 640)
        dialog.grab().save(f"{name}.png")
        algorithm = algorithm.create()
        algorithm.prepare(dialog.createProcessingParameters(), createContext(), Feedback())
        flags[name] = [word for word in algorithm.arguments(Feedback()) if word.startswith("-")]
    # What is left blank is left to geoppd.
    assert {name: each for name, each in flags.items() if each} == {
        "train": ["--image"],
        "review": ["--no-browser"],
    }


def objects_are_detected_in_selected_zones_and_styled(qgis):
    zones = _thirds(qgis)
    chosen = _selected(zones, "plot != 'east'")
    found = qgis.run(
        "detect", IMAGE=qgis.image, ZONES=chosen, ZONE_COLUMN="plot", OUTPUT=_opened(qgis), **SIZE
    )

    truth = {zone["plot"]: _within(zone.geometry(), qgis.truth) for zone in zones.selectedFeatures()}
    counts = {row["zone"]: row["count"] for row in qgis.loaded.pop("Counts by zone").getFeatures()}
    (objects,) = qgis.loaded.values()
    assert counts.keys() == truth.keys() and all(abs(counts[name] - truth[name]) <= 3 for name in truth)
    assert found["COUNT"] == objects.featureCount() == sum(counts.values())
    assert qgis.feedback.shares[-1] == 100
    assert qgis.render("objects", objects)[YELLOW] > 10 * found["COUNT"]

    assert "unit" in qgis.refusal("detect", IMAGE=qgis.image, WIDTH="30", LENGTH="80")
    assert "Give both" in qgis.refusal("detect", IMAGE=qgis.image, WIDTH="30cm")
    qgis.image.setCrs(QgsCoordinateReferenceSystem("EPSG:3857"))
    assert "another CRS" in qgis.refusal("detect", IMAGE=qgis.image, **SIZE)


def a_count_is_of_the_layer_as_it_is_seen(qgis):
    nests, zones = qgis.open("nests.gpkg|layername=objects"), _thirds(qgis)
    assert qgis.run("count", RESULT=nests)["COUNT"] == nests.featureCount()

    nests.setSubsetString("id > 20")
    qgis.add(nests, qgis.truth[:3])
    nests.deleteFeatures(list(range(30, 40)))
    qgis.run(
        "count", RESULT=nests, ZONES=zones, ZONE_COLUMN="plot", OUTPUT=str(Path("my counts.csv").absolute())
    )
    rows = list(qgis.loaded["Counts by zone"].getFeatures())
    assert {row["zone"]: row["count"] for row in rows} == {
        zone["plot"]: _within(zone.geometry(), _shapes(nests)) for zone in zones.getFeatures()
    }
    # Only the record tells the surveyed ground, so the copy had it.
    assert all(0.5 < row["share_imaged"] < 1 for row in rows)
    assert "filtered or selected" in qgis.feedback.warnings[0] and nests.isModified()


def quadrats_are_drawn_filled_in_and_reported(qgis):
    nests, path = qgis.open("nests.gpkg"), str(Path("my quadrats.gpkg").absolute())
    qgis.run("auditsample", RESULT=nests, QUADRATS=20, QUICK=True, OUTPUT=_opened(qgis, path))
    clicks, (quadrats,) = qgis.loaded.pop("clicks"), qgis.loaded.values()
    squares = list(quadrats.getFeatures())
    assert [QgsVectorLayerUtils.getFeatureDisplayString(quadrats, each) for each in squares[:2]] == ["1", "2"]
    assert clicks.editFormConfig().suppress() == QgsEditFormConfig.FeatureFormSuppress.SuppressOn
    blank = qgis.render("blank", quadrats)
    assert blank[MAGENTA] > 1000 and not blank[GREEN]

    quadrats.startEditing()
    truth = [_within(square.geometry(), qgis.truth) for square in squares]
    for square, count in zip(squares, truth):
        if square["quadrat"] > 15 and count:
            qgis.add(clicks, [point for point in qgis.truth if square.geometry().contains(point)])
            continue
        form = QgsAttributeForm(quadrats, square)
        form.show()
        # It opens in the count, and nothing else can be typed in.
        (box,) = (each for each in form.findChildren(QLineEdit) if each.isVisible() and not each.isReadOnly())
        form.activateWindow()
        QgsApplication.processEvents()
        assert form.focusWidget() is box
        box.selectAll()
        box.insert(str(count))
        assert form.save()
        form.grab().save("form.png")
        form.close()
    assert qgis.render("counted", clicks, quadrats)[GREEN] > 1000
    assert qgis.render("clicks", clicks)[MAGENTA] > 100

    unsaved = qgis.run("auditestimate", RESULT=nests, QUADRATS=quadrats)
    assert unsaved["LOW"] <= len(qgis.truth) <= unsaved["HIGH"] and not qgis.feedback.warnings
    (row,) = qgis.loaded["Corrected totals"].getFeatures()
    assert (row["total"], row["quadrats"]) == (unsaved["TOTAL"], 20)
    assert "unsaved edits" in qgis.refusal("auditsample", RESULT=nests, EXTEND=quadrats)

    assert quadrats.commitChanges() and clicks.commitChanges()
    quadrats.setSubsetString("quadrat < 12")
    page = Path(qgis.run("report", RESULT=nests, QUADRATS=quadrats)["OUTPUT"]).read_text("utf-8")
    assert f"{sum(truth)} objects were counted by hand in 20 quadrats" in " ".join(page.split())
    assert f"{unsaved['LOW']} to {unsaved['HIGH']}" in page


def a_model_is_trained_from_scratch_layers(qgis):
    zones, labels = _thirds(qgis), qgis.scratch("Point", qgis.truth)
    patches = _selected(zones, "plot = '北'")
    fit = qgis.run("train", LABELS=labels, IMAGE=qgis.image, PATCHES=patches, MORE="--steps 3", **SIZE)
    assert fit["LABELS"] == _within(zones.selectedFeatures()[0].geometry(), qgis.truth)
    assert any(0 < share < 100 for share in qgis.feedback.shares)

    path = str(Path("ellipses.shp").absolute())
    found = qgis.run("detect", IMAGE=qgis.image, MODEL=fit["OUTPUT"], GEOMETRY=1, OUTPUT=_opened(qgis, path))
    assert abs(found["COUNT"] - len(qgis.truth)) <= 10
    (ellipses,) = qgis.loaded.values()
    assert qgis.render("ellipses", ellipses)[YELLOW] > 10 * found["COUNT"]
    assert "learned as false" in qgis.refusal(
        "train", LABELS=_selected(ellipses, "id < 60"), IMAGE=qgis.image
    )


def nests_are_tracked_across_flights(qgis):
    nests = qgis.open("nests.gpkg")
    later = _shapes(nests)[20:]
    for point in later:
        point.translate(1.5, -1)
    flights = [nests, qgis.scratch("Point", later, "second")]
    found = qgis.run("track", FLIGHTS=flights, DATES="2026-01-05\n2026-01-19", OUTPUT=_opened(qgis))

    table, (sightings,) = qgis.loaded.pop("Nests by flight and zone"), qgis.loaded.values()
    assert sightings.featureCount() == nests.featureCount() + len(later) and table.featureCount() == 2
    assert len(sightings.uniqueValues(sightings.fields().indexOf("nest"))) == nests.featureCount()
    assert len(later) <= found["NESTS"] <= nests.featureCount()
    assert sightings.renderer().classAttribute() == "fate"
    colours = qgis.render("sightings", sightings)
    assert len(colours.keys() - qgis.render("image").keys()) > 10


def the_review_page_opens_once_and_stops_with_qgis(qgis):
    opened = []

    class Browser(QObject):
        @pyqtSlot(QUrl)
        def open(self, address):
            opened.append(address.toString())

    browser = Browser()
    QDesktopServices.setUrlHandler("http", browser, "open")
    address = qgis.run("review", INPUT=qgis.image)["ADDRESS"]
    with build_opener(ProxyHandler({})).open(f"{address}api/state") as reply:
        assert json.load(reply)["images"][0]["width"] == qgis.image.width()
    qgis.run("review", INPUT=qgis.image)
    assert opened == [address, address]
    assert "Save it" in qgis.refusal("review", INPUT=qgis.scratch("Point", qgis.truth))

    assert qgis_utils.unloadPlugin("geoppd_qgis")
    assert QgsApplication.processingRegistry().providerById("geoppd") is None
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", urlsplit(address).port)) != 0
