"""The process in which both sides of a bulk work take turns, each on freshly filled tables."""

import cProfile
import gc
import json
import os
import statistics
import tempfile
import time

import django
from django.db import connection

from benchmarks.lane import print_profile


class Lane:
    def start(self, database):
        os.environ.update(DJANGO_SETTINGS_MODULE="benchmarks.bulk.settings", BENCH_DATABASE=json.dumps(database))
        os.environ["BENCH_CONTENDER"] = "handrail"
        django.setup()
        from benchmarks.bulk import sides

        self.sides, self.shop = sides.SIDES, sides.Shop()

    def measure(self, work, rows, seconds):
        """Return each side's median CPU seconds, seconds by the clock and queries. Turns go on for ``seconds``."""
        for side in self.sides[work]:
            self._warm(work, side, rows)
        turns, end = [], time.perf_counter() + seconds
        while not turns or time.perf_counter() < end:
            turns.append([self._turn(side, rows) for side in self.sides[work]])
        return [list(map(statistics.median_low, zip(*own, strict=True))) for own in zip(*turns, strict=True)]

    def profile(self, work, rows):
        profiler, side = cProfile.Profile(), self.sides[work][0]
        self._warm(work, side, rows)
        self._turn(side, rows, profiler.runcall)
        print_profile(profiler, f"{tempfile.gettempdir()}/handrail-{work}.prof")

    def _warm(self, work, side, rows):
        """Import the code and fill its caches. The totals share one table, which takes long to fill."""
        self._turn(side, rows if work.startswith("bulk-total") else min(rows, 10))

    def _turn(self, side, rows, call=lambda run: run()):
        """A side is a generator: it prepares, yields what to time, is sent the result, and checks it."""
        steps, queries = side(self.shop, rows), []
        run = next(steps)

        def count(execute, *arguments):
            queries.append(None)
            return execute(*arguments)

        gc.collect()
        with connection.execute_wrapper(count):
            cpu, clock = time.process_time(), time.perf_counter()
            result = call(run)
            cpu, clock = time.process_time() - cpu, time.perf_counter() - clock
        try:
            steps.send(result)
        except StopIteration:
            return cpu, clock, len(queries)
        raise AssertionError("A side yields once.")
