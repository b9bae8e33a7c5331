"""Reversing a change, as a new change that passes every check."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from django.db import models
from django.db.models import Model

from handrail.entities.cascades import Cascade
from handrail.entities.changes import Change, Changes
from handrail.entities.conflicts import conflicts_of
from handrail.entities.deleting import cascade, delete
from handrail.entities.dry_runs import Rehearsal, checked_first, followed, left_to_real_run
from handrail.entities.encryption import UNREADABLE
from handrail.entities.history.later_edits import require_unedited
from handrail.entities.history.reading import edits_of_change, sheets_of, sheets_of_edits
from handrail.entities.history.recording import snapshot
from handrail.entities.history.table import data_of
from handrail.entities.inlines import InlineLayout
from handrail.entities.layouts import Layout, has_own_start
from handrail.entities.ledger import Ledger
from handrail.entities.migrating.renames import REMOVED, removed_in
from handrail.entities.references import reference_to
from handrail.entities.saving import save_sheet
from handrail.entities.sheets import Sheet
from handrail.entities.values import is_unedited, read, same
from handrail.tools import AccessError, CallError, Context, InputError, Problem


def obstacle(ctx: Context, edits: Sequence[Any]) -> str:
    """Return why this user could not undo these edits of one change now, or an empty text. No form is validated."""
    if reason := _irreversible(edits):
        return reason
    sheets = [sheet for sheet in sheets_of_edits(ctx, edits) if sheet is not None]
    if len(sheets) < len(edits):
        return "One of its rows is gone, or is not yours to alter."
    rows, seen = [sheet.draft.instance for sheet in sheets], set()
    for edit, sheet in zip(reversed(edits), reversed(sheets), strict=True):
        access, row = sheet.access, sheet.draft.stored
        if edit.verb == "add" and not access.can("delete", row):
            return f"Undoing it would delete {reference_to(sheet.draft.instance)}, which you may not do."
        # A row's earlier edits can only be compared with it once its later ones are undone.
        if sheet in seen:
            continue
        seen.add(sheet)
        if (alike := access.layout_like(row)).editable and not has_own_start(alike.form):
            sheet.layout = alike  # This spares a bulk edit a form for each row.
        try:
            _prepare(sheet, edit.verb, data_of(edit), rows)
            drafted = {name: change for name, change in sheet.draft.changes.items() if "change" in change}
            inlines = {name: sheet.inlines[name] for name in drafted}
            for name, change in drafted.items():
                inlines[name].require(add=change["add"], change=change["change"], remove=change["remove"])
        except CallError as error:
            return error.message
        if conflict := next(conflicts_of(sheet.draft, sheet.layout, inlines), None):
            return f"{conflict.path[0]} of {reference_to(sheet.draft.instance)} has been edited since."
    return ""


def _irreversible(edits: Sequence[Any]) -> str:
    return next((edit.irreversible for edit in edits if edit.irreversible), "")


def undo(ctx: Context, change: str) -> int:
    """Reverse every edit of a change, newest first, and count the rows that this alters."""
    edits = edits_of_change(change)
    sheets = sheets_of_edits(ctx, edits, locked=True)
    if not any(sheets) and not any(edit.user_id == ctx.user.pk for edit in edits):
        raise InputError("There is no such change, or you may not see it. entity_history lists them.", path="change")
    if reason := _irreversible(edits):
        raise InputError(f"This change cannot be undone. {reason}", path="change")
    if not all(sheets):
        raise InputError("A row of this change is gone, or you may not see it, so it cannot be undone.", path="change")
    reverse = partial(_reverse_all, ctx, edits, sheets[-1])
    return checked_first(ctx, reverse) if len(edits) > 1 else reverse()


def _reverse_all(ctx: Context, edits: Sequence[Any], last: Sheet | None) -> int:
    altered, types = set[tuple[str, str]](), set[str]()
    for edit in reversed(edits):
        place = (edit.type, edit.row_id)
        # The hooks of the edits that are undone before this one may put back what they derived, such as a total.
        needs_hooks = place in altered or (edit.verb == "add" and bool(types - {edit.type}))
        types.add(edit.type)
        # Read again after the first, whose hooks may have written to this row too.
        sheet = last if edit is edits[-1] else sheets_of(ctx, [place]).get(place)
        try:
            if sheet is None:
                raise InputError("You may no longer see this row.")
            with (
                left_to_real_run(ctx, if_it_fails=needs_hooks or bool(Rehearsal.of(ctx).gap)),
                followed(ctx, edit is not edits[0]),
                Ledger.of(ctx).undoing(edit.change),
            ):
                if _reverse(sheet, edit.verb, data_of(edit)):
                    altered.add(place)
        except InputError as error:
            problems = [Problem(p.path, f"In {':'.join(place)}: {p.message}", p.data) for p in error.problems]
            raise InputError("Nothing was undone.", problems=problems) from None
    return len(altered)


def _reverse(sheet: Sheet, verb: str, data: dict[str, Any]) -> bool:
    if found := _prepare(sheet, verb, data):
        delete(sheet, found)
        return True
    changes = sheet.draft.changes
    save_sheet(sheet, advice="That is a later edit, which an undo never overwrites. Set the field yourself instead.")
    return bool(changes)


def _prepare(sheet: Sheet, verb: str, data: dict[str, Any], undone: Sequence[Model] = ()) -> Cascade | None:
    """Check an edit's undo, and draft it or return what it deletes. The rows in ``undone`` are undone with it."""
    if "encrypted" in data:
        raise InputError(UNREADABLE)
    row, recorded = sheet.draft.stored, data["changes"]
    assert row is not None
    if verb != "add" and removed_in({n: c | {"add": []} if "change" in c else c for n, c in recorded.items()}):
        raise InputError("This change set a field that the model no longer has, so it cannot be undone.")
    inlines = {name: sheet.inlines.get(name) for name, c in recorded.items() if "change" in c and REMOVED not in name}
    if None in inlines.values():
        raise AccessError(f"You may not change all that this change did to {reference_to(row)}.")
    if verb == "add":
        own = [row, *(r for n, i in inlines.items() if i for r in _as_added(i, recorded[n], data).values())]
        require_unedited(sheet.layout, row, recorded, data["seals"], data)
        found = cascade(sheet, undone)
        if (others := found.others(own)) and not {*others} <= {*undone}:
            raise InputError("Other rows have come to depend on it since it was added.")
        return found
    sheet.require_write()
    changes = _inverse(sheet.layout, row, {name: change for name, change in recorded.items() if name not in inlines})
    for name, inline in inlines.items():
        if inline and any((change := _inverse_inline(inline, recorded[name], data)).values()):
            changes[name] = change
    sheet.draft.changes = changes
    return None


def _inverse(layout: Layout, row: Model, recorded: Changes) -> Changes:
    changes: Changes = {}
    now = snapshot(layout, row, recorded)
    for name, change in recorded.items():
        field = layout.readable.get(name)
        if name in layout.secret - layout.passwords and "old" in change:
            # Release 0.1 recorded the values of secret columns.
            field, now[name] = layout.columns[name], read(layout.columns[name], row)
        if field is None or name not in layout.editable:
            # What the site's own code set, such as a total, it will set again.
            if change.get("derived"):
                continue
            raise AccessError(f"You may not change every field that this change set in {reference_to(row)}.")
        if field.many_to_many:
            delta = {
                "add": [member for member in change["remove"] if member not in now[name]],
                "remove": [member for member in change["add"] if member in now[name]],
            }
            changes |= {name: delta} if any(delta.values()) else {}
        elif not _is_undone(field, change, now[name]):
            changes[name] = _returning(field, change["old"]) | {"old": change["new"], "derived": "derived" in change}
    return changes


def _is_undone(field: Any, change: Change, now: Any) -> bool:
    """Whether the field has its old value again. A change to nothing but whitespace is told by the exact value."""
    if is_unedited(field, change["new"], now):
        return same(field, change["old"], now)
    return is_unedited(field, change["old"], now)


def _returning(field: Any, value: Any) -> Change:
    if isinstance(field, models.FileField) and value and not field.storage.exists(value):
        raise InputError("The earlier file is no longer in storage.", path=field.name)
    return {"new": value, "exact": True, "restores": True}


def _inverse_inline(inline: InlineLayout, recorded: Change, data: dict[str, Any]) -> Change:
    added = _as_added(inline, recorded, data)
    if added and Cascade(list(added.values())).others(list(added.values())):
        raise InputError("Other rows have come to depend on those that it added.", path=inline.name)
    if gone := recorded["change"].keys() - inline.rows.keys():
        raise InputError(f"Row {min(gone)} has been removed since.", path=inline.name)
    changed = {key: _inverse(inline.row(key), inline.rows[key], row) for key, row in recorded["change"].items()}
    keys = [key for key in recorded["remove"] if key not in inline.rows]
    layout = inline.new_row
    return {
        "add": [
            {
                name: change if "add" in change else _returning(layout.columns[name], change["new"]) | {"derived": True}
                for name, change in recorded["removed"][key].items()
                if name in layout.editable
            }
            for key in keys
        ],
        "keys": keys,
        "change": {key: changes for key, changes in changed.items() if changes},
        "remove": list(added),
    }


def _as_added(inline: InlineLayout, recorded: Change, data: dict[str, Any]) -> dict[str, Model]:
    """The rows that a change added and that are still there, none of which may have been edited since."""
    rows = {}
    for key, changes in zip(recorded["keys"], recorded["add"], strict=True):
        if key in inline.rows:
            rows[key] = inline.rows[key]
            require_unedited(inline.any_row, rows[key], changes, recorded["seals"][key], data, inline.name, key)
    return rows
