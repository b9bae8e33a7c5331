"""What a worker does with a job."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth import get_user_model
from django.db import router

from handrail.db import sqlite
from handrail.db.transactions import UnitOfWork
from handrail.handles.expiry import database
from handrail.jobs import store
from handrail.jobs.client import JobClient, Stopped
from handrail.jobs.formats import dump_outcome, seal, unseal
from handrail.jobs.heartbeats import table
from handrail.jobs.surroundings import activated
from handrail.tools import Failure, Outcome
from handrail.tools.client import Unanswered, questions_in
from handrail.tools.pipeline import categorise

runners: dict[str, Callable[[Any, dict[str, Any], JobClient], Outcome]] = {}
"""For each kind of job, the function of its user, its stored call and its client. The app's ``ready()`` adds them."""


def run(job_id: str) -> None:
    """Run a job, unless it has been cancelled or another worker has it."""
    if (job := store.claim(job_id)) is None:
        return
    client = JobClient(job)
    try:
        try:
            with client.beating(), sqlite.open_to_readers(database()):
                outcome = _outcome(job, client)
        except* Unanswered as group:
            with UnitOfWork().atomic():
                client.wait_for(dict(questions_in(group)))
        except* Stopped:
            _end(client, "cancelled")
        else:
            _record(client, outcome)
    except BaseException:
        _end(client, "failed", reason=store.WORKER_STOPPED)
        raise
    finally:
        client.heartbeat.clear()


def _outcome(job: Any, client: JobClient) -> Outcome:
    try:
        call = unseal(job.call)
        with activated(call["surroundings"]):
            return runners[call["kind"]](_user_of(job), call, client)
    except Exception as error:
        return Failure(categorise(error, "The job"))


def _user_of(job: Any) -> Any:
    from django.contrib.auth.models import AnonymousUser

    if job.user_id is None:
        return AnonymousUser()
    # A replica may not have heard yet that the user has lost a right.
    model = get_user_model()
    return model._base_manager.using(router.db_for_write(model)).get(pk=job.user_id)


def _record(client: JobClient, outcome: Outcome) -> None:
    if not _end(client, "completed" if outcome.ok else "failed", outcome=outcome) and outcome.ok:
        # The work's own transaction has completed the job. Since then, on_commit hooks may have added notices.
        with UnitOfWork().atomic():
            table().filter(pk=client.job.pk, status="completed").update(result=seal(dump_outcome(outcome)))


def _end(client: JobClient, status: str, **columns: Any) -> bool:
    with UnitOfWork().atomic():
        return store.end(client.job, status, only=store.held_by(client.job), **client.latest._asdict(), **columns)
