"""The ``run_steps`` tool runs several tools in one transaction."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Annotated, Any, NotRequired

from django.core.exceptions import FieldDoesNotExist, ValidationError
from django.db import connections
from typing_extensions import TypedDict

from handrail.conf import setting
from handrail.entities.catalogue.common import DryRun, Written, written
from handrail.entities.catalogue.step_values import StepResult, filled, is_passed, nested
from handrail.entities.drafts.draft import Draft
from handrail.entities.drafts.session import DraftSession
from handrail.entities.drafts.transform import entity_name
from handrail.entities.fields.rows import reference_to
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.lookups import access_by_type
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.gate import together
from handrail.entities.writes.proposals import map_texts
from handrail.entities.writes.rehearsals import Rehearsal, ending_at_raw_writes, followed, rehearsal, rehearse
from handrail.tools import ANY_USER, AccessError, CallError, Context, InputError, Problem, Result, ToolError, tool
from handrail.tools.base import BaseTool
from handrail.tools.schema.json_schema import ENTITY
from handrail.tools.schema.late_field import Field


class Step(TypedDict):
    tool: str
    arguments: NotRequired[dict[str, Any]]


class Results(Written):
    results: list[dict[str, Any]]


@tool(permission=ANY_USER, operation="write", background="when_long")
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
            _drafts_in(ctx, [step.get("arguments") for step in steps])
        results = together(ctx, lambda: _run(ctx, steps))
    messages = [f"Step {index}: {result.message}" for index, result in enumerate(results) if result.message]
    outputs = [result.outputs for result in results]
    if dry_run:
        messages.append("This was a dry run: nothing was kept. New rows, their ids and new handles do not exist.")
        outputs = map_texts(lambda text: None if text in Rehearsal.of(ctx).new_rows else text, outputs)
    return Result(
        Results(results=outputs, **written(ctx)),
        message="\n".join(messages),
        content=[block for result in results for block in result.content],
    )


def _run(ctx: Context, steps: Sequence[Step]) -> list[StepResult]:
    """Run the steps. What is left of them is rehearsed at the start, and after each step that a rehearsal skips."""
    tools, results = [ctx.find(step["tool"]) for step in steps], list[StepResult]()
    for index in range(len(steps)):
        if not (index and _can_rehearse(tools[index - 1])) and any(map(_may_save, tools[index:-1])):
            rehearse(ctx, lambda: _rehearse(ctx, steps, list(results)))
        try:
            results.append(_run_next(ctx, steps, results))
        except CallError as error:
            raise _failed(ctx, steps, index, error) from None
    return results


def _rehearse(ctx: Context, steps: Sequence[Step], results: list[StepResult]) -> None:
    """Rehearse the remaining steps. Skip one that fails if it could succeed once the site's code has run."""
    state, has_skipped = Rehearsal.of(ctx), False
    for index, step in enumerate(steps[len(results) :], len(results)):
        result, written = None, state.written | state.new_rows
        try:
            result = _run_next(ctx, steps, results) if _can_rehearse(ctx.find(step["tool"])) else None
        except CallError as error:
            if not _may_yet_succeed(ctx, step, results, error, written, has_skipped=has_skipped):
                raise _failed(ctx, steps, index, error) from None
        has_skipped |= result is None
        results.append(result or Result({}))


def _run_next(ctx: Context, steps: Sequence[Step], results: list[StepResult]) -> StepResult:
    step = steps[len(results)]
    with (
        followed(ctx, len(results) < len(steps) - 1),
        nullcontext() if ctx.find(step["tool"]).is_handrails else ending_at_raw_writes(ctx),
    ):
        return ctx.call(step["tool"], filled(step.get("arguments", {}), results), invoker=ctx.invoker)


def _may_yet_succeed(
    ctx: Context, step: Step, results: list[StepResult], error: CallError, written: set[str], *, has_skipped: bool
) -> bool:
    """Return whether a step's error may be due to the site's code that the rehearsal has not run."""
    given = step.get("arguments", {})
    try:
        arguments = filled(given, results)
    except InputError:
        return bool(written or has_skipped or Rehearsal.of(ctx).gap)
    values = given["values"] if isinstance(given.get("values"), dict) else {}
    paths = [problem.path for problem in error.problems] if isinstance(error, InputError) else []
    names = [name for path in paths for name in path[:2] if name in values and not is_passed(values[name])]
    drafts = _drafts_in(ctx, [{key: value for key, value in arguments.items() if key != "values"}])
    models, rows = [draft.model for draft in drafts], {reference_to(draft.instance) for draft in drafts}
    if name := entity_name(arguments.get("entity")):
        # The rehearsal may have deleted a row that the site would only mark as deleted.
        rows.add(reference_to(known.instance) if (known := DraftSession.of(ctx).named.get(name)) else name)
    with suppress(CallError):
        access = access_by_type(ctx, str(arguments.get("type")))
        models.append(access.model)
        if arguments.get("filters") or arguments.get("all"):
            rows |= {row for row in written if row.startswith(f"{access.type}:")}
    if any(_is_invalid(model, name, values[name]) for model in models for name in names):
        return False
    return has_skipped or not written.isdisjoint(rows) or (bool(written) and not names and is_passed(given))


def _is_invalid(model: Any, name: Any, value: Any) -> bool:
    """Return whether a model's field refuses a plain value, whichever row it is for."""
    try:
        if not (field := model._meta.get_field(name)).is_relation and isinstance(value, str | int | float):
            field.run_validators(field.to_python(value))
    except (FieldDoesNotExist, TypeError, ValidationError) as error:
        return isinstance(error, ValidationError)
    return False


def _may_save(found: BaseTool) -> bool:
    return "saved" in found.outputs.shape.properties if found.is_handrails else found.operation != "read"


def _can_rehearse(found: BaseTool) -> bool:
    """Return whether a tool may run in a rehearsal. A site's tool may only if it takes a row that needs approval."""
    if found.is_handrails:
        return True
    taken = tuple(shape.marks[ENTITY] for shape in found.inputs.shape.reach if ENTITY in shape.marks)
    is_guarded = any(each.approval and issubclass(each.model, taken) for each in exposures.values())
    return is_guarded and _may_save(found) and bool(found.inputs.context_names) and not found.open_world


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


def _failed(ctx: Context, steps: Sequence[Step], index: int, error: CallError) -> CallError:
    """Return a step's error, with what the caller needs to know about the saves before it."""
    name = steps[index]["tool"]
    heading = f"Step {index} ({name}) failed, so no step took effect."
    follows_a_save = any(_may_save(ctx.find(step["tool"])) for step in steps[:index])
    if follows_a_save and ctx.work.dry_run:
        heading += (
            f" The earlier steps were checked without running the site's own code for saving. {Rehearsal.of(ctx).gap}"
        )
        heading = f"{heading.strip()} If this step relies on what that code does, send it in a later call."
    elif follows_a_save and ChangeSet.of(ctx).proposed:
        heading += (
            " These steps need approval, so no step can use a row that an earlier one adds: propose that row first, "
            "or add the others in its inline."
        )
    if isinstance(error, AccessError):
        return AccessError(f"{heading} {error.message}")
    if not isinstance(error, InputError):
        return ToolError(f"{heading} {error.message}", meta=error.meta)
    first, *others = error.under("steps", index, "arguments").problems
    schema = {"input_schema": ctx.find(name).definition(ctx.invoker).input_schema}
    return InputError(
        heading, problems=[Problem(first.path, first.message, {**first.data, **schema}), *others], meta=error.meta
    )


def _drafts_in(ctx: Context, arguments: list[Any]) -> list[Draft]:
    """Lock and return the rows that arguments name: by a handle, a reference, or a type and an id."""
    names = list(nested(arguments))
    for each in arguments:
        match each:
            case {"type": str(name), "id": str() | int() as row_id}:
                with suppress(CallError):  # The step itself will say what is wrong.
                    names.append(f"{access_by_type(ctx, name).type}:{row_id}")
    found = DraftSession.of(ctx).resolve(ctx, filter(None, map(entity_name, names)), locked=True)
    return [draft for draft in found.values() if isinstance(draft, Draft)]
