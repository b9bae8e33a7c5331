"""The tools with which a caller follows and cancels a job."""

from dataclasses import replace
from typing import Any, NotRequired

from typing_extensions import TypedDict

from handrail.jobs import store
from handrail.jobs.starting import Callers
from handrail.tools import ANY_USER, Context, Failure, InputError, Result, registry, tool


class Status(TypedDict):
    status: str
    done: float
    total: float | None
    result: NotRequired[dict[str, Any]]
    error: NotRequired[str]


def job_of(ctx: Context, job_id: object) -> Any:
    """Return a job of this user and tenant. Another connection than the job's own must be able to call its tool."""
    caller, job = ctx.caller, store.find(ctx.user, job_id)
    if job is not None and job.place == Callers.place(ctx):
        # Callers without a connection id cannot be told apart, so all that they share is why a job has failed.
        if job.connection == caller.connection and job.tool and (job.connection or job.status == "failed"):
            return job
        if job.tool in caller.tools and ctx.find(job.tool).permits(ctx):
            return job
    raise InputError("There is no such job, or it is not yours. A job is kept for a day.", path="job")


def _status(job: Any) -> Result[Status]:
    status, outcome = Status(status=job.status, done=job.done, total=job.total), store.outcome_of(job)
    if isinstance(outcome, Result):
        status["result"] = outcome.outputs
        return Result(status, "\n".join(filter(None, [str(outcome.message), *outcome.hints])), content=outcome.content)
    if job.status != "failed":
        return Result(status, store.words_for(job))
    status["error"] = outcome.message if isinstance(outcome, Failure) else job.reason
    return Result(status, "The job failed, and saved nothing.")


@tool(permission=ANY_USER, operation="read")
def job_status(ctx: Context, job: str) -> Result[Status]:
    """Get a job's progress, or its result once it has ended."""
    return _status(job_of(ctx, job))


@tool(permission=ANY_USER, operation="write", destructive=False, idempotent=True, name="job_cancel")
def _job_cancel(ctx: Context, job: str) -> Result[Status]:
    """Stop an unfinished job. It then saves nothing."""
    found = store.cancel(job_of(ctx, job))
    return replace(_status(found), message="It will stop.") if found.status in store.OPEN else _status(found)


# On SQLite, a transaction would begin by waiting for the write lock that the job holds.
job_cancel = replace(_job_cancel, atomic=False)
registry.add(job_cancel)
