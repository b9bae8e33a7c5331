"""Deleting a row, and what goes with it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from django.db.models import Model

from handrail.conf import setting
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import differences, snapshot
from handrail.entities.drafts.formats import MAY_NOT_UNDO, ProposedWrite
from handrail.entities.drafts.labels import label_of, labels_of
from handrail.entities.fields.rows import copy_of, id_of, type_of
from handrail.entities.policies.access import access_to
from handrail.entities.writes.cascades import Cascade, extent_of, in_words, states_of, touched_by, writes_of_deletion
from handrail.entities.writes.change_set import note
from handrail.entities.writes.deletions import Deletion, deletes_in_own_way
from handrail.entities.writes.effects import Effects
from handrail.entities.writes.gate import approval_gate
from handrail.entities.writes.journal import MAX_ROWS, Journal
from handrail.entities.writes.plain_writes import apply_writes, attempt
from handrail.entities.writes.proposals import propose
from handrail.entities.writes.rehearsals import Rehearsal
from handrail.tools import AccessError, Context, InputError

SHOWN_LABELS = 5


def cascade(bound: BoundDraft, released: Collection[Model] = ()) -> Cascade:
    """What would go with the entity. Fails if this user may not delete all of it.

    The rows in ``released`` will have let go of it by then, so they do not protect it.
    """
    ctx, row = bound.ctx, bound.draft.stored
    if row is None:
        raise InputError("This entity was never saved, so there is nothing to delete.", path="entity")
    bound.access.require("delete", row)
    if blocked := bound.access.policy.blocks_deletion(ctx, row):
        raise AccessError(f"Deleting this would also delete rows that you may not delete: {', '.join(blocked)}.")
    found = Cascade([row])
    if found.protected and not {*found.protected} <= {*released}:
        protecting = defaultdict(list)
        for other in found.protected:
            protecting[type(other)].append(other)
        raise InputError(
            f"Other rows depend on this one: {in_words(counted(ctx, protecting))}. Change or delete them first.",
            path="entity",
        )
    return found


def counted(ctx: Context, rows: dict[type[Model], list[Model]]) -> list[dict[str, Any]]:
    """Each type's count, with a few labels of rows that the user may see."""
    return [
        {"type": type_of(model), "count": len(group), "labels": _labels(ctx, model, group)}
        for model, group in rows.items()
    ]


def _labels(ctx: Context, model: type[Model], rows: Iterable[Model]) -> list[str]:
    access = access_to(ctx, model)
    if access is None or not access.can("view"):
        return []
    visible = access.fetch(sorted(row.pk for row in rows)[:100])
    return labels_of(ctx, [visible[key] for key in sorted(visible)[:SHOWN_LABELS]])


def delete(bound: BoundDraft, found: Cascade) -> Deletion:
    """Delete a row whose ``cascade`` has been checked, or propose that."""
    ctx, row = bound.ctx, bound.draft.stored
    assert row is not None
    deletion = Deletion(bound.access, [found], has_hook=deletes_in_own_way(bound.access.policy))
    with approval_gate(ctx) as gate:
        if gate.admits(writes_of_deletion(found)):
            label = label_of(ctx, row)
            journal = Journal(ctx, "delete", going=deletion.expected if deletion.may_take_more else None)
            journal.note_missing_files(each for rows in found.deleted.values() for each in rows)
            with deletion.watching(), journal.watching():
                bound.access.policy.delete(ctx, copy_of(row))
            # Some sites only mark a row as deleted.
            kept = type(row)._base_manager.using(row._state.db).filter(pk=row.pk).exists()
            if journal.before or journal.added:
                (effects := Effects(journal)).record_along(row)
                losses = effects.losses
            else:
                losses = journal.compare()
            remains, why_not = journal.remains([row], losses, by_site=deletion.may_take_more)
            if kept:
                remains, why_not = (
                    "",
                    "The site's own code kept the row, and only that code knows how to bring it back.",
                )
            note(ctx, row, "delete", label=label, irreversible=why_not, kept=kept, remains=remains)
            bound.draft.changes = {}
        elif Rehearsal.of(ctx).is_followed:
            with attempt(ctx):
                apply_writes(writes_of_deletion(found))
    if gate.is_holding:
        propose(ctx, _frozen(bound, row, found, deletion), gate.touched)
    return deletion


def _frozen(bound: BoundDraft, row: Model, found: Cascade, deletion: Deletion) -> ProposedWrite:
    fields = BoundDraft.apart(bound.access, row).even_if_refused().fields
    is_small = sum(map(len, touched_by([found]))) <= MAX_ROWS
    is_undoable = is_small and not deletion.may_take_more and setting("UNDO_DAYS") != 0 and bound.access.can("add")
    return ProposedWrite(
        verb="delete",
        type=bound.access.type,
        ids=[id_of(row, row.pk)],
        db=row._state.db,
        changes=differences(fields, None, snapshot(fields, row)),
        states=states_of([found]),
        note=" ".join(filter(None, [extent_of(found), deletion.warning])) + ("" if is_undoable else MAY_NOT_UNDO),
    )
