"""Several calls in one, kept or undone together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, NotRequired

from django.db import connections
from pydantic import Field
from typing_extensions import TypedDict

from handrail.conf import setting
from handrail.entities.access import access_by_type
from handrail.entities.approval.gate import together
from handrail.entities.catalogue.summaries import DryRun, Written, written
from handrail.entities.dry_runs import rehearsal
from handrail.entities.transformer import entity_name
from handrail.entities.workspace import Workspace
from handrail.tools import (
    ANY_USER,
    AccessError,
    CallError,
    Context,
    InputError,
    Problem,
    Result,
    ToolError,
    tool,
)
from handrail.tools.wording import nearest, quoted

FROM = "$from"


class Step(TypedDict):
    tool: str
    arguments: NotRequired[dict[str, Any]]


class Results(Written):
    results: list[dict[str, Any]]


@tool(permission=ANY_USER, operation="write")
def run_steps(
    ctx: Context, steps: Annotated[list[Step], Field(min_length=1)], dry_run: DryRun = False
) -> Result[Results]:
    """Run several tools in order, as one transaction: all take effect or none. results has each step's outputs.

    Anywhere in a step's arguments, {"$from": "0.entity"} stands for step 0's output "entity", and
    {"$from": "0.items.*.ref"} for the list of each item's "ref".
    """
    _check(ctx, steps)
    with rehearsal(ctx, dry_run=dry_run):
        if any(connection.features.has_select_for_update for connection in connections.all(initialized_only=True)):
            # All at once and in the usual order, or two calls with their steps in opposite orders would deadlock.
            Workspace.of(ctx).resolve(ctx, filter(None, map(entity_name, _mentions(ctx, steps))), locked=True)
        results = together(ctx, lambda: _run(ctx, steps))
    messages = [f"Step {index}: {result.message}" for index, result in enumerate(results) if result.message]
    messages += ["This was a dry run: nothing was kept, and new handles in the results do not exist."] * dry_run
    return Result(
        Results(results=[result.outputs for result in results], **written(ctx)),
        message="\n".join(messages),
        content=[block for result in results for block in result.content],
    )


def _run(ctx: Context, steps: Sequence[Step]) -> list[Result[dict[str, Any]]]:
    results: list[Result[dict[str, Any]]] = []
    for index, step in enumerate(steps):
        try:
            arguments = _filled(step.get("arguments", {}), [result.outputs for result in results])
            results.append(ctx.call(step["tool"], arguments, invoker=ctx.invoker))
        except CallError as error:
            raise _failed(ctx, index, step["tool"], error) from None
    return results


def _check(ctx: Context, steps: Sequence[Step]) -> None:
    """Refuse what can be known to fail before anything starts."""
    if len(steps) > (limit := setting("MAX_STEPS")):
        raise InputError(f"Send at most {limit} steps (MAX_STEPS). entity_update_many edits many rows.", path="steps")
    for index, step in enumerate(steps):
        path = ("steps", index, "tool")
        try:
            found = ctx.find(step["tool"])
        except InputError as error:
            raise error.under(*path) from None
        if not found.for_models:
            raise InputError(f"{found.name} is only for an App's page.", path=path)
        if refusal := found.refusal(ctx):
            raise AccessError(f"Step {index} ({found.name}) is refused, so no step ran. {refusal}")
        if found.operation == "trigger":
            raise InputError(f"{found.name} has an effect that cannot be rolled back. Call it by itself.", path=path)
        if found.signature is run_steps.signature:
            raise InputError("Steps cannot hold steps. Put them all in one list.", path=path)


def _failed(ctx: Context, index: int, name: str, error: CallError) -> CallError:
    heading = f"Step {index} ({name}) failed, so no step took effect."
    if isinstance(error, AccessError):
        return AccessError(f"{heading} {error.message}")
    if not isinstance(error, InputError):
        return ToolError(f"{heading} {error.message}", meta=error.meta)
    first, *others = error.under("steps", index, "arguments").problems
    schema = {"input_schema": ctx.find(name).definition(ctx.invoker).input_schema}
    return InputError(
        heading, problems=[Problem(first.path, first.message, {**first.data, **schema}), *others], meta=error.meta
    )


def _mentions(ctx: Context, steps: Sequence[Step]) -> Iterator[Any]:
    """All that may name a row: each value, and a type with an id, as entity_load takes them."""
    yield from _leaves(steps)
    for step in steps:
        match step.get("arguments"):
            case {"type": str(name), "id": str() | int() as row_id}:
                with suppress(CallError):  # The step itself will say what is wrong.
                    yield f"{access_by_type(ctx, name).type}:{row_id}"


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value


def _filled(value: Any, results: list[dict[str, Any]]) -> Any:
    if isinstance(value, list):
        return [_filled(item, results) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {FROM}:
        return _follow(results, str(value[FROM]).strip().split("."), value[FROM])
    return {key: _filled(item, results) for key, item in value.items()}


def _follow(value: Any, parts: Sequence[str], whole: Any) -> Any:
    if not parts:
        return value
    if parts[0] == "*" and isinstance(value, list):
        return [_follow(item, parts[1:], whole) for item in value]
    named = (
        value
        if isinstance(value, dict)
        else {str(n): item for n, item in enumerate(value)}
        if isinstance(value, list)
        else {}
    )
    if parts[0] not in named:
        raise InputError(
            f"{FROM} {quoted(whole)} finds nothing at {quoted(parts[0])}. It takes an earlier step's number and an "
            f'output\'s name, such as "0.entity". {nearest(parts[0], named, "names there")}'
        )
    return _follow(named[parts[0]], parts[1:], whole)
