"""Progress on stderr."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import click


@contextmanager
def progress_bar(
    label: str, *, quiet: bool = False, counted: str = "found"
) -> Iterator[Callable[[float, int], None]]:
    """A function to call with the share done and the count so far. It draws only on a terminal.

    With GEOPPD_PROGRESS=lines, it prints a line such as "Progress: 42%" for another program to read.
    """
    if quiet:
        yield lambda share, count: None
        return
    in_lines = os.environ.get("GEOPPD_PROGRESS") == "lines"
    if in_lines or not sys.stderr.isatty():
        say_once = cache(lambda message: click.echo(message, err=True))
        with _compiling_notice(say_once):
            yield lambda share, count: say_once(f"Progress: {share:.0%}") if in_lines else None
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[count]:,} " + counted),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        task = bar.add_task(label, total=1.0, count=0)
        with _compiling_notice(bar.console.print):
            yield lambda share, count: bar.update(task, completed=share, count=count)


@contextmanager
def progress_bar_on_demand(label: str, *, quiet: bool = False) -> Iterator[Callable[[float, int], None]]:
    """`progress_bar`, from the first call on. A command that finds nothing to do then never imports numba."""
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(progress_bar(label, quiet=quiet)))
        yield lambda share, count: bar()(share, count)


@contextmanager
def _compiling_notice(say: Callable[[str], None]) -> Iterator[None]:
    from numba.core import event

    class Notice(event.Listener):
        given = False

        def on_start(self, _: Any) -> None:
            if not self.given:
                self.given = True
                say("Compiling for this computer. It takes some seconds, on the first run only.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield
