"""The page in headless Chromium, driven through its DevTools pipe."""

import json
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from reporting.pages import AWKWARD_NAMES

CHROMIUM = shutil.which("chromium")
pytestmark = [
    pytest.mark.needs("chromium"),
    pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes"),
]

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FACTS = """({
    title: document.title,
    cells: [...document.querySelectorAll("td")].map(cell => cell.textContent),
    scripts: document.scripts.length,
    pictures: document.images.length,
    broken: [...document.images].filter(image => !image.naturalWidth).length,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
})"""
PROBLEMS = ("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled")


class Browser:
    def __init__(self, process):
        self._process, self._unread, self._events, self._calls = process, b"", [], 0

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium stopped"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        self._events.append(json.loads(message))
        return self._events[-1]

    def send(self, method, session=None, **params):
        self._calls += 1
        call = {"id": self._calls, "method": method, "params": params} | (
            {"sessionId": session} if session else {}
        )
        self._process.stdin.write(json.dumps(call).encode() + b"\0")
        self._process.stdin.flush()

    def call(self, method, session=None, **params):
        self.send(method, session, **params)
        while (reply := self._receive()).get("id") != self._calls:
            pass
        return reply["result"]

    def visit(self, path, width=1000):
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable", session)
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", session, **screen)
        self._events.clear()
        self.call("Page.navigate", session, url=path.as_uri())
        while not any(event.get("method") == "Page.loadEventFired" for event in self._events):
            self._receive()
        facts = self.call("Runtime.evaluate", session, expression=FACTS, returnByValue=True)["result"][
            "value"
        ]
        events = [(e.get("method"), e.get("params")) for e in self._events if e.get("sessionId") == session]
        urls = [
            params["request"]["url"] for method, params in events if method == "Network.requestWillBeSent"
        ]
        return SimpleNamespace(
            **facts,
            problems=[event for event in events if event[0] in PROBLEMS],
            requests=[url for url in urls if url != path.as_uri() and not url.startswith("data:")],
        )


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    flags = [*FLAGS, f"--user-data-dir={tmp_path_factory.mktemp('profile')}"] + ["--no-sandbox"] * (
        os.geteuid() == 0
    )
    # The pipe is on descriptors 3 and 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(300, process.kill)
        watchdog.start()
        try:
            yield (opened := Browser(process))
            opened.send("Browser.close")
            process.wait()
        finally:
            watchdog.cancel()
            process.kill()


@pytest.mark.parametrize("width", [1000, 360])
def test_the_page_is_whole_quiet_and_offline(browser, audited, width):
    seen = browser.visit(audited.output, width)
    assert seen.problems == []
    assert seen.requests == []
    assert (seen.pictures, seen.broken) == (len(audited.page.pictures), 0)
    assert seen.overflow == 0
    assert seen.scripts == 0
    assert seen.title == audited.title
    assert set(AWKWARD_NAMES) <= set(seen.cells)


def test_those_checks_catch_an_error_a_request_and_a_script(browser, tmp_path):
    class Empty(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Empty) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/logo.png"
        page = tmp_path / "control.html"
        page.write_text(f"<img src='{url}' width=3000><script>console.error('wrong'); missing()</script>")
        try:
            seen = browser.visit(page)
        finally:
            server.shutdown()
    assert seen.requests == [url]
    assert {"Runtime.exceptionThrown", "Runtime.consoleAPICalled"} <= {method for method, _ in seen.problems}
    assert (seen.scripts, seen.broken) == (1, 1)
    assert seen.overflow > 0
