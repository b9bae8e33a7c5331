"""Approving and rejecting. Both take the request of a person who is logged in, which no token, tool or App has."""

import copy
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from django.contrib.auth import SESSION_KEY
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone

from handrail.entities.acting import act, allowed_action, frozen_action
from handrail.entities.approval.proposals import Frozen, writes_in
from handrail.entities.approval.reviewing import refusal, sheets_for
from handrail.entities.approval.settling import settle
from handrail.entities.approval.signals import proposal_decided
from handrail.entities.deleting import cascade, delete, frozen_deletion
from handrail.entities.drafts import Draft
from handrail.entities.history.table import records
from handrail.entities.ledger import Ledger
from handrail.entities.reviews import with_removed_rows
from handrail.entities.saving import save_sheet
from handrail.entities.sheets import Sheet
from handrail.entities.workspace import ENTITY_KIND
from handrail.handles.expiry import database
from handrail.handles.shelf import Entry, Shelf
from handrail.tools import AccessError, Caller, Context, InputError, Invoker
from handrail.tools.pipeline import current
from handrail.tools.work import Work

ADMIN = Invoker("admin")
_ADVICE = "Reject this proposal, so that it can be made again from the row as it is now."


def approve(request: HttpRequest, proposal_id: uuid.UUID) -> Any:
    """Check a proposal again, apply it as its proposer, and return it. After a ``CallError`` nothing has changed."""
    with _deciding(request, proposal_id, "approved") as (work, proposal):
        proposer = proposal.user
        if proposer is None or not proposer.is_active:
            raise AccessError("The proposer's account is no longer active.")
        caller = Caller(user=proposer, invoker=Invoker(proposal.invoker), request=request)
        ctx = Context(caller, work=work)
        ledger = Ledger.of(ctx)
        ledger.approver = proposal.decided_by
        ledger.attribution |= {name: getattr(proposal, name) for name in ("credential", "client", "tool", "undoes")}
        _apply(ctx, writes_in(proposal))
        proposal.change = ledger.id if ledger.written else None
    return proposal


def reject(request: HttpRequest, proposal_id: uuid.UUID, reason: str) -> Any:
    """Turn a proposal down. The proposer's agent reads ``reason`` with ``entity_history``."""
    with _deciding(request, proposal_id, "rejected") as (_, proposal):
        proposal.reason = reason.replace("\x00", "")
    return proposal


@contextmanager
def _deciding(request: HttpRequest, proposal_id: uuid.UUID, status: str) -> Iterator[tuple[Work, Any]]:
    user = request.user
    logged_in = str(getattr(request, "session", {}).get(SESSION_KEY)) == str(user.pk) and user.is_active
    if current.get() is not None or not logged_in or request.method != "POST":
        raise AccessError("Only a person who is logged in to the admin can decide on a proposal.")
    work = Work()
    with work.atomic():
        # The lock makes the second of two approvals wait, and then find the first.
        proposal = records("Proposal").select_for_update().filter(pk=proposal_id).first()
        if proposal is None:
            raise InputError("There is no such proposal.")
        person = Context(Caller(user=user, invoker=ADMIN, request=request))
        if reason := refusal(person, proposal, approving=status == "approved"):
            raise AccessError(reason)
        proposal.status, proposal.decided_by, proposal.decided_at = status, user.get_username(), timezone.now()
        yield work, proposal
        proposal.save()
        transaction.on_commit(partial(proposal_decided.send_robust, type(proposal), proposal=proposal), database())


def _apply(ctx: Context, writes: list[Frozen]) -> None:
    shelf = Shelf(ctx.user)
    entries = shelf.read([handle for write in writes if (handle := write.get("handle"))], lock=True)
    drafts = {handle: Draft.load(ctx.user, handle, entry.data) for handle, entry in entries.items()}
    locked = sheets_for(ctx, writes, locked=True)
    used: set[tuple[str, str]] = set()
    for position, write in enumerate(writes):
        places = {(write["type"], row_id) for row_id in write["ids"]}
        found = locked and [locked[position]] if used.isdisjoint(places) else sheets_for(ctx, [write])
        if not found:
            raise AccessError("A row of this proposal has been deleted, or its proposer may no longer see it.")
        used |= places
        draft = drafts.get(write.get("handle") or "")
        if write["verb"] == "add" and draft is not None and draft.key is not None:
            raise InputError("This row has been added already, by another proposal from the same draft.")
        _APPLIERS[write["verb"]](found[0], write)
        if draft is not None and draft.handle:
            settle(draft, write["changes"], found[0][0].draft)
            shelf.replace({draft.handle: Entry(ENTITY_KIND, draft.dump())}, kinds=[ENTITY_KIND])


def _save(sheets: list[Sheet], write: Frozen) -> None:
    draft = sheets[0].draft
    draft.changes, draft.defaults = copy.deepcopy(write["changes"]), write["defaults"]
    for name, change in draft.changes.items():
        if change.get("removed") and with_removed_rows(sheets[0])[name]["removed"] != change["removed"]:
            raise InputError(
                f"Conflict: a row that this removes has changed since it was proposed. {_ADVICE}", path=name
            )
    save_sheet(sheets[0], advice=_ADVICE)


def _delete(sheets: list[Sheet], write: Frozen) -> None:
    found = cascade(sheets[0])
    _require_as_proposed(frozen_deletion(sheets[0], found), write)
    delete(sheets[0], found)


def _act(sheets: list[Sheet], write: Frozen) -> None:
    access, rows = sheets[0].access, [sheet.draft.instance for sheet in sheets]
    allowed_action(access, write["action"], rows)
    _require_as_proposed(frozen_action(access, write["action"], rows), write)
    act(access, write["action"], rows)


_APPLIERS: dict[str, Callable[[list[Sheet], Frozen], None]] = {
    "add": _save,
    "change": _save,
    "delete": _delete,
    "action": _act,
}


def _require_as_proposed(now: Frozen, then: Frozen) -> None:
    names = [name for name in then["changes"] | now["changes"] if now["changes"].get(name) != then["changes"].get(name)]
    if names or now["seen"] != then["seen"]:
        what = ", ".join(names) or "its rows"
        raise InputError(f"Conflict: someone has changed {what} since this was proposed. {_ADVICE}")
