"""The table of jobs. Each change of status is one conditional update, so only one of two rivals makes it."""

import logging
import uuid
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from django.apps import apps
from django.db import OperationalError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from handrail.conf import setting
from handrail.db.mysql import check_fit
from handrail.db.transactions import UnitOfWork
from handrail.exceptions import ToolError
from handrail.handles.expiry import database, sweep
from handrail.jobs import backend
from handrail.jobs.formats import dump_outcome, load_outcome, load_question, seal, unseal
from handrail.jobs.heartbeats import heartbeat_of, table
from handrail.tools import Outcome, Result
from handrail.tools.client import Question

KEPT = timedelta(hours=24)
OPEN = ("queued", "working", "input_required")
WORKER_STOPPED = (
    "The job's worker stopped before the end, so nothing was saved. Whatever it did outside the database, such as "
    "sending mail, has happened. Start the job again."
)
NO_WORKER = "No worker took the job, so nothing was done. The site's task workers may not be running."
RESULT_ERASED = "The site has erased this job's result."
logger = logging.getLogger("handrail")


def kept() -> QuerySet[Any]:
    """Return the jobs that have not expired, without their calls, which can be large."""
    return table().filter(expires_at__gt=timezone.now()).defer("call")


def expired() -> QuerySet[Any]:
    return table().filter(expires_at__lte=timezone.now())


def find(user: Any, job_id: object) -> Any:
    """Return this user's job with its newest progress, or ``None``."""
    return among(kept().filter(user_id=user.pk), job_id)


def among(jobs: QuerySet[Any], job_id: object) -> Any:
    try:
        job = jobs.filter(pk=uuid.UUID(str(job_id).strip())).first()
    except ValueError:
        return None
    return job and refreshed(job)


def refreshed(job: Any) -> Any:
    """Return a job with its newest progress. One that has lost its worker, or never had one, fails here."""
    read_at = job.updated_at
    if job.status == "working":
        (job.done, job.total, job.stage), job.updated_at = heartbeat_of(job).last()
    patience = {"working": setting("JOB_SILENCE_SECONDS"), "queued": setting("JOB_WAIT_SECONDS")}.get(job.status)
    if patience is None or timezone.now() - job.updated_at < timedelta(seconds=patience):
        return job
    with suppress(OperationalError):  # On SQLite, a job that is alive may hold the write lock.
        reason = WORKER_STOPPED if job.status == "working" else NO_WORKER
        if end(job, "failed", reason=reason, only=table().filter(status=job.status, updated_at=read_at)):
            heartbeat_of(job).clear()
        return kept().get(pk=job.pk)
    return job


def add(user: Any, call: Any, *, outcome: Outcome | None = None, **columns: Any) -> Any:
    """Store a job, and enqueue it once that is committed. With ``outcome``, it is one that has run already."""
    now = timezone.now()
    columns |= {"id": uuid.uuid4(), "created_at": now, "updated_at": now, "expires_at": now + KEPT}
    if outcome is not None:
        columns |= {"status": "completed", "result": seal(dump_outcome(outcome))}
    else:
        columns["call"] = seal(call)
        others = [job for job in map(refreshed, kept().filter(user_id=user.pk, status__in=OPEN)) if job.status in OPEN]
        if len(others) >= (limit := setting("MAX_OPEN_JOBS")):
            raise ToolError(f"You have {limit} unfinished jobs (MAX_OPEN_JOBS). Wait for one, or cancel one.")
    check_fit(database(), columns.values())
    job = table().create(user_id=user.pk, **columns)
    sweep()
    if outcome is None:
        transaction.on_commit(partial(_enqueue, job), database())
    return job


def _enqueue(job: Any) -> None:
    try:
        backend.enqueue(job.pk)
    except Exception:
        logger.exception("Job %s was not enqueued", job.pk)
        reason = "The site's task queue did not take the job, so nothing was done. Try again later."
        end(job, "failed", reason=reason, only=table().filter(status="queued"))


def claim(job_id: str) -> Any:
    """Return the job, to only one of the workers that it is delivered to. The others get ``None``."""
    if (job := kept().filter(pk=job_id).first()) is None or refreshed(job).status != "queued":
        return None
    with UnitOfWork().atomic():
        queued = table().filter(pk=job_id, status="queued")
        is_ours = queued.update(status="working", run=uuid.uuid4(), updated_at=timezone.now())
        return table().get(pk=job_id) if is_ours else None


def held_by(job: Any) -> QuerySet[Any]:
    """Return the job's row, unless it has been cancelled or given up since this worker claimed it."""
    return table().filter(pk=job.pk, status="working", run=job.run)


def end(job: Any, status: str, *, only: QuerySet[Any], outcome: Outcome | None = None, **columns: Any) -> bool:
    """Give a job its last status if it is among ``only``, and return whether it was. Its arguments are erased."""
    now, result = timezone.now(), outcome and seal(dump_outcome(outcome))
    check_fit(database(), [result])
    columns |= {"status": status, "result": result, "call": None, "questions": None}
    with transaction.atomic(database()):
        if not only.filter(pk=job.pk).update(**columns, updated_at=now, expires_at=now + KEPT):
            return False
        if job.key and status != "completed":
            # As after any call that fails, the idempotency key can be used again.
            apps.get_model("handrail", "Note").objects.using(database()).filter(key=job.key).delete()
    return True


def cancel(job: Any) -> Any:
    """Stop a job unless it has ended, and return it. Its worker can then commit nothing."""
    if job.status not in OPEN:
        return job
    (heartbeat := heartbeat_of(job)).ask_to_stop()
    # On SQLite another write may hold the lock for long. The worker then finds the request, and ends the job itself.
    with suppress(OperationalError):
        was_idle = end(job, "cancelled", only=table().filter(status__in=("queued", "input_required")))
        if was_idle or not end(job, "cancelled", only=table().filter(status="working")):
            heartbeat.clear()
    return refreshed(kept().get(pk=job.pk))


def outcome_of(job: Any) -> Outcome | None:
    """Return what the job's call returned. A job that never came to that has none, and may have a ``reason``."""
    return load_outcome(unseal(job.result)) if job.result else None


def erase_results() -> int:
    """Erase what each ended job has returned, and count them. Its status stays, so that nobody runs it again."""
    ended = table().exclude(result=None)
    failed = ended.exclude(status="completed").update(result=None, stage="", reason=RESULT_ERASED)
    return failed + ended.update(result=seal(dump_outcome(Result({}, RESULT_ERASED))), stage="")


def questions_of(job: Any) -> dict[str, Question]:
    """Return the questions that a job waits for answers to."""
    state = unseal(job.questions) or {"asked": {}}
    return {key: load_question(data) for key, data in state["asked"].items() if key not in state["answers"]}


def answer(job: Any, answers: dict[str, Any]) -> None:
    """Take answers to a job's questions. With the last one, it runs again from the start."""
    with UnitOfWork().atomic():
        waiting = kept().filter(pk=job.pk, status="input_required")
        if (job := waiting.select_for_update().first()) is None:
            return
        state = unseal(job.questions)
        state["answers"] = {key: value for key, value in answers.items() if key in state["asked"]} | state["answers"]
        status = "queued" if state["asked"].keys() <= state["answers"].keys() else job.status
        waiting.update(questions=seal(state), status=status, updated_at=timezone.now())
        if status == "queued":
            transaction.on_commit(partial(_enqueue, job), database())


def words_for(job: Any) -> str:
    """Return one line on a job that has no outcome."""
    if job.status == "working" and not job.stage:
        return f"Working: {job.done:g} of {job.total:g}." if job.total else "Working."
    words = {
        "queued": "Waiting for a worker.",
        "working": job.stage,
        "input_required": "Waiting for the answers to its questions.",
        "cancelled": "Cancelled. Nothing was saved.",
    }
    return str(words.get(job.status, job.reason))
