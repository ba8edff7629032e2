"""A person at the review's server, without the page."""

import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import numpy as np
import pandas

from geoppd.review.server import open_review

SAMPLES = Path(__file__).parent.parent / "sample_data"
TRUTH = pandas.read_csv(SAMPLES / "colony.csv")[["x", "y"]].to_numpy()
WHOLE = 0, 0, 640, 512


class RefusedError(Exception):
    def __init__(self, reply):
        self.status, self.code = reply.status_code, reply.json()["code"]
        super().__init__(reply.json()["error"])


class Client:
    def __init__(self, address):
        self.address = address
        self.http = httpx2.Client(base_url=address, timeout=300, trust_env=False)

    def ask(self, method, path, **options):
        reply = self.http.request(method, f"api/{path}", **options)
        if reply.status_code != 200:
            raise RefusedError(reply)
        return reply

    def get(self, path, **query):
        return self.ask("GET", path, params=query).json()

    def post(self, path, **body):
        return self.ask("POST", path, json=body).json()

    def edit(self, op, **body):
        return self.post("edit", op=op, **{name.rstrip("_"): value for name, value in body.items()})

    def wait(self, is_ready=lambda state: not state["jobs"]):
        state, end = self.get("state"), time.monotonic() + 300
        while not is_ready(state):
            assert time.monotonic() < end and not [n for n in state["notices"] if n["level"] == "error"], (
                state
            )
            state = self.get("state", after=state["revision"])
        return state

    def view(self, box=WHOLE, image=0, **query):
        while (view := self.get(f"images/{image}/objects", box=",".join(map(str, box)), **query))["pending"]:
            time.sleep(0.05)
        return view

    def shown(self, box=WHOLE, image=0, **query):
        """The objects that the page would draw."""
        rows = pandas.DataFrame(self.view(box, image, **query)["objects"])
        threshold = (self.get("state")["threshold"] or {"value": 0})["value"]
        return rows[rows["confidence"] >= threshold].sort_values(["y", "x"], ignore_index=True)

    def places(self, **options):
        return self.shown(**options)[["x", "y", "class"]].to_numpy().tolist()

    def download(self, name, **fields):
        (folder := self.folder.with_name("downloads")).mkdir(exist_ok=True)
        made = self.post(f"downloads/{name}", fields=fields)
        (path := folder / made["file"]).write_bytes(self.http.get(made["url"]).content)
        return path, made["warnings"]


def stub_page(folder):
    (page := folder / "page").mkdir(exist_ok=True)
    (page / "index.html").write_text("<title>Review</title>")
    return page


@contextmanager
def reviewing(source, page, **options):
    with open_review(source, page=page, **options) as review:
        (thread := threading.Thread(target=review.serve_until_stopped)).start()
        client = Client(review.address)
        client.review, client.folder = review, review.session.work.folder
        try:
            yield client
        finally:
            client.http.close()
            review.stop()
            thread.join()


def within(points, box):
    return points[np.all((points >= box[:2]) & (points < box[2:]), axis=1)]
