"""Deleting a row, and what goes with it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from django.db.models import Model

from handrail.entities.access import access_to
from handrail.entities.approval.gate import Checked, gated, writes_of_deletion
from handrail.entities.approval.proposals import Frozen
from handrail.entities.cascades import Cascade
from handrail.entities.deletions import Deletion, deletes_in_own_way
from handrail.entities.display import label_of, labels_of
from handrail.entities.history.recording import differences, snapshot
from handrail.entities.history.seals import Sealer, sealers
from handrail.entities.history.table import note
from handrail.entities.references import id_of, type_of
from handrail.entities.rows import copy_of
from handrail.entities.sheets import Sheet
from handrail.tools import AccessError, Context, InputError

SHOWN_LABELS = 5


def cascade(sheet: Sheet, released: Collection[Model] = ()) -> Cascade:
    """What would go with the entity. Fails if this user may not delete all of it.

    The rows in ``released`` will have let go of it by then, so they do not protect it.
    """
    ctx, row = sheet.ctx, sheet.draft.stored
    if row is None:
        raise InputError("This entity was never saved, so there is nothing to delete.", path="entity")
    sheet.access.require("delete", row)
    if blocked := sheet.access.policy.blocks_deletion(ctx, row):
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


def really_deleted(found: Cascade, preview: list[dict[str, Any]], deletion: Deletion) -> list[dict[str, Any]]:
    """Return a preview's entries with the real counts, and then an entry for each other type that lost rows."""
    counts = dict(deletion.counts)
    entries = [
        entry | {"count": counts.pop(type_of(model._meta.concrete_model or model), 0)}
        for model, entry in zip(found.deleted, preview, strict=True)
    ]
    entries += [{"type": label, "count": count, "labels": []} for label, count in counts.items()]
    return [entry for entry in entries if entry["count"]]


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


def delete(sheet: Sheet, found: Cascade) -> Deletion:
    """Delete a row whose ``cascade`` has been checked, or propose that."""
    ctx, row = sheet.ctx, sheet.draft.stored
    assert row is not None
    deletion = Deletion(sheet.access, [found], has_hook=deletes_in_own_way(sheet.access.policy))

    def perform() -> None:
        label = label_of(ctx, row)
        with deletion.watching():
            sheet.access.policy.delete(ctx, copy_of(row))
        # Some sites only mark a row as deleted.
        kept = type(row)._base_manager.using(row._state.db).filter(pk=row.pk).exists()
        note(ctx, row, "delete", label=label, irreversible="A delete cannot be undone.", kept=kept)
        sheet.draft.changes = {}

    gated(ctx, lambda: Checked(lambda: writes_of_deletion(found), lambda: _frozen(sheet, found, deletion), perform))
    return deletion


def _frozen(sheet: Sheet, found: Cascade, deletion: Deletion) -> Frozen:
    row = sheet.draft.stored
    assert row is not None
    return Frozen(
        verb="delete",
        type=sheet.access.type,
        ids=[id_of(row, row.pk)],
        db=row._state.db,
        changes=differences(sheet.layout, None, snapshot(sheet.layout, row)),
        states=states_of([found]),
        note=" ".join(filter(None, [extent_of(found), deletion.warning, "It cannot be undone."])),
    )


def states_of(cascades: Sequence[Cascade], former_names: Mapping[str, str] | None = None) -> list[str]:
    """Return a fingerprint from each sealer. They change with an edit to a row that would go, or a new dependent."""
    return [_state(sealer, cascades) for sealer in sealers(former_names)]


def _state(sealer: Sealer, cascades: Sequence[Cascade]) -> str:
    facts = []
    for found in cascades:
        deleted = [row for rows in found.deleted.values() for row in rows]
        facts += [sealer.fingerprint([sealer.type_of(row), row.pk, sealer.contents(row)]) for row in deleted]
        facts += [f"{sealer.type_of(row)}:{row.pk}" for row, _, _ in found.altered()]
    return sealer.fingerprint(sorted(facts))


def extent_of(found: Cascade) -> str:
    counts = [{"type": type_of(model), "count": len(rows), "labels": []} for model, rows in found.deleted.items()]
    altered = sum(1 for _ in found.altered())
    return f"Deletes {in_words(counts)}." + f" Clears a relation in {altered} more." * bool(altered)
