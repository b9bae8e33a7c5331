"""This module finds the fields that both a draft and a colleague have changed."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from django.db.models import Model

from handrail.entities.drafts.changes import (
    UNSET,
    Changes,
    FieldChange,
    InlineChange,
    ValueChange,
    merge_parts,
    snapshot,
    with_delta,
)
from handrail.entities.drafts.draft import Draft
from handrail.entities.drafts.seals import is_key_gone, sealers
from handrail.entities.fields.base import ChangedPart, Field
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import member_ids
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess


class Conflict(NamedTuple):
    path: tuple[str, ...]
    """The field, or for a row of an inline: its name, ``"change"`` or ``"remove"``, the row's id and the field."""
    field: Field
    old: Any
    theirs: Any
    ours: Any
    fields: FieldAccess | None
    is_unknown: bool = False
    """Whether the value cannot be compared, since the key of its seal is gone."""

    def parts(self, side: Any) -> list[ChangedPart]:
        """Return what ``ours`` or ``theirs`` has changed in the parts that conflict, if the field has parts."""
        if not (adapter := adapter_of(self.field)).has_parts or not isinstance(self.old, type(side)):
            return []
        parts = list(adapter.changed_parts(self.old, side))
        starts = {path.partition(".")[0] for path in adapter.merge(self.old, self.ours, self.theirs).conflicts}
        return [part for part in parts if part.path.partition(".")[0] in starts] or parts


def seals_of(name: str, stored: Model) -> list[str]:
    """Return the fingerprints that stand in for a stored value that the user is not shown. Store the first."""
    field = stored._meta.get_field(name)
    return [sealer.fingerprint(sealer.form(field, adapter_of(field).read(stored))) for sealer in sealers()]


def conflicts_in(
    changes: Changes, stored: Model, fields: FieldAccess | None, path: tuple[str, ...] = ()
) -> Iterator[Conflict]:
    columns = model_fields(type(stored))
    for name, change in FieldChange.among(changes).items():
        if (field := columns.get(name)) is None:
            continue
        if isinstance(change, ValueChange) and change.seal and change.seal not in (now := seals_of(name, stored)):
            yield Conflict((*path, name), field, change.seal, now[0], change.new, fields, is_key_gone(change.key))
        if change.old is UNSET:
            continue
        if isinstance(change, ValueChange):
            theirs, ours = adapter_of(field).read(stored), change.new
            is_ours = not change.upload and adapter_of(field).is_unedited(ours, theirs)
            clash = not is_ours and not adapter_of(field).is_unedited(change.old, theirs)
            if clash and adapter_of(field).has_parts:
                clash = bool(adapter_of(field).merge(change.old, ours, theirs).conflicts)
        else:
            theirs, ours = member_ids(field, stored), sorted(with_delta(change.old, change))
            clash = theirs not in (change.old, ours)
        if clash:
            yield Conflict((*path, name), field, change.old, theirs, ours, fields)


def removal_conflicts(inline: InlineAccess, change: InlineChange) -> Iterator[Conflict]:
    """Yield what a colleague has written to rows since their removal was drafted."""
    for row_id, held in change.going.items():
        if row_id not in change.remove or row_id not in inline.rows:
            continue
        fields, before = inline.any_row, FieldChange.among(held)
        for name, theirs in snapshot(fields, inline.rows[row_id]).items():
            field = fields.readable[name]
            if name in before and not adapter_of(field).is_unedited(before[name].old, theirs):
                ours: Any = [] if field.many_to_many else None
                yield Conflict((inline.name, "remove", row_id, name), field, before[name].old, theirs, ours, fields)


def conflicts_of(draft: Draft, fields: FieldAccess | None, inlines: Mapping[str, InlineAccess]) -> Iterator[Conflict]:
    """Yield the conflicts in a draft's own fields and in its inlines' rows."""
    if draft.stored is None:
        return
    yield from conflicts_in(draft.changes, draft.stored, fields)
    for name, change in InlineChange.among(draft.changes).items():
        if (inline := inlines.get(name)) is None:
            continue
        for row_id, changes in change.change.items():
            if row_id in inline.rows:
                yield from conflicts_in(changes, inline.rows[row_id], inline.row(row_id), (name, "change", row_id))
        yield from removal_conflicts(inline, change)


def merge_draft(draft: Draft, inlines: Mapping[str, InlineAccess]) -> None:
    """Merge colleagues' changes to other parts of a value, in a draft's own fields and in its inlines' rows."""
    if draft.stored is None:
        return
    merge_parts(draft.changes, draft.stored)
    for name, change in InlineChange.among(draft.changes).items():
        for row_id, changes in change.change.items():
            if name in inlines and row_id in inlines[name].rows:
                merge_parts(changes, inlines[name].rows[row_id])
