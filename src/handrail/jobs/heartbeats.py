"""Where a running job says that it is alive and how far it is, while its own transaction is open."""

import json
import os
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from time import time
from typing import Any, NamedTuple

from django.apps import apps
from django.db import connections
from django.db.models import QuerySet
from django.utils import timezone

from handrail.handles.expiry import database


class Progress(NamedTuple):
    """What a job last passed to ``ctx.client.progress``."""

    done: float = 0
    total: float | None = None
    stage: str = ""


def table() -> QuerySet[Any]:
    return QuerySet(apps.get_model("handrail", "Job"), using=database())


class Heartbeat:
    """This keeps the progress in the job's row, which a second connection can write at any time."""

    def __init__(self, job: Any) -> None:
        self.job = job

    def send(self, progress: Progress) -> bool:
        """Record the progress, and return whether the job is to go on."""
        working = table().filter(pk=self.job.pk, status="working", run=self.job.run)
        return bool(working.update(**progress._asdict(), updated_at=timezone.now()))

    def last(self) -> tuple[Progress, datetime]:
        return Progress(self.job.done, self.job.total, self.job.stage), self.job.updated_at

    def ask_to_stop(self) -> None:
        """Tell the worker of a cancel that cannot be written to the job's row yet."""

    def is_asked_to_stop(self) -> bool:
        return False

    def clear(self) -> None:
        """Remove whatever is kept outside the row."""


class FileHeartbeat(Heartbeat):
    """This uses files beside an SQLite database, whose one write lock the job holds. All its users share a disk."""

    def __init__(self, job: Any) -> None:
        super().__init__(job)
        stem = f"{connections[database()].settings_dict['NAME']}-job-{job.pk}"
        self._file, self._stop, self._draft = Path(stem), Path(f"{stem}-stop"), Path(f"{stem}-new")

    def send(self, progress: Progress) -> bool:
        self._draft.write_text(json.dumps(progress))
        self._draft.replace(self._file)
        return not self.is_asked_to_stop()

    def last(self) -> tuple[Progress, datetime]:
        with suppress(FileNotFoundError), self._file.open() as file:
            age = timedelta(seconds=time() - os.fstat(file.fileno()).st_mtime)
            return Progress(*json.load(file)), max(timezone.now() - age, self.job.updated_at)
        return super().last()

    def ask_to_stop(self) -> None:
        self._stop.touch()

    def is_asked_to_stop(self) -> bool:
        return self._stop.exists()

    def clear(self) -> None:
        for file in (self._file, self._stop, self._draft):
            file.unlink(missing_ok=True)


def heartbeat_of(job: Any) -> Heartbeat:
    connection: Any = connections[database()]
    return FileHeartbeat(job) if connection.vendor == "sqlite" and not connection.is_in_memory_db() else Heartbeat(job)
