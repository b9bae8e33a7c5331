"""These functions say whether a person may see a proposal, and whether they may decide on it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from handrail.conf import setting
from handrail.entities.approval.proposed_rows import drafts_of_writes, gone_rows, sees_every_row
from handrail.entities.approval.samples import samples_of
from handrail.entities.approval.tenants import OTHER_TENANT, is_of_other_tenant
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes, InlineChange, MembersChange
from handrail.entities.drafts.formats import UNREADABLE, ProposedWrite, writes_in
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import key_of
from handrail.entities.history.renames import REMOVED, removed_in
from handrail.entities.policies.access import Access
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.list_access import ListAccess
from handrail.entities.policies.lookups import access_for
from handrail.entities.policies.related import accepted_rows
from handrail.entities.policies.site_code import save_runs_site_code
from handrail.entities.writes.actions import allowed_action
from handrail.entities.writes.delete import cascade
from handrail.tools import AccessError, CallError, Context, InputError

ROW_IS_GONE = "A row of this proposal has been deleted, so it can only be rejected."


class _Present(NamedTuple):
    """The writes to check, less their rows that have been deleted since, and the drafts of the other rows."""

    writes: list[ProposedWrite]
    bound_drafts: list[list[BoundDraft]]
    gone: set[tuple[str, str]]


def _present(ctx: Context, writes: Sequence[ProposedWrite]) -> _Present | None:
    """Return what is left of the writes, or ``None`` if that is hidden from this user."""
    writes = samples_of(ctx, writes)
    kept, gone = list(writes), set[tuple[str, str]]()
    if (bound_drafts := drafts_of_writes(ctx, kept)) is None and (gone := gone_rows(ctx, writes)):
        rests = (replace(write, ids=[key for key in write.ids if (write.type, key) not in gone]) for write in writes)
        kept = [rest for write, rest in zip(writes, rests, strict=True) if rest.ids or not write.ids]
        # No policy can be asked about a row that is gone, so a row that is left must vouch for the viewer.
        if kept or all(sees_every_row(ctx, write) for write in writes):
            bound_drafts = drafts_of_writes(ctx, kept)
    if bound_drafts is None:
        return None
    # Every new row of a type has the same form, which is slow to build. So has every stored one of a plain admin.
    firsts: dict[tuple[str, bool], BoundDraft] = {}
    for write, own in zip(kept, bound_drafts, strict=True):
        first = firsts.setdefault((write.type, bool(write.ids)), own[0])
        if first is not own[0] and not (write.ids and save_runs_site_code(first.access, first.draft.stored)):
            own[0].fields = first.fields
    return _Present(kept, bound_drafts, gone)


def may_see(ctx: Context, proposal: Any) -> bool:
    """Return whether the user is the proposer or a superuser, or sees all its rows and could add its new ones."""
    if proposal.user_id == ctx.user.pk or getattr(ctx.user, "is_superuser", False):
        return True
    writes = writes_in(proposal)
    try:
        # One write for each type and database is enough to ask, and then no row needs to be read.
        kinds = {(write.type, write.db): write for write in writes}.values()
        if all(write.ids for write in writes) and all(sees_every_row(ctx, write) for write in kinds):
            return True
        present = _present(ctx, writes)
        may_add = present is not None and all(
            write.ids or (own[0].access.can("view") and may_write(write, own))
            for write, own in zip(present.writes, present.bound_drafts, strict=True)
        )
        return may_add and not is_of_other_tenant(ctx, proposal)
    except CallError:
        return False


def refusal(
    ctx: Context, proposal: Any, *, approving: bool = True, writes: Sequence[ProposedWrite] | None = None
) -> str | None:
    """Return why this person may not approve or reject the proposal, or ``None``. ``writes`` limits what is checked."""
    own = proposal.user_id == ctx.user.pk
    if proposal.state != "waiting":
        return f"This proposal is {proposal.state} already."
    if not approving and (own or getattr(ctx.user, "is_superuser", False)):
        return None
    if own and setting("SEPARATE_APPROVER"):
        return "Someone other than the proposer must approve this."
    writes = writes or writes_in(proposal)
    if approving and any(write.encrypted for write in writes):
        return f"This proposal cannot be approved. {UNREADABLE}"
    if (present := _present(ctx, writes)) is None:
        return "A row of this proposal has been deleted, or you may not see it."
    if any(write.verb != "delete" and removed_in(write.changes) for write in writes):
        return "This proposal sets a field that the model no longer has, so it must be made again."
    try:
        allowed = all(map(may_write, present.writes, present.bound_drafts))
        if not present.writes:
            allowed = all(_may_write_type(ctx, write) for write in writes)
    except AccessError:
        allowed = False
    except InputError as error:
        return error.message
    if not allowed:
        return "You do not have the permission to make this change yourself."
    if is_of_other_tenant(ctx, proposal):
        return OTHER_TENANT
    return ROW_IS_GONE if approving and present.gone else None


def _may_write_type(ctx: Context, write: ProposedWrite) -> bool:
    access = access_for(ctx, write.type)
    return access is not None and access.can("delete" if write.verb == "delete" else "change")


def may_write(write: ProposedWrite, bound_drafts: list[BoundDraft]) -> bool:
    """Return whether the user could make this write. One that follows others is asked about again as it is approved."""
    bound, changes = bound_drafts[0], write.changes
    # No policy can be asked about a row that comes back, so its values must still vouch for a user with few rows.
    if write.follows and (write.verb != "add" or sees_every_row(bound.ctx, write)):
        return bound.access.can("delete" if write.verb == "delete" else "change", bound.draft.stored)
    others = [access_for(bound.ctx, label) for label in write.touches]
    if not all(other and other.policy.allows(bound.ctx, "change", None) for other in others):
        return False
    if write.verb == "delete":
        cascade(bound)
        return all(name in bound.fields.readable or name in bound.fields.secret or REMOVED in name for name in changes)
    if write.verb == "action":
        rows = [each.draft.instance for each in bound_drafts]
        with suppress(InputError):
            if isinstance(ListAccess.of(bound.access).refusal, AccessError):
                return False
            return bool(allowed_action(bound.access, write.action, rows))
        return False
    bound.require_write()
    inlines = InlineChange.among(changes)
    if not all(_may_write_inline(bound, name, change) for name, change in inlines.items()):
        return False
    own = {name: change for name, change in changes.items() if name not in inlines}
    return _may_set(bound.access, bound.fields, own)


def _may_write_inline(bound: BoundDraft, name: str, change: InlineChange) -> bool:
    inline = bound.inlines.get(name)
    if inline is None or (change.add and not inline.can_add) or (change.remove and not inline.can_delete):
        return False
    if not {*change.change, *change.remove} <= inline.rows.keys():
        raise InputError(f"A row of {name} has been removed since this was proposed, or you may not see it.")
    return all(_may_set(bound.access, inline.new_row, row) for row in change.add) and all(
        _may_set(bound.access, inline.row(key), row) for key, row in change.change.items()
    )


def _may_set(access: Access, fields: FieldAccess, changes: Changes) -> bool:
    """Return whether the form has these fields, and offers the related rows that they name."""
    offered_before: set[object] = access.ctx.work.once(_may_set, set)
    for name, change in changes.items():
        column = fields.columns.get(name)
        if name not in fields.editable:
            return False
        if column is None or not column.is_relation:
            continue
        if isinstance(change, MembersChange):
            target, keys = "pk", [key_of(column.related_model, member) for member in change.add]
        else:
            target, new = column.target_field.name, change.sides[1]
            keys = [] if new is None else [adapter_of(column).decode(new)]
        if not keys or (asked := (fields, name, *keys)) in offered_before:
            continue
        offered = accepted_rows(access, fields, name).filter(**{f"{target}__in": keys})
        if offered.values("pk").distinct().count() < len(keys):
            return False
        offered_before.add(asked)
    return True
