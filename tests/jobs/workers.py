"""Real workers of real task backends, on the test database."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager

from tests.servers import environment, stop

DATABASE_TASKS = {"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}}
DB_WORKER = ("db_worker", "--interval=0.05", "--no-startup-delay", "--no-reload")


@contextmanager
def started(*command, **options):
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **options)
        try:
            yield process
        finally:
            stop(process)
            log.seek(0)
            print(log.read())  # pytest shows it when the test fails


def worker(command=DB_WORKER, *, urlconf="tests.jobs.site", overrides=None):
    """Run a worker's management command. It sees only what is committed."""
    variables = environment(urlconf=urlconf, overrides={"TASKS": DATABASE_TASKS, **(overrides or {})})
    return started(sys.executable, "-m", "django", *command, env=variables)
