"""Undoing many edits of one type's columns with a few statements."""

from collections.abc import Sequence

from handrail.entities.drafts.changes import ValueChange
from handrail.entities.drafts.formats import data_of
from handrail.entities.fields.rows import key_of
from handrail.entities.forms.columns import NeedsView, RowChange
from handrail.entities.history.inverses import inverse_of
from handrail.entities.history.renames import removed_in
from handrail.entities.history.undo import Step
from handrail.entities.policies.access import Access
from handrail.entities.writes.bulk_saves import BulkSave
from handrail.entities.writes.change_set import ChangeSet
from handrail.tools import CallError


def is_plain_edit(step: Step) -> bool:
    """Return whether a step is an edit that nothing else came with."""
    return step.edit.verb == "change" and not (step.effects or step.edit.irreversible)


def undo_in_bulk(access: Access, steps: Sequence[Step], bulk: BulkSave) -> list[Step]:
    """Undo plain edits of one change and type, and return the steps that altered their rows. See ``BulkSave``."""
    change = steps[0].edit.change
    if not all(is_plain_edit(step) and (step.edit.change, step.edit.type) == (change, access.type) for step in steps):
        raise NeedsView
    keys = [key_of(access.model, step.edit.row_id) for step in steps]
    # The steps before these may have written to their rows.
    found, rows = access.fetch(keys), dict[int, RowChange]()
    if len(found) < len(steps):
        raise NeedsView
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
