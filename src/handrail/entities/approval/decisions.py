"""Approving and rejecting. Both take the request of a person who is logged in, which no token, tool or App has."""

import copy
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from django.contrib import messages
from django.contrib.auth import SESSION_KEY
from django.db import transaction
from django.db.models import Model
from django.http import HttpRequest
from django.utils import timezone

from handrail.entities.acting import act, allowed_action, states_of_rows
from handrail.entities.approval.freezing import removals
from handrail.entities.approval.proposals import Frozen, writes_in
from handrail.entities.approval.reviewing import refusal, sheets_for
from handrail.entities.approval.settling import settle
from handrail.entities.approval.signals import proposal_decided
from handrail.entities.cascades import Cascade
from handrail.entities.changes import Changes
from handrail.entities.deleting import cascade, delete, states_of
from handrail.entities.drafts import Draft
from handrail.entities.dry_runs import Rehearsal, checked_first, followed, left_to_real_run
from handrail.entities.history.seals import KEY_IS_GONE, is_key_gone
from handrail.entities.history.table import records
from handrail.entities.inlines import InlineLayout
from handrail.entities.ledger import Ledger
from handrail.entities.saving import save_sheet
from handrail.entities.sheets import Sheet
from handrail.entities.values import is_unedited, read
from handrail.entities.workspace import ENTITY_KIND
from handrail.handles.expiry import database
from handrail.handles.shelf import Entry, Shelf
from handrail.tools import AccessError, Caller, Context, InputError, Invoker, ToolError
from handrail.tools.failures import categorise
from handrail.tools.pipeline import current
from handrail.tools.work import HOOKS_RAN, Work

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
        ledger.attribution |= {name: getattr(proposal, name) for name in ("credential", "client", "tool")}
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
    with _reported_work(request) as work:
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
    # Not among the site's own on_commit hooks, where one that raises would keep this from being sent.
    transaction.on_commit(partial(proposal_decided.send_robust, type(proposal), proposal=proposal), database())


@contextmanager
def _reported_work(request: HttpRequest) -> Iterator[Work]:
    """Open a transaction, and tell the person if the site's hooks were rolled back or failed after the commit."""
    work = Work()
    try:
        with work.atomic():
            yield work
    except Exception as error:
        if not work.hooks_rolled_back:
            raise
        known = categorise(error, "The decision")
        raise ToolError(f"{known.message} {HOOKS_RAN}") from error
    for notice in work.notices():
        messages.warning(request, notice, fail_silently=True)


def _apply(ctx: Context, writes: list[Frozen]) -> None:
    shelf = Shelf(ctx.user)
    entries = shelf.read([handle for write in writes if (handle := write.get("handle"))], lock=True)
    drafts = {handle: Draft.load(ctx.user, handle, entry.data) for handle, entry in entries.items()}
    # Each write was frozen against the stored rows, so all are compared before the first alters any.
    locked = _sheets(ctx, writes, locked=True)
    doomed = {row for sheets, write in zip(locked, writes, strict=True) for row in _as_proposed(sheets, write)}

    def perform_all() -> None:
        types: set[str] = set()
        for position, write in enumerate(writes):
            draft = drafts.get(write.get("handle") or "")
            if write["verb"] == "add" and draft is not None and draft.key is not None:
                raise InputError("This row has been added already, by another proposal from the same draft.")
            with (
                left_to_real_run(ctx, if_it_fails=bool(Rehearsal.of(ctx).gap) and write["type"] in types),
                followed(ctx, position < len(writes) - 1),
                Ledger.of(ctx).undoing((undoes := write.get("undoes")) and uuid.UUID(undoes)),
            ):
                sheets = _sheets(ctx, [write])[0] if position else locked[0]
                _perform(sheets, write, doomed)
            types.add(write["type"])
            if draft is not None and draft.handle and not ctx.work.dry_run:
                settle(draft, write["changes"], sheets[0].draft)
                shelf.replace({draft.handle: Entry(ENTITY_KIND, draft.dump())}, kinds=[ENTITY_KIND])

    if len(writes) > 1:
        checked_first(ctx, perform_all)
    else:
        perform_all()


def _sheets(ctx: Context, writes: list[Frozen], *, locked: bool = False) -> list[list[Sheet]]:
    if (found := sheets_for(ctx, writes, locked=locked)) is None:
        raise AccessError("A row of this proposal has been deleted, or its proposer may no longer see it.")
    return found


def _perform(sheets: list[Sheet], write: Frozen, doomed: set[Model]) -> None:
    sheet = sheets[0]
    if write["verb"] == "action":
        act(sheet.access, write["action"], [each.draft.instance for each in sheets])
        return
    cascades = _cascades(sheet, write)
    if not doomed.issuperset(_rows_of(cascades)):
        raise InputError(f"After this proposal's earlier changes, it would delete more than it shows. {_ADVICE}")
    if write["verb"] == "delete":
        delete(sheet, cascades[0])
    else:
        sheet.draft.changes, sheet.draft.defaults = copy.deepcopy(write["changes"]), write["defaults"]
        save_sheet(sheet, advice=_ADVICE)


def _as_proposed(sheets: list[Sheet], write: Frozen) -> list[Model]:
    """Fail if what a save's own conflict check cannot see has changed. Return the rows that the write deletes."""
    sheet, cascades = sheets[0], list[Cascade]()
    if write["verb"] == "action":
        rows = [each.draft.instance for each in sheets]
        allowed_action(sheet.access, write["action"], rows)
        _require_state(write, states_of_rows(rows, write.get("former_names")), "runs on")
    elif cascades := _cascades(sheet, write):
        _require_state(write, states_of(cascades, write.get("former_names")), "deletes")
    for name, ids in write.get("siblings", {}).items():
        if (inline := sheet.inlines.get(name)) and _has_gained(inline, ids, write["changes"][name]["add"]):
            raise InputError(f"Conflict: a row that this adds has been added already. {_ADVICE}", path=name)
    return _rows_of(cascades)


def _require_state(write: Frozen, states: list[str], what: str) -> None:
    if write["seen"] in states:
        return
    changed = f"a row that this {what} has changed since it was proposed"
    if is_key_gone(write.get("key")):
        raise InputError(f"There is no telling whether {changed}: {KEY_IS_GONE}. {_ADVICE}")
    # Release 0.1 did not store which key it used.
    otherwise = "" if "key" in write else f", or else {KEY_IS_GONE}"
    raise InputError(f"Conflict: {changed}{otherwise}. {_ADVICE}")


def _cascades(sheet: Sheet, write: Frozen) -> list[Cascade]:
    return [cascade(sheet)] if write["verb"] == "delete" else [found for _, found in removals(sheet, write["changes"])]


def _rows_of(cascades: list[Cascade]) -> list[Model]:
    return [row for found in cascades for rows in found.deleted.values() for row in rows]


def _has_gained(inline: InlineLayout, earlier: list[str], additions: list[Changes]) -> bool:
    """A draft keeps what it has proposed, so its next proposal has the same rows to add."""
    columns = {name: field for name, field in inline.any_row.columns.items() if not field.many_to_many}
    return any(
        all(
            is_unedited(columns[name], change["new"], read(columns[name], inline.rows[key]))
            for name, change in addition.items()
            if name in columns and "upload" not in change
        )
        for key in inline.rows.keys() - {*earlier}
        for addition in additions
    )
