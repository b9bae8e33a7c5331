"""Times Handrail on the newsroom and on Wagtail, and prints Markdown. Every call is checked to succeed."""

import argparse
import gc
import os
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import django

PARTS = ["features", "views", "growth", "upkeep", "wagtail"]
ROOT = Path(__file__).resolve().parents[2]


def report(part, quick):
    began, is_wagtail = time.perf_counter(), part == "wagtail"
    sys.path.append(str(ROOT / "example"))
    with tempfile.TemporaryDirectory() as folder:
        paths = [os.environ.get("PYTHONPATH"), str(ROOT), str(ROOT / "example")]
        os.environ |= {
            "DJANGO_SETTINGS_MODULE": f"{__package__}.{'wagtail_settings' if is_wagtail else 'settings'}",
            "WAGTAIL_DATA" if is_wagtail else "NEWSROOM_DATA": folder,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        }
        django.setup()
        site = import_module(f"{__package__}.{part if is_wagtail else 'site'}").Site(quick)
        site.call("entity_types")
        # Garbage is collected before each reading. Walking all that the imports made would take longer than most.
        gc.freeze()
        for table in import_module(f"{__package__}.{part}").tables(site):
            for number, row in enumerate(table):
                print(f"| {' | '.join(row)} |" + (f"\n|{' --- |' * len(row)}" if number == 0 else ""), flush=True)
            print()
    print(f"The part {part} took {time.perf_counter() - began:.0f} s.\n", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(prog="make scale ARGS=...", description=__doc__)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--quick", action="store_true", help="small sizes and one reading, to check that it runs")
    parser.add_argument("--wagtail", metavar="PYTHON", default=sys.executable, help="a Python that has Wagtail")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    # A process for each, so that none starts with another's rows and memory.
    for part in options.part:
        if options.here:
            report(part, options.quick)
        else:
            python = options.wagtail if part == "wagtail" else sys.executable
            subprocess.run(
                [python, "-m", __package__, "--here", "--part", part, *["--quick"] * options.quick], check=True
            )


if __name__ == "__main__":
    main()
