"""Timing whole commands, and printing tables."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

GEOPPD = Path(sys.executable).with_name("geoppd")


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    """Of the largest process."""
    stdout: str

    @property
    def summary(self):
        return json.loads(self.stdout)


def timed(*command, repeats=1, environment=None):
    """The quickest of some runs of a command. Linux only, for the peak memory."""
    return min(_run([str(part) for part in command], environment or {}) for _ in range(repeats))


def keep_bytecode(folder):
    """Let commands start from compiled modules, as after `pip install`, even where the environment has none."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("PYTHONPYCACHEPREFIX", str(folder.absolute()))


def _run(command, environment):
    # A child's peak memory starts from its parent's, so a small process stands in between.
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", launcher, *command], text=True, env=os.environ | environment
    )
    *stdout, figures = output.splitlines()
    return Timing(*map(float, figures.split()), "\n".join(stdout))


def detect(image, size_px, output, *options, **how):
    """The whole `geoppd detect` command, with nothing but a size unless `options` add more."""
    size = [] if size_px is None else ["--size", *(f"{length}px" for length in size_px)]
    return timed(GEOPPD, "detect", image, "-o", output, *size, "--json", "--overwrite", *options, **how)


def seconds(function, repeats=1):
    """The quickest of some calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def quickest_in_turns(measures, rounds):
    """The least result of each measure. They take turns, so that a slow spell of the machine hits all alike."""
    results = [{name: measure() for name, measure in measures.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in results) for name in measures}


def print_header(*names):
    print()
    print_row(*names)
    print("|" + "---|" * len(names))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
