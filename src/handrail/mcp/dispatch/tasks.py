"""This module serves jobs as tasks, for the extension ``io.modelcontextprotocol/tasks``."""

from datetime import UTC
from typing import Any

from handrail.jobs import store
from handrail.jobs.tools import job_of
from handrail.mcp.dispatch.client import parse_answer, request_for
from handrail.mcp.dispatch.exchange import Exchange
from handrail.mcp.protocol.formats import TASKS, tool_result
from handrail.mcp.protocol.jsonrpc import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    MISSING_CAPABILITY,
    Json,
    ProtocolError,
)
from handrail.tools import Context, InputError, ToolError

POLL_MILLISECONDS = 1000


def missing_extension(message: str) -> ProtocolError:
    return ProtocolError(MISSING_CAPABILITY, message, {"requiredCapabilities": {"extensions": {TASKS: {}}}}, status=400)


def created(exchange: Exchange, job_id: str) -> bytes | None:
    """Return the result of a call that has become a job, unless that has expired."""
    job = store.find(exchange.grant.user, job_id)
    return job and exchange.encode(b'"resultType":"task",', _task(job))


def get(exchange: Exchange) -> bytes:
    job, revision = _job(exchange), exchange.peer.revision
    task = _task(job)
    if (outcome := store.outcome_of(job)) is not None:
        task["result"] = {"resultType": "complete", **tool_result(outcome, revision)}
    elif job.status == "failed":
        task["error"] = {"code": INTERNAL_ERROR, "message": job.reason}
    elif job.status == "input_required":
        task["inputRequests"] = {key: request_for(revision, each, key) for key, each in store.questions_of(job).items()}
    return exchange.encode(revision.complete, task)


def update(exchange: Exchange) -> bytes:
    job, responses = _job(exchange), exchange.params.get("inputResponses")
    if not isinstance(responses, dict):
        raise ProtocolError(INVALID_PARAMS, "Send inputResponses: an object with the keys of the task's inputRequests.")
    asked = {key: question for key, question in store.questions_of(job).items() if key in responses}
    try:
        answers = {key: parse_answer(exchange.peer.revision, each, responses[key]) for key, each in asked.items()}
    except ToolError as error:
        raise ProtocolError(INVALID_PARAMS, error.message) from None
    if answers:
        store.answer(job, answers)
    return exchange.encode(exchange.peer.revision.complete, {})


def cancel(exchange: Exchange) -> bytes:
    store.cancel(_job(exchange))
    return exchange.encode(exchange.peer.revision.complete, {})


def _job(exchange: Exchange) -> Any:
    if not exchange.peer.takes_tasks:
        raise missing_extension(f"{exchange.method} is for a client that declares the extension {TASKS}.")

    def find() -> Any:
        exchange.tools = exchange.granted_tools()
        return job_of(Context(exchange.caller()), exchange.params.get("taskId"))

    try:
        return exchange.inside_middleware(find)
    except InputError:
        raise ProtocolError(
            INVALID_PARAMS, "There is no such task, or it is not yours. It is kept for a day."
        ) from None


def _task(job: Any) -> Json:
    # A tool's own failure is a result like any other. Only a job that never came to one has failed.
    status = "completed" if job.result else "working" if job.status == "queued" else job.status
    return {
        "taskId": str(job.pk),
        "status": status,
        **({} if job.result else {"statusMessage": store.words_for(job)}),
        "createdAt": job.created_at.astimezone(UTC).isoformat(),
        "lastUpdatedAt": job.updated_at.astimezone(UTC).isoformat(),
        "ttlMs": int((job.expires_at - job.created_at).total_seconds() * 1000),
        "pollIntervalMs": POLL_MILLISECONDS,
    }


METHODS = {"tasks/get": get, "tasks/update": update, "tasks/cancel": cancel}
