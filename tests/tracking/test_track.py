import json

import geopandas
import numpy as np
import pandas
import pytest
import rasterio
import shapely
from affine import Affine
from click.testing import CliRunner
from matplotlib.figure import Figure
from revisits import ORIGIN, UTM, colony, layer

import geoppd
from geoppd import GeoppdWarning, InputError, OutputError, SettingError
from geoppd.tracking import nests, turnover
from geoppd_cli.main import main

XY = colony(240, np.random.default_rng(0))
DATES = ["2025-05-01", "2025-05-11", "2025-05-21"]
# Of the nests: 0-19 are lost after the first flight, 20-29 are missed in the second, 30-34 visit it, 35-49 come last.
ROWS = [np.r_[0:30, 50:240], np.r_[30:35, 50:240], np.r_[20:30, 35:240]]
SHIFTS = [(0, 0), (2, 1), (-1, 3)]


def flight(rows, shift=(0, 0), **columns):
    noise = np.random.default_rng(len(rows)).normal(0, 0.03, (len(rows), 2))
    return layer(XY[(np.asarray(rows, int) * 7) % 240] + shift + noise, id=rows, **columns)


def box(left, right, shift=(0, 0)):
    return shapely.box(*(ORIGIN + shift + (left, -50)), *(ORIGIN + shift + (right, 50)))


def areas(*shapes, **columns):
    return geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=UTM)


@pytest.fixture(scope="module")
def season():
    return [flight(rows, shift) for rows, shift in zip(ROWS, SHIFTS, strict=True)]


def is_right(tracks):
    return (
        tracks.groupby("nest")["id"].nunique().eq(1).all()
        and tracks["nest"].nunique() == tracks["id"].nunique()
    )


def test_each_point_has_a_row_and_each_nest_a_history(season):
    tracks = geoppd.track(season, dates=DATES)
    assert tracks["id"].tolist() == np.concatenate(ROWS).tolist()
    assert tracks.geometry.tolist() == pandas.concat(season).geometry.tolist()
    assert is_right(tracks)
    facts = tracks.drop_duplicates("id").set_index("id")[["first_date", "last_date", "sightings", "fate"]]
    assert facts.loc[[0, 20, 30, 35, 50]].to_numpy().tolist() == [
        [DATES[0], DATES[0], 1, "lost"],
        [DATES[0], DATES[2], 2, "active"],
        [DATES[1], DATES[1], 1, "lost"],
        [DATES[2], DATES[2], 1, "active"],
        [DATES[0], DATES[2], 3, "active"],
    ]
    table = turnover(tracks)
    assert table[["active", "missed", "new", "lost"]].to_numpy().tolist() == [
        [220, 0, 0, 0],
        [205, 10, 5, 20],
        [215, 0, 15, 5],
    ]
    assert table["survival"].tolist() == pytest.approx([1, 200 / 220, 200 / 220 * 200 / 205], abs=1e-5)
    assert table["daily_survival"][1] == pytest.approx((200 / 220) ** 0.1, abs=1e-5)
    places = nests(tracks).set_index("nest").loc[tracks["nest"]].get_coordinates().to_numpy()
    np.testing.assert_allclose(places - ORIGIN, XY[tracks["id"] * 7 % 240], atol=0.15)


def test_visitors_and_gaps(season):
    tracks = geoppd.track(season, min_sightings=2)
    assert set(tracks.loc[tracks["fate"] == "visitor", "id"]) == {*range(20), *range(30, 35)}
    assert turnover(tracks)[["lost", "visitors"]].sum().tolist() == [0, 25]
    assert geoppd.track(season, max_gap=0)["nest"].nunique() == 250


def test_ground_not_flown_is_neither_lost_nor_new():
    x, everything = XY[np.arange(240) * 7 % 240, 0], np.arange(240)
    edge = np.sort(x)[np.diff(np.sort(x))[100:140].argmax() + 100 :][:2].mean()
    west, east = np.flatnonzero(x < edge), int((x > edge).sum())
    flights = [flight(west, (3, 0)), flight(everything), flight(west, (-3, 1))]
    flown = [areas(box(-50, edge, (3, 0))), None, areas(box(-50, edge, (-3, 1)))]
    tracks = geoppd.track(flights, flown=flown)
    table = turnover(tracks)
    # A nest on the very edge can fall either way.
    assert table[["new", "lost"]].sum().max() <= 2
    assert table["first_flown"][1] == east - table["new"][1]
    assert table["not_flown"][2] == tracks.attrs["geoppd"]["fates"]["not flown"] == east - table["lost"][2]
    assert turnover(geoppd.track(flights))["lost"][2] == east


def test_zones_and_classes_add_up(season):
    flights = [
        each.assign(**{"class": np.where(each["id"] % 3, name, "gull")})
        for each, name in zip(season, ["Tern", "tern ", "TERN"], strict=True)
    ]
    zones = areas(box(-50, 0), box(0, 50), name=["west", "east"]).to_crs(4326)
    tracks = geoppd.track(flights, zones=zones)
    table = turnover(tracks)
    assert table[["zone", "class"]].drop_duplicates().to_numpy().tolist() == [
        ["west", "gull"],
        ["west", "Tern"],
        ["east", "gull"],
        ["east", "Tern"],
    ]
    assert table.groupby("flight")["active"].sum().tolist() == [220, 205, 215]
    x = XY[tracks["id"] * 7 % 240, 0]
    assert (tracks["nest_zone"] == np.where(x < 0, "west", "east"))[abs(x) > 0.1].all()
    assert set(geoppd.track(flights, classes="GULL")["id"] % 3) == {0}
    with pytest.raises(SettingError, match="No flight has the class 'auk'"):
        geoppd.track(flights, classes=["auk"])


@pytest.mark.parametrize("codes", [(4326, 2227, 3857), (2227, 3857, 4326), (3857, 4326, UTM)])
def test_any_crs_gives_the_same_links_in_metres(season, codes):
    tracks = geoppd.track(
        [each.to_crs(code) for each, code in zip(season, codes, strict=True)], radius="25cm"
    )
    assert is_right(tracks) and tracks.crs == codes[0]
    assert tracks.loc[tracks["flight"] == 2, ["shift_x", "shift_y"]].median().tolist() == pytest.approx(
        [2, 1], abs=0.03
    )


def test_across_180_degrees_and_with_no_crs(season):
    bare = [each.set_geometry(each.translate(*-ORIGIN)).set_crs(None, allow_override=True) for each in season]
    assert is_right(geoppd.track(bare, radius="0.3m"))
    assert is_right(
        geoppd.track([each.set_crs("+proj=sterea +lon_0=180 +lat_0=-78").to_crs(4326) for each in bare])
    )
    with pytest.raises(InputError, match="Assign the right CRS"):
        geoppd.track([season[0], bare[1]])


def test_own_columns_survive_clashes(season, tmp_path):
    first = season[0].assign(nest="a", Flight=7, own_nest=1.5, big=2**60 + 1).set_axis([5] * 220)
    second = season[1].rename(columns={"id": "ID"}).rename_geometry("geom").assign(geometry="round")
    tracks = geoppd.track([first, second], output=tmp_path / "out.gpkg")
    for rows in (tracks, geopandas.read_file(tmp_path / "out.gpkg")):
        assert is_right(rows)
        assert rows.loc[0, ["own_own_nest", "own_Flight", "own_nest", "flight"]].tolist() == ["a", 7, 1.5, 1]
        assert rows["own_geometry"].iloc[-1] == "round"
    assert tracks["big"][0] == 2**60 + 1
    assert "flight" not in second


@pytest.mark.parametrize("place", [0, 1, 2])
def test_an_empty_flight_is_one_in_which_nothing_was_seen(season, place):
    flights = [season[0], season[2]]
    flights.insert(place, geopandas.GeoDataFrame(geometry=[]))
    tracks = geoppd.track(flights)
    assert is_right(tracks) and tracks["id"].dtype == int
    assert turnover(tracks)["seen"][place] == 0


def test_dates_come_from_names_and_set_the_order(season, tmp_path):
    paths = [tmp_path / f"cape_{date.replace('-', '')}.geojson" for date in DATES]
    for each, path in zip(season, paths, strict=True):
        each.to_crs(4326).to_file(path)
    with pytest.warns(GeoppdWarning, match="put in order of date"):
        tracks = geoppd.track(paths[::-1])
    assert tracks["id"].tolist() == np.concatenate(ROWS).tolist()
    assert tracks["date"].unique().tolist() == DATES
    dated = [each.assign(Date=pandas.Timestamp(date)) for each, date in zip(season, DATES, strict=True)]
    assert geoppd.track(dated)["date"].unique().tolist() == DATES
    with pytest.raises(SettingError, match="not oldest first"):
        geoppd.track([paths[1], paths[0], season[2]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flights": "a.gpkg"}, "two or more"),
        ({"flights": [pandas.DataFrame()] * 2}, "not a layer"),
        ({"dates": "2025-05-01"}, "one for each"),
        ({"dates": ["1/2/2025"] * 3}, "could be"),
        ({"radius": 0.5}, "with a unit"),
        ({"radius": "5px"}, "no image"),
        ({"max_shift": "5km"}, "most that is searched"),
        ({"max_gap": -1}, "whole number"),
    ],
)
def test_bad_options_are_named(season, options, message):
    with pytest.raises(SettingError, match=message):
        geoppd.track(**{"flights": season} | options)


def test_results_bring_their_edits_dates_and_footprints(tmp_path):
    image = geoppd.simulate(
        tmp_path / "a.tif", width=300, height=300, count=250, collar=False, clutter=False
    )["image"]
    with rasterio.open(image) as whole:
        profile = whole.profile | {"width": 200, "transform": Affine.translation(2, 1) @ whole.transform}
        with rasterio.open(tmp_path / "b.tif", "w", **profile) as part:
            part.write(whole.read(window=((0, 300), (0, 200))))
    paths = [tmp_path / "a.gpkg", tmp_path / "b.csv"]
    found = [
        geoppd.detect(path.with_suffix(".tif"), size=("30cm", "80cm"), output=path, date=date)
        for path, date in zip(paths, DATES, strict=False)
    ]
    table = pandas.read_csv(paths[1])
    table.drop(table.index[table["x_px"].between(20, 180)][:12]).to_csv(paths[1], index=False)
    second = geoppd.track(paths, radius="3px").attrs["geoppd"]["flights"][1]
    assert second["date"] == DATES[1] and second["points"] == len(table) - 12
    assert 12 <= second["lost"] <= 16
    beyond = (found[0]["x_px"] > 200).sum()
    assert second["not_flown"] == pytest.approx(beyond, abs=2) and beyond > 20
    assert geoppd.track(found).attrs["geoppd"]["fates"]["not flown"] == second["not_flown"]


def test_the_command_writes_its_files_or_none(season, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, each in zip("abcx", [*season, layer(XY + 900)], strict=True):
        each.to_file(f"{name}.gpkg")
    before = set(tmp_path.iterdir())
    refused = CliRunner().invoke(main, "track a.gpkg x.gpkg -o n.gpkg")
    assert refused.exit_code == 1 and "x.gpkg does not match a.gpkg" in refused.stderr
    assert set(tmp_path.iterdir()) == before

    command = "track a.gpkg b.gpkg c.gpkg -o n.gpkg"
    assert "240 nests (active 215, lost 25)" in CliRunner().invoke(main, command).stdout
    assert "already exists" in CliRunner().invoke(main, command).stderr
    summary = json.loads(CliRunner().invoke(main, command + " --overwrite --json").stdout)
    assert {path.name for path in set(tmp_path.iterdir()) - before} == {"n.gpkg", "n.qml", *summary["files"]}
    assert is_right(geopandas.read_file("n.gpkg"))
    assert (
        pandas.read_csv("n.gpkg.zones.csv")["lost"].tolist()
        == turnover("n.gpkg")["lost"].tolist()
        == [0, 20, 5]
    )
    assert pandas.read_csv("n.gpkg.nests.csv")["sightings"].sum() == sum(map(len, ROWS))
    with pytest.raises(InputError, match="sightings of several flights"):
        geoppd.count("n.gpkg")
    with pytest.raises(InputError, match="does not hold tracks"):
        nests("a.gpkg")
    with pytest.raises(OutputError, match="is an input"):
        geoppd.track(["a.gpkg", "b.gpkg"], output="b.gpkg", overwrite=True)


def test_tracks_read_back_from_a_table(season, tmp_path):
    tracks = geoppd.track(season, dates=DATES, output=tmp_path / "n.csv")
    columns = ["nest", "first_date", "sightings", "fate", "ambiguous"]
    assert (
        nests(tmp_path / "n.csv")[columns].to_numpy().tolist() == nests(tracks)[columns].to_numpy().tolist()
    )


def test_the_command_takes_flights_with_no_points(season, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    season[0][:0].to_file("a.gpkg")
    assert (
        CliRunner()
        .invoke(main, "track a.gpkg a.gpkg -o n.gpkg", catch_exceptions=False)
        .stdout.startswith("0 nests")
    )


def test_the_plots_draw_the_tables(season):
    tracks = geoppd.track(season, dates=DATES, zones=areas(box(-50, 0), box(0, 50), name=["$w", "_e"]))
    bars, lines, dots, arrows = Figure().subplots(4)
    assert [bar.get_height() for bar in geoppd.plot.turnover(tracks, ax=bars).containers[-1]] == [0, -20, -5]
    assert geoppd.plot.survival(tracks, ax=lines).lines[0].get_xydata()[1] == pytest.approx(
        [10, 200 / 220], abs=1e-4
    )
    assert [len(each.get_offsets()) for each in geoppd.plot.fates(tracks, ax=dots).collections] == [215, 25]
    quiver = geoppd.plot.displacement(tracks, flight=2, ax=arrows).collections[-1]
    assert [quiver.U.mean(), quiver.V.mean()] == pytest.approx([2, 1], abs=0.03)
