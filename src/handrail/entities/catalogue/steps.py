"""Several calls in one, kept or undone together."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import groupby
from typing import Annotated, Any, NotRequired

from django.db import connections
from pydantic import Field
from typing_extensions import TypedDict

from handrail.conf import setting
from handrail.entities.catalogue.common import DryRun, Written, written
from handrail.entities.display.cuts import is_cut
from handrail.entities.drafts.session import DraftSession
from handrail.entities.drafts.transform import entity_name
from handrail.entities.policies.access import access_by_type
from handrail.entities.policies.exposures import exposures
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.gate import together
from handrail.entities.writes.rehearsals import (
    Rehearsal,
    checked_first,
    ending_at_raw_writes,
    followed,
    left_to_real_run,
    rehearsal,
)
from handrail.tools import ANY_USER, AccessError, CallError, Context, InputError, Problem, Result, ToolError, tool
from handrail.tools.base import BaseTool
from handrail.tools.wording import nearest, quoted

StepResult = Result[dict[str, Any]]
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
    {"$from": "0.items.*.ref"} for the list of each item's "ref", if they all fit on that page.
    """
    _check(ctx, steps)
    with rehearsal(ctx, dry_run=dry_run):
        if any(connection.features.has_select_for_update for connection in connections.all(initialized_only=True)):
            # All at once and in the usual order, or two calls with their steps in opposite orders would deadlock.
            DraftSession.of(ctx).resolve(ctx, filter(None, map(entity_name, _mentions(ctx, steps))), locked=True)
        results = together(ctx, lambda: _run(ctx, steps))
    messages = [f"Step {index}: {result.message}" for index, result in enumerate(results) if result.message]
    outputs = [result.outputs for result in results]
    if dry_run:
        messages.append("This was a dry run: nothing was kept. New rows, their ids and new handles do not exist.")
        outputs = without(Rehearsal.of(ctx).new_rows, outputs)
    return Result(
        Results(results=outputs, **written(ctx)),
        message="\n".join(messages),
        content=[block for result in results for block in result.content],
    )


def _run(ctx: Context, steps: Sequence[Step]) -> list[StepResult]:
    """Run the steps. Each stretch of them that can be rehearsed is checked whole before its first hook runs."""
    results: list[StepResult] = []
    for can_rehearse, group in groupby((ctx.find(step["tool"]) for step in steps), _can_rehearse):
        tools = list(group)
        run = partial(_run_next, ctx, steps, results, len(tools))
        results = checked_first(ctx, run) if can_rehearse and any(map(_may_save, tools[:-1])) else run()
    return results


def _run_next(ctx: Context, steps: Sequence[Step], done: list[StepResult], count: int) -> list[StepResult]:
    """Run ``count`` more steps, and return all of the results so far."""
    results, state = list(done), Rehearsal.of(ctx)
    for index, step in enumerate(steps[len(done) : len(done) + count], len(done)):
        given, found = step.get("arguments", {}), ctx.find(step["tool"])
        first_save = next((n for n in range(index) if _may_save(ctx.find(steps[n]["tool"]))), index)
        if ctx.work.dry_run and any(n >= first_save and path not in ("entity", "ref") for n, path in sources(given)):
            state.gap = state.gap or "This step takes a value that was read after them."
        with (
            left_to_real_run(ctx, if_it_fails=bool(state.gap) and _depends(ctx, step, steps[:index])),
            followed(ctx, index < len(steps) - 1),
            nullcontext() if _is_ready_made(found) else ending_at_raw_writes(ctx),
        ):
            try:
                arguments = filled(given, [result.outputs for result in results])
                results.append(ctx.call(step["tool"], arguments, invoker=ctx.invoker))
            except CallError as error:
                raise _failed(ctx, index, step["tool"], error, _circumstances(ctx) * (first_save < index)) from None
    return results


def _is_ready_made(found: BaseTool) -> bool:
    return found.origin.startswith("handrail.")


def _may_save(found: BaseTool) -> bool:
    return "saved" in found.outputs.shape.properties if _is_ready_made(found) else found.operation != "read"


def _can_rehearse(found: BaseTool) -> bool:
    """A site's own tool runs an extra time only if that can find a need for approval, and never if it is open_world."""
    if _is_ready_made(found):
        return True
    has_approval = any(exposure.approval for exposure in exposures.values())
    return has_approval and bool(found.inputs.context_names) and not found.open_world


def _depends(ctx: Context, step: Step, earlier: Sequence[Step]) -> bool:
    """Return whether a step may concern a row that an earlier one has written."""
    arguments = step.get("arguments", {})
    own, others = ({*filter(None, map(entity_name, _mentions(ctx, part)))} for part in ([step], earlier))
    return any(sources(arguments)) or "type" in arguments or not own or not own.isdisjoint(others)


def _circumstances(ctx: Context) -> str:
    """Return what a caller needs to know about the saves before a step that has failed."""
    if ctx.work.dry_run:
        return (
            " The earlier steps were checked without running the site's own code for saving."
            f"{' ' * bool(gap := Rehearsal.of(ctx).gap)}{gap}"
            " If this step relies on what that code does, send it in a later call."
        )
    if ChangeSet.of(ctx).proposed:
        return (
            " These steps need approval, so no step can use a row that an earlier one adds: propose that row first, "
            "or add the others in its inline."
        )
    return ""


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
        if not found.visible_to_llm:
            raise InputError(f"{found.name} is only for an App's page.", path=path)
        if refusal := found.refusal(ctx):
            raise AccessError(f"Step {index} ({found.name}) is refused, so no step ran. {refusal}")
        if found.operation == "trigger":
            raise InputError(f"{found.name} has an effect that cannot be rolled back. Call it by itself.", path=path)
        if found.signature is run_steps.signature:
            raise InputError("Steps cannot hold steps. Put them all in one list.", path=path)


def _failed(ctx: Context, index: int, name: str, error: CallError, note: str) -> CallError:
    heading = f"Step {index} ({name}) failed, so no step took effect.{note}"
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


def filled(value: Any, results: list[dict[str, Any]]) -> Any:
    """Return ``value`` with each ``{"$from": …}`` replaced by the output that it names."""
    if isinstance(value, list):
        return [filled(item, results) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() != {FROM}:
        return {key: filled(item, results) for key, item in value.items()}
    try:
        return _follow(results, str(value[FROM]).strip().split("."))
    except InputError as error:
        raise InputError(f"{FROM} {quoted(value[FROM])} {error.message}") from None


def sources(arguments: Any) -> Iterator[tuple[int, str]]:
    """Yield the step's number and the rest of the path for each ``$from``."""
    for value in _nested(arguments):
        if isinstance(value, dict) and value.keys() == {FROM}:
            number, _, path = str(value[FROM]).strip().partition(".")
            if number.isdecimal() and len(number) < len("10000"):
                yield int(number), path


def without(references: Collection[str], value: Any) -> Any:
    """Return ``value`` with null in place of each of these references."""
    if isinstance(value, dict):
        return {key: without(references, item) for key, item in value.items()}
    if isinstance(value, list):
        return [without(references, item) for item in value]
    return None if isinstance(value, str) and value in references else value


def _follow(value: Any, parts: Sequence[str]) -> Any:
    if not parts:
        _require_whole(value)
        return value
    name, rest = parts[0], parts[1:]
    if name == "*" and isinstance(value, list):
        _require_uncut([item for item in value if isinstance(item, str)])
        return [_follow(item, rest) for item in value]
    named = (
        value
        if isinstance(value, dict)
        else {str(n): item for n, item in enumerate(value)}
        if isinstance(value, list)
        else {}
    )
    if name not in named:
        _require_uncut(value if isinstance(value, str) else None)
        raise InputError(
            f"finds nothing at {quoted(name)}. It takes an earlier step's number and an "
            f'output\'s name, such as "0.entity". {nearest(name, named, "names there")}'
        )
    if name == "ref":
        _require_row(named)
    if name == "count" and "cursor" in named and named[name] is None:
        raise InputError("is not known: there are too many rows to count. Narrow the query.")
    if (not rest or rest[0] == "*") and _is_part(named, name):
        raise InputError(
            "is only a part: that step has more than it returned. Narrow its query or raise its limit. To change "
            "every match, give the filters to entity_update_many."
        )
    return _follow(named[name], rest)


def _is_part(page: dict[str, Any], name: str) -> bool:
    """Return whether an output is the contents of a page that has more."""
    if name == "sample" and "matched" in page:
        return bool(len(page[name]) < page["count"])
    has_more = bool(page.get("cursor")) or page.get("more") is True or page.get("next_offset") is not None
    return has_more and (name == "value" or isinstance(page[name], list))


def _require_whole(value: Any) -> None:
    _require_uncut(value)
    for part in _nested(value):
        if isinstance(part, dict) and part.keys() == {"ref", "label"}:
            _require_row(part)


def _require_uncut(value: Any) -> None:
    if is_cut(value):
        raise InputError('was cut short. Read it whole with field_get_value and a high limit, and take its "value".')


def _require_row(link: dict[str, Any]) -> None:
    if link["ref"] is None and "entity" in link:
        raise InputError('is null, since that row is not saved. Take the "ref" of a step that saves it.')
    if link["ref"] is None:
        raise InputError("names a row that is hidden from you, so it cannot be passed on.")


def _nested(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _nested(item)
