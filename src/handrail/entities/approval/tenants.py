"""These checks keep a proposed new row from an approver in another tenant. No policy can be asked about it yet."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.db.models import Model, QuerySet

from handrail.db.querysets import keyed, may_exclude_rows, with_keys
from handrail.db.transactions import UnitOfWork
from handrail.entities.drafts.formats import writes_in
from handrail.entities.fields.rows import key_of
from handrail.entities.policies.access import Access
from handrail.entities.policies.admin_guards import page_of
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.lookups import access_for
from handrail.entities.writes.origins import proposer_of
from handrail.entities.writes.restore import Restoration
from handrail.tools import AccessError, Caller, CallError, Context
from handrail.tools.middleware import inside_middleware

OTHER_TENANT = "The new row would be hidden from you, so someone who can see it must approve this."
Limits = dict[str, QuerySet[Any]]


def limits_of(ctx: Context, proposal: Any) -> Limits:
    """Return this user's rows of each type that someone else's proposal adds to, unless those are all of them."""
    labels = {write.type for write in writes_in(proposal) if not write.ids} if proposal.user_id != ctx.user.pk else ()
    found = (access_for(ctx, label) for label in labels)
    limits = {access.type: access.rows() for access in found if access}
    return {label: rows for label, rows in limits.items() if may_exclude_rows(rows.query)}


def is_of_other_tenant(ctx: Context, proposal: Any) -> bool:
    """Return whether the proposer has rows of a type that they add to, and this user has none of those.

    If the proposer has none, a deleted row that they bring back tells instead.
    """
    for label, ours in limits_of(ctx, proposal).items() if proposal.user else ():
        theirs = _proposers_rows(ctx, proposal, label).using(ours.db).order_by()
        if not theirs.exists():
            if _hides_returning_rows(ctx, proposal, label, ours):
                return True
        elif not ours.filter(pk__in=theirs.values("pk")).exists():
            return True
    return False


def _hides_returning_rows(ctx: Context, proposal: Any, label: str, ours: QuerySet[Any]) -> bool:
    """Return whether a deleted row would be outside ``ours`` once it is back. It is written for the time being."""
    writes = [write for write in writes_in(proposal) if write.type == label and write.restores and write.verb == "add"]
    keys = {key_of(ours.model, write.restores) for write in writes}

    def hides(proposer: Caller) -> bool:
        own = Context(proposer, work=UnitOfWork())
        with own.work.atomic(keep=False):
            own.work.join(ours.db)
            for write in writes:
                with suppress(CallError):  # It may be back already.
                    Restoration.proposed(own, write).write_rows()
            return len(with_keys(ours, keys)) < len(keys)

    try:
        page = page_of(exposures[label])
        return bool(writes) and inside_middleware(proposer_of(proposal, ctx.request), hides, lambda: [page])
    except CallError:
        return True


def _proposers_rows(ctx: Context, proposal: Any, label: str) -> QuerySet[Any]:
    exposure = exposures[label]

    def rows(proposer: Caller) -> QuerySet[Any]:
        return Access(Context(proposer), exposure).rows()

    try:
        return inside_middleware(proposer_of(proposal, ctx.request), rows, lambda: [page_of(exposure)])
    except CallError:
        # An approval fails in the same way, and says why.
        return QuerySet[Any](exposure.model).none()


def require_within(limits: Limits, proposer: Access, rows: Sequence[Model]) -> None:
    """Fail if a row that has just been added is among its proposer's rows, and outside the approver's ``limits``."""
    if (ours := limits.get(proposer.type)) is None:
        return
    keys = {row.pk for row in rows}
    outside = keys - {*ours.filter(keyed(proposer.model, keys)).values_list("pk", flat=True)}
    if outside and proposer.rows().filter(keyed(proposer.model, outside)).exists():
        raise AccessError(OTHER_TENANT)
