"""Deleting a row, and what goes with it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.contrib.admin.utils import NestedObjects
from django.db.models import Model

from handrail.entities.access import access_to
from handrail.entities.display import labels_of
from handrail.entities.references import type_of
from handrail.entities.sheets import Sheet
from handrail.tools import AccessError, Context, InputError

SHOWN_LABELS = 5


def cascade(sheet: Sheet) -> dict[type[Model], list[Model]]:
    """Every row that would go, by model, the entity's own first. Fails if this user may not delete them."""
    ctx, row = sheet.ctx, sheet.draft.stored
    if row is None:
        raise InputError("This entity was never saved, so there is nothing to delete.", path="entity")
    sheet.access.require("delete", row)
    if blocked := sheet.access.policy.blocks_deletion(ctx, row):
        raise AccessError(f"Deleting this would also delete rows that you may not delete: {', '.join(blocked)}.")
    collector = NestedObjects(using=row._state.db or "default", origin=row)
    collector.collect([row])
    if collector.protected:
        protecting = defaultdict(list)
        for other in collector.protected:
            protecting[type(other)].append(other)
        kinds = "; ".join(
            f"{entry['count']} of {entry['type']}" + f" ({', '.join(entry['labels'])})" * bool(entry["labels"])
            for entry in counted(ctx, protecting)
        )
        raise InputError(f"Other rows depend on this one: {kinds}. Change or delete them first.", path="entity")
    found: dict[Any, Any] = collector.model_objs
    return {model: list(rows) for model, rows in found.items() if rows}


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


def delete(sheet: Sheet) -> None:
    """Delete a row whose ``cascade`` has been checked."""
    sheet.access.policy.delete(sheet.ctx, sheet.draft.stored)
    sheet.draft.changes = {}
