"""A draft as its user reads it: its values with the changes, and the changes alone."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Model
from pydantic_core import to_jsonable_python

from handrail.entities.access import Access
from handrail.entities.changes import Change, Changes, first_members, with_delta
from handrail.entities.conflicts import conflicts_in, removal_conflicts
from handrail.entities.cuts import SHOWN_MEMBERS, cut, cut_list, dropped_keys
from handrail.entities.display import shown, values_of
from handrail.entities.hunks import hunks
from handrail.entities.inlines import InlineLayout
from handrail.entities.layouts import Layout
from handrail.entities.secrets import masked, revealed_in
from handrail.entities.sheets import Sheet

SHOWN_TEXT = 2000
SHOWN_INLINE_ROWS = 20
LONG_TEXT = 200


def drafted_values(sheet: Sheet) -> dict[str, Any]:
    """Every visible value, with long texts and lists cut."""
    layout, draft, is_stored = sheet.layout, sheet.draft, sheet.draft.stored is not None
    untouched = {n: field for n, field in layout.readable.items() if is_stored and n not in draft.changes}
    [values] = values_of(sheet.access, layout, [draft.instance], untouched, SHOWN_TEXT)
    names = [name for name in {**layout.readable, **layout.editable} if name not in layout.secret]
    values = {name: values[name] if name in values else drafted_value(sheet, name, SHOWN_TEXT) for name in names}
    for name in sheet.inlines:
        values[name] = cut_list(drafted_value(sheet, name, LONG_TEXT), SHOWN_INLINE_ROWS)
    return values


def drafted_value(sheet: Sheet, name: str, limit: int | None = None) -> Any:
    """One visible field or inline."""
    draft = sheet.draft
    if name in sheet.layout.readable or name in sheet.layout.editable:
        row = draft.instance if draft.stored is None else draft.stored
        value = _value(sheet.access, sheet.layout, row, draft.changes, name, limit)
        column = sheet.layout.readable.get(name)
        return cut_list(value, SHOWN_MEMBERS) if limit and column and column.many_to_many else value
    return _inline_rows(sheet.access, sheet.inlines[name], draft.changes.get(name), limit)


def _value(access: Access, layout: Layout, row: Model, changes: Changes, name: str, limit: int | None) -> Any:
    column, change = layout.readable.get(name), changes.get(name)
    if name in layout.secret:
        return None
    if column is None:
        value = change["new"] if change else to_jsonable_python(layout.form[name].value(), fallback=str)
        return cut(value, limit) if limit and isinstance(value, str) else value
    if column.many_to_many:
        stored = None if row._state.adding else row
        return shown(access, layout, name, with_delta(first_members(layout, column, stored), change))
    if row._state.adding and (column.generated or column.has_db_default()) and change is None:
        return None
    return shown(access, layout, name, change["new"] if change else layout.start(column, row), limit)


def _inline_rows(access: Access, inline: InlineLayout, change: Change | None, limit: int | None) -> list[Any]:
    change = change or {"add": [], "change": {}, "remove": []}
    rows = {key: row for key, row in inline.rows.items() if key not in change["remove"]}
    if not rows and not change["add"]:
        return []
    layout = inline.any_row
    stored = dict(zip(rows, values_of(access, layout, list(rows.values()), layout.readable, limit), strict=True))
    for key, changes in change["change"].items():
        if key in rows:
            stored[key] |= {
                n: _value(access, layout, rows[key], changes, n, limit) for n in changes if n in layout.readable
            }
    for position, changes in enumerate(change["add"], 1):
        names = [name for name in layout.readable if name in changes]
        stored[f"new-{position}"] = {n: _value(access, layout, layout.form.instance, changes, n, limit) for n in names}
    return [{**values, "id": key} for key, values in stored.items()]


def keys_dropped_by(sheet: Sheet) -> dict[str, list[str]]:
    """Return, for each visible JSON field, the stored keys that its drafted value lacks."""
    changes = sheet.draft.changes
    found = _dropped(sheet.layout, changes, "") if changes else {}
    for name, change in changes.items():
        for row_id, row in change["change"].items() if "change" in change and name in sheet.inlines else ():
            found |= _dropped(sheet.inlines[name].any_row, row, f"{name}.{row_id}.")
    return found


def _dropped(layout: Layout, changes: Changes, prefix: str) -> dict[str, list[str]]:
    found = {}
    for name in [name for name in changes if name in layout.readable]:
        old = masked(changes[name].get("old"), revealed_in(name, layout.reveal))
        if keys := list(dropped_keys(old, changes[name].get("new"))):
            found[prefix + name] = keys
    return found


def drafted_changes(sheet: Sheet) -> list[dict[str, Any]]:
    """Each visible change as ``field``, ``old`` and ``new``, or ``hunks`` for long text; ``theirs`` in a conflict."""
    draft, access = sheet.draft, sheet.access
    entries = list(_entries(access, sheet.layout, draft.stored, draft.changes, ""))
    for name in [name for name in draft.changes if name not in sheet.layout.columns and name in sheet.inlines]:
        inline, change = sheet.inlines[name], draft.changes[name]
        for key in [key for key in inline.rows if key in change["change"]]:
            entries += _entries(access, inline.row(key), inline.rows[key], change["change"][key], f"{name}.{key}.")
        added = _inline_rows(access, inline, change | {"change": {}, "remove": list(inline.rows)}, LONG_TEXT)
        removed = [row for row in _inline_rows(access, inline, None, LONG_TEXT) if row["id"] in change["remove"]]
        entries += [{"field": f"{name}.{row['id']}", "old": None, "new": row} for row in added]
        clashes = list(removal_conflicts(inline, change))
        for row in removed:
            entry = {"field": f"{name}.{row['id']}", "old": row, "new": None}
            then = {
                c.field.name: shown(access, inline.any_row, c.field.name, c.old, LONG_TEXT)
                for c in clashes
                if c.path[2] == row["id"]
            }
            entries.append(entry | {"old": row | then, "theirs": row} if then else entry)
    return entries


def _entries(
    access: Access, layout: Layout, stored: Model | None, changes: Changes, prefix: str
) -> Iterator[dict[str, Any]]:
    conflicts = () if stored is None else conflicts_in(changes, stored, layout)
    theirs = {conflict.path[0]: conflict.theirs for conflict in conflicts}
    for name, change in changes.items():
        column = layout.readable.get(name)
        if column is None:
            if name in layout.editable and name not in layout.secret:
                yield {"field": prefix + name, "old": None, "new": change["new"]}
            continue
        old, new = change.get("old"), change.get("new")
        if column.many_to_many:
            old = first_members(layout, column, stored) if old is None else old
            new = with_delta(old, change)
        entry = {"field": prefix + name, **difference(access, layout, name, old, new)}
        yield entry | {"theirs": shown(access, layout, name, theirs[name], LONG_TEXT)} if name in theirs else entry


def difference(access: Access, layout: Layout, name: str, old: Any, new: Any) -> dict[str, Any]:
    """Two encoded values of a readable field, as ``old`` and ``new``, or as ``hunks`` where they are long texts."""
    if isinstance(old, str) and isinstance(new, str) and old and max(len(old), len(new)) > LONG_TEXT:
        return {"hunks": hunks(old, new)}
    if layout.columns[name].many_to_many and max(len(old), len(new)) > SHOWN_MEMBERS:
        sides = {"added": sorted({*new} - {*old}), "removed": sorted({*old} - {*new})}
        return {side: shown(access, layout, name, ids) for side, ids in sides.items()}
    return {"old": shown(access, layout, name, old, SHOWN_TEXT), "new": shown(access, layout, name, new, SHOWN_TEXT)}
