"""These tools act on stored rows at once: a bulk edit, a delete and an admin action."""

from typing import Annotated, Any, NotRequired, cast

from django.db.models import Model

from handrail.entities.catalogue.choosing import All, ExpectCount, SameFilters, access_for, chosen_rows
from handrail.entities.catalogue.common import DryRun, Type, Written, written
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.labels import links_to
from handrail.entities.forms.replacing import Replacement, with_replacements
from handrail.entities.policies.lookups import access_by_type, to_any_type
from handrail.entities.writes.actions import Acted, act
from handrail.entities.writes.batches import SAMPLE_ROWS, BatchRow, save_batch
from handrail.entities.writes.delete_batches import delete_batch
from handrail.entities.writes.deletions import MAY_DELETE_MORE
from handrail.entities.writes.rehearsals import rehearsal
from handrail.tools import Context, InputError, Result, tool
from handrail.tools.schema.late_field import Field

SHOWN_FAILURES = 5


class Updated(Written):
    count: int
    matched: int
    sample: list[dict[str, Any]]
    dropped_keys: NotRequired[dict[str, list[str]]]


class Chosen(Written):
    matched: int
    sample: NotRequired[list[dict[str, Any]]]


class Deleted(Chosen):
    rows: list[dict[str, Any]]


class Messages(Chosen):
    messages: list[str]
    url: NotRequired[str]


@tool(permission=to_any_type("change"), operation="write", background="when_long")
def entity_update_many(
    ctx: Context,
    type: Type,
    values: Annotated[dict[str, Any], Field(min_length=1, description="As field_set_value takes them.")],
    filters: SameFilters = None,
    entities: list[Model] | None = None,
    all: All = False,
    expect_count: ExpectCount = None,
    dry_run: DryRun = False,
) -> Result[Updated]:
    """Set the same values in many rows, chosen by one of filters, entities and all, and save all or none.

    {"price": {"multiply": 1.1, "round": 2}} raises each price by 10 %; {"tags": {"add": [ref]}} adds a tag to each;
    {"body": {"find": "old", "replace": "new"}} replaces every match in a text.
    count is of the rows that changed.
    """
    access = access_by_type(ctx, type)
    access.require("change")
    rows = chosen_rows(access, filters, entities, every_row=all, expect_count=expect_count)
    values = with_replacements(values)
    batch = save_batch(access, [BatchRow(row, values) for row in rows], dry_run=dry_run, max_problems=SHOWN_FAILURES)
    count = batch.updated
    outputs = Updated(count=count, matched=len(rows), sample=batch.sample, **written(ctx))  # type: ignore[typeddict-item]
    if batch.dropped_keys:
        outputs["dropped_keys"] = batch.dropped_keys
    if rows and not count and any(isinstance(value, Replacement) for value in values.values()):
        ctx.hints.append(
            "find matches letter case and spaces exactly. field_get_value's find shows the nearest passage."
        )
    verb = "would change" if count and not outputs["saved"] else "changed"
    return Result(outputs, message=f"This {verb} {count} of the {len(rows)} rows.")


@tool(permission=to_any_type("delete"), operation="write", idempotent=True, background="when_long")
def entity_delete(
    ctx: Context,
    entity: Model | None = None,
    dry_run: DryRun = False,
    entities: list[Model] | None = None,
    type: str | None = None,
    filters: SameFilters = None,
    all: All = False,
    expect_count: ExpectCount = None,
) -> Result[Deleted]:
    """Delete rows and all that depend on them: entity, entities, or a type's filters or all. All go or none.

    dry_run shows what would go. entity_undo brings them back, if can_undo says so.
    """
    if entity is None:
        access = access_for(ctx, "delete", type, entities)
        rows = chosen_rows(access, filters, entities, every_row=all, expect_count=expect_count)
        chosen = [BoundDraft.apart(access, row) for row in rows]
    else:
        chosen = [BoundDraft.of(ctx, entity)]
        if entities or filters or all or expect_count not in (None, 1):
            raise InputError("entity is one row. Leave it out to choose several.", path="entity")
        if type and access_by_type(ctx, type) is not chosen[0].access:
            raise InputError(f"This is a {chosen[0].access.type}, which is not the type asked for.", path="entity")
    deleted = delete_batch(ctx, chosen, dry_run=dry_run, name_rows=entity is None)
    outputs = Deleted(rows=deleted.preview, **_chosen(ctx, [bound.draft.instance for bound in chosen]))
    if not chosen:
        return Result(outputs, message="No row matches, so nothing was deleted.")
    if not outputs["saved"]:
        warning = f" {MAY_DELETE_MORE}" if deleted.may_take_more else ""
        return Result(outputs, message=f"These would be deleted.{warning}")
    outputs.pop("deleted", None)
    outputs["rows"] = deleted.gone
    return Result(outputs, message="Deleted." if deleted.gone else "The site's own code ran, and removed no row.")


@tool(permission=to_any_type("change"), operation="write", open_world=True, background="when_long")
def entity_action(
    ctx: Context,
    action: str,
    entities: list[Model] | None = None,
    inputs: dict[str, Any] | None = None,
    type: str | None = None,
    filters: SameFilters = None,
    all: All = False,
    expect_count: ExpectCount = None,
    dry_run: DryRun = False,
) -> Messages:
    """Run an admin action that entity_describe lists, on entities of one type, or on a type's filters or all.

    One that asks with a form fails and lists its inputs. One that makes a file gives a url.
    """
    access = access_for(ctx, "change", type, entities)
    rows = chosen_rows(access, filters, entities, every_row=all, expect_count=expect_count)
    with rehearsal(ctx, dry_run=dry_run):
        acted = act(access, action, rows, inputs) if rows else Acted(["No row matches, so the action did not run."])
    outputs = cast("Messages", {"messages": acted.messages, **_chosen(ctx, rows)})
    if acted.url:
        outputs["url"] = acted.url
    return outputs


def _chosen(ctx: Context, rows: list[Model]) -> Chosen:
    """Return the receipt and the number of rows. While nothing is saved, the first few are named too."""
    outputs = cast("Chosen", {"matched": len(rows), **written(ctx)})
    if not outputs["saved"]:
        outputs["sample"] = links_to(ctx, rows[:SAMPLE_ROWS])
    return outputs
