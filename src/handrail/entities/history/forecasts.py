"""Telling whether a user could undo a change now, without making the undo."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import (
    Changes,
    InlineChange,
    ValueChange,
)
from handrail.entities.drafts.conflicts import conflicts_of
from handrail.entities.drafts.formats import EditData, data_of
from handrail.entities.drafts.remains import Remains
from handrail.entities.fields.form_data import clean_alone
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import reference_to
from handrail.entities.history.reading import drafts_of_edits
from handrail.entities.history.undo import prepare_undo, table_place
from handrail.entities.policies.access import access_to
from handrail.entities.policies.base import Reversal
from handrail.entities.policies.field_access import FieldAccess, overrides_init
from handrail.entities.writes.actions import require_reversible
from handrail.entities.writes.restore import Restoration, require_restorable
from handrail.tools import AccessError, CallError, Context, InputError

_HOOKS = "The site's code also wrote to other rows, and unless it takes that back itself, the undo fails: "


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
        prepare_undo(bound, edit.verb, data, self.rows)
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
