import socket
import unicodedata

import pytest
from click.testing import CliRunner
from survey.colonies import FLAGS, OPTIONS, colony

import geoppd
from geoppd.base.errors import GeoppdWarning, InputError, SettingError
from geoppd.survey.folder import ResultFolder
from geoppd.survey.manifest import read_manifest
from geoppd.survey.plan import plan
from geoppd.survey.state import Journal
from geoppd_cli.main import main


def read(folder, text, encoding="utf-8"):
    (folder / "flights.csv").write_text(text, encoding=encoding)
    return read_manifest(folder / "flights.csv")


def dates(folder, *cells):
    rows = "".join(f"{n}.tif;{cell}\n" for n, cell in enumerate(cells))
    return [entry.date for entry in read(folder, "image;date\n" + rows)]


def test_as_excel_saves_it(tmp_path):
    image = colony(tmp_path / unicodedata.normalize("NFD", "Île") / "a.TIF")
    colony(tmp_path / "b.tif")
    read(
        tmp_path,
        "Flights 2024;;;\r\n\r\nImage ;Site;Date;Threshold;Size;Notes\r\n"
        ".\\Île\\A.tif;Île Amsterdam;31.01.2024;0,7;0,3m 0,8m;windy\r\n;;;\r\nb.tif;=Cape;;;\r\ngone.tif;x;;;\r\n",
        "utf-8-sig",
    )
    table = geoppd.batch(tmp_path / "flights.csv", tmp_path / "results", **OPTIONS | {"threshold": 0.6})
    assert table.status.tolist() == ["ok", "ok", "failed"]
    assert table.site.tolist() == ["Île Amsterdam", "=Cape", "x"]
    assert table.date.tolist() == ["2024-01-31", "", ""]
    assert table.threshold[:2].tolist() == [0.7, 0.6]
    assert table["count"][0] == len(geoppd.detect(image, **OPTIONS, threshold=0.7))
    assert "does not exist" in table.error[2]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "20240131", "2024-01-31 00:00:00", "2024-01-31T23:30:00-05:00", "45322"),
        *(
            "31/01/2024",
            "1/31/24",
            "31.1.2024",
            "31-01-2024 10:30",
            "31 Jan 2024",
            "January 31, 2024",
            "31-Jan-24",
        ),
        *("2024_01_31", "2024:01:31 10:30:00", "2024. 01. 31.", "2024.01.31 10.30", "Wed, 31st Jan. 2024"),
        *("Jan 31 2024 10:30 AM", "31. 01. 2024", "2024 01 31", "20240131T10:30"),
    ],
)
def test_date_spellings(tmp_path, cell):
    assert dates(tmp_path, cell) == ["2024-01-31"]


def test_one_clear_date_settles_the_column(tmp_path):
    assert dates(tmp_path, "01/02/2024", "13/02/2024", "2023", "") == ["2024-02-01", "2024-02-13", "2023", ""]
    assert dates(tmp_path, "01/02/2024", "02/13/2024") == ["2024-01-02", "2024-02-13"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024"], "line 2.*could be 2024-01-02 or 2024-02-01"),
        (["13/02/2024", "02/13/2024"], "line 3.*another order"),
        (["2024-02-30"], "line 2.*should be a date"),
        (["Jan-24"], "should be a date"),
        (["2024-13-01"], "should be a date"),
        (["01 02 2024"], "should be a date"),
        (["2023-2024"], "should be a date"),
        (["2023/24"], "should be a date"),
    ],
)
def test_unclear_dates_are_refused(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        dates(tmp_path, *cells)


def test_outputs_stay_in_the_results_wherever_the_images_are(tmp_path):
    entries = read(tmp_path, "file\n../x/cape/a.tif\n../x/rock/a.tif\nb.tif\n")
    assert [str(entry.mirror) for entry in entries] == ["cape/a.tif", "rock/a.tif", "b.tif"]
    entries = read(tmp_path, "file\nhttp://127.0.0.1/a/../../b.tif?key=1\nhttp://127.0.0.1/c.tif\n")
    assert [str(entry.mirror) for entry in entries] == ["a/b.tif", "c.tif"]


def test_mistakes_are_named(tmp_path):
    with pytest.raises(InputError, match="lines 2 and 3 both list"):
        read(tmp_path, "image\na.tif\n./a.tif\n")
    for rows in ("", "Total\n"):
        with pytest.raises(InputError, match="lists no images"):
            read(tmp_path, "image\n" + rows)
    with pytest.raises(InputError, match="line 2: image is blank"):
        read(tmp_path, "image,site\n,cape\n")
    with pytest.warns(GeoppdWarning, match="Did you mean threshold"):
        read(tmp_path, "image,treshold\na.tif,1\n")
    read(tmp_path, "image,polarity\na.tif,Dark\nb.tif,pale\n")
    with pytest.raises(SettingError, match="line 3: polarity 'pale'"):
        geoppd.batch(tmp_path / "flights.csv", tmp_path / "results", size=OPTIONS["size"])


def test_a_password_stays_out_of_the_tables_and_the_state(tmp_path, monkeypatch):
    monkeypatch.setattr("geoppd.survey.plan.stamp", lambda file: [1])
    entries = read(tmp_path, "file\nhttp://ann:secret@127.0.0.1/a.tif?key=secret\n")
    (task,) = plan(entries, OPTIONS, ResultFolder(tmp_path, Journal(tmp_path)), ".gpkg", overwrite=False)
    assert "secret" in task.entry.source
    assert [task.entry.image] == list(task.watched) == ["http://127.0.0.1/a.tif"]


@pytest.mark.parametrize("row", ["Total,,12", "TOTAL:,,12", ",Grand total,12", "Summe (2 Flüge),,12"])
def test_a_row_of_totals_is_no_image(tmp_path, row):
    entries = read(tmp_path, f"image,site,nests\ntotal.tif,Total Bay,5\nb.tif,cape,7\n{row}\n")
    assert [entry.image for entry in entries] == ["total.tif", "b.tif"]


@pytest.fixture
def refusing_host():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


@pytest.mark.parametrize(
    "text",
    [
        "image\n{url}\n",
        "image\n/vsicurl/{url}\nb.tif\nhttp://{host}/c/d.tif\n",
        "image\n{url}\n{url}\n",
        "image,model\nb.tif,{url}\n",
        "image,zones\nb.tif,{url}\n",
    ],
)
def test_no_message_or_file_shows_a_password_or_a_token(tmp_path, refusing_host, text, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
    url = f"http://ann:secret@{refusing_host}/a.tif?token=secret"
    (tmp_path / "flights.csv").write_text(text.format(url=url, host=refusing_host))
    results = tmp_path / "results"
    for archive, flags in (
        (tmp_path / "flights.csv", ["--dry-run"]),
        (tmp_path / "flights.csv", []),
        (url, []),
    ):
        outcome = CliRunner().invoke(main, ["batch", str(archive), "-o", str(results), *FLAGS, *flags])
        assert isinstance(outcome.exception, SystemExit | None)
        assert "a.tif" in outcome.output
        assert "secret" not in outcome.output
    for path in results.rglob("*"):
        assert "secret" not in path.name
        assert path.is_dir() or b"secret" not in path.read_bytes()
