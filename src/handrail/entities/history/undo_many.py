"""Undoing a set of changes as one new change: in which order, what stands in the way, and what is proposed."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import ValueChange
from handrail.entities.drafts.formats import ProposedWrite, data_of
from handrail.entities.drafts.remains import Remains
from handrail.entities.drafts.tables import records
from handrail.entities.fields.registry import model_fields
from handrail.entities.forms.columns import NeedsView
from handrail.entities.history.blockers import Blocker, refusal
from handrail.entities.history.bulk_undo import Place, may_undo_in_bulk, undo_all_in_bulk, undo_in_bulk
from handrail.entities.history.reading import drafts_of_edits, of_earlier_rows
from handrail.entities.history.undo import Step, steps_of, table_place, undo_step
from handrail.entities.history.undone import not_undone, undos_of
from handrail.entities.policies.exposures import exposures
from handrail.entities.writes.bulk_runs import left_over
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.journal import rewritten
from handrail.entities.writes.progress import expect_rows, with_progress
from handrail.entities.writes.proposals import propose
from handrail.entities.writes.rehearsals import Rehearsal, followed, left_to_real_run, rehearse
from handrail.entities.writes.restore import may_know_of
from handrail.tools import AccessError, Context, InputError, Problem

MAX_EDITS = 50_000
"""The most rows that one undo of several changes takes on."""
_UNKNOWN = "There is no such change, or you may not see it. entity_history lists them."


def undo(ctx: Context, changes: dict[str, Any], *, skip_conflicts: bool = False) -> tuple[int, list[Blocker]]:
    """Reverse changes, newest first. Return how many rows that alters, and the steps that were skipped.

    ``changes`` gives, for each id, the path of the argument that it came in.
    """
    ids = {text: _parsed(text) for text in changes}
    edits = records("Edit").filter(change__in=(valid := {*filter(None, ids.values())})).order_by("pk")
    if len(ids) > 1 and edits[MAX_EDITS:].exists():
        raise InputError(f"These changes have more than {MAX_EDITS} rows. Undo the newer ones first.")
    if ctx.deferral.is_possible():
        expect_rows(ctx, edits.count())
    if all(ids.values()) and (count := undo_all_in_bulk(ctx, valid)) is not None:
        return count, []
    selection = _Selection(ctx, list(edits))
    if unknown := [Problem(changes[text], _UNKNOWN) for text, change in ids.items() if change not in selection.known]:
        raise InputError(problems=unknown)
    return _undo_checked(selection, skip_conflicts=skip_conflicts)


def _undo_checked(selection: "_Selection", *, skip_conflicts: bool) -> tuple[int, list[Blocker]]:
    """Rehearse the steps, and then take them."""
    ctx = selection.ctx
    rehearsal = _Run(selection, selection.steps, goes_on=True)
    if len(selection.edits) > 1:
        rehearse(ctx, rehearsal.run)
    blockers = [each for each in rehearsal.blockers if each.is_certain]
    if blockers and not skip_conflicts:
        raise refusal(ctx, rehearsal.blockers, has_rest=bool(rehearsal.altered))
    barred = {each.edit for each in blockers}
    # Once the site's hooks are running, a failure ends the run, since each further one might send a mail.
    runs_hooks = not (ctx.work.dry_run or ChangeSet.of(ctx).proposes_all)
    steps = [step for step in selection.steps if step.edit not in barred]
    (real := _Run(selection, steps, goes_on=skip_conflicts or not runs_hooks)).run()
    if real.blockers and not skip_conflicts:
        is_certain = any(each.is_certain for each in real.blockers)
        if is_certain or Rehearsal.of(ctx).precedes_real_run:
            untried = [each for each in rehearsal.blockers if each.edit.pk < real.blockers[-1].edit.pk]
            with left_to_real_run(ctx, if_it_fails=not is_certain):
                raise refusal(ctx, real.blockers + untried, has_rest=bool(real.altered or rehearsal.altered))
    return len(real.altered), sorted(blockers + real.blockers, key=lambda each: -each.edit.pk)


class _Selection:
    """The edits of the changes to undo, with their rows locked."""

    def __init__(self, ctx: Context, edits: list[Any]) -> None:
        self.ctx, self.edits = ctx, edits
        self.rows = dict(zip(edits, drafts_of_edits(ctx, edits, locked=True), strict=True))
        known = {edit.change for edit, bound in self.rows.items() if bound or edit.user_id == ctx.user.pk}
        known |= {e.change for e in edits if e.change not in known and e.verb == "delete" and may_know_of(ctx, e)}
        self.known = known
        """The changes that the user may know of."""

    @cached_property
    def in_bulk(self) -> bool:
        """Whether it is worth trying to undo many steps at once, to judge by the newest."""
        if (
            len(self.steps) < 2
            or (bound := self.rows[edit := self.steps[0].edit]) is None
            or bound.draft.stored is None
        ):
            return False
        return not self.steps[0].effects and may_undo_in_bulk(edit, bound.access, bound.draft.stored)

    @cached_property
    def steps(self) -> list[Step]:
        """The steps that are left to undo, newest first."""
        by_change = defaultdict(list)
        for edit in self.edits:
            by_change[edit.change].append(edit)
        # An undo of a change in the set stays, and what it has undone needs no more.
        kept, staying = set[tuple[uuid.UUID, str]](), defaultdict(list)
        for edit in self.edits:
            if (edit.undoes, edit.row_digest) in kept:
                staying[edit.undoes, edit.row_digest].append(edit.change)
            else:
                kept.add((edit.change, edit.row_digest))
        left = not_undone([edit for edit in self.edits if (edit.undoes, edit.row_digest) not in kept], staying)
        # A restoration finds out by itself whether its rows are back.
        wanted = {*not_undone(left, undos_of(by_change, ignoring=by_change))} | {e for e in left if e.verb == "delete"}
        steps = [step for edits in by_change.values() for step in steps_of(edits) if step.edit in wanted]
        return sorted(steps, key=lambda step: -step.edit.pk)


def _parsed(change: str) -> uuid.UUID | None:
    try:
        return uuid.UUID(change.strip())
    except ValueError:
        return None


class _Gone:
    """Holds the edits whose rows are deleted, hidden or replaced, at the present point of a run."""

    def __init__(self, rows: dict[Any, BoundDraft | None]) -> None:
        self.rows = rows
        self.back: dict[Place, int] = {}
        """For each row that the run has brought back, the key of its delete."""

    def __contains__(self, edit: Any) -> bool:
        if self.rows[edit]:
            return False
        delete = self.back.get(table_place(edit))
        return delete is None or of_earlier_rows([edit], before=delete)[0]

    def note_restored(self, delete: Any) -> None:
        if remains := Remains.unpack(data_of(delete).remains):
            self.back |= dict.fromkeys(remains.places(), delete.pk)


class _Run:
    """One pass over the steps: a rehearsal, a proposal or the undo. With ``goes_on``, it skips those that fail."""

    def __init__(self, selection: _Selection, steps: Sequence[Step], *, goes_on: bool) -> None:
        self.ctx, self.steps, self.goes_on = selection.ctx, steps, goes_on
        self.gone, self.in_bulk = _Gone(selection.rows), selection.in_bulk
        self.only_row = next(iter(selection.rows.values())) if len(selection.rows) == 1 else None
        self.altered: set[Place] = set()
        self.blockers: list[Blocker] = []
        self._left_to_hooks: set[Place] = set()
        """The rows that the hooks of the steps so far would have written to, unlike a rehearsal."""
        self._has_effects = False
        self._proposed: list[ProposedWrite] = []

    def run(self) -> None:
        ctx, edits = self.ctx, [step.edit for step in self.steps]
        if ctx.work.dry_run or not ChangeSet.of(ctx).proposes_all or _are_independent(edits):
            self._take_all(self._undo, in_bulk=self.in_bulk)
            return
        with ctx.work.atomic(keep=False):
            self._take_all(self._propose, in_bulk=False)
        for write in self._proposed:
            with ChangeSet.of(ctx).undoing(write.undoes):
                propose(ctx, write, write.touches)

    def _take_all(self, take: Any, *, in_bulk: bool) -> None:
        ctx = self.ctx
        rewritten(ctx).clear()
        steps = with_progress(ctx, self.steps, len(self.steps))
        for step in left_over(ctx, steps, self._undo_in_bulk) if in_bulk else steps:
            try:
                with ctx.work.atomic(), followed(ctx, step is not self.steps[-1]):
                    altered = take(step)
            except (InputError, AccessError) as error:
                self.blockers.append(Blocker(step.edit, error, is_certain := not self._may_need_hooks(step, error)))
                if not self.goes_on:
                    return
                if not is_certain:
                    self._left_to_hooks.add(_place(step.edit))
            else:
                self._note(step, altered)

    def _undo_in_bulk(self, steps: Sequence[Step]) -> None:
        if any(step.effects or not self.gone.rows[step.edit] for step in steps):
            raise NeedsView
        self.altered |= undo_in_bulk(self.ctx, [step.edit for step in steps])

    def _undo(self, step: Step) -> set[Place]:
        edit = step.edit
        if edit.irreversible:
            raise InputError(f"This change cannot be undone. {edit.irreversible}")
        if edit.verb != "delete" and edit in self.gone:
            raise InputError("The row is gone, or you may not see it, so this cannot be undone.")
        # Any other row is read again, since the steps before may have written to it.
        return undo_step(self.ctx, step, self.gone, self.only_row)

    def _note(self, step: Step, altered: set[Place]) -> None:
        self.altered |= altered
        for edit in (step.edit, *step.effects) if altered else ():
            data = data_of(edit)
            if data.by_site or any(change.derived for change in data.changes.values()):
                self._left_to_hooks.add(_place(edit))
            if edit.verb == "delete" and step is not self.steps[-1]:
                self.gone.note_restored(edit)
            self._has_effects |= data.by_site

    def _may_need_hooks(self, step: Step, error: InputError | AccessError) -> bool:
        """Return whether a step has failed in a rehearsal that might pass after the hooks of the steps before it."""
        edit = step.edit
        if not self.ctx.work.dry_run or edit.irreversible:
            return False
        if Rehearsal.of(self.ctx).gap or _place(edit) in self._left_to_hooks:
            return True
        if edit.verb != "add" or not any(place == _place(edit) or place[0] != edit.type for place in self.altered):
            return False
        # The history has no record of what hooks write to hidden fields, and release 0.1 kept none of other rows.
        is_hidden = isinstance(error, InputError) and not error.problems[0].path
        return self._has_effects or is_hidden or data_of(edit).key is None

    def _propose(self, step: Step) -> set[Place]:
        """Work out a step's proposal, and then write its rows for the time being, so that the next step sees them."""
        ctx, proposed = self.ctx, ChangeSet.of(self.ctx).proposed
        with ctx.work.atomic(keep=False):
            start, altered = len(proposed), self._undo(step)
            writes = list(proposed.values())[start:]
        if Rehearsal.of(ctx).is_followed:
            with _without_hooks(ctx):
                self._undo(step)
        for write in writes:
            if write.ids and not self.gone.rows[step.edit]:
                note = f"This follows once the row is back. {write.note}".strip()
                self._proposed.append(replace(write, follows=True, ids=[], restores=write.ids[0], note=note))
            else:
                stands_alone = _place(step.edit) not in self.altered and _sets_only_columns(write)
                self._proposed.append(replace(write, follows=bool(self.altered) and not stands_alone))
        return altered


def _place(edit: Any) -> Place:
    return edit.type, edit.row_id


def _are_independent(edits: Sequence[Any]) -> bool:
    """Return whether these edits are alike, of different rows, and none has taken a unique value from another."""
    if len({(edit.verb, edit.type) for edit in edits}) > 1 or len({edit.row_id for edit in edits}) < len(edits):
        return False
    if not edits or edits[0].type not in exposures:
        return True
    options = exposures[edits[0].type].model._meta
    unique = {field.name for field in options.concrete_fields if field.unique}
    unique.update(*options.unique_together, *(getattr(each, "fields", ()) for each in options.constraints))
    changes = [
        (name, change)
        for edit in (edits if edits[0].verb == "change" else ())
        for name, change in ValueChange.among(data_of(edit).changes).items()
        if name in unique
    ]
    return {(name, repr(c.old)) for name, c in changes}.isdisjoint((name, repr(c.new)) for name, c in changes)


def _sets_only_columns(write: ProposedWrite) -> bool:
    fields = model_fields(exposures[write.type].model)
    return write.verb == "change" and all(
        isinstance(change, ValueChange) and name in fields and not fields[name].is_relation
        for name, change in write.changes.items()
    )


@contextmanager
def _without_hooks(ctx: Context) -> Iterator[None]:
    """Make the block's writes as a rehearsal does. The caller rolls them back."""
    ctx.work.dry_run = True
    try:
        yield
    finally:
        ctx.work.dry_run = False
