"""These functions find the proposals that one person may see, and those that wait for their decision."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from django.db.models import Model, Q, QuerySet

from handrail.db.querysets import in_chunks
from handrail.entities.approval.reviewing import first_rows
from handrail.entities.approval.rights import ROW_IS_GONE, may_see, refusal
from handrail.entities.drafts.formats import writes_in
from handrail.entities.drafts.tables import records, waiting
from handrail.entities.fields.rows import id_of
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.faults import unless_broken
from handrail.tools import Context

T = TypeVar("T")
PAGE_SIZE = 25
MAX_SCANNED = 1000
"""The rows about which one page asks the policies. A viewer who may see few of them gets a short page and a link."""
MAX_COUNTED = 50


class Found(NamedTuple):
    proposals: list[Any]
    stopped_at: uuid.UUID | None
    """The last proposal that was looked at, if there are older ones."""


def visible(ctx: Context, *, closed: bool, before: str) -> Found:
    """Return a page of the waiting or the closed proposals that the user may see, newest first."""
    proposals = records("Proposal").exclude(pk__in=waiting().values("pk")) if closed else waiting()
    return _scan(ctx, _before(proposals, before), partial(may_see, ctx), PAGE_SIZE)


def awaiting(ctx: Context, *, before: str = "", limit: int = MAX_COUNTED) -> Found:
    """Return the proposals that wait for this user's decision, newest first."""
    return _scan(ctx, _before(waiting(), before), partial(_awaits, ctx), limit)


def next_after(ctx: Context, proposal: Any) -> Any:
    """Return the proposal to decide on after this one: the next in the list, or else the first. There may be none."""
    found = awaiting(ctx, before=str(proposal.pk), limit=1).proposals or awaiting(ctx, limit=1).proposals
    return next((each for each in found if each.pk != proposal.pk), None)


def of_row(ctx: Context, model: type[Model], key: Any) -> list[Any]:
    """Return the waiting proposals for a row that the user has made, or that wait for their decision."""
    concrete = model._meta.concrete_model
    labels = [label for label, exposure in exposures.items() if exposure.model._meta.concrete_model is concrete]
    targets = [f"\n{label}:{id_of(model, key)}\n" for label in labels]
    if not targets:
        return []

    def is_wanted(proposal: Any) -> bool:
        # Some databases compare text without regard to case.
        is_of_row = any(target in proposal.targets for target in targets)
        return is_of_row and (proposal.user_id == ctx.user.pk or _awaits(ctx, proposal))

    naming = Q(*(("targets__contains", target) for target in targets), _connector=Q.OR)
    return _scan(ctx, waiting().filter(naming), is_wanted, PAGE_SIZE).proposals


def unless_failing(ctx: Context, proposal: Any, ask: Callable[[], T], default: T) -> T:
    """Return what ``ask`` learns about a proposal, or ``default`` if the site's policy fails."""
    label = writes_in(proposal)[0].type
    return unless_broken(ctx, exposures[label].model if label in exposures else type(proposal), ask, default)


def _awaits(ctx: Context, proposal: Any) -> bool:
    # To check the right to write means to build a row's form, so the first row stands for the rest.
    first = first_rows(writes_in(proposal), 1)
    return refusal(ctx, proposal, writes=first) in (None, ROW_IS_GONE) and may_see(ctx, proposal)


def _scan(ctx: Context, proposals: QuerySet[Any], is_wanted: Callable[[Any], bool], limit: int) -> Found:
    found: list[Any] = []
    scanned, last = 0, None
    with in_chunks(proposals.order_by("-at", "-pk")[: MAX_SCANNED + 1], PAGE_SIZE) as chunks:
        for proposal in chunks:
            if len(found) == limit or scanned >= MAX_SCANNED:
                return Found(found, last)
            scanned, last = scanned + sum(len(write.ids) or 1 for write in writes_in(proposal)), proposal.pk
            if unless_failing(ctx, proposal, partial(is_wanted, proposal), default=False):
                found.append(proposal)
    return Found(found, None)


def _before(proposals: QuerySet[Any], cursor: str) -> QuerySet[Any]:
    with suppress(ValueError):
        for at, pk in records("Proposal").filter(pk=uuid.UUID(cursor)).values_list("at", "pk"):
            return proposals.filter(Q(at__lt=at) | Q(at=at, pk__lt=pk))
    return proposals
