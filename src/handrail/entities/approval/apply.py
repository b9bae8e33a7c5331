"""Making the writes of a proposal, each checked against the row as it is now."""

import copy
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from django.db.models import QuerySet

from handrail.db.querysets import with_keys
from handrail.entities.approval.applied_drafts import drop_applied
from handrail.entities.approval.bulk_approval import BulkApproval
from handrail.entities.approval.proposed_rows import drafts_of_writes
from handrail.entities.approval.rights import may_write
from handrail.entities.approval.staleness import ADVICE, cascades_of, deleted_by, require_as_proposed
from handrail.entities.approval.tenants import Limits, require_within
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.draft import Draft
from handrail.entities.drafts.formats import ProposedWrite
from handrail.entities.drafts.session import ENTITY_KIND
from handrail.entities.writes.actions import act
from handrail.entities.writes.bulk_runs import left_over
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.delete import delete
from handrail.entities.writes.deletions import approved_deletes
from handrail.entities.writes.progress import with_progress
from handrail.entities.writes.rehearsals import (
    Rehearsal,
    checked_first,
    followed,
    left_to_real_run,
    rehearsal,
)
from handrail.entities.writes.restore import Restoration
from handrail.entities.writes.save import save_draft
from handrail.handles.storage import Entry, HandleStorage
from handrail.tools import AccessError, Context, InputError


def require_followers_allowed(approver: Context, writes: list[ProposedWrite]) -> None:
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


def apply_proposed(ctx: Context, writes: list[ProposedWrite], limits: Limits) -> None:
    """Make the writes as the user of ``ctx``. New rows must be within ``limits``."""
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
                drop_applied(draft, write.changes, bound_drafts[0].draft)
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


def download_notices(ctx: Context) -> list[str]:
    """Return what the proposer must be told about the files that the approved actions made."""
    return ctx.work.once(download_notices, list)


def _perform(bound_drafts: list[BoundDraft], write: ProposedWrite) -> None:
    bound = bound_drafts[0]
    if write.verb == "action":
        # To approve is also to confirm, so a form without inputs is sent.
        acted = act(bound.access, write.action, [each.draft.instance for each in bound_drafts], write.inputs)
        if acted.url:
            download_notices(bound.ctx).append(f"The proposer can download the action's file at {acted.url}")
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
