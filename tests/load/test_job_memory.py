"""A worker's memory does not grow with the rows of an import or an export. Run it with ``-s`` to see the figures."""

import os
import re
from pathlib import Path

import pytest
from django.db import connection

from blog.models import Tag
from tests.jobs.workers import DATABASE_TASKS, worker
from tests.load.clients import Remote, eventually, serve_site, size

pytestmark = [
    pytest.mark.load,
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor == "sqlite", reason="Without WAL, SQLite keeps the transaction in memory."),
    pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="It reads a process's peak memory from /proc."),
]

LIMITS = {"JOB_ROWS": 10}


def measured(remote, tool, **arguments):
    """Return a job's result, and the peak memory in MiB of a new worker that has run it."""
    with worker(urlconf="tests.load.site", overrides={"TASKS": DATABASE_TASKS, "HANDRAIL": LIMITS}) as process:
        job = remote.ok(tool, **arguments)["job"]
        status = eventually(lambda: {"result", "error"} & {*(now := remote.ok("job_status", job=job))} and now, 3600, 1)
        peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024
        ticks = sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]))
    print(f"{tool}: {status['total']:.0f} rows, {peak:.1f} MiB, {ticks / os.sysconf('SC_CLK_TCK'):.0f} s of CPU")
    return status["result"], peak


def test_ten_times_the_rows_take_hardly_more_memory(token):
    peaks, counts = [], size((1500, 4500), (10_000, 100_000))
    with serve_site(limits=LIMITS, overrides={"TASKS": DATABASE_TASKS}) as served:
        remote = Remote(served, token)
        for count in counts:
            text = "name\n" + "".join(f"tag {count} {row}\n" for row in range(count))
            imported, importing = measured(remote, "entity_import", type="blog.tag", text=text, create=True)
            exported, exporting = measured(remote, "entity_export", type="blog.tag", limit=count)
            assert imported["created"] == exported["count"] == count
            peaks.append((importing, exporting))
    assert Tag.objects.count() == sum(counts)
    # The CSV text itself is in memory. Rows would take some kilobytes each.
    assert max(large - small for small, large in zip(*peaks, strict=True)) < size(3, 20), peaks
