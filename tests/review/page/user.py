"""A person at the review page, who has only the mouse, the keys and what the page shows."""

import io
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 300_000
FLAGS = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        yield browser
        browser.close()


@contextmanager
def served(source, folder):
    """The process of `geoppd review`, with the address that it printed as `url`."""
    start = [sys.executable, "-c", "from geoppd_cli.main import main; main()"]
    command = [*start, "review", source, "-o", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url.startswith("http://127.0.0.1:")
            yield process
        finally:
            process.kill()


class User:
    """Points are in pixels of the image."""

    def __init__(self, browser, url, width=1280, height=720):
        self.page = page = browser.new_page(
            viewport={"width": width, "height": height}, reduced_motion="reduce"
        )
        self.url, self.problems = url, []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.problems.append(error.stack))
        page.on("console", self._note_violation)
        page.on("request", lambda request: request.url.startswith(url) or self.problems.append(request.url))
        self.map = page.get_by_role("application", name="Map")
        page.goto(url)
        self.wait()

    def _note_violation(self, message):
        if "Content Security Policy" in message.text:
            self.problems.append(message.text)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def heading(self, name):
        return self.page.get_by_role("heading", name=name)

    def status(self, name):
        return self.page.get_by_role("status", name=name, exact=True)

    def number(self, name):
        return int(self.status(name).inner_text().split()[0].replace(",", ""))

    def expect_total(self, total):
        expect(self.status("Total")).to_have_text(f"{total:,}")
        self.wait()

    def wait(self):
        """Until the edits are saved, and the map has all that it will show."""
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        expect(self.status("Saving")).to_have_text("Saved")
        expect(self.map).to_have_attribute("aria-busy", "false")

    def go_to(self, step):
        self.page.get_by_role("navigation").get_by_role("button", name=step).click()
        self.wait()

    def press(self, key):
        self.page.keyboard.press(key)
        self.wait()

    def look_at(self, x, y, scale=0.25, image=0):
        """`scale` is the image's pixels to one of the screen's."""
        self.page.evaluate("hash => location.hash = hash", f"image={image}&x={x}&y={y}&scale={scale}")
        self.wait()

    def box(self):
        return [float(side) for side in self.map.get_attribute("data-box").split(",")]

    def on_screen(self, x, y):
        (left, top, right, bottom), frame = self.box(), self.map.bounding_box()
        across, down = (x - left) / (right - left), (y - top) / (bottom - top)
        return frame["x"] + across * frame["width"], frame["y"] + down * frame["height"]

    def click(self, x, y, **options):
        self.page.mouse.click(*self.on_screen(x, y), **options)

    def drag(self, *points):
        start, *rest = [self.on_screen(*point) for point in points]
        self.page.mouse.move(*start)
        self.page.mouse.down()
        for place in rest:
            self.page.mouse.move(*place, steps=3)
        self.page.mouse.up()

    def download(self, button):
        with self.page.expect_download() as started:
            self.button(button).click()
        return started.value

    def ask(self, path):
        """The server's own answer, for what a person reads off the picture: where a frame or an ellipse is."""
        return self.page.request.get(f"{self.url}api/{path}").json()

    def objects_in(self, left, top, right, bottom, *, image=0, preview=False):
        """The objects that are drawn there."""
        query = f"box={left},{top},{right},{bottom}" + "&preview=1" * preview
        columns = self.ask(f"images/{image}/objects?{query}")["objects"]
        threshold = (self.ask("state")["threshold"] or {"value": 0})["value"]
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        inside = [row for row in rows if left <= row["x"] < right and top <= row["y"] < bottom]
        return [row for row in inside if row["status"] or row["confidence"] >= threshold]

    def picture(self):
        """The middle of the map as the screen shows it, clear of the controls."""
        frame = self.map.bounding_box()
        clip = {"x": frame["x"] + 180, "y": frame["y"] + 130, "width": 560, "height": 420}
        return np.array(Image.open(io.BytesIO(self.page.screenshot(clip=clip))).convert("RGB"), dtype=int)
