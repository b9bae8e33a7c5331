"""Times Handrail on the newsroom, and prints Markdown. Every call is checked to succeed."""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import django

PARTS = ["callers", "views", "growth", "upkeep"]


def report(part, quick):
    root = Path(__file__).resolve().parents[2]
    sys.path.append(str(root / "example"))
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {
            "DJANGO_SETTINGS_MODULE": "benchmarks.scale.settings",
            "NEWSROOM_DATA": folder,
            "PYTHONPATH": os.pathsep.join([str(root), str(root / "example")]),
        }
        django.setup()
        site = import_module("benchmarks.scale.site").Site(shrink=100 if quick else 1)
        header, *rows = import_module(f"benchmarks.scale.{part}").table(site)
        print("\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), end="\n\n")


def main():
    parser = argparse.ArgumentParser(prog="make scale ARGS=...", description=__doc__)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--quick", action="store_true", help="a hundredth of the sizes, to check that it runs")
    options = parser.parse_args()
    if len(options.part) == 1:
        report(options.part[0], options.quick)
        return
    # A process for each, so that none starts with another's rows and memory.
    for part in options.part:
        subprocess.run([sys.executable, "-m", __package__, "--part", part, *["--quick"] * options.quick], check=True)


if __name__ == "__main__":
    main()
