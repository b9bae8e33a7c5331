"""Job workers are killed in the middle of imports, while clients repeat their calls with the same keys."""

import os
import signal
from contextlib import ExitStack

import pytest

from blog.models import Tag
from handrail.models import Edit, Job
from tests.jobs.workers import DATABASE_TASKS, worker
from tests.load.clients import Remote, eventually, serve_site, size

pytestmark = [pytest.mark.load, pytest.mark.django_db(transaction=True)]

LIMITS = {"JOB_ROWS": 10, "JOB_SILENCE_SECONDS": 3}
ROWS = 1000


def test_an_import_whose_worker_is_killed_saves_nothing_and_its_repeat_saves_once(token):
    site = {"urlconf": "tests.load.site", "overrides": {"TASKS": DATABASE_TASKS, "HANDRAIL": LIMITS}}
    with serve_site(workers=2, threads=4, limits=LIMITS, overrides={"TASKS": DATABASE_TASKS}) as served:
        remote, rounds = Remote(served, token), size(1, 4)

        def status_when(job, is_awaited):
            return eventually(lambda: is_awaited(status := remote.ok("job_status", job=job)) and status, 300)

        with ExitStack() as workers:
            process = workers.enter_context(worker(**site))
            for number in range(rounds):
                text = "name\n" + "".join(f"tag {number} {row}\n" for row in range(ROWS))
                call = {"type": "blog.tag", "text": text, "create": True, "idempotency_key": str(number)}
                job = remote.ok("entity_import", **call)["job"]
                # The first half of the progress is the rehearsal, and the second the real saves.
                status_when(job, lambda status, past=ROWS / 2 * (1 - number % 2): status["done"] > past)
                os.kill(process.pid, signal.SIGKILL)
                process = workers.enter_context(worker(**site))
                assert "worker stopped" in status_when(job, lambda status: status["status"] != "working")["error"]
                assert Tag.objects.count() == Edit.objects.count() == number * ROWS

                [again] = {remote.ok("entity_import", **call)["job"] for _ in range(2)}
                assert status_when(again, lambda status: "result" in status or "error" in status)["result"]["saved"]
    assert Tag.objects.count() == Edit.objects.count() == rounds * ROWS
    assert sorted(Job.objects.values_list("status", flat=True)) == ["completed"] * rounds + ["failed"] * rounds
