"""A site that is called over HTTP and timed."""

import gc
import json
import statistics
import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

from django.core.wsgi import get_wsgi_application
from django.test import Client

from benchmarks import direct
from benchmarks.requests import Request
from handrail import tokens

SECONDS = 0.5
"""A work gets no further round once it has taken this long."""
LONG_MILLISECONDS = 2000
"""A work that takes longer runs only once. Filling caches is then a small part of it."""


class Work(NamedTuple):
    """``run(prepare())``, of which only ``run`` is measured."""

    run: Callable
    prepare: Callable = lambda: None


def message(name, arguments):
    envelope = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    method, params = ("tools/call", {"name": name, "arguments": arguments}) if name else ("tools/list", {})
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": envelope}}


def outputs_of(reply):
    result = json.loads(reply).get("result")
    if result is None or result.get("isError"):
        raise RuntimeError(reply[:1000])
    return result.get("structuredContent", result)


class TimedSite:
    def __init__(self, user, quick):
        self.user, self.quick = user, quick
        self.token, self.application, self.browser = tokens.issue(user)[1], get_wsgi_application(), Client()
        self.browser.force_login(user)

    def size(self, full):
        return max(1, full // 100) if self.quick else full

    def call(self, name=None, /, **arguments):
        """Call a tool over HTTP, in process and through the middleware. Without a name, list the tools."""
        body = message(name, arguments)
        headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": body["method"], "mcp-name": name or ""}
        return outputs_of(self.post(json.dumps(body).encode(), headers))

    def post(self, body, headers):
        # Not by Django's test client, which keeps a little memory for each request.
        headers = headers | {"host": "testserver", "authorization": f"Bearer {self.token}"}
        headers |= {"content-type": "application/json", "content-length": str(len(body))}
        return direct.send_wsgi(self.application, [direct.environ(Request(0, headers, body))])[0]

    def page(self, address, data=None, *, status=200):
        """Get a page as the signed-in user, or post ``data`` to it."""
        response = self.browser.get(address) if data is None else self.browser.post(address, data)
        if response.status_code != status:
            raise RuntimeError(f"{address} answered {response.status_code}.")
        return response

    def milliseconds(self, run, prepare=lambda: None, *, rounds=5, seconds=SECONDS):
        """Return the median time of ``run(prepare())``. The first run fills caches, and counts only if it is alone."""
        readings, end = [], time.perf_counter() + seconds
        for _ in range(1 if self.quick else rounds + 1):
            given = prepare()
            gc.collect()
            began = time.perf_counter()
            run(given)
            readings.append((time.perf_counter() - began) * 1000)
            if time.perf_counter() > end and (len(readings) > 1 or readings[0] > LONG_MILLISECONDS):
                break
        return statistics.median(readings[1:] or readings)

    def growth(self, works):
        """Yield a table of each work's time and peak memory, at its size and at ten times that."""
        yield ["Work", "ms", "ms at 10x", "Ratio", "Peak MB", "MB at 10x", "Ratio"]
        for name, make, size in works:
            times, peaks, sizes = [], [], (self.size(size), self.size(size) * 10)
            for each in sizes:
                work = make(self, each)
                times.append(self.milliseconds(*work))
                peaks.append(_peak_megabytes(work))
            figures = (f"{figure:,.1f}" for small, large in (times, peaks) for figure in (small, large, large / small))
            yield [name.format("{:,} and {:,}".format(*sizes)), *figures]


def _peak_megabytes(work):
    given = work.prepare()
    tracemalloc.start()
    work.run(given)
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size / 1e6
