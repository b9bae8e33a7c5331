"""Setting the fields and inlines of a draft."""

import copy
from collections.abc import Mapping
from typing import Any

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import (
    Changes,
    InlineChange,
    drop_inside,
    follow_added,
    set_removal,
)
from handrail.entities.drafts.relations import related_ids
from handrail.entities.fields.parsing import as_list
from handrail.entities.fields.secrets import refuse_mask
from handrail.entities.forms.row_editor import RowEditor
from handrail.entities.policies.access import Access
from handrail.entities.policies.inline_access import InlineAccess
from handrail.tools import InputError, Problem
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import listed, quoted


def set_values(bound: BoundDraft, values: Mapping[str, Any], secrets: dict[str, Any] | None = None) -> None:
    """Draft every value, or report every problem. Passwords go into ``secrets``, and are refused without it."""
    bound.require_write()
    changes, problems = copy.deepcopy(bound.draft.changes), list[Problem]()
    for given, value in values.items():
        try:
            name = bound.resolve_field_name(given)
            if secrets is not None and name in bound.fields.passwords and name in bound.fields.editable:
                if not isinstance(value, str):
                    raise InputError("Send a password as text, in quotes.")
                refuse_mask(value)
                secrets[name] = value
            elif name in bound.fields.readable or name in bound.fields.editable or name in bound.fields.computed:
                RowEditor(bound.access, bound.fields, bound.draft.stored, changes).set(name, value)
                bound.given.add(name)
            else:
                set_inline(bound.access, bound.inlines[name], changes, decoded(value))
        except InputError as error:
            problems += error.under(quoted(given)[1:-1]).problems
    if problems:
        raise InputError(problems=problems)
    bound.draft.changes = changes
    bound.draft.apply()


def set_inline(access: Access, inline: InlineAccess, changes: Changes, value: Any) -> None:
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
    change = earlier if isinstance(earlier := changes.pop(inline.name, None), InlineChange) else InlineChange()
    # A row that is only drafted is still its author's to change or take back.
    drafted = list(change.added)
    inline.require(
        add=bool(added),
        change=any(given not in drafted for given in changed),
        remove=any(given not in drafted for given in removed),
    )
    gone = [_row_id(access, inline, change, given, "remove") for given in removed]
    problems: list[Problem] = []
    for position, values in enumerate(added):
        change.add.append({})
        editor = RowEditor(access, inline.new_row, None, change.add[-1])
        problems += _fill(editor, inline.visible_inner(f"new-{len(change.add)}"), changes, values, "add", position)
    for given, values in changed.items():
        row_id = _row_id(access, inline, change, given, "change")
        if row_id in gone or row_id in change.remove:
            raise InputError(f"Row {quoted(given)} is to be removed, so it cannot also be changed.", path="change")
        if isinstance(row_id, int):
            editor = RowEditor(access, inline.new_row, None, change.add[row_id])
        else:
            editor = RowEditor(access, inline.row(row_id), inline.rows[row_id], change.change.setdefault(row_id, {}))
        inner = inline.visible_inner(f"new-{row_id + 1}" if isinstance(row_id, int) else row_id)
        problems += _fill(editor, inner, changes, _less_id(decoded(values), given), "change", str(given))
    if problems:
        raise InputError(problems=problems)
    before = change.added
    change.add = [row for position, row in enumerate(change.add) if position not in gone]
    for row_id in gone:
        if isinstance(row_id, int):
            drop_inside(changes, f"{inline.name}.new-{row_id + 1}")
        else:
            _remove(inline, changes, change, row_id)
    follow_added(changes, inline.name, before, change.added)
    change.change = {key: row for key, row in change.change.items() if row and key not in change.remove}
    if not change.is_empty:
        changes[inline.name] = change


def _remove(inline: InlineAccess, changes: Changes, change: InlineChange, row_id: str) -> None:
    """Draft the removal of a stored row and, as the page's script does, that of the rows inside it."""
    inline.require_removable(row_id)
    set_removal(change, row_id, inline.any_row, inline.rows[row_id])
    earlier = InlineChange.among(changes)
    for inner in inline.visible_inner(row_id).values():
        inner.require(add=False, change=False, remove=inner.rows)
        drafted = earlier.get(inner.name, InlineChange())
        for key in drafted.added:
            drop_inside(changes, f"{inner.name}.{key}")
        changes[inner.name] = going = InlineChange(remove=drafted.remove, going=drafted.going)
        for key in inner.rows:
            _remove(inner, changes, going, key)
        if going.is_empty:
            del changes[inner.name]


def _by_id(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Rows in the form in which they are read: each with its id among its values."""
    changed = {str(row["id"]): row for row in rows}
    if len(changed) < len(rows):
        raise InputError("Name each row once.", path="change")
    return changed


def _less_id(values: Any, row_id: Any) -> Any:
    is_echo = isinstance(values, dict) and "id" in values and str(values["id"]) == str(row_id)
    return {name: value for name, value in values.items() if name != "id"} if is_echo else values


def _row_id(access: Access, inline: InlineAccess, change: InlineChange, given: Any, path: str) -> str | int:
    """A stored row's id, or the position of a drafted row, which is shown as ``new-1``, ``new-2`` and so on."""
    drafted = list(change.added)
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


def _fill(
    editor: RowEditor, inner: Mapping[str, InlineAccess], changes: Changes, values: Any, *path: str | int
) -> list[Problem]:
    """Set the values of an inline's row. Those of its ``inner`` inlines go into the whole draft's ``changes``."""
    if not isinstance(values := decoded(values), dict):
        return [Problem(path, "Send an object that maps field names to values.")]
    problems: list[Problem] = []
    for name, value in values.items():
        try:
            if (known := editor.fields.resolve_field_name(str(name), inner)) in inner:
                set_inline(editor.access, inner[known], changes, decoded(value))
            else:
                editor.set(known, value)
        except InputError as error:
            problems += error.under(*path, quoted(name)[1:-1]).problems
    return problems
