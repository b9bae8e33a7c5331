"""Reversing a change, as a new change that passes every check."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import (
    UNSET,
    Change,
    Changes,
    FieldChange,
    InlineChange,
    MembersChange,
    SecretChange,
    ValueChange,
    snapshot,
)
from handrail.entities.drafts.conflicts import conflicts_of
from handrail.entities.drafts.formats import UNREADABLE, EditData, data_of
from handrail.entities.drafts.seals import KEY_IS_GONE, is_key_gone, is_nobodys_work, is_unfilled, sealers
from handrail.entities.drafts.tables import edits_of_change
from handrail.entities.fields.base import Field, adapter_of, model_fields
from handrail.entities.fields.form_data import clean_alone
from handrail.entities.fields.rows import member_ids, reference_to
from handrail.entities.history.reading import drafts_of_edits, drafts_of_rows
from handrail.entities.history.renames import REMOVED, removed_in
from handrail.entities.policies.field_access import FieldAccess, overrides_init
from handrail.entities.policies.inline_access import InlineAccess
from handrail.entities.writes.cascades import Cascade
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.delete import cascade, delete
from handrail.entities.writes.rehearsals import Rehearsal, checked_first, followed, left_to_real_run
from handrail.entities.writes.save import save_draft
from handrail.tools import AccessError, CallError, Context, InputError, Problem

_EDITED = "This was edited after the row was added, and deleting it would lose that."
_UNRECORDED = (
    "This holds a value that the history has no record of, so it counts as edited after the row was added, and "
    "deleting the row would lose that. If the row is to go all the same, use entity_delete."
)


def obstacle(ctx: Context, edits: Sequence[Any], *, are_newest: bool = False) -> str:
    """Return why this user could not undo these edits of one change now, or an empty text.

    Each earlier value is put to its form field, but no whole form is validated, since that runs the site's code.
    """
    if reason := _irreversible(edits):
        return reason
    bound_drafts = [bound for bound in drafts_of_edits(ctx, edits, are_newest=are_newest) if bound is not None]
    if len(bound_drafts) < len(edits):
        return "One of its rows is gone, or is not yours to alter."
    rows, seen = [bound.draft.instance for bound in bound_drafts], set()
    valid: set[object] = set()
    for edit, bound in zip(reversed(edits), reversed(bound_drafts), strict=True):
        access, row = bound.access, bound.draft.stored
        if edit.verb == "add" and not access.can("delete", row):
            return f"Undoing it would delete {reference_to(bound.draft.instance)}, which you may not do."
        # A row's earlier edits can only be compared with it once its later ones are undone.
        if bound in seen:
            continue
        seen.add(bound)
        alike = None if access.pages.may_refuse(row) else access.fields_like(row)
        if alike is not None and alike.editable and not overrides_init(alike.form):
            bound.fields = alike  # This spares a bulk edit a form for each row.
        try:
            _prepare(bound, edit.verb, data_of(edit), rows)
            drafted = InlineChange.among(bound.draft.changes)
            inlines = {name: bound.inlines[name] for name in drafted}
            for name, change in drafted.items():
                inlines[name].require(add=change.add, change=change.change, remove=change.remove)
                for key, changes in change.change.items():
                    _require_valid(inlines[name].row(key), changes, valid)
                for changes in change.add:
                    _require_valid(inlines[name].new_row, changes, valid)
            _require_valid(bound.fields, bound.draft.changes, valid)
        except CallError as error:
            return error.message
        if conflict := next(conflicts_of(bound.draft, bound.fields, inlines), None):
            return f"{conflict.path[0]} of {reference_to(bound.draft.instance)} has been edited since."
    return ""


def _require_valid(fields: FieldAccess, changes: Changes, valid: set[object]) -> None:
    """Fail if a field refuses the value that an undo would put back. ``valid`` has those that passed for other rows."""
    for name, change in ValueChange.among(changes).items():
        adapter, key = adapter_of(column := fields.columns[name]), (fields, name, repr(change.new))
        # A form's __init__ may offer other related rows once it is given the earlier values.
        if key in valid or adapter.is_file or (column.is_relation and overrides_init(fields.form)):
            continue
        try:
            clean_alone(fields.form.fields[name], value := adapter.decode(change.new), adapter.post)
            if not adapter.other_columns:
                column.run_validators(value)
        except ValidationError:
            raise InputError(f"The site's form does not accept the earlier value of {name}.") from None
        valid.add(key)


def _irreversible(edits: Sequence[Any]) -> str:
    return next((edit.irreversible for edit in edits if edit.irreversible), "")


def undo(ctx: Context, change: str) -> int:
    """Reverse every edit of a change, newest first, and count the rows that this alters."""
    edits = edits_of_change(change)
    bound_drafts = drafts_of_edits(ctx, edits, locked=True)
    if not any(bound_drafts) and not any(edit.user_id == ctx.user.pk for edit in edits):
        raise InputError("There is no such change, or you may not see it. entity_history lists them.", path="change")
    if reason := _irreversible(edits):
        raise InputError(f"This change cannot be undone. {reason}", path="change")
    if not all(bound_drafts):
        raise InputError("A row of this change is gone, or you may not see it, so it cannot be undone.", path="change")
    reverse = partial(_reverse_all, ctx, edits, bound_drafts[-1])
    return checked_first(ctx, reverse) if len(edits) > 1 else reverse()


def _reverse_all(ctx: Context, edits: Sequence[Any], last: BoundDraft | None) -> int:
    altered, types = set[tuple[str, str]](), set[str]()
    for edit in reversed(edits):
        place = (edit.type, edit.row_id)
        # The hooks of the edits that are undone before this one may put back what they derived, such as a total.
        needs_hooks = place in altered or (edit.verb == "add" and bool(types - {edit.type}))
        types.add(edit.type)
        # Read again after the first, whose hooks may have written to this row too.
        bound = last if edit is edits[-1] else drafts_of_rows(ctx, [place]).get(place)
        try:
            if bound is None:
                raise InputError("You may no longer see this row.")
            with (
                left_to_real_run(ctx, if_it_fails=needs_hooks or bool(Rehearsal.of(ctx).gap)),
                followed(ctx, edit is not edits[0]),
                ChangeSet.of(ctx).undoing(edit.change),
            ):
                if _reverse(bound, edit.verb, data_of(edit)):
                    altered.add(place)
        except InputError as error:
            problems = [Problem(p.path, f"In {':'.join(place)}: {p.message}", p.data) for p in error.problems]
            raise InputError("Nothing was undone.", problems=problems) from None
    return len(altered)


def _reverse(bound: BoundDraft, verb: str, data: EditData) -> bool:
    if found := _prepare(bound, verb, data):
        delete(bound, found)
        return True
    changes = bound.draft.changes
    save_draft(bound, advice="That is a later edit, which an undo never overwrites. Set the field yourself instead.")
    return bool(changes)


def _prepare(bound: BoundDraft, verb: str, data: EditData, undone: Sequence[Model] = ()) -> Cascade | None:
    """Check an edit's undo, and draft it or return what it deletes. The rows in ``undone`` are undone with it."""
    if data.encrypted:
        raise InputError(UNREADABLE)
    row, recorded, of_inlines = bound.draft.stored, data.changes, InlineChange.among(data.changes)
    assert row is not None
    if verb != "add" and removed_in(recorded | {n: replace(c, add=[]) for n, c in of_inlines.items()}):
        raise InputError("This change set a field that the model no longer has, so it cannot be undone.")
    inlines = {name: bound.inlines.get(name) for name in of_inlines if REMOVED not in name}
    if None in inlines.values():
        raise AccessError(f"You may not change all that this change did to {reference_to(row)}.")
    if verb == "add":
        own = [row, *(r for n, i in inlines.items() if i for r in _as_added(i, of_inlines[n], data).values())]
        _require_unedited(bound.fields, row, recorded, data.seals, data)
        found = cascade(bound, undone)
        if (others := found.others(own)) and not {*others} <= {*undone}:
            raise InputError("Other rows have come to depend on it since it was added.")
        return found
    bound.require_write()
    changes = _inverse(bound.fields, row, {name: change for name, change in recorded.items() if name not in inlines})
    added = [r for n, i in inlines.items() if i for key, r in i.rows.items() if key in of_inlines[n].added]
    for name, inline in inlines.items():
        if inline and not (change := _inverse_inline(inline, of_inlines[name], data, added)).is_empty:
            changes[name] = change
    bound.draft.changes = changes
    return None


def _inverse(fields: FieldAccess, row: Model, recorded: Changes) -> Changes:
    changes: Changes = {}
    now = snapshot(fields, row, recorded)
    for name, change in recorded.items():
        field = fields.readable.get(name)
        if name in fields.secret - fields.passwords and isinstance(change, FieldChange) and change.old is not UNSET:
            # Release 0.1 recorded the values of secret columns.
            field, now[name] = fields.columns[name], adapter_of(fields.columns[name]).read(row)
        if field is None or name not in fields.editable or isinstance(change, SecretChange):
            # What the site's own code set, such as a total, it will set again.
            if change.derived:
                continue
            raise AccessError(f"You may not change every field that this change set in {reference_to(row)}.")
        if isinstance(change, MembersChange):
            add, remove = [i for i in change.remove if i not in now[name]], [i for i in change.add if i in now[name]]
            changes |= {name: MembersChange(add, remove)} if add or remove else {}
        elif isinstance(change, ValueChange) and not _is_undone(field, change, now[name]):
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


def _inverse_inline(inline: InlineAccess, recorded: InlineChange, data: EditData, own: list[Model]) -> InlineChange:
    """Return the reverse of an inline's change. ``own`` has the rows that the edit added to any inline."""
    added = _as_added(inline, recorded, data)
    if added and Cascade(list(added.values())).others(own):
        raise InputError("Other rows have come to depend on those that it added.", path=inline.name)
    if gone := recorded.change.keys() - inline.rows.keys():
        raise InputError(f"Row {min(gone)} has been removed since.", path=inline.name)
    changed = {key: _inverse(inline.row(key), inline.rows[key], row) for key, row in recorded.change.items()}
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


def _as_added(inline: InlineAccess, recorded: InlineChange, data: EditData) -> dict[str, Model]:
    """Return the added rows that are still there. Fail if one has been edited since."""
    rows = {}
    for key, changes in recorded.added.items():
        if key in inline.rows:
            rows[key] = inline.rows[key]
            _require_unedited(inline.any_row, rows[key], changes, recorded.seals[key], data, inline.name, key)
    return rows


def _require_unedited(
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
        # A column without a seal is the site's own, unless a migration has made it editable since.
        if name in intact or (name in sealed and not field.editable):
            problem = "" if intact.get(name, True) else _EDITED
        elif isinstance(then := recorded.get(name), FieldChange):
            problem = "" if _holds(row, field, then) else _EDITED
        else:
            problem = "" if is_nobodys_work(field) or is_unfilled(row, field) else _UNRECORDED
        if problem:
            raise InputError(problem, path=(*path, name) if name in fields.readable else path)


def _require_key(row: Model, intact: Mapping[str, bool], key: str | None, path: tuple[str, ...]) -> None:
    if not intact or any(intact.values()):
        return
    # Release 0.1 did not store which key it used. But only another key can break the seal of a primary key.
    if is_key_gone(key) or (key is None and row._meta.pk.name in intact):
        raise InputError(
            f"There is no telling whether the row has changed since it was added: {KEY_IS_GONE}. If the row is to go "
            "all the same, use entity_delete.",
            path=path,
        )
    if key is None:
        raise InputError(f"Either the row was edited after it was added, or {KEY_IS_GONE}.", path=path)


def _holds(row: Model, field: Field, then: Change) -> bool:
    if field.many_to_many:
        return isinstance(then, MembersChange) and member_ids(field, row) == then.add
    return isinstance(then, ValueChange) and adapter_of(field).is_unedited(then.new, adapter_of(field).read(row))
