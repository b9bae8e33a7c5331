"""Loads a Wagtail page and changes one paragraph, with Handrail and with wagtail-mcp, and prints Markdown."""

import argparse
import json
import os
import subprocess
import sys
from importlib import import_module

import django

COLUMNS = {"calls": "Calls", "bytes": "Bytes", "ms": "CPU ms", "tools": "Tools", "listed": "Bytes of `tools/list`"}


def figures_of(name, options):
    """Measure a contender in a process of its own."""
    path = [options.peer] * (name == "wagtail-mcp") + os.environ.get("PYTHONPATH", "").split(os.pathsep)
    environment = {"CONTENDER": name, "PYTHONPATH": os.pathsep.join(filter(None, path))}
    environment["DJANGO_SETTINGS_MODULE"] = "benchmarks.wagtail.settings"
    command = [sys.executable, "-m", "benchmarks.wagtail", *sys.argv[1:]]
    return json.loads(subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wagtail", description=__doc__)
    parser.add_argument("peer", help="the folder that has requirements-wagtail-mcp.txt installed")
    parser.add_argument("--rounds", type=int, default=15, help="how often each does the job")
    options = parser.parse_args()
    if name := os.environ.get("CONTENDER"):
        django.setup()
        print(json.dumps(import_module("benchmarks.wagtail.job").measure(name, options.rounds)))
        return
    found = {name: figures_of(name, options) for name in ("Handrail", "wagtail-mcp")}
    print(f"| | {' | '.join(COLUMNS.values())} |\n|---|{'---:|' * len(COLUMNS)}")
    for name, figures in found.items():
        print(f"| {name} | {' | '.join(f'{figures[key]:,}' for key in COLUMNS)} |")
    share = found["Handrail"]["bytes"] / found["wagtail-mcp"]["bytes"]
    print(f"\nHandrail needs {share:.0%} of wagtail-mcp's bytes. The target is at most 50%.")
    sys.exit(share > 0.5)


if __name__ == "__main__":
    main()
