"""These tools list a row's changes and undo them."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, NotRequired

from django.db.models import Model
from pydantic import Field
from typing_extensions import TypedDict

from handrail.entities.approval.reviewing import Review
from handrail.entities.catalogue.common import READERS, Written, written
from handrail.entities.catalogue.reading import Offset
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.tables import edits_of_row, records
from handrail.entities.fields.rows import reference_to
from handrail.entities.history.reading import section_of_edit
from handrail.entities.history.undo import obstacle, undo
from handrail.entities.policies.access import to_any_type
from handrail.entities.writes.gate import together
from handrail.entities.writes.proposals import approval_url
from handrail.tools import Context, Result, tool

SHOWN_CHANGES = 10
SHOWN_PROPOSALS = 5
CHECKED_ROWS = 200
CHECKED_EDITS = 50


class History(TypedDict):
    changes: list[dict[str, Any]]
    proposals: list[dict[str, Any]]
    next_offset: NotRequired[int | None]


class Undone(Written):
    count: int


@tool(permission=READERS, operation="read")
def entity_history(
    ctx: Context, entity: Model, limit: Annotated[int, Field(ge=0, le=200)] = SHOWN_CHANGES, offset: Offset = 0
) -> History:
    """List the changes that tools have made to a row, newest first, and how your proposals for it were decided."""
    bound, limit = BoundDraft.of(ctx, entity), limit or SHOWN_CHANGES
    changes = list(islice(_changes(bound), offset, offset + limit + 1))
    history = History(changes=changes[:limit], proposals=list(_proposals(bound)))
    if len(changes) > limit:
        history["next_offset"] = offset + limit
    return history


def _changes(bound: BoundDraft) -> Iterator[dict[str, Any]]:
    for edit in () if bound.draft.stored is None else edits_of_row(bound.draft.stored):
        if (shown := section_of_edit(bound.ctx, edit, bound)) is None:
            continue
        why_not = edit.irreversible or _why_not(bound.ctx, edit)
        facts = {
            "token": edit.credential,
            "client": edit.client,
            "approved_by": edit.approver,
            "undoes": edit.undoes and str(edit.undoes),
            "action": shown.note,
            "why_not": why_not,
        }
        yield {
            "change": str(edit.change),
            "at": edit.at.isoformat(timespec="seconds"),
            "user": edit.username,
            "invoker": edit.invoker,
            "tool": edit.tool,
            "verb": edit.verb,
            "fields": [line.entry for line in shown.lines],
            "can_undo": not why_not,
        } | {name: value for name, value in facts.items() if value}


def _why_not(ctx: Context, edit: Any) -> str:
    """Return why an edit's change cannot be undone. Of a large change, only this row and the last ones are read."""
    edits = records("Edit").filter(change=edit.change)
    if edits.exclude(irreversible="").exists():
        return "Another part of this change cannot be undone."
    checked = {*edits.order_by("-pk")[:CHECKED_EDITS], *edits.filter(row_digest=edit.row_digest)}
    return obstacle(ctx, sorted(checked, key=lambda each: each.pk))


def _proposals(bound: BoundDraft) -> Iterator[dict[str, Any]]:
    own, found = records("Proposal").filter(user_id=bound.ctx.user.pk).defer("data", "targets"), dict[Any, Any]()
    for target in filter(None, (reference_to(bound.draft.instance), bound.draft.handle)):
        found |= {p.pk: p for p in own.filter(targets__contains=f"\n{target}\n").order_by("-at")[:SHOWN_PROPOSALS]}
    for proposal in sorted(found.values(), key=lambda proposal: proposal.at, reverse=True):
        facts = {"decided_by": proposal.decided_by, "reason": proposal.reason, "change": proposal.change}
        if proposal.state == "waiting":
            stale = Review(bound.ctx, proposal, limit=CHECKED_ROWS).stale
            facts["stale"] = " ".join(f"{each.ref or each.label}: {each.stale[0]}" for each in stale[:SHOWN_PROPOSALS])
        yield {
            "status": proposal.state,
            "at": proposal.at.isoformat(timespec="seconds"),
            "approval_url": approval_url(bound.ctx, proposal.pk, bound.access.type),
        } | {name: str(value) for name, value in facts.items() if value}


@tool(permission=to_any_type("change", "delete"), operation="write", idempotent=True)
def entity_undo(ctx: Context, change: str) -> Result[Undone]:
    """Reverse a change, by the id from a save or entity_history: all of it or none, and never over a later edit."""
    count = together(ctx, lambda: undo(ctx, change))
    outputs = Undone(count=count, **written(ctx))
    done = "Undone." if count else "There was nothing left to undo."
    return Result(outputs, message=done if outputs["saved"] or not count else "")
