"""These functions approve or reject a proposal. They need a logged-in person's request, which no tool has."""

import copy
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from django.contrib import messages
from django.contrib.auth import SESSION_KEY
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from handrail.db.querysets import with_keys
from handrail.db.transactions import HOOKS_RAN, UnitOfWork
from handrail.entities.approval.bulk_approval import BulkApproval
from handrail.entities.approval.reviewing import drafts_of_writes, may_write, refusal
from handrail.entities.approval.samples import samples_of
from handrail.entities.approval.staleness import ADVICE, cascades_of, deleted_by, require_as_proposed
from handrail.entities.approval.tenants import Limits, limits_of, require_within
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import UNSET, Changes, InlineChange, MembersChange, ValueChange, follow_added
from handrail.entities.drafts.draft import Draft
from handrail.entities.drafts.formats import ProposedWrite, writes_in
from handrail.entities.drafts.session import ENTITY_KIND
from handrail.entities.drafts.tables import records
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.policies.admin_guards import page_of
from handrail.entities.policies.exposures import exposures
from handrail.entities.writes.actions import act
from handrail.entities.writes.bulk_saves import left_over
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.delete import delete
from handrail.entities.writes.deletions import approved_deletes
from handrail.entities.writes.origins import proposer_of
from handrail.entities.writes.progress import with_progress
from handrail.entities.writes.rehearsals import (
    Rehearsal,
    checked_first,
    ending_at_raw_writes,
    followed,
    left_to_real_run,
    rehearsal,
    rehearse,
)
from handrail.entities.writes.restore import Restoration
from handrail.entities.writes.save import save_draft
from handrail.handles.expiry import database
from handrail.handles.storage import Entry, HandleStorage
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
        _require_followers_allowed(approver, writes_in(found))

    def apply(proposer: Caller) -> Any:
        with _deciding(person.user, found.pk, "approved", tell) as (work, proposal):
            ctx = Context(replace(proposer, client=client), work=work)
            change_set = ChangeSet.of(ctx)
            change_set.approver = proposal.decided_by
            change_set.attribution |= {
                name: getattr(proposal, name) for name in ("credential", "connection", "client", "tool")
            }
            try:
                _apply(ctx, writes_in(found if proposal.data == found.data else proposal), limits)
            finally:
                ctx.check_session()
            proposal.reason = " ".join(_downloads(ctx))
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
                _apply(ctx, writes_in(proposal), {})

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


def _require_followers_allowed(approver: Context, writes: list[ProposedWrite]) -> None:
    """Fail unless the approver could make each write that follows others. Only a rehearsal has its row to ask about."""
    if not any(write.follows for write in writes):
        return
    ChangeSet.of(approver).approver = approver.user.get_username()
    with rehearsal(approver, dry_run=True), followed(approver, by_more=True):
        for position, write in enumerate(map(_in_turn, writes)):
            found = drafts_of_writes(approver, [write])
            with _naming_row(write, position):
                if found is None or not may_write(write, found[0]):
                    raise AccessError("You do not have the permission to make this change yourself.")
                approved_deletes(approver).update(require_as_proposed(found[0], write))
                _perform(found[0], write)


def _in_turn(write: ProposedWrite) -> ProposedWrite:
    """Return a write as it reads once the writes before it are made, and its row is back."""
    if write.restores and write.verb != "add":
        return replace(write, follows=False, ids=[write.restores], restores="")
    return replace(write, follows=False)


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


def _apply(ctx: Context, writes: list[ProposedWrite], limits: Limits) -> None:
    if (bulk := BulkApproval.of(ctx, writes, limits)) and bulk.apply_all(writes):
        return
    storage = HandleStorage(ctx.user)
    entries = storage.read([write.handle for write in writes if write.handle], lock=not ctx.work.dry_run)
    drafts = {handle: Draft.load(ctx.user, handle, entry.data) for handle, entry in entries.items()}
    # Each write was proposed against the stored rows, so all are compared before the first alters any.
    locked = _drafts_of(ctx, writes, locked=not ctx.work.dry_run)
    for bound_drafts, write in zip(locked, writes, strict=True):
        if not write.follows:
            approved_deletes(ctx).update(require_as_proposed(bound_drafts, write))

    def perform_all() -> None:
        types, state = set[str](), Rehearsal.of(ctx)
        numbered: Iterator[tuple[int, ProposedWrite]]
        numbered = enumerate(with_progress(ctx, map(_in_turn, writes), len(writes)))
        if bulk:
            numbered = left_over(ctx, numbered, lambda run: bulk.apply([write for _, write in run]))
        for position, write in numbered:
            draft = drafts.get(write.handle or "")
            if write.verb == "add" and draft is not None and draft.key is not None:
                raise InputError("This row has been added already, by another proposal from the same draft.")
            if position and write.verb == "delete" and not writes[position].restores and _is_gone(locked[position][0]):
                continue  # An earlier delete has taken it, as a tree's node takes its children.
            is_rewritten = any(f"{write.type}:{row_id}" in state.written for row_id in write.ids)
            with (
                left_to_real_run(ctx, if_it_fails=is_rewritten or (bool(state.gap) and write.type in types)),
                followed(ctx, position < len(writes) - 1),
                ChangeSet.of(ctx).undoing(write.undoes and uuid.UUID(write.undoes)),
                _naming_row(write, position) if len(writes) > 1 else nullcontext(),
            ):
                bound_drafts = _drafts_of(ctx, [write])[0] if position else locked[0]
                if writes[position].follows:
                    approved_deletes(ctx).update(require_as_proposed(bound_drafts, write))
                _perform(bound_drafts, write)
            types.add(write.type)
            if write.verb == "add" and not ctx.work.dry_run:
                require_within(limits, bound_drafts[0].access, [bound_drafts[0].draft.instance])
            if draft is not None and draft.handle and not ctx.work.dry_run:
                _drop_applied(draft, write.changes, bound_drafts[0].draft)
                storage.replace({draft.handle: Entry(ENTITY_KIND, draft.dump())}, kinds=[ENTITY_KIND])

    if len(writes) > 1:
        checked_first(ctx, perform_all)
    else:
        perform_all()


def _is_gone(bound: BoundDraft) -> bool:
    return not with_keys(QuerySet(bound.draft.model, using=bound.draft.alias), [bound.draft.key])


@contextmanager
def _naming_row(write: ProposedWrite, position: int) -> Iterator[None]:
    """Say which of several writes the block's error is about."""
    try:
        yield
    except InputError as error:
        name = f"{write.type}:{write.ids[0]}" if len(write.ids) == 1 else f"{write.type}, step {position + 1}"
        raise InputError(f"{name}:", problems=error.problems) from error


def _drafts_of(ctx: Context, writes: list[ProposedWrite], *, locked: bool = False) -> list[list[BoundDraft]]:
    if (found := drafts_of_writes(ctx, writes, locked=locked)) is None:
        raise AccessError("A row of this proposal has been deleted, or its proposer may no longer see it.")
    return found


def _downloads(ctx: Context) -> list[str]:
    """Return what the proposer must be told about the files that the approved actions made."""
    return ctx.work.once(_downloads, list)


def _perform(bound_drafts: list[BoundDraft], write: ProposedWrite) -> None:
    bound = bound_drafts[0]
    if write.verb == "action":
        # To approve is also to confirm, so a form without inputs is sent.
        acted = act(bound.access, write.action, [each.draft.instance for each in bound_drafts], write.inputs)
        if acted.url:
            _downloads(bound.ctx).append(f"The proposer can download the action's file at {acted.url}")
        return
    if write.restores:
        row = Restoration.proposed(bound.ctx, write).run()[-1]
        bound.draft.changes = {}
        bound.draft.saved(row)
        bound.draft.apply()
        return
    cascades = cascades_of(bound, write)
    if not approved_deletes(bound.ctx).issuperset(deleted_by(cascades)):
        raise InputError(f"After this proposal's earlier changes, it would delete more than it shows. {ADVICE}")
    if write.verb == "delete":
        delete(bound, cascades[0])
    else:
        bound.draft.changes, bound.draft.defaults = copy.deepcopy(write.changes), write.defaults
        save_draft(bound, advice=ADVICE)


def _drop_applied(draft: Draft, applied: Changes, saved: Draft) -> None:
    """Take what has been applied out of the proposer's draft, and keep what they have changed since."""
    draft.key, draft.alias, draft.defaults = saved.key, saved.alias, {}
    assert saved.stored is not None
    columns = model_fields(draft.model)
    inlines = {name: (change, change.added) for name, change in InlineChange.among(draft.changes).items()}
    for name, change in list(draft.changes.items()):
        done = applied.get(name)
        if isinstance(change, InlineChange):
            _drop_applied_rows(change, done if isinstance(done, InlineChange) else InlineChange())
            pending = not change.is_empty
        elif isinstance(change, MembersChange):
            change.old = UNSET
            if isinstance(done, MembersChange):
                change.add = [member for member in change.add if member not in done.add]
                change.remove = [member for member in change.remove if member not in done.remove]
            pending = bool(change.add or change.remove)
        else:
            assert isinstance(change, ValueChange)
            pending = not isinstance(done, ValueChange) or change.new != done.new
            if name in columns and (done is not None or change.old is UNSET):
                adapter = adapter_of(columns[name])
                # The saved value may have a colleague's parts, which the draft lacks.
                is_merged = adapter.has_parts and isinstance(done, ValueChange)
                change.old = done.sides[1] if done and is_merged else adapter.read(saved.stored)
        if not pending:
            del draft.changes[name]
    for name in sorted(inlines, key=len, reverse=True):
        follow_added(draft.changes, name, inlines[name][1], inlines[name][0].added)


def _drop_applied_rows(change: InlineChange, done: InlineChange) -> None:
    for row in map(_values, done.add):
        drafted = list(map(_values, change.add))
        if row in drafted:
            del change.add[drafted.index(row)]
    change.remove = [key for key in change.remove if key not in done.remove]
    for key, row in done.change.items():
        later = change.change.get(key, {})
        for name in row.keys() & later.keys():
            ours, applied = later[name], row[name]
            if isinstance(ours, ValueChange) and isinstance(applied, ValueChange) and ours.new != applied.new:
                ours.old = applied.new
            else:
                del later[name]
    change.change = {key: row for key, row in change.change.items() if row}


def _values(changes: Changes) -> dict[str, Any]:
    # The handles differ, since a proposal has its own copy of each upload.
    return {name: change.sides[1] for name, change in changes.items()}
