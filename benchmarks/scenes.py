"""`geoppd detect` against blob detectors on simulated objects of 4 to 60 pixels, sparse and packed.

    python benchmarks/scenes.py SCRATCH [--peers opencv_dog blob_dog blob_log]

SCRATCH is shared with speed.py. Nothing else should be running.
"""

import argparse
from pathlib import Path

import peers
from contest import Contest
from mosaics import PACKED, SIMULATED_SIDE, SPARSE, simulated_mosaic
from timing import print_header, print_row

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


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--peers", nargs="*", choices=list(peers.DETECTORS), default=["opencv_dog"])
    given = parser.parse_args()
    contest = Contest(given.scratch)
    title = f"{SIMULATED_SIDE**2 / 1e6:.0f} Mpx: seconds (F1)"
    print_header(title, "Objects", "geoppd", "decoding", *given.peers)
    for traits in SCENES:
        mosaic = simulated_mosaic(given.scratch, SIMULATED_SIDE, **traits)
        runs = contest.geoppd(mosaic), *(contest.peer(peer, mosaic) for peer in ("decode", *given.peers))
        cells = (f"{run.seconds:.1f}" + (f" ({run.f1:.3f})" if run.f1 else "") for run in runs)
        print_row(mosaic.name, f"{len(mosaic.truth):,}", *cells)


if __name__ == "__main__":
    main()
