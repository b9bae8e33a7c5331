"""The approval of a large proposal is a job of the approver's."""

import uuid
from typing import Any

from django.http import HttpRequest
from django.utils.translation import gettext

from handrail.conf import setting
from handrail.db.transactions import UnitOfWork
from handrail.entities.approval.decisions import ADMIN, allowed_proposal, approve_as, require_may_decide
from handrail.entities.drafts.formats import writes_in
from handrail.entities.drafts.tables import records
from handrail.entities.writes.origins import caller_from, origin_of
from handrail.jobs import store
from handrail.jobs.backend import has_workers
from handrail.jobs.client import JobClient
from handrail.jobs.starting import require_user_exists
from handrail.jobs.surroundings import surroundings
from handrail.tools import Caller, Context, InputError, Outcome, Result
from handrail.tools.middleware import inside_middleware


def is_long(proposal: Any) -> bool:
    """Return whether a worker should apply this proposal."""
    return has_workers() and sum(len(write.ids) or 1 for write in writes_in(proposal)) > setting("JOB_ROWS")


def job_of(proposal_id: uuid.UUID) -> Any:
    """Return the newest job that approves this proposal, or ``None``."""
    job = store.kept().filter(proposal=proposal_id).order_by("-created_at").first()
    return job and store.refreshed(job)


def start_approval(request: HttpRequest, proposal_id: uuid.UUID) -> None:
    """Check a person's approval as ``approve`` does, and leave the rest to a worker, unless one has it already."""
    proposal = allowed_proposal(request, proposal_id, approving=True)
    if (earlier := job_of(proposal_id)) is not None and earlier.status in store.OPEN:
        return
    origin = origin_of(Context(Caller(user=request.user, invoker=ADMIN, request=request)), for_job=True)
    title = gettext("Approve the proposal by %s") % proposal.username
    with UnitOfWork().atomic():
        call = {"kind": "approval", "surroundings": surroundings(), "origin": origin}
        store.add(request.user, call, title=title[:255], proposal=proposal_id)


def run_approval(user: Any, call: dict[str, Any], client: JobClient) -> Outcome:
    """Approve as the person who asked for it, with the rights that they and the proposer have now."""
    notices: list[str] = []

    def result() -> Result[dict[str, Any]]:
        return Result({}, " ".join([gettext("Approved and saved."), *notices]))

    def approve(approver: Caller) -> None:
        if (proposal := records("Proposal").filter(pk=client.job.proposal).first()) is None:
            raise InputError("There is no such proposal.")
        require_user_exists(user)
        require_may_decide(approver, proposal, approving=True)
        approve_as(approver, proposal, notices.append, client, before_commit=lambda: client.complete(result()))

    inside_middleware(caller_from(call["origin"], user, ADMIN.id, None), approve, writes=True)
    return result()
