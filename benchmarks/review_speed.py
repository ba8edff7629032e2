"""How quick the review page is on a large mosaic: ``python benchmarks/review_speed.py SURVEYS SCRATCH``.

Chromium, which is running already, works on the chinstrap mosaic, which has no overviews: first on the bare image, and
then on a result with a million made-up objects. Times are the browser's own, from real clicks and drags. Memory is the
peak of the server and its workers together, with shared pages counted once (PSS), without the browser. Linux only.

One start comes before, untimed, since the first after an install compiles the kernels.
It needs the built page, Playwright and psutil.
"""

import argparse
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from mosaics import real_mosaic
from msgspec.structs import replace
from timing import keep_bytecode, print_header, print_row

from geoppd.energy.candidates import new_candidates
from geoppd.raster import open_raster
from geoppd.results.columns import object_rows
from geoppd.vector.result import read_detections
from geoppd.vector.writer import LayerWriter

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from review.page.user import User, chromium, served

_SCREEN = 1440, 900
_SPACING_PX = 20.48
"""Of the made-up objects: a million on the whole mosaic, and fewer with a smaller --side."""
_UNTIL_DRAWN = """async hash => {
  const start = performance.now(), frame = () => new Promise(requestAnimationFrame);
  const map = document.querySelector("[role=application]"), before = map.dataset.box;
  location.hash = hash;
  while (map.dataset.box === before) await frame();
  do await frame(); while (map.ariaBusy === "true");
  return performance.now() - start;
}"""
_TIME_FRAMES = """() => {
  const own = window.frameTimes = [];
  const note = time => { own.push(time); if (own === window.frameTimes) requestAnimationFrame(note); };
  requestAnimationFrame(note);
}"""


def report(name, milliseconds):
    print_row(name, f"{np.median(milliseconds):.0f} ms", f"{np.max(milliseconds):.0f} ms", len(milliseconds))


def report_seconds(name, started):
    print_row(name, f"{time.perf_counter() - started:.1f} s", "", 1)


@contextmanager
def visited(browser, name, source, folder):
    started, peaks, is_done = time.perf_counter(), [0], threading.Event()

    def watch(process):
        while not is_done.wait(0.5):
            with suppress(psutil.Error):
                peaks.append(sum(each.memory_full_info().pss for each in (process, *process.children())))

    with served(source, folder) as server:
        threading.Thread(target=watch, args=[psutil.Process(server.pid)], daemon=True).start()
        user = User(browser, server.url, *_SCREEN)
        report_seconds(f"From the command to the page: {name}", started)
        yield user, started
        is_done.set()
        assert not user.problems and not user.ask("state")["notices"], (user.problems, user.ask("state"))
        user.page.close()
    print_row(f"Memory: {name}", "", f"{max(peaks) / 2**20:.0f} MB", "")


def until(user, is_ready):
    while not is_ready(state := user.ask("state")):
        assert all(notice["level"] != "error" for notice in state["notices"]), state["notices"]
        user.ask(f"state?after={state['revision']}")
    return state


def views(user, side, rng, scale=1.0, count=12):
    """From a jump to ground that has not been seen until its tiles and objects are drawn."""
    places = rng.uniform(0.1 * side, 0.9 * side, (count, 2))
    return [user.page.evaluate(_UNTIL_DRAWN, f"image=0&x={x}&y={y}&scale={scale}") for x, y in places]


def added(user, point):
    """From the request of a click's edit to its acknowledgement, by when it is on the disk and in the totals."""
    user.page.keyboard.down("Alt")
    with user.page.expect_request_finished(lambda request: request.url.endswith("api/edit")) as sent:
        user.click(*point)
    user.page.keyboard.up("Alt")
    assert sent.value.response().ok
    user.wait()
    return sent.value.timing["responseEnd"]


def edits(user, points, *, while_learning=False):
    times = []
    for point in points:
        user.look_at(*point, scale=0.5)
        milliseconds = added(user, point)
        if while_learning and all(job["kind"] != "learn" for job in user.ask("state")["jobs"]):
            break
        times.append(milliseconds)
    return times


def frames(user, side, scale):
    """The gaps between frames during drags, each of which ends by asking for the objects in the new view."""
    user.look_at(side / 2, side / 2, scale)
    user.page.evaluate(_TIME_FRAMES)
    for start, end in ((1000, 500), (1000, 500), (500, 1000), (500, 1000)):
        user.page.mouse.move(start, 450)
        user.page.mouse.down()
        user.page.mouse.move(end, 450, steps=30)
        user.page.mouse.up()
    return np.diff(user.page.evaluate("() => { const own = frameTimes; frameTimes = null; return own; }"))


def teach(user, points, name):
    user.go_to("Teach")
    report(f"An edit: {name}", edits(user, points[:12]))
    until(user, lambda state: state["model"] and not state["jobs"])
    assert user.page.request.post(f"{user.url}api/learn", data={}).ok
    report(f"An edit while it learns: {name}", edits(user, points[12:32], while_learning=True))
    until(user, lambda state: state["model"]["kind"] == "taught" and not state["jobs"])


def on_the_image(browser, mosaic, folder, rng):
    with visited(browser, "the image", mosaic.path, folder) as (user, started):
        report(
            "A view at full resolution, while the overview is made", views(user, mosaic.side, rng, count=3)
        )
        until(user, lambda state: state["overview"] is None)
        report_seconds("From the command to the whole overview", started)
        report("A view at full resolution", views(user, mosaic.side, rng))
        teach(user, rng.permutation(mosaic.labels), "the image")
        report("A view with detections on the fly", views(user, mosaic.side, rng))
        started = time.perf_counter()
        assert user.page.request.post(f"{user.url}api/count", data={}).ok
        total = until(user, lambda state: state["count"])["totals"]["total"]
        report_seconds(f"Counting {total:,} objects", started)
        until(user, lambda state: state["saved"])


def write_million(like, mosaic, path, rng):
    """A result with the record of a real one, and objects on a shaken lattice."""
    _, record, footprint = read_detections(like)
    across = round(mosaic.side / _SPACING_PX)
    y, x = (np.indices((across, across)) + rng.uniform(0.2, 0.8, (2, across, across))).reshape(
        2, -1
    ) * _SPACING_PX
    shapes = {"major": 7, "minor": 5, "angle": rng.uniform(0, np.pi, len(x)), "energy": -rng.random(len(x))}
    objects = new_candidates(len(x), x=x, y=y, **shapes)
    with (
        open_raster(mosaic.path) as raster,
        LayerWriter(path, crs=raster.grid.crs, geometry_type="Point") as writer,
    ):
        for start in range(0, len(x), 10**5):
            writer.write(object_rows(objects[start : start + 10**5], start + 1, (1, 1), raster.grid, "point"))
        writer.finish(replace(record, summary=replace(record.summary, count=len(x))), footprint)
    return len(x)


def on_a_million(browser, mosaic, result, count, folder, rng):
    name = f"{count:,} objects"
    with visited(browser, f"{name}, the first time", result, folder) as (user, _):
        assert until(user, lambda state: state["saved"] and not state["overview"])["totals"]["total"] == count
    with visited(browser, name, result, folder) as (user, _):
        user.go_to("Correct")
        report(f"A view at full resolution: {name}", views(user, mosaic.side, rng))
        for scale in (0.5, 2, 16):
            user.look_at(mosaic.side / 2, mosaic.side / 2, scale)
            objects = user.ask(f"images/0/objects?box={','.join(map(str, user.box()))}")["objects"]
            shown = "as density" if objects is None else f"{len(objects['id']):,} in view"
            report(f"A frame while panning: {name}, {shown}", frames(user, mosaic.side, scale))
        teach(user, rng.permutation(mosaic.labels), name)
        until(user, lambda state: state["saved"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("surveys", type=Path, metavar="SURVEYS")
    parser.add_argument("scratch", type=Path, metavar="SCRATCH", help="where the mosaic is, or is made")
    parser.add_argument("--side", type=int, default=20480, help="of the mosaic, in pixels")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    mosaic = real_mosaic(options.surveys, options.scratch, options.side)
    keep_bytecode(options.scratch / "bytecode")
    print_header("", "Median", "Most", "Times")
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch, chromium() as browser:
        with served(mosaic.path, Path(scratch, "warm")) as server:
            User(browser, server.url).page.close()
        on_the_image(browser, mosaic, folder := Path(scratch, "image"), rng)
        count = write_million(
            folder / f"{mosaic.path.stem}.gpkg", mosaic, result := Path(scratch, "million.gpkg"), rng
        )
        on_a_million(browser, mosaic, result, count, Path(scratch, "million"), rng)
