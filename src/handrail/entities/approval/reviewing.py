"""A review is a proposal as one person reads it: its diffs, and what keeps them from approving it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from django.utils.translation import gettext

from handrail.entities.approval.proposed_rows import (
    access_to_write,
    gone_rows,
    sees_every_row,
)
from handrail.entities.approval.rights import ROW_IS_GONE, refusal
from handrail.entities.approval.staleness import added_since, stale_reasons
from handrail.entities.approval.taken_values import TakenValues
from handrail.entities.display.diff_lines import DiffLine, RowDiff
from handrail.entities.display.diffs import section, without_past_values, without_replaced_values
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import InlineChange, uploads_in
from handrail.entities.drafts.formats import ProposedWrite, writes_in
from handrail.entities.history.reading import drafts_of_rows, without_unseen_rows
from handrail.tools import Context


def first_rows(writes: Sequence[ProposedWrite], count: int) -> list[ProposedWrite]:
    """Return as much of the writes as concerns their first ``count`` rows."""
    first = []
    for write in writes:
        if count <= 0:
            break
        first.append(replace(write, ids=write.ids[:count]))
        count -= len(write.ids) or 1
    return first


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
        gone = gone_rows(ctx, self._read) if found.keys() != {*places} else set()
        added = added_since(self.proposal, self._read) if is_waiting else set()
        taken, sections = TakenValues(self.writes, self._read if is_waiting else ()), []
        kinds = {(write.type, write.db, not write.ids): write for write in self._read}
        accesses = {kind: access_to_write(ctx, write) for kind, write in kinds.items()}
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
        ref = f"{write.type}:{row_id}" if may_know or sees_every_row(self.ctx, write) else None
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
