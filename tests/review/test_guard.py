import socket
from urllib.parse import urlsplit

import pytest
from reviewing import reviewing

from geoppd import GeoppdError
from geoppd.review.app import MOST_BODY_BYTES
from geoppd.review.server import open_review

ADD = {"op": "add", "image": 0, "points": [[5, 5]]}


@pytest.fixture
def client(image, page):
    with reviewing(image, page) as client:
        yield client


def test_only_the_page_with_the_token_gets_in(client):
    address = urlsplit(client.address)
    root, token = f"http://{address.netloc}", address.path.strip("/")
    assert address.hostname == "127.0.0.1" and len(token) >= 32
    for start in ("", "/x", f"/{token[:-1]}", f"/{token}x", "/ā"):
        assert client.http.get(f"{root}{start}/api/state").status_code == 403
        assert client.http.post(f"{root}{start}/api/edit", json=ADD).status_code == 403
    # These are only headers: every request goes to the test's own server.
    for headers in (
        {"Host": f"elsewhere.test:{address.port}"},
        {"Host": "127.0.0.1.elsewhere.test"},
        {"Origin": "http://elsewhere.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        reply = client.http.post("api/edit", json=ADD, headers=headers)
        assert (reply.status_code, reply.json()["code"]) == (403, "refused") and token not in reply.text
    assert client.get("state")["marks"] == 0
    assert client.http.post("api/edit", json=ADD, headers={"Origin": root}).json()["marks"] == 1


def test_no_path_is_taken_from_a_request(client):
    reply = client.http.get("")
    assert "<title>" in reply.text and "default-src 'none'" in reply.headers["Content-Security-Policy"]
    for path in ("%2e%2e/colony.tif", "..%2fcolony.tif", "api/files/..%2fjournal.jsonl", "api/files/saved"):
        reply = client.http.get(path)
        assert reply.status_code in (404, 409) and reply.json()["error"]
    assert client.http.post("api/downloads/journal", json={}).status_code == 400


def test_a_bad_request_gets_words(client):
    for path in (
        "state?after=x",
        "images/0/objects",
        "images/0/objects?box=1,2,3",
        "images/0/objects?box=0,0,nan,1",
        "images/0/tiles/9/0/0",
        "images/0/tiles/0/2/0",
        "images/3/tiles/0/0/0",
        "images/0/crop?x=1&y=1&side=1e9",
        "audit/estimate",
    ):
        reply = client.http.get(f"api/{path}")
        assert (reply.status_code, reply.json()["code"]) == (400, "bad"), path
    for path, body in (
        ("edit", b"\xff"),
        ("edit", b"[" * 5000),
        ("count", b""),
        ("audit", b""),
        ("learn", b""),
    ):
        assert client.http.post(f"api/{path}", content=body).status_code == 400, path
    assert client.http.post("api/undo").status_code == 409
    assert client.http.post("api/edit", content=b" " * (MOST_BODY_BYTES + 1)).status_code == 413
    assert client.view((1e300, -1e300, -5, 5))["objects"]["id"] == []


def test_a_port_in_use_and_a_missing_page_say_what_to_do(image, page):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(GeoppdError, match="Leave --port out"),
        open_review(image, page=page, port=taken.getsockname()[1]),
    ):
        pass
    (page / "index.html").unlink()
    with pytest.raises(GeoppdError, match=r"Install Node\.js"), open_review(image, page=page):
        pass
