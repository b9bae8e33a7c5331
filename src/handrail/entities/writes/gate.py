"""The approval gate decides whether a write happens now or joins the call's proposal."""

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from django.core.signals import request_finished
from django.db.models import Model

from handrail.db.statements import tables_of, watching_writes
from handrail.entities.fields.rows import reference_to, type_of
from handrail.entities.policies.exposures import Exposure, exposure_of, exposures
from handrail.entities.writes.change_set import ChangeSet, Write
from handrail.entities.writes.rehearsals import Rehearsal, without_raw_writes
from handrail.tools import AccessError, Context, ToolError
from handrail.tools.schema.signatures import synchronous

T = TypeVar("T")


class ApprovalRequired(Exception):
    """Raised in an ``on_commit`` hook, in place of its write to a table that needs approval."""


class _Held(Exception):
    """Raised to roll back a write that must wait for approval."""


class _Touched(BaseException):
    """Raised in the site's code, which cannot catch it, at a write to a table that needs approval."""


class _Restart(BaseException):
    """Raised to run a call's writes again, as one proposal."""


class Gate:
    """The gate of one write, as ``approval_gate`` yields it."""

    def __init__(self, ctx: Context) -> None:
        self.ctx, self.guarded = ctx, _guarded(ctx)
        self.is_holding = False
        """Whether the block was rolled back, and its write must be proposed."""
        self.touched: list[str] = []
        """The guarded type that the site's own code has tried to write to."""
        self.owners: dict[str, str] = {}
        self.watch = ExitStack()

    def admits(self, writes: Iterable[Write]) -> bool:
        """Return whether to write, which is false in a rehearsal. Leave the gate's block if approval is needed."""
        ctx, state = self.ctx, Rehearsal.of(self.ctx)
        if state.precedes_real_run:
            writes = list(writes)
            state.written.update(str(reference_to(write.row)) for write in writes if write.row is not None)
        if self.guarded and (not ctx.work.dry_run or state.precedes_real_run):
            asked = [(each, write) for write in writes for each in self.guarded if _concerns(each, write)]
            change_set = ChangeSet.of(ctx)
            if change_set.proposes_all or change_set.proposed or any(_needs_approval(ctx, *pair) for pair in asked):
                raise _Restart if ctx.work.dry_run else _Held
            self.owners = _owners({*self.guarded} - {exposure for exposure, _ in asked})
        if ctx.work.dry_run:
            return False
        if not state.is_left_out:
            ctx.work.note_hooks()
        if (shared := ctx.work.made(_SharedWatch)) and shared.owners != self.owners:
            shared.finish(ctx)
        if self.owners:
            self.watch.enter_context(_guarding(ctx, self.owners))
        return True


@contextmanager
def approval_gate(ctx: Context) -> Iterator[Gate]:
    """Roll the block back if its write needs approval, or if the site's code turns out to touch something that does."""
    change_set, gate = ChangeSet.of(ctx), Gate(ctx)
    if ctx.work.dry_run or not gate.guarded:
        yield gate
        return
    try:
        with ctx.work.atomic(), gate.watch:
            yield gate
        return
    except _Held:
        pass
    except _Touched as stop:
        gate.touched = [gate.owners[stop.args[0]]]
    if change_set.can_restart:
        raise _Restart
    if change_set.written:
        raise ToolError(
            "This tool mixes a save that needs approval with an earlier one that does not. Nothing was saved."
        )
    gate.is_holding = True


@contextmanager
def checking(ctx: Context) -> Iterator[None]:
    """Refuse a write that needs approval from a block that runs the site's form, which may save as it cleans."""
    owners = _owners(_guarded(ctx))
    try:
        with watching_writes(owners.__contains__, _Touched) if owners else nullcontext():
            yield
    except _Touched as stop:
        raise AccessError(
            f"The site's form writes to {owners[stop.args[0]]} as it checks these values, and that needs approval. "
            "Nothing was saved. A person must make this change in the admin."
        ) from None


@dataclass
class _SharedWatch:
    """The watch over ``on_commit`` hooks that the writes of a batch share, so that a row adds no hooks of ours."""

    is_on: bool = False
    owners: Mapping[str, str] | None = None
    end: Callable[[], None] | None = None

    def set(self, ctx: Context, owners: Mapping[str, str] | None, end: Callable[[], None] | None) -> None:
        ctx.work.on_rollback(partial(vars(self).update, owners=self.owners, end=self.end))
        self.owners, self.end = owners, end

    def finish(self, ctx: Context) -> None:
        if self.end is not None:
            ctx.work.on_commit(self.end)
            self.set(ctx, None, None)


@contextmanager
def sharing_watch(ctx: Context) -> Iterator[None]:
    """Use this around many saves between which no other code adds an ``on_commit`` hook."""
    shared = ctx.work.once(_SharedWatch, _SharedWatch)
    was_on, shared.is_on = shared.is_on, True
    try:
        yield
        shared.finish(ctx)
    finally:
        shared.is_on = was_on


@contextmanager
def _guarding(ctx: Context, owners: Mapping[str, str]) -> Iterator[None]:
    """Keep the block from these tables, and also the ``on_commit`` hooks that it leaves."""
    shared = ctx.work.once(_SharedWatch, _SharedWatch)
    if shared.owners == owners:
        with watching_writes(owners.__contains__, _Touched):
            yield
        return

    def stop(table: str) -> Exception:
        # The save is committed, so it is too late to make a proposal of it.
        ctx.work.note_commit_problem(
            f"An on_commit hook of the site's was stopped from writing to {owners[table]}, which needs approval."
        )
        return ApprovalRequired(
            f"Stopped an on_commit hook from writing to {owners[table]}, which needs approval. Make that write in the "
            "save itself, and the whole save will wait for approval."
        )

    watch, thread = ExitStack(), threading.get_ident()

    def start() -> None:
        watch.enter_context(watching_writes(owners.__contains__, stop))
        # When a hook raises, Django drops the rest. A traceback may keep them alive beyond the request.
        weakref.finalize(end, watch.close)
        request_finished.connect(end)

    def end(**kwargs: object) -> None:
        if threading.get_ident() == thread:
            watch.close()

    # Hooks run in the order in which they were added, so the watch is on for just those that the block adds.
    ctx.work.on_commit(start)
    with watching_writes(owners.__contains__, _Touched):
        yield
    if shared.is_on:
        shared.set(ctx, owners, end)
    else:
        ctx.work.on_commit(end)
    ctx.work.afterwards(watch.close)


def may_hold(ctx: Context, *models: type[Model]) -> bool:
    """Return whether the gate might keep a write to one of these models for approval."""
    if not (guarded := _guarded(ctx)) or (ctx.work.dry_run and not Rehearsal.of(ctx).precedes_real_run):
        return False
    change_set, tables = ChangeSet.of(ctx), {table for model in models for table in tables_of(model, links=False)}
    return bool(change_set.proposes_all or change_set.proposed or tables & _owners(guarded).keys())


def holds_all(ctx: Context) -> bool:
    """Return whether the gate is sure to add each further write to the call's proposal."""
    change_set = ChangeSet.of(ctx)
    return change_set.proposes_all and not (ctx.work.dry_run or change_set.written) and bool(_guarded(ctx))


def _guarded(ctx: Context) -> list[Exposure]:
    guarded = [exposure for exposure in exposures.values() if exposure.approval]
    return [] if guarded and ChangeSet.of(ctx).approver else guarded


def _owners(guarded: Iterable[Exposure]) -> dict[str, str]:
    """Return the type that each guarded table belongs to."""
    return {table: type_of(each.model) for each in guarded for table in tables_of(each.model, links=True)}


def together(ctx: Context, run: Callable[[], T]) -> T:
    """Run several writes so that all are saved or, if one needs approval, all become one proposal."""
    change_set = ChangeSet.of(ctx)
    if change_set.can_restart or change_set.proposes_all or not _guarded(ctx):
        return run()
    change_set.can_restart = True
    try:
        with ctx.work.atomic():
            return run()
    except _Restart:
        change_set.proposes_all = True
    finally:
        change_set.can_restart = False
    with without_raw_writes(ctx, "steps that wait for approval"):
        return run()


def _concerns(exposure: Exposure, write: Write) -> bool:
    return not tables_of(exposure.model, links=True).isdisjoint(tables_of(write.model, links=False))


def _needs_approval(ctx: Context, exposure: Exposure, write: Write) -> bool:
    # The site's callable is not asked about a link table, a parent model or a sibling, unless that has the same one.
    own = issubclass(write.model, exposure.model._meta.concrete_model or exposure.model)
    own = own or getattr(exposure_of(write.model), "approval", None) is exposure.approval
    return not (own and callable(exposure.approval)) or bool(synchronous(exposure.approval)(ctx, write))
