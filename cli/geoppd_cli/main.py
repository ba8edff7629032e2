"""The command group, and the one place where errors become messages."""

import atexit
import gc
import io
import logging
import os
import sys
import threading
import warnings
from importlib import import_module
from typing import Any

import click

from geoppd import GeoppdError, __version__
from geoppd.base.file_names import without_secrets
from geoppd.base.libraries import explaining_missing_runtime, library_versions

# Each names a module of this package that defines `command`. Those modules import the library inside their
# functions, which keeps `--help` quick.
COMMANDS = (
    "review",
    "detect",
    "batch",
    "count",
    "track",
    "audit",
    "report",
    "export",
    "simulate",
    "calibrate",
    "train",
    "suggest",
    "evaluate",
    "select",
    "info",
)


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Windows gives a pipe the local code page, in which a name such as Ōtago cannot be written.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"geoppd_cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings(), explaining_missing_runtime():
                warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
                return super().invoke(ctx)
        except GeoppdError as error:
            raise click.ClickException(str(error)) from error
        except click.UsageError as error:
            error.message = without_secrets(error.message)  # type: ignore[misc]
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            # The outputs are cleaned up by now, and Python would wait at exit for every tile in progress.
            if any(thread.name.startswith("geoppd") for thread in threading.enumerate()):
                os._exit(130)
            ctx.exit(130)


def _show_versions(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        for name, version in ({"geoppd": __version__} | library_versions()).items():
            click.echo(f"{name} {version}")
        ctx.exit()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="geoppd")
@click.option(
    "--show-versions",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_versions,
    help="Show the versions of the libraries in use and exit.",
)
@click.option("-v", "--verbose", count=True, help="Log more; repeat for debugging detail.")
def main(verbose: int) -> None:
    """Find and count small objects in drone and satellite orthophotos.

    \b
    Example:
      geoppd detect mosaic.tif -o nests.gpkg --size 25cm 45cm
    """
    # Collecting garbage among the libraries' own objects, as they load and at exit, would take half a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    logging.getLogger("geoppd").setLevel(logging.WARNING - 10 * min(verbose, 2))
