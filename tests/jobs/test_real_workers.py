"""Workers in other processes report, are cancelled and are killed while their transactions are open."""

import os
import shutil
import signal
from contextlib import contextmanager

import pytest

from blog.models import Tag
from tests.jobs.workers import DB_WORKER, started, worker
from tests.load.clients import eventually


def holding(agent, file, name, **options):
    """Start a job, and return it with its worker's id once it has written a row and reported."""
    job = agent.start("add_tag_slowly", name=name, file=str(file), **options)
    eventually(lambda: agent.status(job)["done"] and file.exists())
    return job, int(file.read_text())


def ended(agent, job):
    return eventually(lambda: (status := agent.status(job))["status"] not in ("queued", "working") and status)


@contextmanager
def database_worker(settings, tmp_path):
    with worker(DB_WORKER) as process:
        yield process


@contextmanager
def redis_worker(settings, tmp_path):
    socket = tmp_path / "r"
    own = {
        "TASKS": {"default": {"BACKEND": "django_tasks_rq.RQBackend", "QUEUES": ["default"]}},
        "RQ_QUEUES": {"default": {"UNIX_SOCKET_PATH": str(socket), "DB": 0}},
        "INSTALLED_APPS": [*settings.INSTALLED_APPS, "django_rq"],
    }
    settings.RQ_QUEUES, settings.TASKS = own["RQ_QUEUES"], own["TASKS"]
    with started(shutil.which("redis-server") or "redis-server", "--port", "0", "--unixsocket", socket, cwd=tmp_path):
        eventually(socket.exists)
        with worker(("rqworker", "--job-class", "django_tasks_rq.Job"), overrides=own) as process:
            yield process


@pytest.mark.parametrize("backend", [database_worker, pytest.param(redis_worker, marks=pytest.mark.broker)])
@pytest.mark.server
def test_a_worker_reports_stops_at_a_cancel_and_leaves_nothing_when_killed(
    agent, editor, client, settings, tmp_path, backend
):
    client.force_login(editor)
    with backend(settings, tmp_path) as process:
        job, _ = holding(agent, tmp_path / "cancelled", "cancelled")
        assert agent.status(job) == {"status": "working", "done": 1, "total": 4}
        assert '<progress max="100" value="25"' in client.get("/admin/handrail/job/").text
        agent.ok("job_cancel", job=job)
        assert ended(agent, job)["status"] == "cancelled"
        job, _ = holding(agent, tmp_path / "clicked", "clicked", quietly=True)
        client.post("/admin/handrail/job/", {"cancel": job})
        assert ended(agent, job)["status"] == "cancelled"

        # The one worker is free for this only if the cancelled job has stopped.
        job, _ = holding(agent, tmp_path / "kept", "kept")
        (tmp_path / "kept").unlink()
        assert ended(agent, job)["status"] == "completed"

        job, worker_id = holding(agent, tmp_path / "killed", "killed")
        assert os.getsid(worker_id) in (process.pid, worker_id)
        os.kill(worker_id, signal.SIGKILL)
        settings.HANDRAIL = {"JOB_SILENCE_SECONDS": 1}
        assert "worker stopped" in ended(agent, job)["error"]
    assert Tag.objects.get().name == "kept"
