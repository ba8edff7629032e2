"""Start-up, masked ground, and memory as the image grows.

    python benchmarks/scale.py SURVEYS SCRATCH [--parts start masked memory]

SCRATCH is shared with speed.py. Nothing else should be running.
"""

import argparse
import tempfile
from pathlib import Path

from mosaics import PACKED, REAL_SIDE, SIMULATED_SIDE, real_mosaic, repeated, simulated_mosaic
from timing import GEOPPD, detect, keep_bytecode, print_header, print_row, timed

SAMPLE = Path(__file__).parent.parent / "sample_data" / "colony.tif"


def start_up(output):
    print_header("Start-up", "Seconds")
    print_row("`--help`", f"{timed(GEOPPD, '--help', repeats=5).seconds:.2f}")
    with tempfile.TemporaryDirectory() as cache:
        environment = {"NUMBA_CACHE_DIR": cache}
        for name, repeats in (("sample colony, first run", 1), ("sample colony, warm", 3)):
            print_row(
                name,
                f"{detect(SAMPLE, (3, 8), output, repeats=repeats, environment=environment).seconds:.2f}",
            )


def report(name, image, size_px, pixels, output, *options):
    timing = detect(image, size_px, output, *options)
    print_row(
        name,
        f"{pixels / 1e6:,.0f}",
        f"{timing.summary['count']:,}",
        f"{timing.seconds:.1f}",
        f"{pixels / 1e6 / timing.seconds:.0f}",
        f"{timing.summary['seam_seconds'] / timing.seconds:.1%}",
        f"{timing.peak_mb:.0f}",
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("surveys", type=Path)
    parser.add_argument("scratch", type=Path)
    parts = ["start", "masked", "memory"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    scratch, output = arguments.scratch, arguments.scratch / "objects.gpkg"
    scratch.mkdir(parents=True, exist_ok=True)
    keep_bytecode(scratch / "bytecode")
    if "start" in arguments.parts:
        start_up(output)
    print_header("Image", "Mpx", "Objects", "Seconds", "Mpx/s", "Seam pass", "Peak MB")
    if "masked" in arguments.parts:
        for side, share in ((SIMULATED_SIDE, 1), (2 * SIMULATED_SIDE, 0.25)):
            mosaic = simulated_mosaic(scratch, side, object_px=15, cover=PACKED, imaged_share=share)
            report(mosaic.name, mosaic.path, mosaic.size_px, mosaic.pixels, output)
    if "memory" in arguments.parts:
        real = real_mosaic(arguments.surveys, scratch, REAL_SIDE)
        report("chinstrap", real.path, real.size_px, real.pixels, output)
        tenfold = repeated(real, 2, 5), real.size_px, 10 * real.pixels, output
        report("chinstrap, ten times (VRT)", *tenfold)
        report("the same, one worker", *tenfold, "--workers", 1)


if __name__ == "__main__":
    main()
