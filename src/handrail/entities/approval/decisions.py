"""These functions approve or reject a proposal. They need a logged-in person's request, which no tool has."""

import copy
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from django.contrib import messages
from django.contrib.auth import SESSION_KEY
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone

from handrail.db.transactions import HOOKS_RAN, UnitOfWork
from handrail.entities.approval.apply import apply_proposed, download_notices, require_followers_allowed
from handrail.entities.approval.proposed_rows import drafts_of_writes
from handrail.entities.approval.rights import refusal
from handrail.entities.approval.samples import samples_of
from handrail.entities.approval.tenants import limits_of
from handrail.entities.drafts.formats import ProposedWrite, writes_in
from handrail.entities.drafts.tables import records
from handrail.entities.policies.admin_guards import page_of
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.replicas import mark_write
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.origins import proposer_of
from handrail.entities.writes.rehearsals import (
    ending_at_raw_writes,
    rehearsal,
    rehearse,
)
from handrail.entities.writes.save import save_draft
from handrail.handles.expiry import database
from handrail.signals import proposal_decided
from handrail.tools import AccessError, Caller, Client, Context, InputError, Invoker, ToolError
from handrail.tools.middleware import inside_middleware
from handrail.tools.pipeline import categorise, current

ADMIN = Invoker("admin")
Tell = Callable[[str], object]
"""Passes a notice on to the person who decides."""


def approve(request: HttpRequest, proposal_id: uuid.UUID) -> Any:
    """Check a proposal again, apply it as its proposer, and return it. After a ``CallError`` nothing has changed."""
    found = allowed_proposal(request, proposal_id, approving=True)
    return approve_as(Caller(user=request.user, invoker=ADMIN, request=request), found, _warn(request), Client())


def approve_as(
    person: Caller, found: Any, tell: Tell, client: Client, *, before_commit: Callable[[], None] = lambda: None
) -> Any:
    """Apply a proposal that ``person`` may approve. ``client`` is given the progress."""
    if found.user is None or not found.user.is_active:
        raise AccessError("The proposer's account is no longer active.")
    approver = Context(person, work=UnitOfWork())
    limits = limits_of(approver, found)
    if found.user_id != person.user.pk:
        _require_posts_admitted(approver, writes_in(found))
        require_followers_allowed(approver, writes_in(found))

    def apply(proposer: Caller) -> Any:
        with _deciding(person.user, found.pk, "approved", tell) as (work, proposal):
            ctx = Context(replace(proposer, client=client), work=work)
            mark_write(ctx)
            change_set = ChangeSet.of(ctx)
            change_set.approver = proposal.decided_by
            change_set.attribution |= {
                name: getattr(proposal, name) for name in ("credential", "connection", "client", "tool")
            }
            try:
                apply_proposed(ctx, writes_in(found if proposal.data == found.data else proposal), limits)
            finally:
                ctx.check_session()
            proposal.reason = " ".join(download_notices(ctx))
            proposal.change = change_set.id if change_set.written else None
            before_commit()
        return proposal

    return _as_proposer(person, found, apply)


def rehearse_approval(person: Caller, proposal: Any) -> None:
    """Fail as an approval by ``person`` would before any hook of the site's runs. Nothing is kept."""

    def apply(proposer: Caller) -> None:
        ctx = Context(proposer, work=UnitOfWork())
        ChangeSet.of(ctx).approver = person.user.get_username()

        def run() -> None:
            with ending_at_raw_writes(ctx):
                apply_proposed(ctx, writes_in(proposal), {})

        try:
            rehearse(ctx, run)
        finally:
            ctx.check_session()

    _as_proposer(person, proposal, apply)


def _as_proposer(person: Caller, proposal: Any, step: Callable[[Caller], Any]) -> Any:
    """Run a step with the proposer's tenant. The approver has been checked with their own."""
    page = page_of(exposures[writes_in(proposal)[0].type])
    return inside_middleware(proposer_of(proposal, person.request), step, lambda: [page], writes=True)


def reject(request: HttpRequest, proposal_id: uuid.UUID, reason: str) -> Any:
    """Reject a proposal. The proposer's agent reads ``reason`` with ``entity_history``."""
    allowed_proposal(request, proposal_id, approving=False)
    with _deciding(request.user, proposal_id, "rejected", _warn(request)) as (_, proposal):
        proposal.reason = reason.replace("\x00", "")
    return proposal


def allowed_proposal(request: HttpRequest, proposal_id: uuid.UUID, *, approving: bool) -> Any:
    """Return the proposal, if this person may make this decision on it."""
    user = request.user
    logged_in = str(getattr(request, "session", {}).get(SESSION_KEY)) == str(user.pk) and user.is_active
    if current.get() is not None or not logged_in or request.method != "POST":
        raise AccessError("Only a person who is logged in to the admin can decide on a proposal.")
    if (proposal := records("Proposal").filter(pk=proposal_id).first()) is None:
        raise InputError("There is no such proposal.")
    require_may_decide(Caller(user=user, invoker=ADMIN, request=request), proposal, approving=approving)
    return proposal


def require_may_decide(person: Caller, proposal: Any, *, approving: bool) -> None:
    if not person.user.is_active:
        raise AccessError("Your account is no longer active.")
    if reason := refusal(Context(person), proposal, approving=approving):
        raise AccessError(reason)


def _warn(request: HttpRequest) -> Tell:
    return partial(messages.warning, request, fail_silently=True)


def _require_posts_admitted(approver: Context, writes: list[ProposedWrite]) -> None:
    """Fail if a view of the site's shows the approver a row's form, and would refuse it when they send it."""
    saves = samples_of(approver, [write for write in writes if write.verb in ("add", "change") and not write.follows])
    for write, (bound,) in zip(saves, drafts_of_writes(approver, saves) or (), strict=False):
        if bound.access.pages.may_refuse(bound.draft.stored):
            bound.draft.changes, bound.draft.defaults = copy.deepcopy(write.changes), write.defaults
            # Whether the values are valid is for the proposer's form to say.
            with suppress(InputError, ToolError), rehearsal(approver, dry_run=True):
                save_draft(bound)


@contextmanager
def _deciding(user: Any, proposal_id: uuid.UUID, status: str, tell: Tell) -> Iterator[tuple[UnitOfWork, Any]]:
    with _reported_work(tell) as work:
        # The lock makes the second of two approvals wait, and then find the first.
        proposal = records("Proposal").select_for_update().filter(pk=proposal_id).first()
        if proposal is None or proposal.state != "waiting":
            raise AccessError(f"This proposal is {proposal.state if proposal else 'expired'} already.")
        proposal.status, proposal.decided_by, proposal.decided_at = status, user.get_username(), timezone.now()
        yield work, proposal
        proposal.save(update_fields=["status", "decided_by", "decided_at", "reason", "change"])
    # Not among the site's own on_commit hooks, where one that raises would keep this from being sent.
    transaction.on_commit(partial(proposal_decided.send_robust, type(proposal), proposal=proposal), database())


@contextmanager
def _reported_work(tell: Tell) -> Iterator[UnitOfWork]:
    """Open a transaction, and tell the person if the site's hooks were rolled back or failed after the commit."""
    work = UnitOfWork()
    try:
        with work.atomic():
            yield work
    except Exception as error:
        if not work.hooks_rolled_back:
            raise
        known = categorise(error, "The decision")
        raise ToolError(f"{known.message} {HOOKS_RAN}") from error
    for notice in work.notices():
        tell(notice)
