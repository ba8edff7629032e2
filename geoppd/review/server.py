"""Starting and stopping a review."""

import os
import secrets
import signal
import socket
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import FrameType

import uvicorn
from filelock import FileLock, Timeout

from geoppd.base.destination import PathLike, reporting_failure
from geoppd.base.errors import GeoppdError, GeoppdWarning, SettingError
from geoppd.review import opening
from geoppd.review.app import Api, make_app
from geoppd.review.session import Session
from geoppd.review.work import OWN_FOLDER, Work

PAGE = Path(__file__).with_name("static")
_HOST = "127.0.0.1"
_ADDRESS = OWN_FOLDER / "address"
# The page shows sooner without these, and yet no edit should wait for them.
_LOADED_LATER, _LOAD_AFTER_S = ("scipy.spatial", "geoppd.zones.placement", "geoppd.detection.metadata"), 2.0


class AlreadyOpenError(GeoppdError):
    """Another process has this review open, at `address` if that is known."""

    def __init__(self, folder: Path) -> None:
        super().__init__(f"Another geoppd review is working in {folder}. Use its page, or stop it first.")
        self.address = None
        with suppress(OSError):
            self.address = (folder / _ADDRESS).read_text(encoding="ascii", errors="replace") or None


class Review(uvicorn.Server):
    """An open review. Its `address` takes requests from now on, and `serve_until_stopped` answers them."""

    def __init__(self, work: Work, listener: socket.socket, page: Path) -> None:
        token = secrets.token_urlsafe(24)
        self.session, self._listener = Session(work), listener
        self.api = Api(self.session)
        self.address = f"http://{_HOST}:{listener.getsockname()[1]}/{token}/"
        quiet = {"log_config": None, "access_log": False, "server_header": False, "proxy_headers": False}
        app = make_app(self.api, token, page)
        super().__init__(uvicorn.Config(app, ws="none", lifespan="off", timeout_graceful_shutdown=2, **quiet))  # type: ignore[arg-type]

    def serve_until_stopped(self) -> None:
        loading = threading.Timer(_LOAD_AFTER_S, lambda: [import_module(name) for name in _LOADED_LATER])
        loading.start()
        self.run([self._listener])
        loading.cancel()

    def stop(self) -> None:
        self.session.is_closing = self.should_exit = True

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own would raise the signal again, before the layers are written."""
        is_main = threading.current_thread() is threading.main_thread()
        with ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM) if is_main else ():
                stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
            yield

    def _on_signal(self, _: int, __: FrameType | None) -> None:
        self.stop()

    def save(self, say: Callable[[str], None]) -> None:
        """Write the layers, if they are behind the journal."""
        session = self.session
        session.quick.close()
        session.slow.close()
        if not self.api.saver.is_saved:
            say("Writing the layers. Your edits are safe, so Ctrl-C may skip this.")
            for text in session.wait_for(session.files, "Writing the layers", self.api.saver.save)[1]:
                say(f"Warning: {text}")

    def close(self) -> None:
        self.stop()
        self.session.close()
        self.api.atlas.close()
        self.api.handover.tidy()


def _check_page(page: Path) -> None:
    if not (page / "index.html").is_file():
        note = page / "not-built.txt"
        reason = f" {note.read_text(encoding='utf-8').strip()}" if note.is_file() else ""
        raise GeoppdError(
            f"geoppd was installed without its page.{reason} Install Node.js 26 or newer (https://nodejs.org), "
            "then install geoppd again while online."
        )


@contextmanager
def open_review(
    source: PathLike,
    *,
    output: PathLike | None = None,
    image: PathLike | None = None,
    port: int = 0,
    page: Path | None = None,
) -> Iterator[Review]:
    _check_page(page := page or PAGE)
    with ExitStack() as stack:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", GeoppdWarning)
            work, listener = _open(stack, opening.absolute(source), output, image, port)
        review = Review(work, listener, page)
        stack.callback(review.close)
        review.session.tell(
            "warning", [str(each.message) for each in caught if each.category is GeoppdWarning]
        )
        with suppress(OSError):  # Only a second `review` needs it, and only its owner may read it.
            stack.callback((note := work.folder / _ADDRESS).unlink, missing_ok=True)
            with open(note, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(review.address)
        yield review


def _open(
    stack: ExitStack, source: str, output: PathLike | None, image: PathLike | None, port: int
) -> tuple[Work, socket.socket]:
    folder = opening.review_holding(source) if output is None else None
    if folder is not None and (earlier := opening.source_of(folder)) is not None:
        source = opening.find_again(earlier, folder)
    folder = folder or opening.choose_folder(source, output)
    found = opening.images_for(source, None if image is None else opening.absolute(image), folder)
    with reporting_failure(folder):
        (folder / OWN_FOLDER).mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(folder / OWN_FOLDER / "lock", blocking=False))
        except Timeout:
            raise AlreadyOpenError(folder) from None
        (folder / _ADDRESS).unlink(missing_ok=True)
    try:
        listener = stack.enter_context(socket.create_server((_HOST, port)))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise SettingError(
            f"Cannot use port {port}: {reason}. Leave --port out, or choose another."
        ) from error
    # Without this, a reply in two parts waits 40 ms for the browser's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return opening.open_work(folder, source, found), listener
