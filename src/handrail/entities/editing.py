"""Setting the fields and inlines of a draft."""

import copy
from collections.abc import Mapping
from typing import Any

from django.db.models import Model

from handrail.entities.access import Access
from handrail.entities.approval.gate import checking
from handrail.entities.changes import Change, Changes, set_removal
from handrail.entities.inlines import InlineLayout
from handrail.entities.relations import as_list, related_ids
from handrail.entities.row_editor import RowEditor
from handrail.entities.sheets import Sheet
from handrail.tools import AccessError, Context, InputError, Problem
from handrail.tools.coercion import decoded
from handrail.tools.wording import listed, quoted


def set_value(ctx: Context, instance: Model, field: str, value: Any) -> None:
    """Draft what an assignment cannot, such as an inline, with the checks of ``field_set_value``."""
    if not ctx.writes:
        raise AccessError('Only a tool with operation="write" or "trigger" can change a draft.')
    with checking(ctx):
        set_values(Sheet.of(ctx, instance), {field: value})


def set_values(sheet: Sheet, values: Mapping[str, Any], secrets: dict[str, Any] | None = None) -> None:
    """Draft every value, or report every problem. Passwords go into ``secrets``, and are refused without it."""
    sheet.require_write()
    changes, problems = copy.deepcopy(sheet.draft.changes), list[Problem]()
    for given, value in values.items():
        try:
            name = sheet.spelled(given)
            if secrets is not None and name in sheet.layout.passwords and name in sheet.layout.editable:
                if not isinstance(value, str):
                    raise InputError("Send a password as text, in quotes.")
                secrets[name] = value
            elif name in sheet.layout.readable or name in sheet.layout.editable:
                RowEditor(sheet.access, sheet.layout, sheet.draft.stored, changes).set(name, value)
                sheet.given.add(name)
            else:
                set_inline(sheet.access, sheet.inlines[name], changes, decoded(value))
        except InputError as error:
            problems += error.under(quoted(given)[1:-1]).problems
    if problems:
        raise InputError(problems=problems)
    sheet.draft.changes = changes
    sheet.draft.apply()


def set_inline(access: Access, inline: InlineLayout, changes: Changes, value: Any) -> None:
    if isinstance(value, list) and not inline.rows and inline.name not in changes:
        # Where there are rows, a list could also mean to replace them.
        value = {"add": value}
    if not isinstance(value, dict) or not value.keys() <= {"add", "change", "remove"}:
        raise InputError('An inline takes {"add": [{field: value}], "change": {id: {field: value}}, "remove": [id]}.')
    added, changed, removed = (
        as_list(value.get("add")),
        decoded(value.get("change") or {}),
        [row.get("id", row) if isinstance(row, dict) else row for row in as_list(value.get("remove"))],
    )
    if isinstance(changed, list) and all(isinstance(row, dict) and "id" in row for row in changed):
        changed = _by_id(changed)
    if not isinstance(changed, dict):
        raise InputError("Send an object that maps each row's id to its new values.", path="change")
    change = changes.pop(inline.name, None) or {"add": [], "change": {}, "remove": []}
    # A row that is only drafted is still its author's to change or take back.
    drafted = _drafted_ids(change)
    inline.require(
        add=bool(added),
        change=any(given not in drafted for given in changed),
        remove=any(given not in drafted for given in removed),
    )
    gone = [_row_id(access, inline, change, given, "remove") for given in removed]
    problems: list[Problem] = []
    for position, values in enumerate(added):
        change["add"].append({})
        problems += _fill(RowEditor(access, inline.new_row, None, change["add"][-1]), values, "add", position)
    for given, values in changed.items():
        row_id = _row_id(access, inline, change, given, "change")
        if row_id in gone or row_id in change["remove"]:
            raise InputError(f"Row {quoted(given)} is to be removed, so it cannot also be changed.", path="change")
        if isinstance(row_id, int):
            editor = RowEditor(access, inline.new_row, None, change["add"][row_id])
        else:
            editor = RowEditor(access, inline.row(row_id), inline.rows[row_id], change["change"].setdefault(row_id, {}))
        problems += _fill(editor, _less_id(decoded(values), given), "change", str(given))
    if problems:
        raise InputError(problems=problems)
    change["add"] = [row for position, row in enumerate(change["add"]) if position not in gone]
    for row_id in gone:
        if isinstance(row_id, str):
            inline.require_removable(row_id)
            set_removal(change, row_id, inline.any_row, inline.rows[row_id])
    change["change"] = {key: row for key, row in change["change"].items() if row and key not in change["remove"]}
    if change["add"] or change["change"] or change["remove"]:
        changes[inline.name] = change


def _by_id(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Rows in the form in which they are read: each with its id among its values."""
    changed = {str(row["id"]): row for row in rows}
    if len(changed) < len(rows):
        raise InputError("Name each row once.", path="change")
    return changed


def _less_id(values: Any, row_id: Any) -> Any:
    is_echo = isinstance(values, dict) and "id" in values and str(values["id"]) == str(row_id)
    return {name: value for name, value in values.items() if name != "id"} if is_echo else values


def _drafted_ids(change: Change) -> list[str]:
    return [f"new-{position + 1}" for position in range(len(change["add"]))]


def _row_id(access: Access, inline: InlineLayout, change: Change, given: Any, path: str) -> str | int:
    """A stored row's id, or the position of a drafted row, which is shown as ``new-1``, ``new-2`` and so on."""
    drafted = _drafted_ids(change)
    if given in drafted:
        return drafted.index(given)
    try:
        [row_id] = related_ids(access.ctx, inline.model, [given])
    except InputError:
        row_id = None
    if row_id not in inline.rows:
        # No guess: an id that looks alike is another row.
        known = listed([*inline.rows, *drafted]) or "none"
        raise InputError(f"There is no row {quoted(given)}. The ids are: {known}.", path=path)
    return row_id


def _fill(editor: RowEditor, values: Any, *path: str | int) -> list[Problem]:
    if not isinstance(values := decoded(values), dict):
        return [Problem(path, "Send an object that maps field names to values.")]
    problems: list[Problem] = []
    for name, value in values.items():
        try:
            editor.set(editor.layout.spelled(str(name)), value)
        except InputError as error:
            problems += error.under(*path, quoted(name)[1:-1]).problems
    return problems
