import errno
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import httpx2
import pytest
from reviewing import Client, RefusedError, reviewing

import geoppd
from geoppd import InputError
from geoppd.review.facts import Kind
from geoppd.review.journal import Entry, Journal
from geoppd.review.server import AlreadyOpenError, open_review
from geoppd.review.work import JOURNAL

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@contextmanager
def command(source, page):
    start = (
        "import pathlib, sys, geoppd.review.server as s, geoppd_cli.main as m; "
        "s.PAGE = pathlib.Path(sys.argv.pop(1)); m.main()"
    )
    words = [sys.executable, "-c", start, page, "review", source, "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        client = Client(process.stdout.readline().strip())
        try:
            yield process, client
        finally:
            client.http.close()
            process.kill()


def test_a_journal_cut_anywhere_opens_with_its_whole_lines(tmp_path):
    journal, ends = Journal(tmp_path / "whole"), []
    start = journal.size
    for number in range(3):
        journal.add(Entry("Add", [Kind(number, "kāhu\n\u2028", "#000000")]))
        ends.append(journal.size)
    for size in range(start, journal.size + 1, 7):
        (cut := tmp_path / "cut").write_bytes(journal.path.read_bytes()[:size])
        Journal(cut).add(Entry("Add", [Kind(9, "new", "#000000")]))
        assert list(Journal(cut)[Kind]) == [*range(sum(end <= size for end in ends)), 9]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"format_version":2}\n', "Upgrade geoppd"),
        ('{"format_version":1}\n{"pu\n{}\n', "Line 2"),
        ("", "Line 1"),
    ],
)
def test_a_newer_or_damaged_journal_is_refused_and_left(tmp_path, text, words):
    (path := tmp_path / "journal").write_text(text)
    with pytest.raises(InputError, match=words):
        Journal(path)
    assert path.read_text() == text


def test_every_acknowledged_edit_outlasts_a_kill(result, page):
    acknowledged = 0
    with command(result, page) as (process, client), suppress(httpx2.TransportError):
        while True:
            acknowledged = client.edit("add", image=0, points=[[acknowledged % 600, 1]])["marks"]
            if acknowledged == 20:
                threading.Timer(0.01, process.kill).start()
    with reviewing(result, page) as client:
        assert 20 <= acknowledged <= client.get("state")["marks"] <= acknowledged + 1


@posix_only
def test_stopping_writes_the_layers_and_a_second_command_finds_the_first(result, page, tmp_path):
    with command(result, page) as (process, client):
        total = client.edit("add", image=0, points=[[5, 5]])["totals"]["total"]
        with command(result, page) as (second, other):
            assert (other.address, second.wait()) == (client.address, 0)
        assert (tmp_path / "birds-review/.geoppd/review/address").stat().st_mode & 0o077 == 0
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert geoppd.count(tmp_path / "birds-review/birds.gpkg")["count"].sum() == total


def test_a_review_is_open_only_once(client, result, page):
    with pytest.raises(AlreadyOpenError), open_review(client.folder, page=page):
        pass
    assert client.edit("add", image=0, points=[[5, 5]])["marks"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_an_edit_that_does_not_fit_is_refused_whole(result, page, tmp_path):
    import resource

    journal, many = tmp_path / "birds-review" / JOURNAL, [[x, 1] for x in range(50)]
    with command(result, page) as (process, client):
        client.edit("add", image=0, points=[[5, 5]])
        limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (journal.stat().st_size + 500, limits[1]))
        with pytest.raises(RefusedError, match="Check that the disk has room") as refusal:
            client.edit("add", image=0, points=many)
        assert (refusal.value.code, client.get("state")["marks"]) == ("disk", 1)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
        client.edit("add", image=0, points=[[9, 9]])
    with reviewing(result, page) as client:
        assert client.get("state")["marks"] == 2


def test_an_edit_that_cannot_be_synced_is_not_made(result, page, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "")

    with reviewing(result, page) as client, monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(RefusedError, match="No space"):
            client.edit("add", image=0, points=[[5, 5]])
    with reviewing(result, page) as client:
        assert client.get("state")["marks"] == 0


def test_a_cancelled_count_leaves_the_last_one_and_can_be_run_again(client):
    before = client.shown()
    (job,) = client.post("count")["jobs"]
    client.wait(lambda state: state["jobs"][0]["progress"] is not None)
    state = client.post(f"jobs/{job['id']}/cancel")
    assert (state["jobs"], state["threshold"]["min"]) == ([], 0.5) and client.shown().equals(before)
    client.post("count")
    state = client.wait(lambda state: state["threshold"]["min"] == 0.25)
    assert state["totals"]["total"] == pytest.approx(len(before), abs=5) and not state["notices"]


FORMAT_1 = """\
{"format_version":1}
{"put":[{"type":"Source","id":0,"path":"/old/colony.tif","name":"colony"},\
{"type":"Kind","id":0,"name":"adult","colour":"#ffe600"}]}
{"put":[{"type":"Image","id":0,"name":"colony.tif","path":"/old/colony.tif","output":"colony.gpkg","width":640,\
"height":512,"transform":[0.1,0.0,630000.0,0.0,-0.1,4810000.0],"pixel_size":0.1,"crs_name":"UTM","stamp":"0","pixels":0}]}
{"label":"Add","put":[{"type":"Mark","id":0,"image":0,"x":5.0,"y":6.0,"status":"added"}],"request":"a"}
{"label":"Zone","put":[{"type":"Zone","id":0,"image":0,"name":"n","kind":"zone","polygons":[[[[0,0],[9,0],[0,9],[0,0]]]]},\
{"type":"Square","id":0,"image":0,"box":[0,0,9,9],"reason":"drawn","status":"checked"}]}
{"label":"Remove","drop":[["Mark",0]]}
{"step":"undo"}
"""


def test_a_journal_of_format_1_opens(image, page, tmp_path):
    (journal := tmp_path / "colony-review" / JOURNAL).parent.mkdir(parents=True)
    journal.write_text(FORMAT_1)
    with reviewing(image, page) as client:
        state, shapes = client.get("state"), client.get("images/0/shapes")
        assert (client.places(), state["undo"], state["redo"]) == ([[5, 6, 0]], "Zone", "Remove")
    assert (state["classes"][0]["name"], len(shapes["zones"]), len(shapes["squares"])) == ("adult", 1, 1)


def test_a_count_waits_for_a_lesson_that_came_after_it(client):
    lane, go, seen = client.review.session.slow, threading.Event(), []
    lane.add("busy", "", lambda _: go.wait())
    client.post("count")
    lesson = lane.add("learn", "", lambda _: seen.extend((job.kind, job.progress) for job in lane.jobs))
    go.set()
    lesson.outcome.result()
    assert seen == [("learn", None), ("count", None)]
