"""These tools act on stored rows at once: a bulk edit, a delete and an admin action."""

from functools import partial
from typing import Annotated, Any, NotRequired, cast

from django.db.models import Model
from pydantic import Field

from handrail.db.querysets import with_keys
from handrail.entities.catalogue.common import DryRun, Type, Written, written
from handrail.entities.catalogue.drafting import set_values_of
from handrail.entities.catalogue.finding import Filters
from handrail.entities.display.diffs import drafted_changes, keys_dropped_by
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import ValueChange
from handrail.entities.fields.rows import columns_of, copy_of, reference_to, type_of
from handrail.entities.policies.access import Access, access_by_type, to_any_type
from handrail.entities.query.filters import has_condition
from handrail.entities.query.listing import select
from handrail.entities.writes.actions import act
from handrail.entities.writes.delete import cascade, counted, delete, really_deleted
from handrail.entities.writes.deletions import MAY_DELETE_MORE
from handrail.entities.writes.gate import together
from handrail.entities.writes.rehearsals import checked_first, followed, rehearsal
from handrail.entities.writes.save import save_draft
from handrail.tools import AccessError, Context, InputError, Problem, Result, tool

SAMPLE_ROWS = 3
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
    dropped: dict[str, set[str]] = {}
    update = partial(_update, access, rows, values, dropped)
    with rehearsal(ctx, dry_run=dry_run), followed(ctx, len(rows) > 1):
        count, sample = together(ctx, partial(checked_first, ctx, update) if len(rows) > 1 else update)
    outputs = Updated(count=count, matched=len(rows), sample=sample, **written(ctx))  # type: ignore[typeddict-item]
    if dropped:
        outputs["dropped_keys"] = {name: sorted(keys) for name, keys in dropped.items()}
    verb = "would change" if count and not outputs["saved"] else "changed"
    return Result(outputs, message=f"This {verb} {count} of the {len(rows)} rows.")


def _update(
    access: Access, rows: list[Model], values: dict[str, Any], dropped: dict[str, set[str]]
) -> tuple[int, list[dict[str, Any]]]:
    """Return the count and a sample of the changed rows. The JSON keys that any of them loses go into ``dropped``."""
    sample, count, problems, taken = [], 0, list[Problem](), set[Any]()
    for chosen in rows:
        if (row := _read_again(access, chosen) if count and not access.ctx.work.dry_run else chosen) is None:
            continue
        # What a listed handle has pending is not part of this edit.
        bound = BoundDraft.apart(access, row)
        try:
            set_values_of(bound, values)
            if not bound.draft.changes:
                continue
            _require_distinct(bound, taken)
            for name, keys in keys_dropped_by(bound).items():
                dropped.setdefault(name, set()).update(keys)
            count += 1
            if count <= SAMPLE_ROWS:
                sample.append({"ref": reference_to(row), "changes": drafted_changes(bound)})
            # After a failure the other rows are only checked, to report more than the first.
            with rehearsal(access.ctx, dry_run=bool(problems) and not access.ctx.work.dry_run):
                save_draft(bound)
        except AccessError:
            raise AccessError(f"You may not change {reference_to(row)} in this way, so nothing was saved.") from None
        except InputError as error:
            problems += [Problem(p.path, f"In {reference_to(row)}: {p.message}", p.data) for p in error.problems]
            if len(problems) >= SHOWN_FAILURES:
                break
    if problems:
        raise InputError("Nothing was saved.", problems=problems)
    return count, sample


def _read_again(access: Access, row: Model) -> Model | None:
    """Read a row again. The hooks of an earlier row may have changed or deleted it."""
    for stored in with_keys(type(row)._base_manager.using(row._state.db), [row.pk]):
        twin = copy_of(row)
        vars(twin).update(columns_of(stored))
        twin._state.fields_cache = {}
        return access.policy.load(access.ctx, twin)
    return None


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


def _require_distinct(bound: BoundDraft, taken: set[Any]) -> None:
    """Fail if an earlier row took a unique value. The form cannot tell, where that row is only proposed."""
    for name, change in ValueChange.among(bound.draft.changes).items():
        column = bound.fields.columns.get(name)
        if column is not None and column.unique and change.new is not None:
            if (name, repr(change.new)) in taken:
                raise InputError(f"Each row needs its own {name}.", path=("values", name))
            taken.add((name, repr(change.new)))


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
