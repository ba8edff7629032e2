"""The whole `geoppd detect` command against decoding alone and three blob detectors, on the same cores and pixels.

    python benchmarks/speed.py SURVEYS SCRATCH [--model FILE] [--parts real simulated flamingos]

SCRATCH takes about 4 GB of mosaics, which are kept for the next run. Nothing else should be running.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import peers
import pyogrio
from mosaics import real_mosaic, simulated_mosaic
from timing import detect, print_header, print_row, quickest_in_turns, seconds, timed

import geoppd
from geoppd.results.matching import accuracy
from geoppd.simulation import Scene

REAL_SIDE, SIMULATED_SIDE = 20_480, 10_240
SPARSE, PACKED = 0.002, 0.2
SCENES = (
    {"object_px": 4, "cover": SPARSE},
    {"object_px": 4, "cover": PACKED},
    {"object_px": 15, "cover": SPARSE},
    {"object_px": 15, "cover": PACKED},
    {"object_px": 60, "cover": SPARSE},
    {"object_px": 60, "cover": PACKED},
    {"object_px": 15, "cover": PACKED, "striped": True},
    {"object_px": 15, "cover": PACKED, "multispectral": True},
)


def best_threshold(peer, mosaic):
    """A peer's threshold is tuned on the very labels that it is scored against."""
    grey, labels = peers.to_grey(mosaic.scene[:, :1024, :1024], mosaic.polarity), mosaic.labels
    labels = labels[(labels < 1024).all(axis=1)]

    def f1(threshold):
        found = peers.DETECTORS[peer](grey, *mosaic.size_px, threshold)
        return accuracy(found, labels, mosaic.match_px).f1 or 0

    return max((0.06, 0.09, 0.12, 0.15, 0.18, 0.22), key=f1)


def run_peer(peer, mosaic, scratch):
    threshold, output = 0 if peer == "decode" else best_threshold(peer, mosaic), scratch / "peer.npy"
    arguments = peer, mosaic.path, output, *mosaic.size_px, mosaic.polarity, threshold
    timing = timed(sys.executable, peers.__file__, *arguments)
    return timing.seconds, accuracy(np.load(output), mosaic.truth, mosaic.match_px).f1


def run_geoppd(mosaic, scratch, *options, repeats=1):
    output = scratch / "objects.gpkg"
    timing = detect(
        mosaic.path, None if "--model" in options else mosaic.size_px, output, *options, repeats=repeats
    )
    found = pyogrio.read_dataframe(output, columns=["x_px", "y_px"], read_geometry=False, use_arrow=True)
    return timing.seconds, accuracy(found.to_numpy(), mosaic.truth, mosaic.match_px).f1


def on_real_texture(mosaic, scratch, model, peer_names, rounds):
    print_header(f"Chinstrap, {mosaic.pixels / 1e6:.0f} Mpx", "Seconds", "Times decoding", "F1")
    quick = {
        "decoding alone": partial(run_peer, "decode", mosaic, scratch),
        "geoppd": partial(run_geoppd, mosaic, scratch),
        "geoppd, one worker": partial(run_geoppd, mosaic, scratch, "--workers", 1),
        "opencv_dog": partial(run_peer, "opencv_dog", mosaic, scratch),
    }
    slow = {"geoppd, contrast": partial(run_geoppd, mosaic, scratch, "--evidence", "contrast")}
    if model:
        slow["geoppd, trained model"] = partial(run_geoppd, mosaic, scratch, "--model", model)
    slow |= {peer: partial(run_peer, peer, mosaic, scratch) for peer in peer_names if peer not in quick}
    results = quickest_in_turns(quick, rounds=rounds) | quickest_in_turns(slow, rounds=1)
    for name, (taken, f1) in results.items():
        print_row(
            name, f"{taken:.2f}", f"{taken / results['decoding alone'][0]:.2f}", f"{f1:.3f}" if f1 else ""
        )


def on_simulated_scenes(real, scratch, peer_names):
    """The allowance is four times the real mosaic's time a pixel, and 10 microseconds an object."""
    per_pixel = run_geoppd(real, scratch, repeats=2)[0] / real.pixels
    title = f"{SIMULATED_SIDE**2 / 1e6:.0f} Mpx: seconds (F1)"
    print_header(title, "Objects", "Allowance", "geoppd", "decoding", *peer_names)
    for traits in SCENES:
        mosaic = simulated_mosaic(scratch, SIMULATED_SIDE, **traits)
        (taken, f1), objects = run_geoppd(mosaic, scratch, repeats=2), len(mosaic.truth)
        print_row(
            mosaic.name,
            f"{objects:,}",
            f"{4 * per_pixel * mosaic.pixels + 10e-6 * objects:.1f}",
            f"{taken:.1f} ({f1:.3f})",
            f"{run_peer('decode', mosaic, scratch)[0]:.1f}",
            *("{:.1f} ({:.3f})".format(*run_peer(peer, mosaic, scratch)) for peer in peer_names),
        )


def on_flamingos():
    """Warm calls from Python, on an array."""
    image, birds = Scene(width=1024, height=1024, count=10_800).arrays()
    options = {"resolution": "10cm", "size": ("30cm", "80cm"), "polarity": "bright"}
    grey = peers.to_grey(image, "bright")
    calls = {
        "geoppd": lambda: geoppd.detect(image[:3], **options)[["x_px", "y_px"]].to_numpy(),
        "geoppd, contrast": lambda: geoppd.detect(image[:3], evidence="contrast", **options)[
            ["x_px", "y_px"]
        ].to_numpy(),
        "blob_log": lambda: peers.blob_log(grey, 3, 8, 0.1),
    }
    print_header("10,800 flamingos, 1 Mpx", "Seconds", "F1")
    times = quickest_in_turns({name: partial(seconds, call) for name, call in calls.items()}, rounds=15)
    for name, call in calls.items():
        f1 = accuracy(call(), birds[:, :2], 3).f1
        print_row(name, f"{times[name]:.3f}", f"{f1:.4f}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("surveys", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--model", help="a model trained on the chinstrap set")
    parts = ["real", "simulated", "flamingos"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    names = list(reversed(peers.DETECTORS))
    parser.add_argument("--peers", nargs="*", choices=names, default=names)
    parser.add_argument("--rounds", type=int, default=5, help="of the quick commands on the real mosaic")
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    real = real_mosaic(arguments.surveys, arguments.scratch, REAL_SIDE)
    if "real" in arguments.parts:
        on_real_texture(real, arguments.scratch, arguments.model, arguments.peers, arguments.rounds)
    if "simulated" in arguments.parts:
        on_simulated_scenes(real, arguments.scratch, arguments.peers)
    if "flamingos" in arguments.parts:
        on_flamingos()


if __name__ == "__main__":
    main()
