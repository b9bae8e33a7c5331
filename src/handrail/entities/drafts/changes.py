"""This module has a class for each kind of change to a row. Their values are data, in JSON's types."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as default
from enum import Enum
from typing import Any, Self, TypeAlias

from django.db.models import Model

from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import id_of, member_ids
from handrail.entities.policies.field_access import FieldAccess


class _Missing(Enum):
    UNSET = "unset"


UNSET: Any = _Missing.UNSET
"""Stands for no value at all, since ``None`` is a value."""


@dataclass(kw_only=True)
class Change:
    """A change to one field or inline, in a draft, a proposal or history."""

    derived: bool | None = None
    """Whether the site's own code set this, and not the caller."""

    @classmethod
    def among(cls, changes: "Changes") -> dict[str, Self]:
        """Return the changes that are of this kind."""
        return {name: change for name, change in changes.items() if isinstance(change, cls)}

    @property
    def sides(self) -> tuple[Any, Any]:
        """Return the old and the new value."""
        return None, None


Changes: TypeAlias = dict[str, Change]


class SecretChange(Change):
    """A change whose value is not recorded."""

    sides = None, "(set)"


@dataclass(kw_only=True)
class FieldChange(Change):
    """A change that can conflict with a colleague's. A new row's changes have no ``old``."""

    old: Any = UNSET
    seen: Any = UNSET
    """A colleague's value that a refused save has shown the caller. Only then may it become ``old``."""

    def has_seen(self, field: Field, value: Any) -> bool:
        return self.seen is not UNSET and adapter_of(field).is_unedited(self.seen, value)


@dataclass
class ValueChange(FieldChange):
    """A new value for a column, or for a field that only the form has."""

    new: Any
    upload: str | None = None
    """The handle of a file that waits to be saved under the name ``new``."""
    exact: bool = False
    """Whether the spaces around a text are kept."""
    restores: bool = False
    """Whether an undo puts this value back."""
    secret_keys: Sequence[str] = ()
    """The secret keys of a JSON value that the caller has set."""
    seal: str | None = None
    """A fingerprint of the old value, where the user is not shown it. ``key`` names its secret key."""
    key: str | None = None

    @property
    def sides(self) -> tuple[Any, Any]:
        return None if self.old is UNSET else self.old, self.new


@dataclass
class MembersChange(FieldChange):
    """The ids that join and leave a many-to-many field. It has ``old`` only where the whole set was given."""

    add: list[str]
    remove: list[str]

    @property
    def named(self) -> list[str]:
        return [*self.add, *self.remove]

    @property
    def sides(self) -> tuple[Any, Any]:
        return self.remove, self.add


@dataclass
class InlineChange(Change):
    """The rows that an inline gains, changes and loses."""

    add: list[Changes] = default(default_factory=list)
    change: dict[str, Changes] = default(default_factory=dict)
    remove: list[str] = default(default_factory=list)
    going: dict[str, Changes] = default(default_factory=dict)
    """In a draft, what each row to remove held when that was drafted."""
    removed: dict[str, Changes] | None = None
    """In history and proposals, the values of the removed rows."""
    keys: list[str] | None = None
    """In history and undos, the ids of the added rows."""
    seals: dict[str, dict[str, str | None]] = default(default_factory=dict)
    """In history, the fingerprints of each added row's other fields."""

    @property
    def is_empty(self) -> bool:
        return not (self.add or self.change or self.remove)

    @property
    def added(self) -> dict[str, Changes]:
        """Return the added rows by id. Until they have one, they are ``new-1``, ``new-2`` and so on."""
        return dict(zip(self.keys or [f"new-{n + 1}" for n in range(len(self.add))], self.add, strict=False))


def change_at(changes: Changes, path: Sequence[str]) -> FieldChange | None:
    """Return the change at a conflict's path."""
    if len(path) > 1:
        inline = InlineChange.among(changes).get(path[0], InlineChange())
        changes = (inline.going if path[1] == "remove" else inline.change).get(path[2], {})
    return FieldChange.among(changes).get(path[-1])


def set_column(changes: Changes, field: Field, stored: Model | None, change: ValueChange) -> None:
    """Draft a column's value. A value that the row has already is no change."""
    if stored is not None:
        current, earlier = adapter_of(field).read(stored), changes.pop(field.name, None)
        if adapter_of(field).same(change.new, current) and not change.upload:
            return
        change.old = (
            earlier.old if isinstance(earlier, FieldChange) and not earlier.has_seen(field, current) else current
        )
    changes[field.name] = change


def merge_parts(changes: Changes, stored: Model) -> None:
    """Put what colleagues have since changed in other parts of a value, such as other blocks, into its change."""
    columns = model_fields(type(stored))
    for name, change in ValueChange.among(changes).items():
        if name in columns and change.old is not UNSET and (adapter := adapter_of(columns[name])).has_parts:
            change.new, conflicts = adapter.merge(change.old, change.new, theirs := adapter.read(stored))
            change.old = change.old if conflicts else theirs


def first_members(fields: FieldAccess, field: Field, stored: Model | None) -> list[str]:
    """Return the stored members, or those that a new row's form starts with."""
    if stored is not None or not fields.is_preset(field.name):
        return member_ids(field, stored)
    initial = fields.form[field.name].initial
    return sorted(id_of(field.related_model, getattr(member, "pk", member)) for member in initial)


def with_delta(ids: Iterable[str], change: Change | None) -> list[str]:
    """Return the members after a change."""
    added, removed = (change.add, {*change.remove}) if isinstance(change, MembersChange) else ([], set())
    return [member for member in dict.fromkeys([*ids, *added]) if member not in removed]


def set_members(
    changes: Changes, name: str, current: Collection[str], wanted: Collection[str], *, whole: bool = False
) -> None:
    """Draft a many-to-many field's members, as the difference from the stored ones."""
    earlier = changes.pop(name, None)
    have, want = {*current}, {*wanted}
    change = MembersChange([i for i in wanted if i not in have], [i for i in current if i not in want])
    if isinstance(earlier, FieldChange) and earlier.old is not UNSET and earlier.seen != sorted(current):
        change.old = earlier.old
    elif whole:
        change.old = sorted(current)
    if change.add or change.remove:
        changes[name] = change


def set_removal(change: InlineChange, row_id: str, fields: FieldAccess, row: Model) -> None:
    """Draft the removal of an inline's row, with the values that it holds."""
    earlier = FieldChange.among(change.going.get(row_id, {})) if row_id in change.remove else {}
    change.going[row_id] = {
        name: then
        if (then := earlier.get(name)) and not then.has_seen(fields.readable[name], value)
        else FieldChange(old=value)
        for name, value in snapshot(fields, row).items()
    }
    if row_id not in change.remove:
        change.remove.append(row_id)


def drop_inside(changes: Changes, path: str) -> None:
    """Drop the changes of the inner inlines below a path, such as ``lessons`` or ``lessons.3``."""
    for name in [name for name in InlineChange.among(changes) if name.startswith(f"{path}.")]:
        del changes[name]


def follow_added(changes: Changes, name: str, before: Mapping[str, Changes], after: Mapping[str, Changes]) -> None:
    """Rename the inner inlines of an inline's drafted rows, whose ids shift when one of those rows is dropped."""
    moved = {}
    for key, row in before.items():
        start, now = f"{name}.{key}.", next((other for other in after if after[other] is row), f"former-{key}")
        for inner in [inner for inner in changes if inner.startswith(start)]:
            moved[f"{name}.{now}.{inner.removeprefix(start)}"] = changes.pop(inner)
    changes.update(moved)


def uploads_in(changes: Changes) -> Iterator[tuple[str, ValueChange]]:
    """Yield each file, at any depth, that waits to be saved: its handle and its change."""
    for change in changes.values():
        if isinstance(change, ValueChange) and change.upload:
            yield change.upload, change
        elif isinstance(change, InlineChange):
            for row in (*change.add, *change.change.values()):
                yield from uploads_in(row)


def snapshot(
    fields: FieldAccess, row: Model, drafted: Collection[str] | None = None, only_named: Changes | None = None
) -> dict[str, Any]:
    """Return the readable data, less time stamps.

    With ``drafted``, only the many-to-many fields in it are queried. Where ``only_named`` has a field's change, only
    the members that it names are read.
    """
    members = MembersChange.among(only_named) if only_named else {}
    return {
        name: member_ids(field, row, among=members[name].named)
        if name in members and field.many_to_many
        else adapter_of(field).read(row)
        for name, field in fields.readable.items()
        if (not field.many_to_many or drafted is None or name in drafted) and not getattr(field, "auto_now", False)
    }


def differences(fields: FieldAccess, before: dict[str, Any] | None, after: dict[str, Any]) -> Changes:
    """Return the changes between two snapshots. Without ``before``, the row is new."""
    changes: Changes = {}
    for name, new in after.items():
        field, old = fields.readable[name], (before or {}).get(name)
        if field.many_to_many:
            have, want = {*(old or ())}, {*new}
            if have != want:
                changes[name] = MembersChange(sorted(want - have), sorted(have - want))
        elif before is None:
            changes[name] = ValueChange(new)
        elif not adapter_of(field).same(old, new):
            changes[name] = ValueChange(new, old=old)
    return changes
