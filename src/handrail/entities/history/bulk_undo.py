"""Undoing many edits of a type's columns, or many adds of its rows, with a few statements."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import compress, groupby
from operator import attrgetter
from typing import Any

from django.db.models import Model

from handrail.db.querysets import lock
from handrail.entities.drafts.changes import ValueChange
from handrail.entities.drafts.formats import EditData, read_edit
from handrail.entities.drafts.tables import records
from handrail.entities.fields.rows import key_of, known_to_lack_members
from handrail.entities.forms.columns import NeedsView, RowChange
from handrail.entities.history.inverses import inverse_of, require_unedited
from handrail.entities.history.renames import removed_in
from handrail.entities.policies.access import Access
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.lookups import access_for
from handrail.entities.writes.bulk_deletes import BulkDelete, may_delete_in_bulk
from handrail.entities.writes.bulk_runs import all_in_bulk, left_over
from handrail.entities.writes.bulk_saves import BulkSave, may_save_in_bulk
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.progress import with_progress
from handrail.tools import CallError, Context

Place = tuple[str, str]
_COLUMNS = ("pk", "change", "type", "verb", "row_id", "irreversible", "label", "data")


def undo_all_in_bulk(ctx: Context, changes: Collection[uuid.UUID]) -> int | None:
    """Undo whole changes, and return how many rows that alters. If any step is in doubt, undo none and return ``None``.

    No hook runs, so there is no rehearsal. Only one run of rows is in memory at a time.
    """
    if ctx.work.dry_run or ChangeSet.of(ctx).proposes_all:
        return None
    history = records("Edit")
    own = history.filter(change__in=changes)
    edits = list(own.order_by("-pk").values_list(*_COLUMNS, named=True))
    if len(edits) < 2 or len({edit.change for edit in edits}) < len(changes) or not _is_promising(ctx, edits):
        return None

    def undo_all() -> int | None:
        for access, keys in _keys_by_type(ctx, edits).items():
            lock(ctx.work, access.model, access.rows().db, keys)
        # A part may have been undone already, or an id may belong to another row by now.
        later = history.filter(row_digest__in=own.values("row_digest"), verb__in=["add", "delete"], pk__gt=edits[-1].pk)
        if history.filter(undoes__in=changes).exists() or later.exclude(change__in=changes).exists():
            return None
        altered, steps = set[Place](), with_progress(ctx, edits, len(edits))
        list(left_over(ctx, steps, lambda run: altered.update(undo_in_bulk(ctx, run))))  # A doubt ends the block.
        return len(altered)

    return all_in_bulk(ctx, undo_all, lambda: None)


def _is_promising(ctx: Context, edits: Sequence[Any]) -> bool:
    """Return whether the edits are all adds and changes of exposed types, and the newest could be undone in bulk."""
    if not all(edit.verb in ("add", "change") and edit.type in exposures for edit in edits):
        return False
    access = _access_to(ctx, edits[0].type)
    rows = access.fetch({key_of(access.model, edits[0].row_id)} - {None}).values()
    return any(may_undo_in_bulk(edits[0], access, row) for row in rows)


def _keys_by_type(ctx: Context, edits: Sequence[Any]) -> dict[Access, set[Any]]:
    ids = defaultdict(set)
    for edit in edits:
        ids[edit.type].add(edit.row_id)
    accesses = (_access_to(ctx, label) for label in sorted(ids))
    return {access: {key_of(access.model, each) for each in ids[access.type]} - {None} for access in accesses}


def _access_to(ctx: Context, label: str) -> Access:
    if (access := access_for(ctx, label)) is None:
        raise NeedsView
    return access


def may_undo_in_bulk(edit: Any, access: Access, row: Model) -> bool:
    """Return whether it is worth offering edits like this one, of this row, to ``undo_in_bulk``."""
    may_write = may_delete_in_bulk if edit.verb == "add" else may_save_in_bulk
    return _is_plain(edit, read_edit(edit)) and may_write(access, row)


def _is_plain(edit: Any, data: EditData) -> bool:
    """Return whether an edit is a caller's own add or change, of nothing but columns."""
    if edit.verb not in ("add", "change") or edit.irreversible or data.by_site or data.goes_along:
        return False
    is_special = data.reversal or data.restored or data.erased or data.encrypted
    return not is_special and {*map(type, data.changes.values())} <= {ValueChange}


def undo_in_bulk(ctx: Context, edits: Sequence[Any]) -> set[Place]:
    """Undo locked rows' edits in this order, and return the rows that this alters. Or raise ``NeedsView``."""
    altered = set[Place]()
    with ctx.work.atomic():
        for (change, label, verb), group in groupby(edits, attrgetter("change", "type", "verb")):
            access, alike = _access_to(ctx, label), list(group)
            undo = _undo_adds if verb == "add" else _undo_changes
            try:
                with ChangeSet.of(ctx).undoing(change):
                    have_changed = undo(access, *_read(access, alike))
            except CallError:
                raise NeedsView from None
            altered.update((label, edit.row_id) for edit in compress(alike, have_changed))
    return altered


def _read(access: Access, edits: Sequence[Any]) -> tuple[list[Model], list[EditData]]:
    """Return the row and the record of each edit. Earlier steps may have written to the rows."""
    recorded, keys = list(map(read_edit, edits)), [key_of(access.model, edit.row_id) for edit in edits]
    if not all(map(_is_plain, edits, recorded)) or len(found := access.fetch({*keys} - {None})) < len(keys):
        raise NeedsView
    rows = [found[key] for key in keys]
    if any(row._state.db != data.db for row, data in zip(rows, recorded, strict=True)):
        raise NeedsView
    return rows, recorded


def _undo_changes(access: Access, rows: Sequence[Model], recorded: Sequence[EditData]) -> list[bool]:
    bulk = BulkSave(access, rows[0])
    if any(each.derived for data in recorded for each in data.changes.values()):
        raise NeedsView
    if any(removed_in(data.changes) for data in recorded):
        raise NeedsView
    bulk.admit(rows)
    inverses = [inverse_of(bulk.fields, row, data.changes) for row, data in zip(rows, recorded, strict=True)]
    bulk.save([RowChange(row, changes) for row, changes in zip(rows, inverses, strict=True) if changes])
    return list(map(bool, inverses))


def _undo_adds(access: Access, rows: Sequence[Model], recorded: Sequence[EditData]) -> list[bool]:
    bulk = BulkDelete(access, rows)
    with known_to_lack_members(rows):
        for row, data in zip(rows, recorded, strict=True):
            # The fields only word an error, and the row's own step does that.
            require_unedited(access.closed_fields, row, data.changes, data.seals, data)
    bulk.delete()
    return [True] * len(rows)
