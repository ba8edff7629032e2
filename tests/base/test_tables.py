"""Tables as people save them give the same numbers, or a message that names the cause."""

import pandas as pd
import pytest

from geoppd import InputError
from geoppd.base.tables import read_table, write_table


def read(tmp_path, content):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, needs=[("x", "y")])


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1.5,1200\n3,-4.25\n",
        "\ufeffx,y\r\n1.5,1200\r\n3,-4.25",
        "x,y\r1.5,1200\r3,-4.25\r",
        "X;Y\n1,5;1200\n3;-4,25\n",
        "sep=;\nx;y\n1.5;1200\n3;-4.25\n",
        "x;y\n1,5;1.200\n3;-4,25\n",
        "x;y\n1,5;1\u202f200\n3;\u22124,25\n",
        'x,y\n1.5,"1,200"\n3,-4.25\n',
        'x,y\n"1,5",1200\n3,"-4,25"\n',
        "x\ty\n1,5\t1200\n3\t-4,25\n",
        "x|y\n1.5|1.2E+03\n+3|-4.25\n",
        "x   y\n1.5 1200\n  3 -4.25\n",
        '"X (px)", Y [px] \n 1.5 , 1200\n3, "-4.25"\n',
        "Nests, 2024\nx and y are in pixels\n\nx,y\n1.5,1200\n\n,\n3,-4.25\n,\n",
        ",y,x,,\n0,1200,1.5,,\n1,-4.25,3,,\n",
        'x,y,note\n1.5,1200,"two\nlines"\n3,-4.25\n',
        "x,y\n1.5,1200,\nx,y\n3,-4.25,\n",
    ],
)
def test_same_numbers(tmp_path, content):
    assert read(tmp_path, content).numbers("x", "y").tolist() == [[1.5, 1200], [3, -4.25]]


@pytest.mark.parametrize("content", ["x,y\n1.234,5.678\n", "x;y\n1,234;5,678\n"])
def test_the_separator_settles_three_decimals(tmp_path, content):
    assert read(tmp_path, content).numbers("x", "y").tolist() == [[1.234, 5.678]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "It is empty"),
        ("1.5,2\n3,4\n", "no header with the columns x,y. It starts with '1.5,2'"),
        ("x,y\n1,2\n\n3,\n", "line 4: y is blank"),
        ("x,y\n1,2\nTotal,1\n", "line 3: x is 'Total'"),
        ("x,y\n1,nan\n", "line 2: y is 'nan'"),
        ("x,y\n1,1e999\n", "line 2: y is '1e999'"),
        ("x,y\n1,5,2,5\n", "line 2: 4 values under 2 titles"),
        ("x,y,\n1,5,2\n", "line 2: 3 values under 2 titles"),
        ("x;y\n1.234;567\n", "line 2: '1.234' could have a decimal mark or a thousands separator"),
        ('x,y\n"1,234",567\n', "line 2: '1,234' could have"),
        ("x;y\n1,5;2.5\n", "line 2: x is '1,5'"),
        ('x,y,note\n1,2,"open\n3,4,b\n5,6,c\n', "line 2: a quotation mark is not closed"),
        ("x,y,x\n1,2,3\n", "one column called 'x', and has 2"),
        ("x,y,site\n1,2,Île\n".encode("cp1252"), "not UTF-8"),
        ("x,y\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_cause_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content).numbers("x", "y")


def test_header_alone_is_an_empty_table(tmp_path):
    assert read(tmp_path, "x,y\n").numbers("x", "y").shape == (0, 2)


def test_spreadsheet_is_named_as_such(tmp_path):
    (tmp_path / "Results.xls").write_text("x\ty\n1\t2\n")  # As ImageJ saves text.
    assert len(read_table(tmp_path / "Results.xls", needs=[("x", "y")])) == 1
    (tmp_path / "labels.xlsx").write_bytes(b"PK\x03\x04\x14\x00\xb5\xff")
    with pytest.raises(InputError, match="is a spreadsheet"):
        read_table(tmp_path / "labels.xlsx", needs=[("x", "y")])


def test_text_stays_text_and_comes_back(tmp_path):
    sites = ["=HYPERLINK(A1)", "-2+3", "@x", 'Île, "nord"', "'tis"]
    path = tmp_path / "summary.csv"
    write_table(path, pd.DataFrame({"site": sites, "change": -3}))
    written = pd.read_csv(path)
    assert written["site"].tolist() == ["'=HYPERLINK(A1)", "'-2+3", "'@x", *sites[3:]]
    assert written["change"].tolist() == [-3] * 5
    assert read_table(path, needs=[("site",)]).text("site").tolist() == sites


@pytest.mark.parametrize("text", ["{}\n", "x,y\n{},1\n"])
def test_a_quoted_cell_shows_no_password_though_it_is_cut_short(tmp_path, text):
    with pytest.raises(InputError, match=r"example\.org") as raised:
        read(tmp_path, text.format(f"https://ann:{'secret' * 12}@example.org/a.tif")).numbers("x")
    assert "secret" not in str(raised.value)
