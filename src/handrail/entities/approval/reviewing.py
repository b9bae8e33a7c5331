"""These functions say what a person may see of a proposal, and whether they may decide on it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from django.utils.translation import gettext

from handrail.conf import setting
from handrail.db.querysets import keyed, may_exclude_rows
from handrail.entities.approval.samples import samples_of
from handrail.entities.approval.staleness import added_since, stale_reasons
from handrail.entities.approval.taken_values import TakenValues
from handrail.entities.approval.tenants import OTHER_TENANT, is_of_other_tenant
from handrail.entities.display.diffs import DiffLine, RowDiff, section, without_past_values, without_replaced_values
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes, InlineChange, MembersChange, uploads_in
from handrail.entities.drafts.formats import UNREADABLE, ProposedWrite, writes_in
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import id_of, key_of
from handrail.entities.history.reading import drafts_of_rows, without_unseen_rows
from handrail.entities.history.renames import REMOVED, removed_in
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.list_access import ListAccess
from handrail.entities.policies.related import accepted_rows
from handrail.entities.policies.site_code import save_runs_site_code
from handrail.entities.writes.actions import allowed_action
from handrail.entities.writes.delete import cascade
from handrail.tools import AccessError, CallError, Context, InputError

ROW_IS_GONE = "A row of this proposal has been deleted, so it can only be rejected."


def access_for(ctx: Context, label: str) -> Access | None:
    return access_to(ctx, exposures[label].model) if label in exposures else None


def drafts_of_writes(
    ctx: Context, writes: Sequence[ProposedWrite], *, locked: bool = False
) -> list[list[BoundDraft]] | None:
    """Return the drafts of each write's rows, or ``None`` if this user may not see them all."""
    places = [(write.type, row_id) for write in writes for row_id in write.ids]
    found = drafts_of_rows(ctx, places, locked=locked)
    kinds = {(write.type, write.db, not write.ids): write for write in writes}.values()
    accesses = [access for write in kinds if (access := _access_to_write(ctx, write))]
    if len(accesses) < len(kinds) or not found.keys() >= {*places}:
        return None
    by_type = {access.type: access for access in accesses}
    return [
        [found[write.type, key] for key in write.ids] or [BoundDraft.apart(by_type[write.type], None, write.changes)]
        for write in writes
    ]


def _access_to_write(ctx: Context, write: ProposedWrite) -> Access | None:
    """Return the access to a write's type, unless it is in another database, or adds a row and the user may not."""
    access = access_for(ctx, write.type)
    return access if access and _is_same_database(access, write) and (write.ids or access.can("add")) else None


def _is_same_database(access: Access, write: ProposedWrite) -> bool:
    # A policy may give each user their own database, where the same id is another row.
    return write.db in (None, access.rows().db)


class _Present(NamedTuple):
    """The writes to check, less their rows that have been deleted since, and the drafts of the other rows."""

    writes: list[ProposedWrite]
    bound_drafts: list[list[BoundDraft]]
    gone: set[tuple[str, str]]


def _present(ctx: Context, writes: Sequence[ProposedWrite]) -> _Present | None:
    """Return what is left of the writes, or ``None`` if that is hidden from this user."""
    writes = samples_of(ctx, writes)
    kept, gone = list(writes), set[tuple[str, str]]()
    if (bound_drafts := drafts_of_writes(ctx, kept)) is None and (gone := _gone(ctx, writes)):
        rests = (replace(write, ids=[key for key in write.ids if (write.type, key) not in gone]) for write in writes)
        kept = [rest for write, rest in zip(writes, rests, strict=True) if rest.ids or not write.ids]
        # No policy can be asked about a row that is gone, so a row that is left must vouch for the viewer.
        if kept or all(_sees_every_row(ctx, write) for write in writes):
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


def _gone(ctx: Context, writes: Sequence[ProposedWrite]) -> set[tuple[str, str]]:
    """Return the type and id of each row that has left its table, among the types that the user may view."""
    gone = set()
    for label in {write.type for write in writes}:
        if (access := access_for(ctx, label)) and access.can("view"):
            own = [write for write in writes if write.type == label and _is_same_database(access, write)]
            ids, model = {row_id for write in own for row_id in write.ids}, access.model
            keys = [key for row_id in ids if (key := key_of(model, row_id)) is not None]
            rows = model._base_manager.using(access.rows().db).filter(keyed(model, keys))
            gone |= {
                (label, row_id) for row_id in ids - {id_of(model, key) for key in rows.values_list("pk", flat=True)}
            }
    return gone


def _sees_every_row(ctx: Context, write: ProposedWrite) -> bool:
    """Return whether the user is known to see the whole table that a write goes to."""
    access = access_for(ctx, write.type)
    if access is None or not (access.can("view") and access.views_all and _is_same_database(access, write)):
        return False
    return not may_exclude_rows(access.rows().query)


def first_rows(writes: Sequence[ProposedWrite], count: int) -> list[ProposedWrite]:
    """Return as much of the writes as concerns their first ``count`` rows."""
    first = []
    for write in writes:
        if count <= 0:
            break
        first.append(replace(write, ids=write.ids[:count]))
        count -= len(write.ids) or 1
    return first


def may_see(ctx: Context, proposal: Any) -> bool:
    """Return whether the user is the proposer or a superuser, or sees all its rows and could add its new ones."""
    if proposal.user_id == ctx.user.pk or getattr(ctx.user, "is_superuser", False):
        return True
    writes = writes_in(proposal)
    try:
        # One write for each type and database is enough to ask, and then no row needs to be read.
        kinds = {(write.type, write.db): write for write in writes}.values()
        if all(write.ids for write in writes) and all(_sees_every_row(ctx, write) for write in kinds):
            return True
        present = _present(ctx, writes)
        may_add = present is not None and all(
            write.ids or (own[0].access.can("view") and may_write(write, own))
            for write, own in zip(present.writes, present.bound_drafts, strict=True)
        )
        return may_add and not is_of_other_tenant(ctx, proposal)
    except CallError:
        return False


class Review:
    """A proposal as one user reads it, who ``may_see`` it. With ``limit``, only so many rows are read."""

    def __init__(self, ctx: Context, proposal: Any, limit: int | None = None) -> None:
        self.ctx, self.proposal, self.writes = ctx, proposal, writes_in(proposal)
        self.is_own = proposal.user_id == ctx.user.pk
        rows = sum(len(write.ids) or 1 for write in self.writes)
        self.rows_left_out = max(rows - limit, 0) if limit else 0
        self._read = first_rows(self.writes, limit) if limit else self.writes

    @property
    def is_of_plain_saves(self) -> bool:
        """Whether each write sets columns of one row, so that its diff can be made apart from the others."""
        return all(
            write.verb in ("add", "change") and not (write.note or write.touches or InlineChange.among(write.changes))
            for write in self.writes
        )

    def keep_to(self, positions: Sequence[int]) -> None:
        """Read only these writes of a proposal that ``is_of_plain_saves``, in this order."""
        self._read, self.rows_left_out = [self.writes[n] for n in positions], len(self.writes) - len(positions)

    @cached_property
    def cannot_approve(self) -> str | None:
        """Why this user may not approve the proposal."""
        return refusal(self.ctx, self.proposal, writes=self._read)

    @cached_property
    def cannot_reject(self) -> str | None:
        return self.cannot_approve and refusal(self.ctx, self.proposal, approving=False, writes=self._read)

    @cached_property
    def obstacle(self) -> str | None:
        """Why an approval by this user would fail, as far as that shows without saving."""
        if self.cannot_approve:
            return self.cannot_approve
        if self.proposal.user is None or not self.proposal.user.is_active:
            return gettext("The proposer's account is no longer active.")
        if self.stale:
            return gettext("This proposal is out of date. Reject it, so that the agent can make it again.")
        return None

    @cached_property
    def stale(self) -> list[RowDiff]:
        """The rows that have changed or gone since, and so keep the proposal from being approved."""
        return [each for each in self.sections if each.stale]

    @cached_property
    def files(self) -> list[tuple[str, str]]:
        """The handle and name of each upload, if the user may decide on the proposal."""
        if self.proposal.user is None or self.cannot_reject:
            return []
        return [(handle, change.new) for write in self.writes for handle, change in uploads_in(write.changes)]

    @cached_property
    def _is_trusted(self) -> bool:
        """Whoever can approve must see all of it, as the proposer does. To others it shows no more than its rows do."""
        return self.is_own or (not self.rows_left_out and self.cannot_approve in (None, ROW_IS_GONE))

    @cached_property
    def sections(self) -> list[RowDiff]:
        """The stored diff of each row, with what has made it stale."""
        ctx, is_waiting = self.ctx, self.proposal.state == "waiting"
        places = [(write.type, row_id) for write in self._read for row_id in write.ids]
        found = drafts_of_rows(ctx, places)
        gone = _gone(ctx, self._read) if found.keys() != {*places} else set()
        added = added_since(self.proposal, self._read) if is_waiting else set()
        taken, sections = TakenValues(self.writes, self._read if is_waiting else ()), []
        kinds = {(write.type, write.db, not write.ids): write for write in self._read}
        accesses = {kind: _access_to_write(ctx, write) for kind, write in kinds.items()}
        for write in self._read:
            if (access := accesses[write.type, write.db, not write.ids]) is None:
                sections += [self._missing(write, row_id, is_gone=False) for row_id in write.ids or [""]]
                continue
            rows = [found.get((write.type, key)) for key in write.ids] or [
                BoundDraft.apart(access, None, write.changes)
            ]
            shown = [self._section(write, bound) for bound in rows if bound]
            if write.restores and write.verb != "add":
                shown = [replace(each, label=f"{write.type}:{write.restores}") for each in shown]
            if is_waiting:
                # An action's rows have one fingerprint, which a part of them cannot match.
                is_trusted = self._is_trusted and not self.rows_left_out
                reasons = stale_reasons(write, list(filter(None, rows)), is_trusted=is_trusted)
                if write.verb == "add" and write.handle in added:
                    reasons = [[gettext("This row has been added already, from the same draft.")]]
                elif self._is_trusted and rows[0] and not any(reasons):
                    reasons[0] = list(taken.reasons(write, rows[0]))
                shown = [replace(each, stale=own) for each, own in zip(shown, reasons, strict=True)]
            missing = [key for key, bound in zip(write.ids, rows, strict=False) if bound is None]
            sections += [*shown, *(self._missing(write, key, is_gone=(write.type, key) in gone) for key in missing)]
        return sections

    def _section(self, write: ProposedWrite, bound: BoundDraft) -> RowDiff:
        changes, has_inlines = write.changes | write.cleaned, bool(InlineChange.among(write.changes))
        if has_inlines or not self._is_trusted:
            bound.even_if_refused()
        if self._is_trusted:
            shown = _with_inputs(section(bound, write.verb, changes, _note_of(write)), write)
            shown = replace(shown, uploader=self.proposal.user)
            # Whoever may change a row may see its past values. An inline has rights of its own.
            if self.is_own or (not has_inlines and bound.access.can_write(bound.draft.stored)):
                return shown
        else:
            changes = without_unseen_rows(bound, changes)
            # What a delete takes with it may be hidden from this user.
            shown = section(bound, write.verb, changes, _note_of(write) if write.verb == "action" else "")
        if self.proposal.state == "waiting":
            return without_replaced_values(bound.even_if_refused(), shown, changes)
        return without_past_values(bound, shown)

    def _missing(self, write: ProposedWrite, row_id: str, *, is_gone: bool) -> RowDiff:
        may_know = self.is_own or getattr(self.ctx.user, "is_superuser", False)
        note = _note_of(write) if may_know or write.verb == "action" else ""
        if not is_gone:
            return RowDiff(write.verb, write.type, None, gettext("A row that is gone, or hidden from you"), [], note)
        # An id may be a name, and this user may never have been allowed to see the row.
        ref = f"{write.type}:{row_id}" if may_know or _sees_every_row(self.ctx, write) else None
        stale = [gettext("It has been deleted since this was proposed.")] if self.proposal.state == "waiting" else []
        return RowDiff(write.verb, write.type, ref, gettext("A row that is gone"), [], note, stale)


def _note_of(write: ProposedWrite) -> str:
    return " ".join(
        [write.note, *(f"The site's own code will also write to {other}." for other in write.touches)]
    ).strip()


def _with_inputs(shown: RowDiff, write: ProposedWrite) -> RowDiff:
    """Return a row's diff with a line for each input of the proposed action."""
    inputs = [DiffLine(name, name, None, value) for name, value in write.inputs.items()]
    return replace(shown, lines=[*shown.lines, *inputs])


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
    if write.follows and (write.verb != "add" or _sees_every_row(bound.ctx, write)):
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
