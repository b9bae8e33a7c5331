"""This module lists a draft's unsaved changes for a model, with the colleague's value where there is a conflict."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Model

from handrail.entities.display.cuts import SHOWN_MEMBERS, SHOWN_TEXT, dropped_keys
from handrail.entities.display.diff_lines import old_and_new, part_lines
from handrail.entities.display.values import LONG_TEXT, inline_rows, shown
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import (
    UNSET,
    Changes,
    FieldChange,
    InlineChange,
    ValueChange,
    first_members,
    with_delta,
)
from handrail.entities.drafts.conflicts import conflicts_in, removal_conflicts
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.secrets import is_json
from handrail.entities.policies.access import Access
from handrail.entities.policies.field_access import FieldAccess


def keys_dropped_by(bound: BoundDraft) -> dict[str, list[str]]:
    """Return, for each visible JSON field, the stored keys that its drafted value lacks."""
    changes = bound.draft.changes
    found = _dropped(bound.fields, changes, "") if changes else {}
    for name, change in InlineChange.among(changes).items():
        for row_id, row in change.change.items() if name in bound.inlines else ():
            found |= _dropped(bound.inlines[name].any_row, row, f"{name}.{row_id}.")
    return found


def _dropped(fields: FieldAccess, changes: Changes, prefix: str) -> dict[str, list[str]]:
    return {
        prefix + name: keys
        for name, change in ValueChange.among(changes).items()
        if name in fields.readable and not adapter_of(fields.readable[name]).has_parts
        # Clearing a value that only reads as an object, such as a price, loses no key by mistake.
        if change.new is not None or is_json(fields.readable[name])
        if (keys := list(dropped_keys(fields.without_secrets(name, change.sides[0]), change.new)))
    }


def drafted_changes(bound: BoundDraft) -> list[dict[str, Any]]:
    """Return each visible change of a draft, with ``theirs`` where it is in conflict."""
    draft, access = bound.draft, bound.access
    entries = list(_entries(access, bound.fields, draft.stored, draft.changes, ""))
    for name, change in InlineChange.among(draft.changes).items():
        if (inline := bound.inlines.get(name)) is None:
            continue
        for key in [key for key in inline.rows if key in change.change]:
            entries += _entries(access, inline.row(key), inline.rows[key], change.change[key], f"{name}.{key}.")
        added = inline_rows(access, inline, InlineChange(change.add, remove=list(inline.rows)), LONG_TEXT)
        removed = [row for row in inline_rows(access, inline, None, LONG_TEXT) if row["id"] in change.remove]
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
    access: Access, fields: FieldAccess, stored: Model | None, changes: Changes, prefix: str
) -> Iterator[dict[str, Any]]:
    conflicts = [] if stored is None else list(conflicts_in(changes, stored, fields))
    theirs = {conflict.path[0]: conflict.theirs for conflict in conflicts}
    for name, change in FieldChange.among(changes).items():
        column, (old, new) = fields.readable.get(name), change.sides
        if column is None:
            if name in fields.editable and name not in fields.secret:
                yield {"field": prefix + name, "old": None, "new": new}
            continue
        if column.many_to_many:
            old = first_members(fields, column, stored) if change.old is UNSET else change.old
            new = with_delta(old, change)
        elif lines := part_lines(column, old, new, (prefix, "")):
            clashing = {
                part.path: part.new for each in conflicts if each.field is column for part in each.parts(each.theirs)
            }
            for line in lines:
                path = line.field.removeprefix(f"{prefix}{name}.")
                yield line.entry | ({"theirs": clashing.pop(path)} if path in clashing else {})
            yield from ({"field": f"{prefix}{name}.{path}", "theirs": text} for path, text in clashing.items())
            continue
        entry = {"field": prefix + name, **difference(access, fields, name, old, new)}
        yield (entry | {"theirs": shown(access, fields, name, theirs[name], LONG_TEXT)} if name in theirs else entry)


def difference(access: Access, fields: FieldAccess, name: str, old: Any, new: Any) -> dict[str, Any]:
    """Return two values of a readable field as ``old`` and ``new``, or as ``hunks`` for long texts."""
    if fields.columns[name].many_to_many and max(len(old), len(new)) > SHOWN_MEMBERS:
        sides = {"added": sorted({*new} - {*old}), "removed": sorted({*old} - {*new})}
        return {side: shown(access, fields, name, ids) for side, ids in sides.items()}
    return old_and_new(old, new, lambda value: shown(access, fields, name, value, SHOWN_TEXT))
