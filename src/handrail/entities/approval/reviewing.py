"""These functions say what a person may see of a proposal, and whether they may decide on it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from handrail.conf import setting
from handrail.entities.approval.tenants import OTHER_TENANT, is_of_other_tenant
from handrail.entities.display.diffs import DiffLine, RowDiff, section, without_past_values, without_replaced_values
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes, InlineChange, MembersChange, uploads_in
from handrail.entities.drafts.formats import UNREADABLE, ProposedWrite, writes_in
from handrail.entities.fields.base import adapter_of
from handrail.entities.fields.rows import key_of
from handrail.entities.history.reading import drafts_of_rows, without_unseen_rows
from handrail.entities.history.renames import REMOVED, removed_in
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.list_access import ListAccess
from handrail.entities.policies.related import accepted_rows
from handrail.entities.writes.actions import allowed_action
from handrail.entities.writes.delete import cascade
from handrail.tools import AccessError, CallError, Context, InputError


def access_for(ctx: Context, label: str) -> Access | None:
    return access_to(ctx, exposures[label].model) if label in exposures else None


def drafts_of_writes(
    ctx: Context, writes: Sequence[ProposedWrite], *, locked: bool = False
) -> list[list[BoundDraft]] | None:
    """Return the drafts of each write's rows, or ``None`` if this user may not see them all."""
    found = drafts_of_rows(ctx, [(write.type, row_id) for write in writes for row_id in write.ids], locked=locked)
    bound_drafts = []
    for write in writes:
        access = access_for(ctx, write.type)
        if access is None or any((write.type, row_id) not in found for row_id in write.ids):
            return None
        if not _is_same_database(access, write) or (not write.ids and not access.can("add")):
            return None
        bound_drafts.append(
            [found[write.type, row_id] for row_id in write.ids] or [BoundDraft.apart(access, None, write.changes)]
        )
    return bound_drafts


def _is_same_database(access: Access, write: ProposedWrite) -> bool:
    # A policy may give each user their own database, where the same id is another row.
    return write.db in (None, access.rows().db)


def may_see(ctx: Context, proposal: Any) -> bool:
    """Return whether the user is the proposer or a superuser, or sees all its rows and could add its new ones."""
    if proposal.user_id == ctx.user.pk or getattr(ctx.user, "is_superuser", False):
        return True
    writes = writes_in(proposal)
    bound_drafts = drafts_of_writes(ctx, writes)
    try:
        may_add = bound_drafts is not None and all(
            write.ids or (own[0].access.can("view") and _may_write(write, own))
            for write, own in zip(writes, bound_drafts, strict=True)
        )
        return may_add and not is_of_other_tenant(ctx, proposal)
    except CallError:
        return False


def sections_of_proposal(ctx: Context, proposal: Any) -> list[RowDiff]:
    """Return the stored diff, for a user who ``may_see`` it."""
    writes = writes_in(proposal)
    found = drafts_of_rows(ctx, [(write.type, row_id) for write in writes for row_id in write.ids])
    # Whoever can approve must see all of it. To others it shows no more than its rows do.
    may_approve = proposal.user_id != ctx.user.pk and refusal(ctx, proposal) is None
    sections = []
    for write in writes:
        verb, label, note = write.verb, write.type, write.note
        note += "".join(f" The site's own code will also write to {other}." for other in write.touches)
        access = access_for(ctx, label)
        if access and not _is_same_database(access, write):
            access = None
        new = BoundDraft.apart(access, None, write.changes) if access and not write.ids and access.can("add") else None
        changes = write.changes | write.cleaned
        for bound in [found.get((label, row_id)) for row_id in write.ids] or [new]:
            if access is None or bound is None:
                sections.append(RowDiff(verb, label, None, "A row that is gone, or hidden from you", [], note.strip()))
            elif proposal.user_id == ctx.user.pk:
                sections.append(_with_inputs(section(bound.even_if_refused(), verb, changes, note.strip()), write))
            else:
                bound.even_if_refused()
                seen = changes if may_approve else without_unseen_rows(bound, changes)
                # What a delete takes with it may be hidden from this user.
                shown = section(bound, verb, seen, note.strip() if may_approve or verb == "action" else "")
                if proposal.state == "waiting":
                    shown = without_replaced_values(bound, shown, seen)
                    sections.append(_with_inputs(shown, write) if may_approve else shown)
                else:
                    sections.append(without_past_values(bound, shown))
    return sections


def _with_inputs(shown: RowDiff, write: ProposedWrite) -> RowDiff:
    """Return a row's diff with a line for each input of the proposed action."""
    inputs = [DiffLine(name, name, None, value) for name, value in write.inputs.items()]
    return replace(shown, lines=[*shown.lines, *inputs])


def files_of(ctx: Context, proposal: Any) -> list[tuple[str, str]]:
    """Return the handle and name of each upload in a proposal, if the user may decide on it."""
    if proposal.user is None or refusal(ctx, proposal, approving=False):
        return []
    return [(handle, change.new) for write in writes_in(proposal) for handle, change in uploads_in(write.changes)]


def refusal(ctx: Context, proposal: Any, *, approving: bool = True) -> str | None:
    """Return why this person may not approve or reject the proposal, or ``None``."""
    own = proposal.user_id == ctx.user.pk
    if proposal.state != "waiting":
        return f"This proposal is {proposal.state} already."
    if not approving and (own or getattr(ctx.user, "is_superuser", False)):
        return None
    if own and setting("SEPARATE_APPROVER"):
        return "Someone other than the proposer must approve this."
    writes = writes_in(proposal)
    if approving and any(write.encrypted for write in writes):
        return f"This proposal cannot be approved. {UNREADABLE}"
    bound_drafts = drafts_of_writes(ctx, writes)
    if bound_drafts is None:
        return "A row of this proposal has been deleted, or you may not see it."
    if any(write.verb != "delete" and removed_in(write.changes) for write in writes):
        return "This proposal sets a field that the model no longer has, so it must be made again."
    try:
        allowed = all(_may_write(write, own_drafts) for write, own_drafts in zip(writes, bound_drafts, strict=True))
    except AccessError:
        allowed = False
    except InputError as error:
        return error.message
    if not allowed:
        return "You do not have the permission to make this change yourself."
    return OTHER_TENANT if is_of_other_tenant(ctx, proposal) else None


def _may_write(write: ProposedWrite, bound_drafts: list[BoundDraft]) -> bool:
    bound, changes = bound_drafts[0], write.changes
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
        if not keys:
            continue
        offered = accepted_rows(access, fields, name).filter(**{f"{target}__in": keys})
        if offered.values("pk").distinct().count() < len(keys):
            return False
    return True
