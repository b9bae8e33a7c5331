"""What a caller is told about a call's writes, and ``entities.save``, which returns that."""

import json
from dataclasses import replace
from typing import Any

from django.db.models import Model

from handrail.conf import setting
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.fields.rows import reference_to
from handrail.entities.history.forecasts import obstacle
from handrail.entities.writes.change_set import ChangeSet, Receipt
from handrail.entities.writes.save import save_draft
from handrail.tools import AccessError, Context

ADJUSTED_CHARS = 3000


def save(ctx: Context, instance: Model) -> Receipt:
    """Save an exposed entity as the admin would: permissions, conflicts, the form, hooks, history and approval."""
    if not ctx.writes:
        raise AccessError('Only a tool with operation="write" or "trigger" can save.')
    with ctx.work.atomic():
        bound = BoundDraft.of(ctx, instance, fresh=True)
        receipt = save_draft(bound)
        return receipt_of(ctx, bound.draft.stored) if receipt.saved else receipt


def receipt_of(ctx: Context, row: Model | None = None) -> Receipt:
    """Return the outcome of the call's writes so far. With ``row``, ``adjusted`` has that row's fields alone."""
    change_set = ChangeSet.of(ctx)
    if not (receipt := change_set.receipt()).saved:
        return receipt
    if row is None:
        adjusted = {f"{ref}.{name}": value for ref, own in change_set.adjusted.items() for name, value in own.items()}
    else:
        adjusted = change_set.adjusted.get(str(reference_to(row)), {})
    why_not = _why_not(ctx, change_set, None if row is None else change_set.last_row)
    return replace(
        receipt, adjusted=_bounded(adjusted), can_undo=not why_not, why_not=why_not, deleted=dict(+change_set.deleted)
    )


def release_edits(ctx: Context) -> None:
    """Work out now what the receipt needs from the call's edits so far, and keep them in memory no longer."""
    change_set = ChangeSet.of(ctx)
    _why_not(ctx, change_set)
    change_set.edits[:] = [None] * change_set.written


def _why_not(ctx: Context, change_set: ChangeSet, last_row: Model | None = None) -> str:
    """Return why the change cannot be undone. A call checks each edit once."""
    checked, reason = earlier = change_set.undo_check
    if not reason and checked < change_set.written:
        if (days := setting("HISTORY_DAYS")) is not None and days <= 0:
            reason = "This site keeps no history."
        elif unchecked := [*filter(None, change_set.edits[checked:])]:
            reason = obstacle(ctx, unchecked, are_newest=True, only_row=last_row if len(unchecked) == 1 else None)
        change_set.undo_check = change_set.written, reason
        ctx.work.on_rollback(lambda: setattr(change_set, "undo_check", earlier))
    return reason


def _bounded(adjusted: dict[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    size = 0
    for name, value in adjusted.items():
        size += len(json.dumps({name: value}, ensure_ascii=False))
        if kept and size > ADJUSTED_CHARS:
            return kept | {"…": f"{len(adjusted) - len(kept)} more values were adjusted. Read the rows to see them."}
        kept[name] = value
    return kept
