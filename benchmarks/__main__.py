"""Run the benchmark suites, and print their tables as Markdown."""

import argparse
import importlib
import os
import platform
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks.data import RealData

SUITES = [
    "moments",
    "ica",
    "eeg",
    "overcomplete",
    "images",
    "denoising",
    "tables",
    "graphs",
    "density",
    "domains",
    "scale",
    "methods",
]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        help=f"any of {', '.join(SUITES)}, or SUITE.PART for one table (default: all)",
    )
    parser.add_argument("--data", type=Path, help="folder of the real data sets")
    args = parser.parse_args()
    if unknown := [
        name for name in args.suites if name.partition(".")[0] not in SUITES
    ]:
        parser.error(f"unknown suites: {', '.join(unknown)}")
    if args.data and not args.data.is_dir():
        parser.error(f"{args.data} is not a folder")

    blas = next(info for info in threadpool_info() if info["user_api"] == "blas")
    print(
        f"{os.cpu_count()} cores ({platform.machine()}), {blas['internal_api']} "
        f"{blas.get('architecture', '')} on {blas['num_threads']} threads, "
        f"Python {platform.python_version()}, NumPy {version('numpy')}, "
        f"scikit-learn {version('scikit-learn')}"
    )
    for name in args.suites or SUITES:
        suite, _, wanted = name.partition(".")
        for part in importlib.import_module(f"benchmarks.{suite}").PARTS:
            if wanted in ("", part.__name__):
                part(RealData(args.data))


if __name__ == "__main__":
    main()
