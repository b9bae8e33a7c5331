"""Deleting a row, and what goes with it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.db.models import Model

from handrail.entities.access import access_to
from handrail.entities.approval.gate import gated, writes_of_deletion
from handrail.entities.approval.proposals import Frozen, fingerprint
from handrail.entities.cascades import Cascade
from handrail.entities.display import labels_of
from handrail.entities.history.recording import differences, snapshot
from handrail.entities.history.table import note
from handrail.entities.ledger import Receipt
from handrail.entities.references import id_of, type_of
from handrail.entities.rows import copy_of
from handrail.entities.sheets import Sheet
from handrail.tools import AccessError, Context, InputError

SHOWN_LABELS = 5


def cascade(sheet: Sheet) -> Cascade:
    """What would go with the entity. Fails if this user may not delete all of it."""
    ctx, row = sheet.ctx, sheet.draft.stored
    if row is None:
        raise InputError("This entity was never saved, so there is nothing to delete.", path="entity")
    sheet.access.require("delete", row)
    if blocked := sheet.access.policy.blocks_deletion(ctx, row):
        raise AccessError(f"Deleting this would also delete rows that you may not delete: {', '.join(blocked)}.")
    found = Cascade([row])
    if found.protected:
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


def in_words(counts: Iterable[dict[str, Any]]) -> str:
    return "; ".join(
        f"{entry['count']} of {entry['type']}" + f" ({', '.join(entry['labels'])})" * bool(entry["labels"])
        for entry in counts
    )


def _labels(ctx: Context, model: type[Model], rows: Iterable[Model]) -> list[str]:
    access = access_to(ctx, model)
    if access is None or not access.can("view"):
        return []
    visible = access.fetch(sorted(row.pk for row in rows)[:100])
    return labels_of(ctx, [visible[key] for key in sorted(visible)[:SHOWN_LABELS]])


def delete(sheet: Sheet, found: Cascade) -> Receipt:
    """Delete a row whose ``cascade`` has been checked."""
    ctx, row = sheet.ctx, sheet.draft.stored
    assert row is not None
    if ctx.work.dry_run:
        return Receipt(saved=False)

    def perform() -> None:
        note(ctx, row, "delete", irreversible="A delete cannot be undone.")
        sheet.access.policy.delete(ctx, copy_of(row))
        sheet.draft.changes = {}

    return gated(ctx, lambda: writes_of_deletion(found), lambda: frozen_deletion(sheet, found), perform)


def frozen_deletion(sheet: Sheet, found: Cascade) -> Frozen:
    row = sheet.draft.stored
    assert row is not None
    going = {type_of(model): sorted(id_of(model, other.pk) for other in rows) for model, rows in found.deleted.items()}
    altered = sorted(f"{type_of(other)}:{other.pk}" for other, _, _ in found.altered())
    counts = [{"type": label, "count": len(ids), "labels": []} for label, ids in going.items()]
    clears = f" Clears a relation in {len(altered)} more." if altered else ""
    return Frozen(
        verb="delete",
        type=sheet.access.type,
        ids=[id_of(row, row.pk)],
        changes=differences(sheet.layout, None, snapshot(sheet.layout, row)),
        seen=fingerprint([going, altered]),
        note=f"Deletes {in_words(counts)}.{clears} It cannot be undone.",
    )
