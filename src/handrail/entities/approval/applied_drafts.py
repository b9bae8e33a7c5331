"""After an approval, the proposer's draft keeps only the changes that were not applied."""

from typing import Any

from handrail.entities.drafts.changes import UNSET, Changes, InlineChange, MembersChange, ValueChange, follow_added
from handrail.entities.drafts.draft import Draft
from handrail.entities.fields.registry import adapter_of, model_fields


def drop_applied(draft: Draft, applied: Changes, saved: Draft) -> None:
    """Take what has been applied out of the proposer's draft, and keep what they have changed since."""
    draft.key, draft.alias, draft.defaults = saved.key, saved.alias, {}
    assert saved.stored is not None
    columns = model_fields(draft.model)
    inlines = {name: (change, change.added) for name, change in InlineChange.among(draft.changes).items()}
    for name, change in list(draft.changes.items()):
        done = applied.get(name)
        if isinstance(change, InlineChange):
            _drop_applied_rows(change, done if isinstance(done, InlineChange) else InlineChange())
            pending = not change.is_empty
        elif isinstance(change, MembersChange):
            change.old = UNSET
            if isinstance(done, MembersChange):
                change.add = [member for member in change.add if member not in done.add]
                change.remove = [member for member in change.remove if member not in done.remove]
            pending = bool(change.add or change.remove)
        else:
            assert isinstance(change, ValueChange)
            pending = not isinstance(done, ValueChange) or change.new != done.new
            if name in columns and (done is not None or change.old is UNSET):
                adapter = adapter_of(columns[name])
                # The saved value may have a colleague's parts, which the draft lacks.
                is_merged = adapter.has_parts and isinstance(done, ValueChange)
                change.old = done.sides[1] if done and is_merged else adapter.read(saved.stored)
        if not pending:
            del draft.changes[name]
    for name in sorted(inlines, key=len, reverse=True):
        follow_added(draft.changes, name, inlines[name][1], inlines[name][0].added)


def _drop_applied_rows(change: InlineChange, done: InlineChange) -> None:
    for row in map(_values, done.add):
        drafted = list(map(_values, change.add))
        if row in drafted:
            del change.add[drafted.index(row)]
    change.remove = [key for key in change.remove if key not in done.remove]
    for key, row in done.change.items():
        later = change.change.get(key, {})
        for name in row.keys() & later.keys():
            ours, applied = later[name], row[name]
            if isinstance(ours, ValueChange) and isinstance(applied, ValueChange) and ours.new != applied.new:
                ours.old = applied.new
            else:
                del later[name]
    change.change = {key: row for key, row in change.change.items() if row}


def _values(changes: Changes) -> dict[str, Any]:
    # The handles differ, since a proposal has its own copy of each upload.
    return {name: change.sides[1] for name, change in changes.items()}
