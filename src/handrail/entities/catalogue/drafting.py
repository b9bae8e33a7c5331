"""The tools that change a draft, and the one that saves it."""

import copy
from typing import Annotated, Any

from django.db.models import Model
from pydantic import Field

from handrail.entities.access import access_by_type, to_any_type
from handrail.entities.approval.gate import checking
from handrail.entities.catalogue.reading import visible_name
from handrail.entities.catalogue.summaries import WRITERS, Summary, Type, Written, summary, written
from handrail.entities.drafted import keys_dropped_by
from handrail.entities.editing import set_values
from handrail.entities.expectations import check_expected
from handrail.entities.parsing import is_text
from handrail.entities.passages import replaced
from handrail.entities.row_editor import RowEditor
from handrail.entities.saving import save_sheet
from handrail.entities.sheets import Sheet
from handrail.tools import Context, InputError, Problem, Result, tool

Values = Annotated[dict[str, Any] | None, Field(description="Field names and values, as field_set_value takes them.")]


class Saved(Summary, Written):
    pass


@tool(permission=to_any_type("add"), operation="write", destructive=False)
def entity_new(ctx: Context, type: Type, values: Values = None) -> Summary:
    """Start a new row as a draft. It exists only after entity_save. entity_describe lists its fields."""
    sheet = Sheet.of(ctx, access_by_type(ctx, type).model())
    set_values_of(sheet, values or {})
    return summary(sheet)


@tool(permission=WRITERS, operation="write", destructive=False)
def field_set_value(ctx: Context, entity: Model, field: str, value: Any) -> Summary:
    """Change one field in a draft. Nothing is saved until you pass the returned handle to entity_save.

    Values: ISO 8601 for dates and times; null to clear;
    for a number also {"add": n} or {"multiply": n, "round": places};
    for a relation a reference, handle or id (see field_choices); for many-to-many a list, or {"add": [], "remove": []};
    for an inline {"add": [{field: value}], "change": {id: {field: value}}, "remove": [id]};
    for a file the handle from file_upload_link, or {"name": "a.png", "base64": "…"} if it is small.
    """
    sheet = Sheet.of(ctx, entity)
    sheet.require_write()
    name = visible_name(sheet, field)
    try:
        with checking(ctx):
            set_values(sheet, {name: value})
    except InputError as error:
        writable = name in sheet.layout.editable or name not in sheet.layout.readable
        problems = [
            Problem(("value" if writable else "field", *p.path[1:]), f"{name}: {p.message}") for p in error.problems
        ]
        raise InputError(problems=problems) from None
    return summary(sheet)


@tool(permission=WRITERS, operation="write", destructive=False)
def field_edit_text(
    ctx: Context,
    entity: Model,
    field: str,
    find: Annotated[str, Field(min_length=1, max_length=100_000)],
    replace: str,
    all: bool = False,
) -> Result[Summary]:
    """Replace a passage of a text field in a draft, without sending the whole text. Then call entity_save.

    find must occur exactly once, unless all is true.
    """
    sheet = Sheet.of(ctx, entity)
    sheet.require_write()
    name, draft = visible_name(sheet, field), sheet.draft
    column = sheet.layout.readable.get(name)
    if column is None or not is_text(column):
        raise InputError(f"{name} is not a text field. Use field_set_value.", path="field")
    editor = RowEditor(sheet.access, sheet.layout, draft.stored, copy.deepcopy(draft.changes))
    try:
        editor.require_editable(name)
    except InputError as error:
        raise error.under("field") from None
    text, count = replaced(editor.current(column) or "", find, replace, every=all)
    try:
        with checking(ctx):
            editor.set(name, text, exact=True)
    except InputError as error:
        raise error.under("replace") from None
    draft.changes = editor.changes
    draft.apply()
    return Result(summary(sheet), message=f"Replaced {count} {'passage' if count == 1 else 'passages'}.")


@tool(permission=WRITERS, operation="write", destructive=False, idempotent=True)
def entity_discard(ctx: Context, entity: Model, fields: list[str] | None = None) -> Summary:
    """Drop a handle's unsaved changes: those of the named fields, or all. The stored row is not touched."""
    sheet = Sheet.of(ctx, entity)
    draft, names = sheet.draft, []
    for position, name in enumerate(fields or ()):
        try:
            names.append(name if name in draft.changes and name not in sheet.layout.columns else sheet.spelled(name))
        except InputError as error:
            raise error.under("fields", position) from None
    draft.changes = {name: change for name, change in draft.changes.items() if fields and name not in names}
    draft.apply()
    return summary(sheet)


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
    sheet = Sheet.of(ctx, entity)
    secrets: dict[str, Any] = {}
    set_values_of(sheet, values or {}, secrets)
    if expect:
        check_expected(sheet, expect)
    unchanged = sheet.draft.stored is not None and not sheet.draft.changes and not secrets
    dropped = keys_dropped_by(sheet)
    receipt = save_sheet(sheet, secrets)
    if unchanged:
        message = "There were no changes to save." + " A reference carries none: pass the handle that has them." * (
            not values and sheet.draft.handle is None
        )
    else:
        message = "Saved." if receipt.saved else "" if receipt.approval_url else "This would be saved."
    outputs = Saved(**summary(sheet), **written(ctx, sheet.draft.stored))
    if dropped:
        outputs["dropped_keys"] = dropped
    if outputs.get("adjusted"):
        message += " The site stored some values otherwise than they were sent: see adjusted."
    return Result(outputs, message=message)


def set_values_of(sheet: Sheet, values: dict[str, Any], secrets: dict[str, Any] | None = None) -> None:
    try:
        with checking(sheet.ctx):
            set_values(sheet, values, secrets)
    except InputError as error:
        raise error.under("values") from None
