"""Every caller runs a tool through ``execute``. The steps follow it in the order in which they run."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError
from django.db import DatabaseError
from django.views.decorators.debug import sensitive_variables
from pydantic_core import from_json

from handrail.db.transactions import in_transaction, is_deadlock, is_lost_race, is_timeout
from handrail.exceptions import AccessError, CallError, InputError, Problem, ToolError
from handrail.signals import call_finished, call_started
from handrail.tools.base import BaseTool
from handrail.tools.context import Caller, Context
from handrail.tools.json_text import encoded, parse_json
from handrail.tools.middleware import has_middleware, inside_middleware
from handrail.tools.observability import observe
from handrail.tools.results import Block, Failure, Outcome, Result
from handrail.tools.schema.problems import BrokenOutput
from handrail.tools.transforms import Plan, plan_for

DEADLOCK_RETRIES = 4
OutcomeT = TypeVar("OutcomeT", bound=Outcome)
current: ContextVar[Context | None] = ContextVar("handrail_call", default=None)
"""The innermost running call, for code that is not handed it, such as a signal receiver."""
logger = logging.getLogger("handrail")


class Answered(Exception):
    """A transform raises this with the call's result, where the function must not run."""

    def __init__(self, result: Result[dict[str, Any]]) -> None:
        self.result = result


def execute(
    tool: BaseTool, caller: Caller, arguments: Mapping[str, Any] | None, parent: Context | None = None
) -> Outcome:
    """Run ``tool`` for ``caller``. A failure is returned, not raised, and has changed nothing."""
    if parent is not None:
        return _execute(tool, caller, arguments, parent)
    if (outer := current.get()) is not None:
        caller = _within(outer, caller)
    return (_execute_inside_middleware if has_middleware() else _execute)(tool, caller, arguments)


@sensitive_variables()  # Django's error reports would otherwise list the arguments among the frames' variables.
def _execute_inside_middleware(tool: BaseTool, caller: Caller, arguments: Mapping[str, Any] | None) -> Outcome:
    try:
        return inside_middleware(
            caller,
            lambda inside: _execute(tool, inside, arguments),
            lambda: Context.pages_of([tool], {**arguments, **tool.locked} if isinstance(arguments, Mapping) else None),
            writes=tool.operation != "read",
        )
    except Exception as error:
        return stopped(tool, caller, error)


def _within(outer: Context, caller: Caller) -> Caller:
    """Return the caller of a ``Tool.run`` inside another call, whose limits and middleware it shares."""
    caller = replace(caller, read_only=caller.read_only or not outer.writes)
    if caller.session is None and getattr(caller.user, "pk", None) == outer.user.pk:
        caller.site_request = outer.site_request
    return caller


def stopped(tool: BaseTool, caller: Caller, error: Exception) -> Outcome:
    """Return and record the failure of a call that the site's middleware has stopped."""
    return _execute(tool, caller, None, stopped_by=error)


@sensitive_variables()
def _execute(
    tool: BaseTool,
    caller: Caller,
    arguments: Mapping[str, Any] | None,
    parent: Context | None = None,
    stopped_by: Exception | None = None,
) -> Outcome:
    ctx = Context(caller, tool, parent)
    ctx.outer = current.get()
    outcome: Outcome | None = None
    observation = observe(ctx)
    token = current.set(ctx)
    call_started.send_robust(tool, ctx=ctx)
    try:
        if stopped_by is not None:
            raise stopped_by
        if refusal := tool.refusal(ctx):
            raise AccessError(refusal)
        outcome = (_run_in_transaction if ctx.writes and tool.atomic else _run)(tool, ctx, arguments)
        if ctx.writes and parent is None:
            outcome = _with_notices(tool, outcome, ctx.work.notices())
    except Exception as error:
        if parent is not None and is_deadlock(error):
            raise
        outcome = _transform_outcome(plan_for(tool, ctx.invoker), ctx, _failure(tool, ctx, error))
    finally:
        current.reset(token)
        if observation is not None:
            observation.end(outcome)
        call_finished.send_robust(tool, ctx=ctx, outcome=outcome)
    return outcome


def _run_in_transaction(tool: BaseTool, ctx: Context, given: Mapping[str, Any] | None) -> Result[dict[str, Any]]:
    """Run a write in one transaction, and again after a deadlock, which the site's own code can cause."""
    repeatable = ctx.parent is None and tool.operation == "write" and not tool.open_world

    def attempt() -> Result[dict[str, Any]]:
        with ctx.work.atomic():
            result = _run(tool, ctx, given)
            # What has had an effect outside the database keeps its record there, even if nobody waits for the reply.
            if repeatable:
                ctx.client.check_cancelled()
            return result

    for _ in range(DEADLOCK_RETRIES if repeatable else 0):
        try:
            return attempt()
        except DatabaseError as error:
            if not is_lost_race(error) or in_transaction() or ctx.work.committed:
                raise
            logger.warning("%s runs again after %s", tool.name, "a deadlock" if is_deadlock(error) else "a lost race")
            hooks_ran = ctx.work.hooks_rolled_back
            ctx.start_again()
            ctx.work.hooks_rolled_back = hooks_ran
    return attempt()


def _run(tool: BaseTool, ctx: Context, given: Mapping[str, Any] | None) -> Result[dict[str, Any]]:
    """Validate the arguments, check the object permission, call the function and validate its outputs."""
    plan, declared = plan_for(tool, ctx.caller.invoker), tool.inputs

    arguments = _with_locked(tool, given)
    try:
        for transform in plan.arguments:
            arguments = transform(ctx, arguments)
    except Answered as answered:
        return answered.result
    inputs = declared.validate(arguments, ctx.problems, tool.locked, ctx)

    if tool.object_permission is not None and not _has_object_permission(tool.object_permission, ctx, inputs):
        raise AccessError("You do not have permission to do this to that object.")

    for name in declared.context_names:
        inputs[name] = ctx
    call = tool.signature.call
    try:
        returned = Context.call_or_defer(ctx, given, partial(call, **inputs)) if tool.background else call(**inputs)
    except Answered as job:
        return _transform_outcome(plan, ctx, job.result)
    if ctx.parent is not None and (tool.open_world or tool.operation == "trigger") and not ctx.work.dry_run:
        ctx.work.has_effects = True
    ctx.check_session()
    return _transform_outcome(plan, ctx, _result(tool, plan, ctx, returned))


def _result(tool: BaseTool, plan: Plan, ctx: Context, returned: Any) -> Result[dict[str, Any]]:
    """Validate and transform what the function has returned: its outputs, or a ``Result`` that holds them."""
    is_result = isinstance(returned, Result)
    outputs = tool.outputs.dump(returned.outputs if is_result else returned, plan.as_json)
    for transform in plan.outputs:
        outputs = transform(ctx, outputs)
    if not is_result:
        return Result(outputs, hints=ctx.hints)
    if not all(isinstance(block, Block) for block in returned.content):
        raise BrokenOutput("content takes ImageBlock, AudioBlock, ResourceBlock and LinkBlock")
    return Result(outputs, _plain_json(returned.message), _plain_json(returned.meta), returned.content, hints=ctx.hints)


def _with_locked(tool: BaseTool, given: Mapping[str, Any] | None) -> dict[str, Any]:
    if given is not None and not isinstance(given, (dict, Mapping)):
        raise InputError("The arguments must be an object that maps each input's name to its value.")
    for name in tool.locked:
        if given and name in given:
            raise InputError("The site has locked this input. Leave it out.", path=name)
    return {**(given or {}), **tool.locked}


def _has_object_permission(
    rule: Callable[[Context, dict[str, Any]], object], ctx: Context, inputs: dict[str, Any]
) -> bool:
    """Ask the rule about the stored rows and the drafted ones. A draft must not unlock its own permission."""
    if ctx.as_stored is not None:
        with ctx.as_stored():
            if not rule(ctx, inputs):
                return False
    return bool(rule(ctx, inputs))


def _plain_json(value: Any) -> Any:
    """Return plain JSON. It is made before the commit, so that a saved result can always be sent."""
    return from_json(encoded(value)) if value else value


def _transform_outcome(plan: Plan, ctx: Context, outcome: OutcomeT) -> OutcomeT:
    for transform in plan.outcome:
        outcome = cast("OutcomeT", transform(ctx, outcome))
    return outcome


def _with_notices(tool: BaseTool, result: Result[dict[str, Any]], notices: list[str]) -> Result[dict[str, Any]]:
    """Add what is known only after the transaction to the message and, if the outputs hold a receipt, to that."""
    if not notices:
        return result
    outputs = result.outputs
    if {"saved", "notices"} <= tool.outputs.shape.properties.keys():
        outputs = outputs | {"notices": [*(outputs.get("notices") or ()), *notices]}
    return replace(result, outputs=outputs, message="\n".join(filter(None, [str(result.message), *notices])))


def _failure(tool: BaseTool, ctx: Context, error: Exception) -> Failure:
    known: CallError = _with_cause(ctx, categorise(error, tool.name))
    try:
        known.meta = _plain_json(known.meta)
    except ValueError as broken:
        known = categorise(BrokenOutput(str(broken)), tool.name)
    schema = tool.definition(ctx.invoker).input_schema if known.category == "input" else None
    return Failure(known, schema, hooks_ran=ctx.writes and ctx.work.hooks_rolled_back)


def _with_cause(ctx: Context, error: CallError) -> CallError:
    """Return the error with its cause, where that is a missing session key or an admin that is closed to the call."""
    try:
        ctx.check_session()
    except AccessError as missing:
        return missing
    request = ctx.made_request
    reason = next((one for one in request.reasons if one not in error.message), None) if request else None
    if reason is not None and error.category != "runtime":
        error.message = f"{error.message} {reason}"
    return error


def categorise(error: Exception, name: str) -> CallError:
    """Return what the caller may be told about an exception raised in the tool ``name``."""
    if isinstance(error, CallError):
        return error
    if isinstance(error, ValidationError):
        return InputError(problems=validation_problems(error))
    if isinstance(error, PermissionDenied):
        # Django's own 403 page does not show this exception's text, so sites do not write it for users.
        return AccessError()
    if is_timeout(error):
        logger.warning("%s met the database's statement timeout", name, exc_info=error)
        return InputError(
            "The database stopped a query that took too long. Narrow it: filter by a range of ids or dates, leave out "
            "search and order, or follow fewer relations. If it is narrow already, the database is busy: try later."
        )
    logger.error("%s failed", name, exc_info=error)
    return ToolError(f"{name} failed with {type(error).__name__}. The details are in the site's log.")


def validation_problems(error: ValidationError) -> Iterator[Problem]:
    """Return Django's validation messages, each under its field."""
    for field, messages in ValidationError(error.update_error_dict({})).message_dict.items():
        for message in messages:
            yield Problem(() if field == NON_FIELD_ERRORS else (field,), message)


def execute_json(tool: BaseTool, caller: Caller, text: str | bytes) -> Outcome:
    """Call ``execute`` with arguments in JSON text."""
    try:
        arguments = parse_json(text)
    except InputError as error:
        # The pipeline refuses any text, but only after it has checked the permission and told its listeners.
        outcome = execute(tool, caller, text)  # type: ignore[arg-type]
        return replace(outcome, error=error) if isinstance(outcome, Failure) and outcome.errors else outcome
    return execute(tool, caller, arguments)
