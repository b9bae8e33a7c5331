"""These tools act on stored rows at once: a bulk edit, a delete and an admin action."""

from typing import Annotated, Any, NotRequired, cast

from django.db.models import Model
from pydantic import Field

from handrail.entities.catalogue.common import DryRun, Type, Written, written
from handrail.entities.catalogue.finding import Filters
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.fields.rows import type_of
from handrail.entities.policies.access import Access, access_by_type, to_any_type
from handrail.entities.query.filters import has_condition
from handrail.entities.query.listing import select
from handrail.entities.writes.actions import act
from handrail.entities.writes.batches import BatchRow, save_batch
from handrail.entities.writes.delete import cascade, counted, delete, really_deleted
from handrail.entities.writes.deletions import MAY_DELETE_MORE
from handrail.entities.writes.rehearsals import rehearsal
from handrail.tools import Context, InputError, Result, tool

SHOWN_FAILURES = 5


class Updated(Written):
    count: int
    matched: int
    sample: list[dict[str, Any]]
    dropped_keys: NotRequired[dict[str, list[str]]]


class Deleted(Written):
    rows: list[dict[str, Any]]


class Messages(Written):
    messages: list[str]
    url: NotRequired[str]


@tool(permission=to_any_type("change"), operation="write")
def entity_update_many(
    ctx: Context,
    type: Type,
    values: Annotated[dict[str, Any], Field(min_length=1, description="As field_set_value takes them.")],
    filters: Filters = None,
    entities: list[Model] | None = None,
    all: Annotated[bool, Field(description="Change every row, in place of filters or entities.")] = False,
    expect_count: Annotated[int | None, Field(ge=0, description="Fail unless this many rows match.")] = None,
    dry_run: DryRun = False,
) -> Result[Updated]:
    """Set the same values in many rows, chosen by one of filters, entities and all, and save all or none.

    {"price": {"multiply": 1.1, "round": 2}} raises each price by 10 %; {"tags": {"add": [ref]}} adds a tag to each.
    count is of the rows that changed.
    """
    access = access_by_type(ctx, type)
    access.require("change")
    rows = _chosen(access, filters or {}, entities, every_row=all)
    if expect_count not in (None, len(rows)):
        raise InputError(
            f"{len(rows)} rows match, not {expect_count}, so nothing was saved. Look at them with entity_list.",
            path="expect_count",
        )
    batch = save_batch(access, [BatchRow(row, values) for row in rows], dry_run=dry_run, max_problems=SHOWN_FAILURES)
    count = batch.updated
    outputs = Updated(count=count, matched=len(rows), sample=batch.sample, **written(ctx))  # type: ignore[typeddict-item]
    if batch.dropped_keys:
        outputs["dropped_keys"] = batch.dropped_keys
    verb = "would change" if count and not outputs["saved"] else "changed"
    return Result(outputs, message=f"This {verb} {count} of the {len(rows)} rows.")


def _chosen(access: Access, filters: dict[str, Any], entities: list[Model] | None, *, every_row: bool) -> list[Model]:
    """Return the rows, locked and read afresh."""
    choices = sum([has_condition(filters), bool(entities), every_row])
    if not choices and entities == []:
        raise InputError("This list is empty, so no row was chosen and nothing was saved.", path="entities")
    if choices != 1:
        raise InputError(
            "Choose the rows with exactly one of filters, entities and all. An empty filter chooses nothing: "
            'for every row, send "all": true.'
        )
    if entities:
        return _stored_rows(access, entities)
    selection = select(access, {} if every_row else filters)
    rows = access.fetch(selection.matching_keys(), locked=True)
    # A row may have stopped matching while this call waited for its lock.
    return [rows[key] for key in selection.matching_keys() if key in rows]


def _stored_rows(access: Access, entities: list[Model]) -> list[Model]:
    for position, entity in enumerate(entities):
        if type_of(entity) != access.type:
            raise InputError(f"This is a {type_of(entity)}, not a {access.type}.", path=("entities", position))
    rows = access.fetch([entity.pk for entity in entities if entity.pk is not None], locked=True)
    for position, entity in enumerate(entities):
        if entity.pk not in rows or entity._state.adding:
            raise InputError("This entity is not saved, or you may not see it.", path=("entities", position))
    return [rows[key] for key in dict.fromkeys(entity.pk for entity in entities)]


@tool(permission=to_any_type("delete"), operation="write", idempotent=True)
def entity_delete(ctx: Context, entity: Model, dry_run: DryRun = False) -> Result[Deleted]:
    """Delete a row, with every row that depends on it. It cannot be undone: use dry_run first to see what would go."""
    bound = BoundDraft.of(ctx, entity)
    found = cascade(bound)
    rows = counted(ctx, found.deleted)
    with rehearsal(ctx, dry_run=dry_run):
        deletion = delete(bound, found)
    outputs = Deleted(rows=rows, **written(ctx))
    if not outputs["saved"]:
        warning = f" {MAY_DELETE_MORE}" if deletion.may_take_more else ""
        return Result(outputs, message=f"These would be deleted.{warning}")
    outputs.pop("deleted", None)
    outputs["rows"] = really_deleted(found, rows, deletion)
    return Result(outputs, message="Deleted." if outputs["rows"] else "The site's own code ran, and removed no row.")


@tool(permission=to_any_type("change"), operation="write", open_world=True)
def entity_action(
    ctx: Context,
    action: str,
    entities: Annotated[list[Model], Field(min_length=1)],
    inputs: dict[str, Any] | None = None,
) -> Messages:
    """Run one of the admin actions that entity_describe lists, on saved rows of one type. It cannot be undone.

    One that asks with a form fails and lists its inputs. One that makes a file gives a url.
    """
    access = BoundDraft.of(ctx, entities[0]).access
    acted = act(access, action, _stored_rows(access, entities), inputs)
    outputs = cast("Messages", {"messages": acted.messages, **written(ctx)})
    if acted.url:
        outputs["url"] = acted.url
    return outputs
