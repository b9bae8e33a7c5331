"""How a tool's call becomes a job: it is rolled back, stored, and made again by a worker."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, get_args

from django.core.signals import setting_changed
from django.dispatch import receiver

from handrail.db.users import read_afresh
from handrail.jobs import store
from handrail.jobs.backend import has_workers
from handrail.jobs.client import JobClient, questions_column
from handrail.jobs.surroundings import surroundings
from handrail.tools import (
    ENTITIES_AS_HANDLES,
    AccessError,
    Context,
    Definition,
    Invoker,
    Outcome,
    Result,
    ToolError,
    Transform,
)
from handrail.tools.base import BaseTool
from handrail.tools.client import Ability
from handrail.tools.context import Deferral
from handrail.tools.pipeline import Answered
from handrail.tools.transforms import forget_plans

NOT_DONE = "Nothing is done yet: this runs as a job. Pass job to job_status for its progress and its result."


class NeedsJob(ToolError):
    """The tool runs only as a job, and the caller could not follow one."""


class _Deferred(BaseException):
    """This ends a call that becomes a job. It is no ``Exception``, so a tool's own handlers let it pass."""


class Callers:
    """These know about servers, tokens and tenants, so the app's ``ready()`` sets them."""

    describe: ClassVar[Callable[[Context], dict[str, Any] | None]]
    """Return all that a worker needs to be this call's caller, or ``None`` if it could not be."""
    place: ClassVar[Callable[[Context], str]]
    """Return a fingerprint of the call's tenant."""


class _Deferral(Deferral):
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx

    @cached_property
    def caller(self) -> dict[str, Any] | None:
        ctx, caller = self.ctx, self.ctx.caller
        follows = caller.client.takes_tasks or ("job_status" in caller.tools and ctx.find("job_status").permits(ctx))
        return Callers.describe(ctx) if follows else None

    def is_possible(self) -> bool:
        return not self.ctx.work.has_effects and self.caller is not None

    def take(self) -> None:
        if self.is_possible():
            raise _Deferred


def call_or_defer(ctx: Context, arguments: Mapping[str, Any] | None, function: Callable[[], Any]) -> Any:
    """Call the function of a tool that has ``background``, or raise ``Answered`` with the job that will."""
    assert ctx.tool is not None
    is_long = ctx.tool.background != "when_long"
    if ctx.outer is not None or ctx.client.has_time or not _is_remote(ctx.invoker) or not has_workers():
        if is_long:
            ctx.become_job()  # The call around this one may be able to.
        return function()
    deferral = ctx.work.once(Deferral, lambda: _Deferral(ctx))
    if ctx.tool.background == "required" and not deferral.is_possible():
        raise NeedsJob(f"{ctx.tool.name} runs only as a job, and this caller has neither MCP tasks nor job_status.")
    try:
        with ctx.work.atomic() if ctx.writes else nullcontext():
            if is_long:
                deferral.take()
            return function()
    except* _Deferred:
        pass
    client = ctx.client
    abilities = [each for each in get_args(Ability) if client.takes_tasks and client.supports(each)]
    call = {"kind": "tool", "surroundings": surroundings(), "arguments": arguments, "abilities": abilities}
    with ctx.work.atomic():
        job = store.add(
            ctx.user,
            call | {"caller": deferral.caller},
            **_columns(ctx),
            key=ctx.work.made((hold_key, ctx)) or "",
            questions=questions_column(client.answered()),
        )
    raise Answered(Result({"job": str(job.pk), "incomplete": NOT_DONE}, NOT_DONE))


def _is_remote(invoker: Invoker) -> bool:
    """Return whether arguments and outputs are JSON. Python code that calls a tool gets its outputs at once."""
    return ENTITIES_AS_HANDLES in invoker.capabilities


def _columns(ctx: Context) -> dict[str, Any]:
    assert ctx.tool is not None
    caller = ctx.caller
    names = {"tool": ctx.tool.name, "title": ctx.tool.title[:255], "credential": caller.credential[:255]}
    return names | {"connection": caller.connection[:255], "place": Callers.place(ctx)}


def hold_key(ctx: Context, key: str) -> None:
    """Name the note that holds this call's idempotency key. If the call becomes a job that fails, it is deleted."""
    ctx.work.once((hold_key, ctx), lambda: key)


def is_job(ctx: Context) -> bool:
    """Return whether this is the very call that a worker makes for a job."""
    return ctx.outer is None and isinstance(ctx.client, JobClient)


def require_user_exists(user: Any) -> None:
    """Refuse a user whom their model's manager now hides. Call it inside the middleware, which sets the tenant."""
    if not user.is_anonymous and read_afresh(user).is_anonymous:
        raise AccessError("The user who started this job no longer exists.")


def unfinished_job(tool: BaseTool, outcome: Outcome) -> str | None:
    """Return the id of the job that an outcome stands in for."""
    is_pending = tool.background and isinstance(outcome, Result) and outcome.outputs.get("incomplete") == NOT_DONE
    return outcome.outputs["job"] if is_pending and isinstance(outcome, Result) else None


class Jobs(Transform):
    """Adds ``job`` to the outputs of a tool that has ``background``, and stores a job's result before the commit."""

    order = -950

    def applies(self, invoker: Invoker, tool: BaseTool) -> bool:
        return bool(tool.background) and _is_remote(invoker) and (has_workers() or tool.background != "when_long")

    def definition(self, definition: Definition, invoker: Invoker) -> Definition:
        # A call that becomes a job has none of the tool's own outputs.
        schema = {name: value for name, value in definition.output_schema.items() if name != "required"}
        added = ["job"] if schema.get("additionalProperties") is True else ["job", "incomplete"]
        schema["properties"] = schema["properties"] | {name: {"type": "string"} for name in added}
        return replace(definition, output_schema=schema)

    def arguments(self, ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        if is_job(ctx) and isinstance(ctx.client, JobClient):
            require_user_exists(ctx.user)
            ctx.client.start_run()
        return arguments

    def outcome(self, ctx: Context, outcome: Outcome) -> Outcome:
        if ctx.outer is not None or not isinstance(outcome, Result):
            return outcome
        if isinstance(ctx.client, JobClient):
            with ctx.work.atomic():
                ctx.client.complete(outcome)
        elif not has_workers():
            # It has run in the request. The caller can still ask about it, as on a site with workers.
            with ctx.work.atomic():
                job = store.add(ctx.user, None, outcome=outcome, **_columns(ctx))
            return replace(outcome, outputs=outcome.outputs | {"job": str(job.pk)})
        return outcome


@receiver(setting_changed)
def _forget(setting: str, **kwargs: Any) -> None:
    if setting == "TASKS":
        forget_plans()
