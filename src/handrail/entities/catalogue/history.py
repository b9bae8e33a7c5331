"""These tools list changes and undo them."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, NotRequired

from django.conf import settings
from django.db.models import Model
from django.utils import timezone
from typing_extensions import TypedDict

from handrail.entities.approval.reviewing import Review
from handrail.entities.catalogue.common import READERS, DryRun, Written, written
from handrail.entities.catalogue.reading import Offset
from handrail.entities.display.budget import fitting
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.tables import edits_of_row, records
from handrail.entities.fields.rows import reference_to
from handrail.entities.history.blockers import described
from handrail.entities.history.forecasts import obstacle
from handrail.entities.history.listing import Listed, first_edits, listed
from handrail.entities.history.reading import section_of_edit
from handrail.entities.history.undo_many import MAX_EDITS, undo
from handrail.entities.history.undone import undos_of
from handrail.entities.policies.lookups import to_any_type
from handrail.entities.writes.gate import together
from handrail.entities.writes.proposals import approval_url
from handrail.entities.writes.rehearsals import rehearsal
from handrail.tools import Context, InputError, Result, tool
from handrail.tools.schema.late_field import Field

SHOWN_CHANGES = 10
OWN_CHANGES = 100
SHOWN_PROPOSALS = 5
CHECKED_ROWS = 200
CHECKED_EDITS = 50


class History(TypedDict):
    changes: list[dict[str, Any]]
    proposals: NotRequired[list[dict[str, Any]]]
    next_offset: NotRequired[int | None]


class Undone(Written):
    count: int
    skipped: NotRequired[list[dict[str, Any]]]


@tool(permission=READERS, operation="read")
def entity_history(
    ctx: Context,
    entity: Model | None = None,
    since: datetime | None = None,
    limit: Annotated[int, Field(ge=0, le=200)] = 0,
    offset: Offset = 0,
) -> History:
    """List tools' changes to a row, newest first, and how your proposals for it stand. Without entity: your changes."""
    if since and timezone.is_naive(since) == settings.USE_TZ:
        since = timezone.make_aware(since) if settings.USE_TZ else timezone.make_naive(since)
    if entity is None:
        return _own_history(ctx, since, limit or OWN_CHANGES, offset)
    bound, limit = BoundDraft.of(ctx, entity), limit or SHOWN_CHANGES
    changes = list(islice(_changes(bound, since), offset, offset + limit + 1))
    history = History(changes=changes[:limit], proposals=list(_proposals(bound)))
    if len(changes) > limit:
        history["next_offset"] = offset + limit
    return history


def _own_history(ctx: Context, since: datetime | None, limit: int, offset: int) -> History:
    edits = records("Edit").filter(user_id=ctx.user.pk, **{"at__gte": since} if since else {})
    ids = [change for _, change in first_edits(edits)[offset : offset + limit + 1]]
    found = {each.record.change: _summary(each) for each in listed(ctx, ids[:limit])}

    def page(count: int) -> History:
        history = History(changes=[found[change] for change in ids[:count] if change in found])
        if count < len(ids):
            history["next_offset"] = offset + count
        return history

    return page(fitting(ctx, min(limit, len(ids)), page))


def _summary(change: Listed) -> dict[str, Any]:
    edit, diff = change.shown[0]
    facts = {
        "fields": [line.field for line in diff.lines[:SHOWN_CHANGES]] if edit.verb == "change" else None,
        "action": diff.note,
        "token": edit.credential,
        "client": edit.client,
        "undoes": edit.undoes and str(edit.undoes),
        "undone": change.undone_by and (change.is_undone or "partly"),
    }
    return {
        "change": str(edit.change),
        "at": edit.at.isoformat(timespec="seconds"),
        "tool": edit.tool,
        "count": change.count,
        "verb": edit.verb,
        "ref": f"{edit.type}:{edit.row_id}",
        "label": diff.label[:80],
    } | {name: value for name, value in facts.items() if value}


def _changes(bound: BoundDraft, since: datetime | None) -> Iterator[dict[str, Any]]:
    edits = () if bound.draft.stored is None else edits_of_row(bound.draft.stored)
    for edit in (edit for edit in edits if since is None or edit.at >= since):
        if (shown := section_of_edit(bound.ctx, edit, bound)) is None:
            continue
        why_not = edit.irreversible or _why_not(bound.ctx, edit)
        facts = {
            "token": edit.credential,
            "client": edit.client,
            "approved_by": edit.approver,
            "undoes": edit.undoes and str(edit.undoes),
            "undone": (edit.change, edit.row_digest) in undos_of([edit.change], row=edit.row_digest),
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


@tool(permission=to_any_type("change", "delete"), operation="write", idempotent=True, background="when_long")
def entity_undo(
    ctx: Context,
    changes: Annotated[list[str] | None, Field(description=f"Ids. At most {MAX_EDITS} rows in all.")] = None,
    change: str = "",
    skip_conflicts: Annotated[bool, Field(description="Undo the rows that nothing blocks.")] = False,
    dry_run: DryRun = False,
) -> Result[Undone]:
    """Reverse changes from receipts or entity_history, newest first: all or none, and never over a later edit."""
    paths = {each: ("changes", n) for n, each in enumerate(changes or ())} | ({change: ("change",)} if change else {})
    if not paths:
        raise InputError("Give the ids of the changes to undo. entity_history lists them.", path="changes")
    with rehearsal(ctx, dry_run=dry_run):
        count, blockers = together(ctx, lambda: undo(ctx, paths, skip_conflicts=skip_conflicts))
    outputs = Undone(count=count, **written(ctx))  # type: ignore[typeddict-item]
    if blockers:
        outputs["skipped"] = described(ctx, blockers)
    if dry_run:
        message = "This was a dry run. Nothing was undone."
    elif count:
        message = "" if not outputs["saved"] else "Undone, but for those in skipped." if blockers else "Undone."
    else:
        message = "Nothing could be undone." if blockers else "There was nothing left to undo."
    return Result(outputs, message=message)
