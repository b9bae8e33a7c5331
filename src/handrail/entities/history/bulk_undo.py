"""Undoing many edits of one type's columns with a few statements."""

from collections.abc import Sequence
from typing import Any

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import ValueChange
from handrail.entities.drafts.formats import data_of
from handrail.entities.forms.columns import NeedsView, RowChange
from handrail.entities.history.inverses import inverse_of
from handrail.entities.history.renames import removed_in
from handrail.entities.history.undo import Step
from handrail.entities.writes.bulk_saves import BulkSave
from handrail.entities.writes.change_set import ChangeSet
from handrail.tools import CallError


def is_plain_edit(step: Step) -> bool:
    """Return whether a step is an edit that nothing else came with."""
    return step.edit.verb == "change" and not (step.effects or step.edit.irreversible)


def undo_in_bulk(steps: Sequence[Step], drafts: Sequence[BoundDraft], *, are_fresh: bool) -> list[Step]:
    """Undo plain edits of one change and type, and return the steps that altered their rows. See ``BulkSave``.

    ``are_fresh`` says that nothing has written to the rows of the steps' ``drafts`` since those were read.
    """
    access, change = drafts[0].access, steps[0].edit.change
    bulk = BulkSave(access, drafts[0].draft.stored)
    if not all(is_plain_edit(step) and (step.edit.change, step.edit.type) == (change, access.type) for step in steps):
        raise NeedsView
    keys = [bound.draft.key for bound in drafts]
    found: Any = {bound.draft.key: bound.draft.stored for bound in drafts} if are_fresh else access.fetch(keys)
    if len(found) < len(steps):
        raise NeedsView
    rows = dict[int, RowChange]()
    for position, (step, key) in enumerate(zip(steps, keys, strict=True)):
        data = data_of(step.edit)
        is_of_columns = all(type(each) is ValueChange and not each.derived for each in data.changes.values())
        if not is_of_columns or data.reversal or data.erased or data.encrypted or removed_in(data.changes):
            raise NeedsView
        try:
            if changes := inverse_of(bulk.fields, found[key], data.changes):
                rows[position] = RowChange(found[key], changes)
        except CallError:
            raise NeedsView from None
    with ChangeSet.of(access.ctx).undoing(change):
        bulk.save(list(rows.values()))
    return [steps[position] for position in rows]
