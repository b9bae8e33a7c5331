"""Job workers are killed in the middle of imports, while clients repeat their calls with the same keys."""

import os
import signal

import pytest

from blog.models import Tag
from handrail.models import Edit, Job
from tests.jobs.workers import DATABASE_TASKS, worker
from tests.load.clients import Remote, eventually, serve_site, size

pytestmark = [pytest.mark.load, pytest.mark.django_db(transaction=True)]

LIMITS = {"JOB_ROWS": 10, "JOB_SILENCE_SECONDS": 3}
ROWS = 1000


def test_an_import_whose_worker_is_killed_saves_nothing_and_its_repeat_saves_once(token, tmp_path):
    overrides = {"TASKS": DATABASE_TASKS, "HANDRAIL": LIMITS}
    with serve_site(workers=2, threads=4, limits=LIMITS, overrides={"TASKS": DATABASE_TASKS}) as served:
        remote, rounds = Remote(served, token), size(1, 4)

        def status_when(job, is_awaited):
            return eventually(lambda: is_awaited(status := remote.ok("job_status", job=job)) and status, 300)

        for number in range(rounds):
            text = "name\n" + "".join(f"tag {number} {row}\n" for row in range(ROWS))
            call = {"type": "blog.tag", "text": text, "create": True, "idempotency_key": str(number)}
            job, stalled = remote.ok("entity_import", **call)["job"], tmp_path / str(number)
            # The worker dies once it has written history, or in every other round once it has written rows.
            stall = {"STALL_TABLE": (Edit, Tag)[number % 2]._meta.db_table, "STALL_FILE": str(stalled)}
            with worker(urlconf="tests.load.stalling_site", overrides=overrides | stall) as process:
                eventually(stalled.exists, 300)
                os.kill(process.pid, signal.SIGKILL)
            with worker(urlconf="tests.load.site", overrides=overrides):
                assert "worker stopped" in status_when(job, lambda status: status["status"] != "working")["error"]
                assert Tag.objects.count() == Edit.objects.count() == number * ROWS

                [again] = {remote.ok("entity_import", **call)["job"] for _ in range(2)}
                assert status_when(again, lambda status: "result" in status or "error" in status)["result"]["saved"]
    assert Tag.objects.count() == Edit.objects.count() == rounds * ROWS
    assert sorted(Job.objects.values_list("status", flat=True)) == ["completed"] * rounds + ["failed"] * rounds
