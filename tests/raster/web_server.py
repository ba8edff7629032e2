"""Serves one file by ranges on 127.0.0.1, and prints its port. It is a process since GDAL can hold the GIL.

The file's name says how the first request beyond its start goes wrong: busy, cut, stalled; or dead for all.
"""

import base64
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PASSWORD = "Basic " + base64.b64encode(b"ann:SECRET").decode()
failed = set()


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_error(405)  # A link that is signed for GET is good for nothing else.

    def do_GET(self):
        path, _, query = self.path.partition("?")
        if not path.endswith(".tif"):
            return self.send_error(404)
        if "SECRET" not in query and self.headers["Authorization"] != PASSWORD:
            return self.send_error(401)
        first, last = map(int, (self.headers["Range"] or "0-999999999").removeprefix("bytes=").split("-"))
        fault = Path(path).stem if first and (path not in failed or "dead" in path) else None
        if fault:
            failed.add(path)
        if fault in ("busy", "dead"):
            return self.send_error(503)
        body = CONTENT[first : last + 1]
        self.send_response(206 if self.headers["Range"] else 200)
        self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(CONTENT)}")
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", "1")
        self.end_headers()
        if fault == "stalled":
            time.sleep(3600)
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    CONTENT = Path(sys.argv[1]).read_bytes()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
