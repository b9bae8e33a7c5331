"""The changes of one row, as they are stored.

=================  ==================================================================================
a column           ``{"old": …, "new": …}``, with ``"upload"`` for a file and ``"exact"`` to keep spaces
many-to-many       ``{"add": [id], "remove": [id]}``, with ``"old": [id]`` where the whole set was given
a form's own field ``{"new": …}``, with ``"seal"``, a fingerprint of the old value, where it stands for a column
an inline          ``{"add": [changes], "change": {id: changes}, "remove": [id]}``, with
                   ``"going": {id: {field: {"old": …}}}`` for what the rows to remove held then
=================  ==================================================================================

``"secret_keys"`` names the secret keys of a JSON value that the caller has set.
A new row's changes have no ``"old"``. ``"seen"`` holds a colleague's value that a refused save has shown the caller.
``"key"`` names the secret key of a seal.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeAlias

from django.db.models import Model

from handrail.entities.fields.rows import id_of, member_ids
from handrail.entities.fields.values import Field, is_unedited, read, same
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess

Change: TypeAlias = dict[str, Any]
Changes: TypeAlias = dict[str, Change]


def set_column(changes: Changes, field: Field, stored: Model | None, new: Any, **notes: Any) -> None:
    """Draft an encoded value. A value that the row has already is no change."""
    if stored is None:
        changes[field.name] = {"new": new, **notes}
        return
    current, earlier = read(field, stored), changes.pop(field.name, None)
    if same(field, new, current) and "upload" not in notes:
        return
    # A colleague's value becomes the base only after the caller has been shown it.
    rebase = earlier is None or ("seen" in earlier and is_unedited(field, earlier["seen"], current))
    changes[field.name] = {"old": current if earlier is None or rebase else earlier["old"], "new": new, **notes}


def first_members(fields: FieldAccess, field: Field, stored: Model | None) -> list[str]:
    """The members that a change is a difference from: the stored ones, or those that a new row's form starts with."""
    if stored is not None or not fields.is_preset(field.name):
        return member_ids(field, stored)
    initial = fields.form[field.name].initial
    return sorted(id_of(field.related_model, getattr(member, "pk", member)) for member in initial)


def with_delta(ids: Iterable[str], change: Change | None) -> list[str]:
    """The members that there will be."""
    removed = {*change["remove"]} if change else ()
    return [member for member in dict.fromkeys([*ids, *(change["add"] if change else ())]) if member not in removed]


def set_members(
    changes: Changes, name: str, current: Collection[str], wanted: Collection[str], *, whole: bool = False
) -> None:
    """Draft a many-to-many field's members, as the difference from the stored ones."""
    earlier = changes.pop(name, {})
    have, want = {*current}, {*wanted}
    change: Change = {"add": [i for i in wanted if i not in have], "remove": [i for i in current if i not in want]}
    if "old" in earlier and earlier.get("seen") != sorted(current):
        change["old"] = earlier["old"]
    elif whole:
        change["old"] = sorted(current)
    if change["add"] or change["remove"]:
        changes[name] = change


def held_by(fields: FieldAccess, row: Model) -> dict[str, Any]:
    """A stored row's readable values, encoded, less time stamps."""
    return {
        name: member_ids(field, row) if field.many_to_many else read(field, row)
        for name, field in fields.readable.items()
        if not getattr(field, "auto_now", False)
    }


def set_removal(change: Change, row_id: str, fields: FieldAccess, row: Model) -> None:
    """Draft the removal of an inline's row, with the values that it holds."""
    going = change.setdefault("going", {})
    earlier = going.get(row_id, {}) if row_id in change["remove"] else {}
    going[row_id] = {}
    for name, value in held_by(fields, row).items():
        then = earlier.get(name)
        # A colleague's value becomes the base only after the caller has been shown it.
        rebase = then is None or ("seen" in then and is_unedited(fields.readable[name], then["seen"], value))
        going[row_id][name] = {"old": value} if rebase else then
    if row_id not in change["remove"]:
        change["remove"].append(row_id)


def uploads_in(changes: Changes) -> Iterator[Change]:
    """The changes, at any depth, that have a file waiting to be saved."""
    for change in changes.values():
        if "upload" in change:
            yield change
        elif "change" in change:
            for row in (*change["add"], *change["change"].values()):
                yield from uploads_in(row)


def snapshot(fields: FieldAccess, row: Model, drafted: Collection[str] | None = None) -> dict[str, Any]:
    """The readable values, encoded, less time stamps. ``drafted`` limits the many-to-many fields: each is a query."""
    return {
        name: member_ids(field, row) if field.many_to_many else read(field, row)
        for name, field in fields.readable.items()
        if (not field.many_to_many or drafted is None or name in drafted) and not getattr(field, "auto_now", False)
    }


def differences(fields: FieldAccess, before: dict[str, Any] | None, after: dict[str, Any]) -> Changes:
    """Two snapshots as changes. Without ``before``, the row is new."""
    changes: Changes = {}
    for name, new in after.items():
        field, old = fields.readable[name], (before or {}).get(name)
        if field.many_to_many:
            have, want = {*(old or ())}, {*new}
            if have != want:
                changes[name] = {"add": sorted(want - have), "remove": sorted(have - want)}
        elif before is None:
            changes[name] = {"new": new}
        elif not same(field, old, new):
            changes[name] = {"old": old, "new": new}
    return changes


def removed_rows(inline: InlineAccess, ids: Collection[str]) -> dict[str, Changes]:
    """The values of an inline's rows that are about to go."""
    fields = inline.any_row
    return {key: differences(fields, None, snapshot(fields, inline.rows[key])) for key in ids if key in inline.rows}
