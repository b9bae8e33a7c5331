"""Real servers and other processes on the test database.

They see only what is committed, so a test that uses them needs ``django_db(transaction=True)``.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from django.conf import settings as current
from django.db import connections

ROOT = Path(__file__).resolve().parent.parent
WSGI = "django.core.wsgi:get_wsgi_application()"
ASGI = "django.core.asgi:get_asgi_application"


def environment(*, settings="tests.settings", urlconf=None, overrides=None):
    """Return the variables with which another process uses this test's databases and media.

    ``overrides`` holds settings with JSON values. A ``settings`` module of your own starts from tests.settings.
    """
    inherited = {
        "DATABASES": {alias: connections[alias].settings_dict for alias in connections},
        "MEDIA_ROOT": str(current.MEDIA_ROOT),
        **({"ROOT_URLCONF": urlconf} if urlconf else {}),
        **(overrides or {}),
    }
    return {
        **os.environ,
        "DJANGO_SETTINGS_MODULE": settings,
        "HANDRAIL_TEST_PARENT": json.dumps(inherited),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "src"), str(ROOT / "example")]),
    }


@dataclass(frozen=True)
class Site:
    url: str
    process: subprocess.Popen
    log: Path

    def output(self):
        """Return what the server has printed. Under gunicorn each request adds '<worker pid> METHOD PATH STATUS'."""
        return self.log.read_text()


@contextmanager
def serve(*, server="gunicorn", workers=1, threads=1, options=(), **site):
    """Run gunicorn (WSGI) or uvicorn (ASGI) on a free loopback port. ``site`` goes to ``environment``.

    with serve(workers=2, urlconf="tests.urls") as site:
        connect(site.url + "/mcp")
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.NamedTemporaryFile() as log:
        # The server inherits the socket, so nobody else can take the port before it starts.
        descriptor, port = listener.fileno(), listener.getsockname()[1]
        arguments = {
            "gunicorn": [
                *(WSGI, f"--bind=fd://{descriptor}", f"--threads={threads}", "--no-control-socket"),
                *("--access-logfile=-", "--access-logformat=%(p)s %(m)s %(U)s %(s)s"),
            ],
            "uvicorn": [ASGI, "--factory", f"--fd={descriptor}", "--lifespan=off"],
        }[server]
        process = subprocess.Popen(
            [sys.executable, "-m", server, f"--workers={workers}", *arguments, *options],
            env=environment(**site),
            stdout=log,
            stderr=log,
            pass_fds=[descriptor],
            start_new_session=True,
        )
        listener.close()
        running = Site(f"http://127.0.0.1:{port}", process, Path(log.name))
        try:
            wait_for(port, process)
            yield running
        finally:
            stop(process)
            print(running.output())  # pytest shows it when the test fails


def wait_for(port, process, seconds=60):
    """Return once the process answers HTTP on the loopback port."""
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        connection = HTTPConnection("127.0.0.1", port, timeout=seconds)
        try:
            connection.request("GET", "/ready")
            connection.getresponse().read()
        except OSError:
            time.sleep(0.05)
        else:
            return
        finally:
            connection.close()
    raise RuntimeError(f"The server on port {port} did not start (exit status {process.poll()}): see its output.")


def stop(process):
    """End a process that was started in a session of its own, and its workers with it."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
