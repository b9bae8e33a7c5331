"""Times Handrail and its peers on the same work, and prints Markdown. Every reply is checked."""

import argparse
import os
import platform
import statistics
import tempfile
from contextlib import ExitStack
from importlib.metadata import version

from benchmarks import bulk
from benchmarks.contenders import CONTENDERS
from benchmarks.databases import DATABASES, has_postgresql
from benchmarks.lane import Remote
from benchmarks.works import WORKS

LEADERS = {"handrail": "Handrail's", "floor": "The floor's"}


def arguments():
    parser = argparse.ArgumentParser(prog="make bench ARGS=...", description=__doc__)
    parser.add_argument("--work", nargs="+", choices=[*WORKS, *bulk.WORKS, "bulk"], default=[*WORKS, "bulk"])
    parser.add_argument("--rows", type=int, help="of each bulk work (default: 10,000; 1,000 on the custom admin)")
    parser.add_argument("--contender", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--database", nargs="+", choices=DATABASES, help="default: both, where PostgreSQL is installed")
    parser.add_argument("--measure", nargs="+", choices=["cpu", "http"], default=["cpu", "http"])
    parser.add_argument("--rounds", type=int, default=25, help="CPU readings, taken in turns (default: 25)")
    parser.add_argument("--seconds", type=float, default=5, help="the length of each measurement (default: 5)")
    parser.add_argument("--clients", type=int, default=8, help="HTTP connections (default: 8)")
    parser.add_argument("--workers", type=int, default=1, help="server processes (default: 1)")
    parser.add_argument("--quick", action="store_true", help="short CPU readings, on SQLite unless told otherwise")
    parser.add_argument("--profile", action="store_true", help="profile Handrail's side instead, and show its queries")
    options = parser.parse_args()
    options.rows = options.rows or (30 if options.quick else None)
    options.bulk = [work for work in bulk.WORKS if {work, "bulk"} & {*options.work}]
    options.work = [work for work in options.work if work in WORKS]
    if options.quick or options.profile:
        options.database = options.database or ["sqlite"]
    if options.quick:
        options.measure, options.rounds, options.seconds = ["cpu"], 5, 0.5
    if options.profile:
        options.contender = ["handrail"]
    if not options.database:
        options.database = list(DATABASES)
        if not has_postgresql():
            options.database.remove("postgresql")
            print("PostgreSQL is left out. Install Debian's, or set HANDRAIL_TEST_DATABASE to a server's URL.\n")
    return options


def measure(lanes, options):
    """Return each contender's figures, by column. For 'requests/s' more is better."""
    figures = {name: {} for name in lanes}
    if "cpu" in options.measure:
        length = options.seconds / options.rounds
        rounds = [{name: lane("cpu", length) for name, lane in lanes.items()} for _ in range(options.rounds)]
        for name in lanes:
            figures[name]["CPU µs"] = statistics.median(readings[name] for readings in rounds)
    if "http" in options.measure:
        for name, lane in lanes.items():
            rate, slow = lane("http", options.seconds, options.clients, options.workers)
            figures[name] |= {"requests/s": rate, "p99 ms": slow}
    return figures


def table(figures):
    """Return Markdown that ends with how many times better Handrail and the floor are than each column's best peer."""
    columns = list(next(iter(figures.values())))
    rows = [["", *columns], ["---", *["---:"] * len(columns)]]
    for name, row in figures.items():
        rows.append([name, *(f"{row[column]:,.{1 if column == 'p99 ms' else 0}f}" for column in columns)])
    peers = [row for name, row in figures.items() if name not in LEADERS]
    for name in filter(figures.__contains__, LEADERS) if peers else ():
        leads = (
            min((peer[column] / figures[name][column]) ** (-1 if column == "requests/s" else 1) for peer in peers)
            for column in columns
        )
        rows.append([f"**{LEADERS[name]} lead**", *(f"**{lead:.2f}x**" for lead in leads)])
    return "\n".join(
        "| " + " | ".join([row[0].ljust(19), *(cell.rjust(10) for cell in row[1:])]) + " |" for row in rows
    )


def run(database, options):
    with ExitStack() as stack:
        create = stack.enter_context(DATABASES[database]())
        started = {}
        for work in options.work:
            lanes = {}
            for name in (name for name in options.contender if work in CONTENDERS[name].works):
                if name not in started:
                    settings = create()  # first, so that the database outlives its process
                    started[name] = stack.enter_context(Remote())
                    started[name]("start", name, settings)
                lanes[name] = started[name]
                lanes[name]("begin", work)
            if lanes:
                print(f"\n### {WORKS[work].title} ({database})\n", flush=True)
                report(work, lanes, options)
        if options.bulk:
            bulk.report(options.bulk, database, create(), options)


def report(work, lanes, options):
    if options.profile:
        lanes["handrail"]("profile", options.seconds, f"{tempfile.gettempdir()}/handrail-{work}.prof")
    figures = None if options.profile else measure(lanes, options)
    for lane in lanes.values():
        lane("finish")
    if figures:
        print(table(figures), flush=True)


def main():
    options = arguments()
    packages = ["Django", *(CONTENDERS[name].distribution for name in options.contender)]
    packages += ["django-import-export"] if options.bulk else []
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    print(", ".join(f"{package} {version(package)}" for package in dict.fromkeys(packages)), flush=True)
    for database in options.database:
        run(database, options)


if __name__ == "__main__":
    main()
