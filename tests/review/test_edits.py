import geopandas
import numpy as np
import pandas
import pytest
import shapely
from affine import Affine
from reviewing import TRUTH, RefusedError, reviewing
from scipy.spatial import KDTree

import geoppd
from geoppd.review import views
from geoppd.vector.result import read_result


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def as_set(rows):
    return sorted((round(x, 2), round(y, 2), int(kind)) for x, y, kind in np.reshape(rows, (-1, 3)).tolist())


@pytest.mark.parametrize("seed", range(2))
def test_an_edit_changes_only_what_it_names_and_can_be_undone(result, page, seed):
    """Against a plain table of points, in a crowd where marks lie on their neighbours."""
    rng = np.random.default_rng(seed)
    crowd = np.add(
        np.tile(TRUTH[KDTree(TRUTH).query_ball_point(TRUTH, 40, return_length=True).argmax()], 2),
        [-40, -40, 40, 40],
    )
    with reviewing(result, page) as client:
        client.edit("class", name="chick")
        history = [as_set(client.places())]
        for _ in range(25):
            rows = client.shown()
            near = rows.index[rows["x"].between(*crowd[::2]) & rows["y"].between(*crowd[1::2])]
            chosen = rng.choice(near, 2, replace=False)
            ids, table = rows["id"][chosen].tolist(), rows[["x", "y", "class"]].astype(float)
            match rng.choice(["add", "move", "delete", "reclassify", "lasso"]):
                case "add":
                    place = (table.loc[chosen[0], ["x", "y"]] + rng.integers(1, 3, 2)).tolist()
                    state, table.loc[-1] = client.edit("add", image=0, points=[place]), [*place, 0]
                case "move":
                    dx, dy = rng.integers(-6, 7, 2).tolist()
                    state = client.edit("move", ids=ids, dx=dx, dy=dy)
                    table.loc[chosen, ["x", "y"]] += [dx, dy]
                case "delete":
                    state, table = client.edit("delete", ids=ids), table.drop(chosen)
                case "reclassify":
                    state, table.loc[chosen, "class"] = client.edit("reclassify", ids=ids, class_=1), 1
                case "lasso":
                    disc = shapely.Point(table.loc[chosen[0], ["x", "y"]]).buffer(7.1, quad_segs=3)
                    state = client.edit("lasso", image=0, polygon=disc.exterior.coords[:], action="delete")
                    table = table[~shapely.intersects_xy(disc, table["x"], table["y"])]
            history.append(as_set(client.places()))
            np.testing.assert_allclose(history[-1], as_set(table), atol=0.011)
            assert state["totals"]["by_class"] == {str(n): (table["class"] == n).sum() for n in (0, 1)}
        for _ in range(10):
            client.post("undo")

    with reviewing(result, page) as client:
        assert as_set(client.places()) == history[-11]
        for _ in range(10):
            client.post("redo")
        assert as_set(client.places()) == history[-1]
        for expected in history[-2::-1]:
            client.post("undo")
            assert as_set(client.places()) == expected


def test_a_second_tab_cannot_edit_what_the_first_has_changed(client):
    ids, before = [int(client.shown()["id"][0])], client.get("state")
    client.edit("move", ids=ids, dx=2, dy=0)
    with pytest.raises(RefusedError, match="has changed") as refusal:
        client.edit("delete", ids=ids)
    after = client.get("state", after=before["revision"])
    assert refusal.value.code == "stale" and after["objects_revision"] > before["objects_revision"]
    assert after["totals"]["total"] == before["totals"]["total"]


def test_an_edit_that_is_sent_again_is_made_once(client):
    edit = {"op": "add", "image": 0, "points": [[5, 5]]}
    for _ in range(2):
        state = client.ask("POST", "edit", json=edit, headers={"Idempotency-Key": "one"}).json()
    assert state["marks"] == 1


def test_the_threshold_filters_and_a_drag_is_one_step(client):
    every = client.shown()
    for value in (0.6, 0.7, 0.75):
        state = client.edit("threshold", value=value)
    assert 0 < state["totals"]["total"] == (every["confidence"] >= 0.75).sum() < len(every)
    state = client.post("undo")
    assert (state["totals"]["total"], state["undo"]) == (len(every), None)


def test_the_gallery_has_the_nearest_to_the_threshold(client):
    client.edit("threshold", value=0.7)
    gaps = (pandas.DataFrame(client.view()["objects"])["confidence"] - 0.7).abs()
    items, before = pandas.DataFrame(client.get("gallery", limit=20)["items"]), client.get("state")
    assert (items["confidence"] - 0.7).abs().max() == pytest.approx(gaps.nsmallest(20).max())
    state = client.edit("decide", accept=items["id"][:15].tolist(), reject=items["id"][15:].tolist())
    assert state["totals"]["total"] == before["totals"]["total"] - items["counted"].sum() + 15
    assert set(items["x"]).isdisjoint(item["x"] for item in client.get("gallery")["items"])


def test_far_out_the_view_is_a_density_of_what_counts(client, monkeypatch):
    state = client.edit("zone", image=0, kind="exclusion", polygon=corners(0, 0, 300, 512))
    kept = client.shown().query("outside == 0")
    monkeypatch.setattr(views, "MOST_OBJECTS", 100)
    density = client.view((-50, -50, 900, 900))["density"]
    edges = [np.arange(density[name] + 1) * density["cell"] for name in ("rows", "columns")]
    assert density["counts"] == np.histogram2d(kept["y"], kept["x"], edges)[0].ravel().tolist()
    assert sum(density["counts"]) == state["totals"]["total"]


def test_totals_by_zone_and_class_are_those_of_count(client, result, tmp_path):
    objects, record, _ = read_result(result)
    place = Affine(*record["image"]["transform"]).to_shapely()
    east = shapely.affinity.affine_transform(shapely.box(320, -20, 700, 400), place)
    zones = geopandas.GeoDataFrame({"Name": ["=Est ō"]}, geometry=[east], crs=objects.crs).to_crs(4326)
    zones.to_file(tmp_path / "east.shp")
    parts = [("files", (f"../{path.name}", path.read_bytes())) for path in tmp_path.glob("east.*")]
    client.ask("POST", "images/0/zones", files=parts)
    client.edit("zone", image=0, polygon=corners(0, 0, 320, 512), name="west")
    client.edit("zone", image=0, polygon=corners(250, 200, 400, 260), kind="exclusion")
    client.edit("class", name="chick")
    client.edit("lasso", image=0, polygon=corners(200, 0, 450, 300), action="reclassify", class_=1)
    totals = client.edit("add", image=0, points=[[5, 5], [300, 230]])["totals"]

    table = geoppd.count(client.download("gpkg")[0]).set_index(["zone", "class"])["count"]
    expected = {
        (zone["name"], name): zone["by_class"][kind]
        for zone in totals["zones"]
        for kind, name in (("0", "object"), ("1", "chick"))
    }
    assert table.to_dict() == expected and len(expected) == 4 and min(expected.values()) > 0
    assert totals["total"] + totals["outside"] == len(objects) + 2
    assert geoppd.count(result, zones=client.folder / "zones.gpkg")["zone"].tolist() == ["=Est ō", "west"]

    far = zones.set_geometry(zones.translate(1, 1)).to_json()
    for name, data, words in (("far.geojson", far, "Nothing in far.geojson"), ("z.gpkg", "?", "z.gpkg")):
        with pytest.raises(RefusedError, match=words):
            client.ask("POST", "images/0/zones", files={"files": (name, data)})


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"op": "add", "image": 0, "points": [[641, 5]]}, "off the image"),
        ({"op": "add", "image": 1, "points": [[5, 5]]}, "no image 1"),
        ({"op": "add", "image": 0, "points": [[5, 5]], "class": 9}, "class is no longer"),
        ({"op": "add", "image": 0, "points": [[1e300, 5]]}, "not as it should be"),
        ({"op": "delete", "ids": [7]}, "has changed"),
        ({"op": "delete", "ids": []}, "no object there"),
        ({"op": "zone", "image": 0, "polygon": [[0, 0], [1, 1], [2, 2]]}, "holds no ground"),
        ({"op": "class", "name": " OBJECT "}, "already"),
        ({"op": "class", "colour": "red;"}, "not as it should be"),
        ({"op": "remove_class", "id": 0}, "last class"),
        ({"op": "size", "width": 1, "length": 3, "unit": "px"}, "at least 2 px"),
        ({"op": "quadrat", "number": 1, "clicks": [], "done": True}, "not in the sample"),
        ({"op": "square", "id": 0, "verdict": "empty"}, "dealt with"),
        ({"op": "burn"}, "not as it should be"),
    ],
)
def test_a_bad_edit_is_refused_in_words_and_changes_nothing(client, edit, words):
    with pytest.raises(RefusedError, match=words):
        client.post("edit", **edit)
    assert client.get("state")["undo"] is None
