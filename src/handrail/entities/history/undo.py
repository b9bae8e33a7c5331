"""Reversing the steps of a change, as new writes that pass every check."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model

from handrail.db.raw_rows import Table
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import (
    Changes,
    InlineChange,
    ValueChange,
)
from handrail.entities.drafts.conflicts import conflicts_of
from handrail.entities.drafts.formats import UNREADABLE, EditData, data_of
from handrail.entities.drafts.remains import Remains
from handrail.entities.drafts.states import is_in_state
from handrail.entities.fields.form_data import clean_alone
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import key_of, reference_to, type_of
from handrail.entities.history.inverses import as_added, inverse_inline, inverse_of, require_unedited
from handrail.entities.history.reading import drafts_of_edits, drafts_of_rows
from handrail.entities.history.renames import REMOVED, removed_in
from handrail.entities.policies.access import access_to
from handrail.entities.policies.admin_requests import tell
from handrail.entities.policies.base import Reversal
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.field_access import FieldAccess, overrides_init
from handrail.entities.writes.actions import act, require_reversible
from handrail.entities.writes.cascades import Cascade, touched_by
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.delete import cascade, delete
from handrail.entities.writes.journal import rewritten
from handrail.entities.writes.restore import Restoration, require_restorable
from handrail.entities.writes.save import save_draft
from handrail.tools import AccessError, CallError, Context, InputError

_HOOKS = "The site's code also wrote to other rows, and unless it takes that back itself, the undo fails: "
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


def obstacle(ctx: Context, edits: Sequence[Any], *, are_newest: bool = False, only_row: Model | None = None) -> str:
    """Return why this user could not undo these edits of one change now, or an empty text.

    Each earlier value is put to its form field, but no whole form is validated, since that runs the site's code.
    ``only_row`` is the row of a single edit, if it has just been read through the policy.
    """
    if reason := _irreversible(edits):
        return reason
    access = None if only_row is None else access_to(ctx, only_row)
    drafts = [BoundDraft.apart(access, only_row)] if access else drafts_of_edits(ctx, edits, are_newest=are_newest)
    forecast = _Forecast(ctx, edits, drafts, are_newest=are_newest)
    for edit, bound in zip(reversed(edits), reversed(forecast.bound_drafts), strict=True):
        try:
            forecast.check(edit, data := data_of(edit), bound)
        except CallError as error:
            return _HOOKS + error.message if data.by_site else error.message
    return ""


class _Forecast:
    """Checks the undo of each edit of a change, newest first, without making it."""

    def __init__(
        self, ctx: Context, edits: Sequence[Any], drafts: Sequence[BoundDraft | None], *, are_newest: bool
    ) -> None:
        self.ctx, self.edits, self.are_newest = ctx, edits, are_newest
        self.bound_drafts = drafts
        self.rows = [bound.draft.instance for bound in self.bound_drafts if bound is not None]
        self.seen: set[BoundDraft] = set()
        self.acted_on: set[BoundDraft] = set()
        self.valid: set[object] = set()
        self.restorations: list[Restoration] = []
        self.returning = _returning_rows(edits, self.bound_drafts)

    def check(self, edit: Any, data: EditData, bound: BoundDraft | None) -> None:
        if data.goes_along:
            return
        if edit.verb == "delete":
            if bound is None:
                self._check_delete(edit, data)
        elif data.by_site and edit.verb == "change" and all(change.derived for change in data.changes.values()):
            return
        elif bound is not None and data.reversal:
            if bound not in self.seen and bound not in self.acted_on:
                require_reversible(bound.access, bound.draft.instance, Reversal(**data.reversal))
            self.acted_on.add(bound)
        elif bound is not None:
            self._check_save(edit, data, bound)
        elif table_place(edit) not in self.returning and not (data.by_site and edit.verb == "add"):
            raise InputError("One of its rows is gone, or is not yours to alter.")

    def _check_delete(self, edit: Any, data: EditData) -> None:
        if self.are_newest and not (data.action or data.by_site):
            require_restorable(self.ctx, edit)  # Nothing can have taken the rows' place yet.
            return
        restoration = Restoration(self.ctx, edit)
        if conflict := next(restoration.conflicts(self.restorations), None):
            raise InputError(conflict)
        self.restorations.append(restoration)

    def _known_fields(self, bound: BoundDraft, data: EditData) -> FieldAccess | None:
        """Return the row's fields, if they are known without opening its page."""
        access, row = bound.access, bound.draft.stored
        if row is None or not access.pages.may_refuse(row):
            return access.fields_like(row)
        if InlineChange.among(data.changes):
            return None
        if len(self.edits) == 1:
            return access.fields_at_a_glance(row)
        return None if access.pages.glance(row) is None else access.fields_like(row)

    def _check_save(self, edit: Any, data: EditData, bound: BoundDraft) -> None:
        access, row = bound.access, bound.draft.stored
        if edit.verb == "add" and not access.can("delete", row):
            raise AccessError(f"Undoing it would delete {reference_to(bound.draft.instance)}, which you may not do.")
        # A row's earlier edits can only be compared with it once its later ones are undone.
        if bound in self.seen:
            return
        self.seen.add(bound)
        alike = self._known_fields(bound, data)
        if alike is not None and alike.editable and not overrides_init(alike.form):
            bound.fields = alike  # This spares a bulk edit a form for each row.
        _prepare(bound, edit.verb, data, self.rows)
        drafted = InlineChange.among(bound.draft.changes)
        inlines = {name: bound.inlines[name] for name in drafted}
        require_valid = partial(_require_valid, valid=self.valid, rows_return=bool(self.returning))
        for name, change in drafted.items():
            inlines[name].require(add=change.add, change=change.change, remove=change.remove)
            for key, changes in change.change.items():
                require_valid(inlines[name].row(key), changes)
            for changes in change.add:
                require_valid(inlines[name].new_row, changes)
        require_valid(bound.fields, bound.draft.changes)
        if conflict := next(conflicts_of(bound.draft, bound.fields, inlines), None):
            raise InputError(f"{conflict.path[0]} of {reference_to(bound.draft.instance)} has been edited since.")


def _returning_rows(edits: Sequence[Any], bound_drafts: Sequence[BoundDraft | None]) -> set[tuple[str, str]]:
    """Return the rows that undoing a change's deletes brings back, if the change has other edits that need to know."""
    deletes = [edit for edit, bound in zip(edits, bound_drafts, strict=True) if edit.verb == "delete" and not bound]
    found = (Remains.unpack(data_of(edit).remains) for edit in deletes if len(deletes) < len(edits))
    return {place for remains in found if remains for place in remains.places()}


def table_place(edit: Any) -> tuple[str, str]:
    """Return an edit's row as the remains of a delete name it."""
    model = exposures[edit.type].model._meta.concrete_model if edit.type in exposures else None
    return type_of(model) if model else edit.type, edit.row_id


def _require_valid(fields: FieldAccess, changes: Changes, *, valid: set[object], rows_return: bool) -> None:
    """Fail if a field refuses the value that an undo would put back.

    ``valid`` has those that passed for other rows. With ``rows_return``, a related row may not be back yet.
    """
    for name, change in ValueChange.among(changes).items():
        adapter, key = adapter_of(column := fields.columns[name]), (fields, name, repr(change.new))
        # A form's __init__ may offer other related rows once it is given the earlier values.
        if key in valid or adapter.is_file or (column.is_relation and (rows_return or overrides_init(fields.form))):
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
            if bound and (row := bound.draft.stored):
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
    if found := _prepare(bound, edit.verb, data, own):
        delete(bound, found)
        return {place}
    changes = bound.draft.changes
    save_draft(bound, advice="That is a later edit, which an undo never overwrites. Set the field yourself instead.")
    return {place} if changes else set()


def _prepare(bound: BoundDraft, verb: str, data: EditData, undone: Sequence[Model] = ()) -> Cascade | None:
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
