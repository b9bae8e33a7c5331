"""Working out the changes that reverse a recorded step, and refusing where its row has been edited since."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Model

from handrail.entities.drafts.changes import (
    UNSET,
    Change,
    Changes,
    FieldChange,
    InlineChange,
    MembersChange,
    SecretChange,
    ValueChange,
)
from handrail.entities.drafts.formats import EditData
from handrail.entities.drafts.seals import KEY_IS_GONE, is_key_gone, is_nobodys_work, is_tree, is_unfilled, sealers
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import member_ids, reference_to
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess
from handrail.entities.writes.cascades import Cascade
from handrail.tools import AccessError, InputError

TO_DELETE = " If the row is to go all the same, use entity_delete."
EDITED = "This was edited after the row was added, and deleting it would lose that."
UNRECORDED = (
    "This holds a value that the history has no record of, so it counts as edited after the row was added, and "
    f"deleting the row would lose that.{TO_DELETE}"
)
_TREE_COLUMNS = ("path", "depth", "numchild")


def inverse_of(fields: FieldAccess, row: Model, recorded: Changes) -> Changes:
    """Return the changes that take back the recorded ones, as far as the row still has those."""
    changes: Changes = {}
    for name, change in recorded.items():
        field = fields.readable.get(name)
        is_secret = name in fields.secret and name not in fields.passwords
        if is_secret and isinstance(change, FieldChange) and change.old is not UNSET:
            # Release 0.1 recorded the values of secret columns.
            field = fields.columns[name]
        if field is None or name not in fields.editable or isinstance(change, SecretChange):
            # What the site's own code set, such as a total, it will set again.
            if change.derived:
                continue
            raise AccessError(f"You may not change every field that this change set in {reference_to(row)}.")
        if isinstance(change, MembersChange):
            now = member_ids(field, row, among=change.named) if field.many_to_many else adapter_of(field).read(row)
            add, remove = [i for i in change.remove if i not in now], [i for i in change.add if i in now]
            changes |= {name: MembersChange(add, remove)} if add or remove else {}
        elif isinstance(change, ValueChange) and not _is_undone(field, change, adapter_of(field).read(row)):
            changes[name] = _returning(field, change.old, old=change.new, derived=bool(change.derived))
    if (in_list := fields.page.in_list) is not None:
        # One save goes through one form. What the site's code derived in the other, it will derive again.
        was_in_list = any(name in fields.page.only_in_list and not each.derived for name, each in recorded.items())
        names = in_list.fields if was_in_list else changes.keys() - fields.page.only_in_list
        return {name: change for name, change in changes.items() if name in names or not recorded[name].derived}
    return changes


def _is_undone(field: Any, change: ValueChange, now: Any) -> bool:
    """Whether the field has its old value again. A change to nothing but whitespace is told by the exact value."""
    if adapter_of(field).is_unedited(change.new, now):
        return adapter_of(field).same(change.old, now)
    return adapter_of(field).is_unedited(change.old, now)


def _returning(field: Any, value: Any, *, derived: bool, old: Any = UNSET) -> ValueChange:
    if adapter_of(field).is_file and value and not field.storage.exists(value):
        raise InputError("The earlier file is no longer in storage.", path=field.name)
    return ValueChange(value, old=old, exact=True, restores=True, derived=derived)


def inverse_inline(inline: InlineAccess, recorded: InlineChange, data: EditData, own: list[Model]) -> InlineChange:
    """Return the reverse of an inline's change. ``own`` has the rows that the edit added to any inline."""
    added = as_added(inline, recorded, data)
    if inline.inline.in_revision:
        if len(added) < len(recorded.added):
            raise InputError("A row that it added has been published, changed or removed since.", path=inline.name)
    elif added and Cascade(list(added.values())).others(own):
        raise InputError("Other rows have come to depend on those that it added.", path=inline.name)
    if gone := recorded.change.keys() - inline.rows.keys():
        raise InputError(f"Row {min(gone)} has been removed since.", path=inline.name)
    changed = {key: inverse_of(inline.row(key), inline.rows[key], row) for key, row in recorded.change.items()}
    keys = [key for key in recorded.remove if key not in inline.rows]
    fields = inline.new_row
    returning = [
        {
            name: _returning(fields.columns[name], change.new, derived=True)
            if isinstance(change, ValueChange)
            else change
            for name, change in (recorded.removed or {})[key].items()
            if name in fields.editable
        }
        for key in keys
    ]
    return InlineChange(returning, {key: row for key, row in changed.items() if row}, list(added), keys=keys)


def as_added(inline: InlineAccess, recorded: InlineChange, data: EditData) -> dict[str, Model]:
    """Return the added rows that are still there. Fail if one has been edited since."""
    rows = {}
    for key, changes in recorded.added.items():
        if key in inline.rows:
            rows[key] = inline.rows[key]
            require_unedited(inline.any_row, rows[key], changes, recorded.seals[key], data, inline.name, key)
    return rows


def require_unedited(
    fields: FieldAccess,
    row: Model,
    recorded: Changes,
    sealed: Mapping[str, str | None],
    data: EditData,
    *path: str,
) -> None:
    """Fail if any field has been edited, even one that is hidden, or that the add form or the model lacked.

    ``recorded`` and ``sealed`` are what the history has of this row, and ``data`` is its whole entry.
    """
    columns, ways = model_fields(type(row)), sealers(data.former_names)
    intact = {
        name: any(sealer.seal(row, field) == sealed[name] for sealer in ways)
        for name, field in columns.items()
        if sealed.get(name)
    }
    _require_key(row, intact, data.key, path)
    for name, field in columns.items():
        if name in _TREE_COLUMNS and "parent" in columns and is_tree(type(row)):
            continue  # These change as other nodes come and go. A move shows in the row's parent.
        # A column without a seal is the site's own, unless a migration has made it editable since.
        if name in intact or (name in sealed and not field.editable):
            problem = "" if intact.get(name, True) else EDITED
        elif isinstance(then := recorded.get(name), FieldChange):
            problem = "" if _holds(row, field, then) else EDITED
        else:
            problem = "" if is_nobodys_work(field) or is_unfilled(row, field) else UNRECORDED
        if problem:
            raise InputError(problem, path=(*path, name) if name in fields.readable else path)


def _require_key(row: Model, intact: Mapping[str, bool], key: str | None, path: tuple[str, ...]) -> None:
    if not intact or any(intact.values()):
        return
    # Release 0.1 did not store which key it used. But only another key can break the seal of a primary key.
    if is_key_gone(key) or (key is None and row._meta.pk.name in intact):
        raise InputError(
            f"There is no telling whether the row has changed since it was added: {KEY_IS_GONE}.{TO_DELETE}",
            path=path,
        )
    if key is None:
        raise InputError(f"Either the row was edited after it was added, or {KEY_IS_GONE}.", path=path)


def _holds(row: Model, field: Field, then: Change) -> bool:
    if field.many_to_many:
        return isinstance(then, MembersChange) and member_ids(field, row) == then.add
    return isinstance(then, ValueChange) and adapter_of(field).is_unedited(then.new, adapter_of(field).read(row))
