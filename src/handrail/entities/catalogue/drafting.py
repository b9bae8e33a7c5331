"""The tools that change a draft, and the one that saves it."""

from typing import Annotated, Any, NotRequired, cast

from django.db.models import Model
from typing_extensions import TypedDict

from handrail.entities.approval.withdrawal import waiting_from, withdraw
from handrail.entities.catalogue.common import WRITERS, Addresses, PartPath, Summary, Type, Written, summary, written
from handrail.entities.catalogue.reading import visible_name
from handrail.entities.display.draft_changes import keys_dropped_by
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import drop_inside
from handrail.entities.drafts.labels import addresses_of
from handrail.entities.forms.copying import RowCopy
from handrail.entities.forms.editing import set_values
from handrail.entities.forms.expectations import check_expected
from handrail.entities.forms.parts import set_part
from handrail.entities.forms.replacing import MAX_FIND, replace_passages, require_in, text_column
from handrail.entities.forms.row_editor import RowEditor
from handrail.entities.policies.lookups import access_by_type, to_any_type
from handrail.entities.writes.gate import checking
from handrail.entities.writes.proposals import approval_url
from handrail.entities.writes.save import save_draft
from handrail.tools import Context, InputError, Problem, Result, tool
from handrail.tools.schema.late_field import Field

Values = Annotated[
    dict[str, Any] | None, Field(description="Fields and values, as in field_set_value. A relation takes a ref.")
]


class Discarded(TypedDict, total=False):
    entity: Model
    ref: str | None
    label: str
    pending: list[str]
    dropped_keys: dict[str, list[str]]
    waiting: list[str]
    withdrawn: bool


class Saved(Summary, Written, Addresses):
    pass


class Started(Summary):
    not_copied: NotRequired[dict[str, str]]


@tool(permission=to_any_type("add"), operation="write", destructive=False)
def entity_new(
    ctx: Context,
    type: Type | None = None,
    values: Values = None,
    copy_of: Model | None = None,
    include: Annotated[list[str] | None, Field(description="Inlines and many-to-many fields to copy too.")] = None,
) -> Started:
    """Start a new row as a draft: of a type (see entity_describe), or a copy. It exists only after entity_save."""
    if copy_of is not None:
        return _copy(BoundDraft.of(ctx, copy_of), type, values or {}, include or [])
    if not type:
        raise InputError("Pass a type from entity_types, or a row as copy_of.", path="type")
    if include:
        raise InputError("This names what to copy, so pass a row as copy_of too.", path="include")
    bound = BoundDraft.of(ctx, access_by_type(ctx, type).model())
    set_values_of(bound, values or {})
    return cast("Started", summary(bound))


def _copy(source: BoundDraft, type: str | None, values: dict[str, Any], include: list[str]) -> Started:
    ctx, access = source.ctx, source.access
    if type and access_by_type(ctx, type) is not access:
        raise InputError(f"This is a {access.type}, which is not the type asked for.", path="copy_of")
    if source.draft.stored is None or source.draft.changes:
        raise InputError("This handle has unsaved changes. Save it first, or pass a stored row's ref.", path="copy_of")
    bound = BoundDraft.of(ctx, access.model())
    with checking(ctx):
        left = RowCopy(source, bound).run(include, values)
    set_values_of(bound, values)
    return Started(**summary(bound), not_copied=left)


@tool(permission=WRITERS, operation="write", destructive=False)
def field_set_value(ctx: Context, entity: Model, field: str, value: Any, path: PartPath = "") -> Summary:
    """Change one field in a draft. Nothing is saved until you pass the returned handle to entity_save.

    Values: ISO 8601 for dates and times; null to clear;
    for a number also {"add": n} or {"multiply": n, "round": places};
    for a relation a reference, handle or id (see field_choices); for many-to-many a list, or {"add": [], "remove": []};
    for an inline {"add": [{field: value}], "change": {id: {field: value}}, "remove": [id]};
    for a file the handle from file_upload_link, or {"name": "a.png", "base64": "…"} if it is small.
    """
    bound = BoundDraft.of(ctx, entity)
    bound.require_write()
    name = visible_name(bound, field)
    if name in bound.fields.readable or name in bound.fields.computed:
        _require_editable(bound, name)
    if path:
        with checking(ctx):
            set_part(bound, name, path, value)
        return summary(bound)
    try:
        with checking(ctx):
            set_values(bound, {name: value})
    except InputError as error:
        problems = [Problem(("value", *p.path[1:]), f"{name}: {p.message}") for p in error.problems]
        raise InputError(problems=problems) from None
    return summary(bound)


@tool(permission=WRITERS, operation="write", destructive=False)
def field_edit_text(
    ctx: Context,
    entity: Model,
    field: str,
    find: Annotated[str, Field(min_length=1, max_length=MAX_FIND)],
    replace: str,
    all: bool = False,
) -> Result[Summary]:
    """Replace a passage of a text field in a draft, without sending the whole text. Then call entity_save.

    find must occur exactly once, unless all is true.
    """
    bound = BoundDraft.of(ctx, entity)
    bound.require_write()
    name = visible_name(bound, field)
    if (column := text_column(bound, name)) is None:
        raise InputError(f"{name} is not a text field. Use field_set_value.", path="field")
    _require_editable(bound, name)
    require_in(bound, column, find, once=not all)
    try:
        with checking(ctx):
            count = replace_passages(bound, column, find, replace)
    except InputError as error:
        raise error.under("replace") from None
    return Result(summary(bound), message=f"Replaced {count} {'passage' if count == 1 else 'passages'}.")


@tool(permission=WRITERS, operation="write", destructive=False, idempotent=True)
def entity_discard(
    ctx: Context, entity: Model | None = None, fields: list[str] | None = None, proposal: str | None = None
) -> Result[Discarded]:
    """Drop a handle's unsaved changes: those of the named fields, or all. The stored row is not touched.

    Or withdraw your proposal, by its approval_url.
    """
    if entity is None and (fields or not proposal):
        raise InputError("Pass entity, the handle of a draft, or proposal, an approval_url.", path="entity")
    outputs = Discarded(withdrawn=bool(withdraw(ctx, proposal))) if proposal else Discarded()
    if entity is None:
        return Result(outputs, message="Withdrawn. Nothing was saved.")
    bound = BoundDraft.of(ctx, entity)
    draft, names = bound.draft, []
    for position, name in enumerate(fields or ()):
        try:
            names.append(
                name if name in draft.changes and name not in bound.fields.columns else bound.resolve_field_name(name)
            )
        except InputError as error:
            raise error.under("fields", position) from None
    draft.changes = {name: change for name, change in draft.changes.items() if fields and name not in names}
    for name in names:
        drop_inside(draft.changes, name)
    draft.apply()
    outputs, message = cast("Discarded", {**summary(bound), **outputs}), ""
    if proposals := waiting_from(ctx, draft.handle):
        outputs["waiting"] = [approval_url(ctx, each.pk, bound.access.type) for each in proposals]
        message = (
            "What this draft has proposed can still be approved: see waiting. To withdraw it, pass it as proposal."
        )
    return Result(outputs, message=message)


@tool(permission=WRITERS, operation="write")
def entity_save(
    ctx: Context,
    entity: Model,
    values: Values = None,
    expect: Annotated[
        dict[str, Any] | None, Field(description="Fields and the values that you last saw. Fails if any has changed.")
    ] = None,
) -> Result[Saved]:
    """Validate and save an entity: its handle's changes, plus any values given here.

    With a reference as entity and values, this one call changes a row. If a colleague has changed the same field
    since you drafted it, nothing is saved and the error shows both values.
    If the result has an approval_url, nothing is saved until a person approves it there.
    """
    bound = BoundDraft.of(ctx, entity)
    secrets: dict[str, Any] = {}
    set_values_of(bound, values or {}, secrets)
    if expect:
        check_expected(bound, expect)
    unchanged = bound.draft.stored is not None and not bound.draft.changes and not secrets
    dropped = keys_dropped_by(bound)
    receipt = save_draft(bound, secrets)
    if unchanged:
        message = "There were no changes to save."
        if not values and bound.draft.handle is None:
            message += " A reference carries none: pass the handle that has them."
    else:
        message = "Saved." if receipt.saved else "" if receipt.approval_url else "This would be saved."
    row = bound.draft.stored
    outputs = cast("Saved", {**summary(bound), **written(ctx, row), **addresses_of(bound.access, row)})
    if dropped:
        outputs["dropped_keys"] = dropped
    if outputs.get("adjusted"):
        message += " The site stored some values otherwise than they were sent: see adjusted."
    return Result(outputs, message=message)


def set_values_of(bound: BoundDraft, values: dict[str, Any], secrets: dict[str, Any] | None = None) -> None:
    try:
        with checking(bound.ctx):
            set_values(bound, values, secrets)
    except InputError as error:
        raise error.under("values") from None


def _require_editable(bound: BoundDraft, name: str) -> None:
    try:
        RowEditor(bound.access, bound.fields, bound.draft.stored, {}).require_editable(name)
    except InputError as error:
        raise error.under("field") from None
