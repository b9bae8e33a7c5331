"""Empty databases, which last for one run."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict

SCRIPT = Path(__file__).resolve().parent.parent / ".ci" / "postgres"


@contextmanager
def sqlite():
    """Yield a function that returns a new database's settings."""
    options = {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL", "transaction_mode": "IMMEDIATE"}
    with tempfile.TemporaryDirectory(prefix="handrail-bench-") as folder:
        yield lambda: {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder}/{uuid.uuid4()}", "OPTIONS": options}


def has_postgresql():
    return bool(os.environ.get("HANDRAIL_TEST_DATABASE") or shutil.which("pg_ctlcluster"))


@contextmanager
def postgresql():
    """As ``sqlite``, on the server that HANDRAIL_TEST_DATABASE names, or else on a throwaway one."""
    with ExitStack() as stack:
        if not (url := os.environ.get("HANDRAIL_TEST_DATABASE")):
            url = subprocess.check_output([SCRIPT, "start"], text=True).strip().partition("=")[2]
            stack.callback(subprocess.run, [SCRIPT, "stop", conninfo_to_dict(url)["port"]], check=True)
        server = stack.enter_context(psycopg.connect(url, autocommit=True))
        address = {key: getattr(server.info, key.lower()) for key in ("HOST", "PORT", "USER", "PASSWORD")}

        def create():
            name = f"handrail_bench_{uuid.uuid4().hex}"
            server.execute(f"CREATE DATABASE {name}")
            stack.callback(server.execute, f"DROP DATABASE {name} WITH (FORCE)")
            return {"ENGINE": "django.db.backends.postgresql", "NAME": name, **address}

        yield create


DATABASES = {"sqlite": sqlite, "postgresql": postgresql}
