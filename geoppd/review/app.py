"""The routes. Each reads a request, calls one function, and answers. None takes a path from the request."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from geoppd.base.errors import GeoppdError, OutputError, SettingError
from geoppd.review import counting, edits, views
from geoppd.review.arranging import arrange
from geoppd.review.coaching import Coach
from geoppd.review.correcting import correct
from geoppd.review.errors import StaleError
from geoppd.review.guard import Guard
from geoppd.review.handover import Handover
from geoppd.review.jobs import in_words
from geoppd.review.journal import Entry
from geoppd.review.saving import Saver
from geoppd.review.session import Session
from geoppd.review.state import state_of
from geoppd.review.tiles import Atlas
from geoppd.review.uploads import load_zones

MOST_BODY_BYTES, MOST_UPLOAD_BYTES = 8 << 20, 64 << 20
_LONGEST_WAIT_S, _LOOK_EVERY_S = 20, 0.02
# Drawing more pictures at once than this would only slow an edit that comes meanwhile.
_PICTURES_AT_ONCE = 3
# Windows' own table of these is often wrong, and a browser runs no script of another type.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class _ViewQuery(msgspec.Struct):
    box: str
    preview: bool = False


class _CropQuery(msgspec.Struct):
    x: edits.Pixel
    y: edits.Pixel
    side: Annotated[float, Meta(ge=1, le=8192)]


class _Query(msgspec.Struct):
    after: int | None = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 48
    scanned: bool = False
    kind: Annotated[str, Meta(pattern="^(zone|exclusion)$")] = "zone"


class _Options(msgspec.Struct):
    images: edits.Ids | None = None
    quadrats: Annotated[int, Meta(ge=1, le=2000)] | None = None
    more: bool = False
    fields: dict[str, Annotated[str, Meta(max_length=2000)]] = {}


class Api:
    def __init__(self, session: Session) -> None:
        self.session, self.coach, self.saver = session, Coach(session), Saver(session)
        self.atlas = Atlas(
            session.work.own / "tiles", session.touch, lambda text: session.tell("error", [text])
        )
        self.handover = Handover(session, self.saver)
        self._drawing = asyncio.Semaphore(_PICTURES_AT_ONCE)
        session.follow_up()

    def routes(self) -> list[Route]:
        session = self.session
        return [
            Route("/state", self.state),
            Route("/images/{image:int}/tiles/{level:int}/{column:int}/{row:int}", self.tile),
            Route("/images/{image:int}/crop", self.crop),
            Route("/images/{image:int}/objects", self.objects),
            Route("/images/{image:int}/shapes", lambda r: self._read(views.shapes, r.path_params["image"])),
            Route("/gallery", lambda request: self._read(views.gallery, _query(request, _Query).limit)),
            Route("/audit", lambda _: self._read(views.quadrats)),
            Route("/audit/estimate", lambda r: _json(counting.estimate(session, _query(r, _Query).scanned))),
            Route("/handover", lambda _: self._read(lambda _: self.handover.describe())),
            Route("/files/{key}", self.file),
            Route(
                "/images/{image:int}/zones", self.upload, methods=["POST"], max_body_size=MOST_UPLOAD_BYTES
            ),
            _post("/downloads/{name}", self.download),
            self._change("/edit", edits.Edit, self._edit),
            self._change("/undo", _Options, lambda _: Entry(step="undo")),
            self._change("/redo", _Options, lambda _: Entry(step="redo")),
            self._change("/learn", _Options, lambda _: self.coach.learn_now()),
            self._change("/count", _Options, lambda body: counting.start_count(session, body.images)),
            self._change(
                "/audit", _Options, lambda body: counting.start_audit(session, body.quadrats, body.more)
            ),
            self._change("/jobs/{number:int}/cancel", _Options, lambda _, number: self._cancel(number)),
            self._change(
                "/notices/{number:int}/dismiss", _Options, lambda _, number: session.dismiss(number)
            ),
        ]

    def _state(self) -> Response:
        with self.session.lock:
            state = state_of(self.session)
            return _json(state | {"overview": self.atlas.overview, "saved": self.saver.is_saved})

    def _read(self, function: Callable[..., Any], *arguments: Any) -> Response:
        with self.session.lock:
            return _json(function(self.session, *arguments))

    def _change(self, path: str, body_type: Any, action: Callable[..., Entry | None]) -> Route:
        """Any entry that `action` gives is committed, once, however often the page sends it."""
        decode = msgspec.json.Decoder(body_type).decode

        def run(body: bytes, parameters: dict[str, Any], key: str | None) -> Response:
            asked = decode(body or b"{}")
            with self.session.lock:
                if key not in self.session.work.facts.requests and (entry := action(asked, **parameters)):
                    self.session.commit(msgspec.structs.replace(entry, request=key))
                return self._state()

        async def endpoint(request: Request) -> Response:
            key = request.headers.get("Idempotency-Key", "")[:64] or None
            return await run_in_threadpool(run, await request.body(), request.path_params, key)

        return _post(path, endpoint)

    def _edit(self, edit: Any) -> Entry:
        draft = correct if isinstance(edit, edits.ObjectEdit.__value__) else arrange
        return draft(self.session, edit)

    def _cancel(self, number: int) -> None:
        for job in self.session.jobs:
            if job.id == number and job.kind != "preview":
                job.lane.cancel(job)

    async def state(self, request: Request) -> Response:
        after, end = _query(request, _Query).after, time.monotonic() + _LONGEST_WAIT_S
        while after == self.session.revision and time.monotonic() < end and not self.session.is_closing:
            await asyncio.sleep(_LOOK_EVERY_S)
        return await run_in_threadpool(self._state)

    def objects(self, request: Request) -> Response:
        query = _query(request, _ViewQuery)
        box = msgspec.convert(query.box.split(","), tuple[float, float, float, float], strict=False)
        if not all(map(math.isfinite, box)):
            raise SettingError("The box must be four numbers.")
        return self._read(views.view, request.path_params["image"], box, query.preview)

    async def tile(self, request: Request) -> Response:
        number, level, column, row = request.path_params.values()
        image = self.session.sheet(number).image
        async with self._drawing:
            data, kind, is_finished = await run_in_threadpool(
                lambda: self.atlas.of(image).tile((level, column, row))
            )
        return _picture(data, kind) if is_finished else Response(data, media_type=kind)

    async def crop(self, request: Request) -> Response:
        image, query = self.session.sheet(request.path_params["image"]).image, _query(request, _CropQuery)
        async with self._drawing:
            data = await run_in_threadpool(
                lambda: self.atlas.of(image).crop(query.x, query.y, round(query.side))
            )
        return _picture(data, "image/png")

    async def upload(self, request: Request) -> Response:
        image, kind = request.path_params["image"], _query(request, _Query).kind
        async with request.form(max_files=16, max_fields=4) as form:
            files = [
                (each.filename or "", each.file)
                for each in form.getlist("files")
                if isinstance(each, UploadFile)
            ]
            await run_in_threadpool(load_zones, self.session, image, kind, files)
        return await run_in_threadpool(self._state)

    async def download(self, request: Request) -> Response:
        options = msgspec.json.decode(await request.body() or b"{}", type=_Options)
        return _json(await run_in_threadpool(self.handover.make, request.path_params["name"], options.fields))

    def file(self, request: Request) -> Response:
        path = self.handover.made(request.path_params["key"])
        return FileResponse(path, filename=path.name, media_type="application/octet-stream")


def make_app(api: Api, token: str, page: Path) -> ASGIApp:
    files = {f"/{path.relative_to(page).as_posix()}": path for path in page.rglob("*") if path.is_file()}
    static = [
        Route(
            name, partial(lambda path, _: FileResponse(path, media_type=_MEDIA_TYPES.get(path.suffix)), path)
        )
        for name, path in (files | {"/": page / "index.html"}).items()
    ]
    routes = [Mount(f"/{token}", routes=[Mount("/api", routes=api.routes()), *static])]
    expected = (GeoppdError, msgspec.DecodeError, UnicodeError, HTTPException, Exception)
    return Guard(Starlette(routes=routes, exception_handlers=dict.fromkeys(expected, _error)), token)


def _post(path: str, endpoint: Callable[[Request], Awaitable[Response]]) -> Route:
    return Route(path, endpoint, methods=["POST"], max_body_size=MOST_BODY_BYTES)


def _query[Query](request: Request, kind: type[Query]) -> Query:
    return msgspec.convert(dict(request.query_params), kind, strict=False)


def _json(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def _picture(data: bytes, kind: str) -> Response:
    return Response(data, media_type=kind, headers={"Cache-Control": "private, max-age=86400"})


async def _error(_: Request, error: Exception) -> Response:
    match error:
        case StaleError():
            status, code, text = 409, "stale", str(error)
        case OutputError():
            status, code, text = 507, "disk", str(error)
        case GeoppdError():
            status, code, text = 400, "bad", str(error)
        case msgspec.DecodeError() | UnicodeError():
            status, code, text = 400, "bad", f"That request is not as it should be: {error!s:.300}."
        case HTTPException():
            status, code, text = error.status_code, "bad", f"{error.detail}."
        case _:
            status, code, text = 500, "fault", in_words(error)
    return _json({"error": text, "code": code}, status)
