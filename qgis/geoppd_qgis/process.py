"""A running geoppd command: its progress and messages, its output, and stopping it."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable

from qgis.core import QgsProcessingException, QgsProcessingFeedback, QgsProcessingUtils

from .installation import environment, find_command

_POLL_SECONDS = 0.05


class Process:
    """It writes to files, since a pipe that nobody reads would block a review that is left running."""

    def __init__(self, arguments: list[str], feedback: QgsProcessingFeedback) -> None:
        command = [str(find_command()), *arguments]
        feedback.pushCommandInfo(shlex.join(command))
        self._output = Path(QgsProcessingUtils.generateTempFilename("output.txt"))
        self._messages = self._output.with_name("messages.txt")
        self._bytes_read = 0
        self._error: list[str] = []
        try:
            with self._output.open("wb") as output, self._messages.open("wb") as messages:
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=messages,
                    env=environment(),
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except OSError as error:
            raise QgsProcessingException(f"Cannot start {command[0]}: {error.strerror}.") from error

    @property
    def output(self) -> str:
        return self._output.read_text(encoding="utf-8", errors="replace")

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def follow(self, feedback: QgsProcessingFeedback, until: Callable[[], bool] = lambda: False) -> None:
        """Pass its messages on until it ends. If it fails or is cancelled, raise."""
        while self.is_running and not until():
            self._relay(feedback)
            if feedback.isCanceled():
                self.stop()
                raise QgsProcessingException("Cancelled.")
            time.sleep(_POLL_SECONDS)
        self._relay(feedback)
        if status := self._process.returncode:
            raise QgsProcessingException(
                "\n".join(self._error) or f"geoppd stopped with status {status}. The log has its messages."
            )

    def _relay(self, feedback: QgsProcessingFeedback) -> None:
        with self._messages.open("rb") as file:
            file.seek(self._bytes_read)
            new = file.read()
        whole_lines = new[: new.rfind(b"\n") + 1]
        self._bytes_read += len(whole_lines)
        for line in whole_lines.decode(errors="replace").splitlines():
            kind, _, rest = line.partition(": ")
            if self._error or kind == "Error":
                self._error.append(line if self._error else rest)
            elif kind == "Progress":
                feedback.setProgress(float(rest.partition("%")[0]))
            elif kind == "Warning":
                feedback.pushWarning(rest)
            else:
                feedback.pushConsoleInfo(line)

    def stop(self, seconds_to_tidy_up: float = 3) -> None:
        """End it and every process that it started. Where it can be asked, it first clears its unfinished files."""
        if not self.is_running:
            return
        if sys.platform == "win32":
            taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
            subprocess.run(
                [str(taskkill), "/T", "/F", "/PID", str(self._process.pid)],
                capture_output=True,
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
        else:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self._process.pid, signal.SIGINT)
                self._process.wait(seconds_to_tidy_up)
            with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for an empty group.
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
