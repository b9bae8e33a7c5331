"""Every write passes here, and either happens or joins the call's proposal."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TypeVar

from handrail.db.statements import tables_of, watching_writes
from handrail.entities.fields.rows import type_of
from handrail.entities.policies.exposures import Exposure, exposures
from handrail.entities.writes.change_set import ChangeSet, Write
from handrail.entities.writes.rehearsals import Rehearsal, without_raw_writes
from handrail.tools import AccessError, Context, ToolError
from handrail.tools.schema.signatures import synchronous

T = TypeVar("T")


class ApprovalRequired(Exception):
    """Raised in an ``on_commit`` hook, in place of its write to a table that needs approval."""


class _Held(Exception):
    """The write must wait, so whatever its form did while it was checked is rolled back."""


class _Touched(BaseException):
    """The site's own code has reached a guarded table. Not an ``Exception``, so that it cannot swallow this."""


class _Restart(BaseException):
    """A write needs approval, so all of this call's writes must wait with it."""


class Gate:
    """Decides whether one write happens now. ``approval_gate`` makes one."""

    def __init__(self, ctx: Context) -> None:
        self.ctx, self.guarded = ctx, _guarded(ctx)
        self.is_holding = False
        """Whether the block was rolled back, and its write must be proposed."""
        self.touched: list[str] = []
        """The guarded type that the site's own code has tried to write to."""
        self.owners: dict[str, str] = {}
        self.watch = ExitStack()

    def admits(self, writes: Iterable[Write]) -> bool:
        """Return true, or in a rehearsal false. If the writes need approval, this leaves the gate's block instead."""
        ctx = self.ctx
        if self.guarded and (not ctx.work.dry_run or Rehearsal.of(ctx).precedes_real_run):
            asked = [(each, write) for write in writes for each in self.guarded if _concerns(each, write)]
            if _must_wait(ctx, asked):
                raise _Restart if ctx.work.dry_run else _Held
            self.owners = _owners({*self.guarded} - {exposure for exposure, _ in asked})
        if ctx.work.dry_run:
            return False
        ctx.work.note_hooks()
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


def _must_wait(ctx: Context, asked: list[tuple[Exposure, Write]]) -> bool:
    change_set = ChangeSet.of(ctx)
    return change_set.proposes_all or bool(change_set.proposed) or any(_needs_approval(ctx, *pair) for pair in asked)


def checking(ctx: Context) -> AbstractContextManager[None]:
    """For a block that runs the site's form, which may save rows as it cleans, before anyone could be asked."""
    return _refusing(owners) if (owners := _owners(_guarded(ctx))) else nullcontext()


@contextmanager
def _refusing(owners: Mapping[str, str]) -> Iterator[None]:
    try:
        with watching_writes(owners.__contains__, _Touched):
            yield
    except _Touched as stop:
        raise AccessError(
            f"The site's form writes to {owners[stop.args[0]]} as it checks these values, and that needs approval. "
            "Nothing was saved. A person must make this change in the admin."
        ) from None


@contextmanager
def _guarding(ctx: Context, owners: Mapping[str, str]) -> Iterator[None]:
    """Keep the block from these tables, and also the ``on_commit`` hooks that it leaves."""

    def stop(table: str) -> Exception:
        # The save is committed, so it is too late to make a proposal of it.
        ctx.work.note_commit_problem(
            f"An on_commit hook of the site's was stopped from writing to {owners[table]}, which needs approval."
        )
        return ApprovalRequired(
            f"Stopped an on_commit hook from writing to {owners[table]}, which needs approval. Make that write in the "
            "save itself, and the whole save will wait for approval."
        )

    # Hooks run in the order in which they were added, so the watch is on for just those that the block adds.
    watch = ExitStack()
    ctx.work.on_commit(lambda: watch.enter_context(watching_writes(owners.__contains__, stop)))
    with watching_writes(owners.__contains__, _Touched):
        yield
    ctx.work.on_commit(watch.close)
    ctx.work.afterwards(watch.close)  # Django drops the remaining hooks when one raises.


def _guarded(ctx: Context) -> list[Exposure]:
    guarded = [exposure for exposure in exposures.values() if exposure.approval]
    return [] if guarded and ChangeSet.of(ctx).approver else guarded


def _owners(guarded: Iterable[Exposure]) -> dict[str, str]:
    """The type that each guarded table belongs to."""
    return {table: type_of(each.model) for each in guarded for table in tables_of(each.model, links=True)}


def together(ctx: Context, run: Callable[[], T]) -> T:
    """Run several writes so that all are saved or, if one needs approval, all become one proposal."""
    change_set = ChangeSet.of(ctx)
    if (
        change_set.can_restart
        or change_set.proposes_all
        or not any(exposure.approval for exposure in exposures.values())
    ):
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
    # The callable knows its own model. Of a link table, a parent or a sibling it could not judge.
    own = issubclass(write.model, exposure.model._meta.concrete_model or exposure.model)
    return not (own and callable(exposure.approval)) or bool(synchronous(exposure.approval)(ctx, write))
