"""Serves a contender on loopback, and loads it for a fixed time over kept connections."""

import asyncio
import os
import socket
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

import django
import httptools
import uvloop

from benchmarks.contenders import CONTENDERS

PATIENCE = 60


def application():
    """The server's entry point."""
    django.setup()
    return CONTENDERS[os.environ["BENCH_CONTENDER"]].load().application(os.environ["BENCH_WORK"])


@contextmanager
def serve(work, *, asgi, workers):
    """Yield the port of uvicorn (uvloop, httptools), or of gunicorn with its worker that keeps connections."""
    # uvicorn takes an inherited socket for a Unix one, and would leave it with delayed sends.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        descriptor = listener.fileno()
        if asgi:
            command = ["uvicorn", f"{__name__}:application", "--factory", f"--fd={descriptor}", "--no-access-log"]
        else:
            command = ["gunicorn", f"{__name__}:application()", f"--bind=fd://{descriptor}", "--no-control-socket"]
            command += ["--worker-class=gthread", "--threads=1"]
        server = subprocess.Popen(
            [sys.executable, "-m", *command, f"--workers={workers}", "--log-level=warning"],
            env={**os.environ, "BENCH_WORK": work},
            pass_fds=[descriptor],
        )
        port = listener.getsockname()[1]
    try:
        yield port
    finally:
        server.terminate()
        server.wait()


def load(port, requests, *, clients, seconds):
    """Return requests a second and the 99th percentile in milliseconds. Each client waits for its reply."""

    async def run(seconds):
        deadline = time.perf_counter() + seconds
        async with asyncio.timeout(seconds + PATIENCE):
            each = await asyncio.gather(*(client(port, requests, deadline) for _ in range(clients)))
        return [latency for latencies in each for latency in latencies]

    uvloop.run(run(0))  # waits for the server to start
    uvloop.run(run(seconds / 5))
    started = time.perf_counter()
    latencies = uvloop.run(run(seconds))
    rate = len(latencies) / (time.perf_counter() - started)
    return rate, statistics.quantiles(latencies, n=100, method="inclusive")[-1] * 1000


class Reply:
    def __init__(self):
        self.parts, self.complete = [], False
        self.on_body = self.parts.append

    def on_message_complete(self):
        self.complete = True


async def client(port, requests, deadline):
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**20)
    latencies = []
    while len(latencies) < 2 or time.perf_counter() < deadline:
        request, reply = requests.take(), Reply()
        parser = httptools.HttpResponseParser(reply)
        head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        started = time.perf_counter()
        writer.write(f"POST /mcp HTTP/1.1\r\n{head}\r\n".encode() + request.body)
        while not reply.complete:
            if not (received := await reader.read(2**20)):
                raise ConnectionError("The server closed the connection before it had replied.")
            parser.feed_data(received)
        latencies.append(time.perf_counter() - started)
        requests.check(request, b"".join(reply.parts))
    writer.close()
    await writer.wait_closed()
    return latencies
