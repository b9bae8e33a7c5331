"""A proposer can take back a proposal that still waits. A tool may do that, since it saves nothing."""

import re
from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone

from handrail.entities.drafts.tables import records, waiting
from handrail.handles.expiry import database
from handrail.signals import proposal_decided
from handrail.tools import Context, InputError

NO_SUCH_PROPOSAL = "There is no such proposal, or you may not see it. Pass the approval_url that a save gave."
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def id_in(text: str) -> str | None:
    """Return the proposal's id in an ``approval_url``."""
    return found[0] if (found := _ID.search(text)) else None


def waiting_from(ctx: Context, handle: str | None) -> list[Any]:
    """Return the user's waiting proposals that were made from a draft, oldest first."""
    own = waiting().filter(user_id=ctx.user.pk, targets__contains=f"\n{handle}\n")
    return list(own.defer("data", "targets").order_by("at")) if handle else []


def withdraw(ctx: Context, named: str) -> Any:
    """Withdraw the user's own proposal, and return it. Call this in a transaction. To repeat it does nothing."""
    # The lock makes this wait for an approval that is under way, and then find it.
    proposal = records("Proposal").select_for_update().filter(pk=id_in(named), user_id=ctx.user.pk).first()
    if proposal is None:
        raise InputError(f"{NO_SUCH_PROPOSAL} Only its proposer can withdraw one.", path="proposal")
    if proposal.state == "waiting":
        proposal.status, proposal.decided_by, proposal.decided_at = "withdrawn", ctx.user.get_username(), timezone.now()
        proposal.save()
        transaction.on_commit(partial(proposal_decided.send_robust, type(proposal), proposal=proposal), database())
    elif proposal.state != "withdrawn":
        undoing = f" entity_undo can reverse its change, {proposal.change}." if proposal.change else ""
        raise InputError(f"This proposal is {proposal.state} already.{undoing}", path="proposal")
    return proposal
