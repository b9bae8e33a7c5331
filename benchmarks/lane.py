"""One contender on one database. It lives in a process of its own, which ``Remote`` drives."""

import cProfile
import json
import logging
import os
import pstats
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from multiprocessing import get_context

import django
from django.db import connection

from benchmarks import direct, loopback
from benchmarks.contenders import CONTENDERS
from benchmarks.requests import Requests
from benchmarks.works import WORKS, require

BATCH = 20
REFUSAL = re.compile(rb'(?i)^$|token|auth|permi|unknown tool|"tools": ?\[\]')
SERVED = re.compile(rb"Product \d|add_\d")


class Lane:
    def start(self, name, database):
        os.environ.update(
            DJANGO_SETTINGS_MODULE="benchmarks.settings", BENCH_CONTENDER=name, BENCH_DATABASE=json.dumps(database)
        )
        django.setup()
        from benchmarks.shop import site

        self.site, self.contender = site, CONTENDERS[name]
        users = site.create()
        self.module = self.contender.load()
        self.token, self.outsider = map(self.module.issue_token, users)

    def begin(self, work):
        """Set the work up, show that it refuses those whom it should, and warm it."""
        self.work, self.open = work, ExitStack()
        self.ready = self.open.enter_context(direct.connect(self.module.application(work), asgi=self.contender.asgi))
        self.site.reset()
        exchange = WORKS[work].exchange or self.module.EXCHANGES[work]
        if WORKS[work].authenticated:
            for token in (None, self.token[:-4] + "0000", self.outsider):
                self.expect_refusal(Requests(exchange, token))
        self.requests = Requests(exchange, self.token if WORKS[work].authenticated else None)
        self.cpu(0.1)

    def expect_refusal(self, requests):
        request = requests.take()
        logging.disable()
        [reply] = self.ready([request])()
        logging.disable(logging.NOTSET)
        require(REFUSAL.search(reply) and not SERVED.search(reply), reply)

    def cpu(self, seconds, run=lambda send: send()):
        """Return the process's CPU microseconds a request. Making the requests and checking the replies is left out."""
        spent = count = 0
        while spent < seconds:
            batch = [self.requests.take() for _ in range(BATCH)]
            send = self.ready(batch)
            started = time.process_time()
            replies = run(send)
            spent += time.process_time() - started
            count += BATCH
            for request, reply in zip(batch, replies, strict=True):
                self.requests.check(request, reply)
        return spent / count * 1e6

    def http(self, seconds, clients, workers):
        with loopback.serve(self.work, asgi=self.contender.asgi, workers=workers) as port:
            return loopback.load(port, self.requests, clients=clients, seconds=seconds)

    def profile(self, seconds, file):
        """Print one request's queries and where the time goes, and keep the whole profile in a file."""
        request = self.requests.take()
        connection.force_debug_cursor = True
        self.requests.check(request, *self.ready([request])())
        connection.force_debug_cursor = False
        print("The queries of one request:", *(query["sql"][:240] for query in connection.queries), sep="\n  ")

        profiler, before = cProfile.Profile(), self.requests.count
        self.cpu(seconds, profiler.runcall)
        print(f"\n{self.requests.count - before} requests")
        print_profile(profiler, file)

    def finish(self):
        self.open.close()
        expected = self.requests.count if WORKS[self.work].writes else 0
        found = self.site.updates()
        require(found == (expected, expected), f"After {expected} updates, the rows and the history hold {found}.")


def print_profile(profiler, file):
    print(f"The whole profile is kept in {file}.")
    profiler.dump_stats(file)
    stats = pstats.Stats(profiler)
    for function in list(stats.stats):
        stats.stats[(function[0].rpartition("site-packages/")[2], *function[1:])] = stats.stats.pop(function)
    stats.sort_stats("cumulative").print_stats(70).sort_stats("tottime").print_stats(25)
    sys.stdout.flush()


@cache
def _lane(module):
    return import_module(module).Lane()


def _call(module, method, *arguments):
    return getattr(_lane(module), method)(*arguments)


class Remote(ProcessPoolExecutor):
    """The ``Lane`` of a module, in a process of its own."""

    def __init__(self, module=__name__):
        super().__init__(max_workers=1, mp_context=get_context("spawn"))
        self.module = module

    def __call__(self, method, *arguments):
        return self.submit(_call, self.module, method, *arguments).result()
