"""Reversing the steps of a change, as new writes that pass every check."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Model

from handrail.db.raw_rows import Table
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import (
    InlineChange,
)
from handrail.entities.drafts.formats import UNREADABLE, EditData, data_of
from handrail.entities.drafts.states import is_in_state
from handrail.entities.fields.registry import model_fields
from handrail.entities.fields.rows import key_of, reference_to, type_of
from handrail.entities.history.inverses import as_added, inverse_inline, inverse_of, require_unedited
from handrail.entities.history.reading import drafts_of_edits, drafts_of_rows
from handrail.entities.history.renames import REMOVED, removed_in
from handrail.entities.policies.admin_requests import tell
from handrail.entities.policies.base import Reversal
from handrail.entities.policies.exposures import exposures
from handrail.entities.writes.actions import act, require_reversible
from handrail.entities.writes.cascades import Cascade, touched_by
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.delete import cascade, delete
from handrail.entities.writes.journal import rewritten
from handrail.entities.writes.restore import Restoration
from handrail.entities.writes.save import save_draft
from handrail.tools import AccessError, CallError, Context, InputError

_HOOKS_LEFT = "What the site's code wrote to other rows is no part of this proposal. Check those after the approval."


@dataclass(frozen=True, slots=True)
class Step:
    """One edit, and those that its hooks made to other rows. Each step of a change can be undone by itself."""

    edit: Any
    effects: Sequence[Any]


def steps_of(edits: Sequence[Any]) -> list[Step]:
    """Return the steps of a change's edits, oldest first."""
    steps, effects = [], list[Any]()
    for edit in edits:
        if (data := data_of(edit)).by_site:
            effects.append(edit)
        elif not data.goes_along:
            # The remains of a delete hold what its hooks did.
            steps.append(Step(edit, [] if edit.verb == "delete" or data.restored else effects))
            effects = []
    return steps


def table_place(edit: Any) -> tuple[str, str]:
    """Return an edit's row as the remains of a delete name it."""
    model = exposures[edit.type].model._meta.concrete_model if edit.type in exposures else None
    return type_of(model) if model else edit.type, edit.row_id


def undo_step(ctx: Context, step: Step, gone: Container[Any], bound: BoundDraft | None = None) -> set[tuple[str, str]]:
    """Undo one step, and return the type and id of each row that this alters.

    ``gone`` has the edits whose rows are deleted, hidden or replaced. ``bound`` is the step's row, if it is at hand.
    """
    with ChangeSet.of(ctx).undoing(step.edit.change):
        added = [edit for edit in step.effects if edit.verb == "add" and edit not in gone]
        own = _unedited_rows(ctx, added) if step.edit.verb == "add" else []
        altered = _reverse(ctx, step.edit, data_of(step.edit), gone, bound, own)
        if not altered or not step.effects or ctx.work.dry_run:
            return altered
        if ChangeSet.of(ctx).proposed:
            tell(ctx, [_HOOKS_LEFT])
            return altered
        # The hooks have run again. What they have written this time is left to them.
        remaining = [(edit, data) for edit in reversed(step.effects) if (data := _left_by_hooks(ctx, edit))]
        for edit, data in remaining:
            try:
                altered |= _reverse(ctx, edit, data, gone)
            except InputError as error:
                where = "another row" if edit in gone else f"{edit.type}:{edit.row_id}"
                raise InputError(f"The site's code also wrote to {where}. {error.message}") from None
        return altered


def _unedited_rows(ctx: Context, adds: Sequence[Any]) -> list[Model]:
    """Return those of the rows that these edits added which nobody has edited since."""
    rows = []
    for edit, bound in zip(adds, drafts_of_edits(ctx, adds) if adds else (), strict=True):
        with suppress(CallError):
            if bound and (row := bound.draft.stored) is not None:
                require_unedited(bound.fields, row, (data := data_of(edit)).changes, data.seals, data)
                rows.append(row)
    return rows


def _left_by_hooks(ctx: Context, edit: Any) -> EditData | None:
    """Return the part of a hook's edit that the site's code has not written again in this undo, if there is one."""
    data, written = data_of(edit), rewritten(ctx)
    if edit.type not in exposures or data.goes_along:
        return None
    model, alias = exposures[edit.type].model, data.db or ""
    if edit.verb != "change":
        return None if (Table(model._meta.concrete_model, alias),) in written else data
    key, fields = key_of(model, edit.row_id), model_fields(model)
    changes = {
        name: change
        for name, change in data.changes.items()
        if name not in fields or (Table(fields[name].model, alias), key, name) not in written
    }
    return None if all(change.derived for change in changes.values()) else replace(data, changes=changes)


def _reverse(
    ctx: Context,
    edit: Any,
    data: EditData,
    gone: Container[Any],
    bound: BoundDraft | None = None,
    own: Sequence[Model] = (),
) -> set[tuple[str, str]]:
    """Undo one edit. An added row may take the rows in ``own`` with it."""
    place = (edit.type, edit.row_id)
    if edit.verb == "delete":
        if edit not in gone:
            return set()  # It has been brought back already.
        (restoration := Restoration(ctx, edit)).run()
        return {(access.type, row_id) for access, row_id in restoration.roots}
    if bound is None and (edit in gone or (bound := drafts_of_rows(ctx, [place], locked=True).get(place)) is None):
        if data.by_site and edit.verb == "add":
            return set()
        raise InputError("You may no longer see this row.")
    if data.reversal:
        require_reversible(bound.access, bound.draft.instance, reversal := Reversal(**data.reversal))
        act(bound.access, reversal.action, [bound.draft.instance], reversal.inputs)
        return {place}
    if found := prepare_undo(bound, edit.verb, data, own):
        delete(bound, found)
        return {place}
    changes = bound.draft.changes
    save_draft(bound, advice="That is a later edit, which an undo never overwrites. Set the field yourself instead.")
    return {place} if changes else set()


def prepare_undo(bound: BoundDraft, verb: str, data: EditData, undone: Sequence[Model] = ()) -> Cascade | None:
    """Check an edit's undo, and draft it or return what it deletes. The rows in ``undone`` are undone with it."""
    if data.encrypted:
        raise InputError(UNREADABLE)
    if data.erased:
        raise InputError("A row of this change has been deleted, and its values have been erased from the history.")
    row, recorded, of_inlines = bound.draft.stored, data.changes, InlineChange.among(data.changes)
    assert row is not None
    if data.restored:
        if not is_in_state(data.restored, data.former_names, *touched_by([found := cascade(bound, undone)])):
            raise InputError("The row, or one that depends on it, has changed since it was brought back.")
        return found
    if verb != "add" and removed_in(recorded | {n: replace(c, add=[]) for n, c in of_inlines.items()}):
        raise InputError("This change set a field that the model no longer has, so it cannot be undone.")
    inlines = {name: bound.inlines.get(name) for name in of_inlines if REMOVED not in name}
    if None in inlines.values():
        raise AccessError(f"You may not change all that this change did to {reference_to(row)}.")
    if verb == "add":
        own = [row, *(r for n, i in inlines.items() if i for r in as_added(i, of_inlines[n], data).values())]
        require_unedited(bound.fields, row, recorded, data.seals, data)
        found = cascade(bound, undone)
        if not {other for other in found.others(own) if not bound.access.policy.is_own(type(other))} <= {*undone}:
            raise InputError("Other rows have come to depend on it since it was added.")
        return found
    bound.require_write()
    changes = inverse_of(bound.fields, row, {name: change for name, change in recorded.items() if name not in inlines})
    added = [r for n, i in inlines.items() if i for key, r in i.rows.items() if key in of_inlines[n].added]
    for name, inline in inlines.items():
        if inline and not (change := inverse_inline(inline, of_inlines[name], data, added)).is_empty:
            changes[name] = change
    bound.draft.changes = changes
    return None
