"""Running writes without the site's hooks and rolling them back: as a dry run, or as a check before the real run."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from handrail.db.statements import watching_writes
from handrail.entities.writes.change_set import ChangeSet
from handrail.tools import CallError, Context, InputError

T = TypeVar("T")


@dataclass(slots=True)
class Rehearsal:
    """The state of a call's rehearsals. ``ctx.work.dry_run`` is true while one is under way."""

    precedes_real_run: bool = False
    is_followed: bool = False
    """Whether more comes after the current write, so that its rows must be written for the time being."""
    is_writing: bool = False
    """Whether the statements now sent are Handrail's own, for such rows."""
    gap: str = ""
    """How the rows are known to differ from what a real run would have made of them."""
    new_rows: set[str] = field(default_factory=set)
    """The references of rows that existed only in a rehearsal."""

    @staticmethod
    def of(ctx: Context) -> "Rehearsal":
        return ctx.work.once(Rehearsal, Rehearsal)


class _Inconclusive(BaseException):
    """Only the real run can tell how things go on. This is no ``Exception``, so that a tool cannot swallow it."""


@contextmanager
def rehearsal(ctx: Context, *, dry_run: bool) -> Iterator[None]:
    """With ``dry_run``, saves and deletes run no hook, and all that the block does is undone."""
    if not dry_run:
        yield
        return
    with _rolled_back(ctx, precedes_real_run=False), without_raw_writes(ctx, "a dry run"):
        yield


@contextmanager
def _rolled_back(ctx: Context, *, precedes_real_run: bool) -> Iterator[None]:
    state = Rehearsal.of(ctx)
    before = ctx.work.dry_run, state.precedes_real_run, state.gap
    with ctx.work.atomic(keep=False):
        ctx.work.dry_run, state.precedes_real_run = True, precedes_real_run
        try:
            yield
        finally:
            ctx.work.dry_run, state.precedes_real_run, state.gap = before


@contextmanager
def followed(ctx: Context, by_more: bool) -> Iterator[None]:
    """Say whether anything that comes after the block needs to see what the block writes in a rehearsal."""
    state = Rehearsal.of(ctx)
    before, state.is_followed = state.is_followed, state.is_followed or by_more
    try:
        yield
    finally:
        state.is_followed = before


def checked_first(ctx: Context, run: Callable[[], T]) -> T:
    """Rehearse several writes and then make them, so that an error or a need for approval comes before any hook."""
    if ctx.work.dry_run or ChangeSet.of(ctx).proposes_all:
        return run()
    with suppress(_Inconclusive), _rolled_back(ctx, precedes_real_run=True):
        run()
    return run()


@contextmanager
def left_to_real_run(ctx: Context, *, if_it_fails: bool) -> Iterator[None]:
    """Where the hooks of earlier writes could make the block succeed, its failure only ends the rehearsal."""
    try:
        yield
    except CallError:
        if if_it_fails and Rehearsal.of(ctx).precedes_real_run:
            raise _Inconclusive from None
        raise


def ending_at_raw_writes(ctx: Context) -> AbstractContextManager[None]:
    """End the rehearsal before a real run where a tool is about to write to the database itself."""
    state = Rehearsal.of(ctx)
    return watching_writes(lambda table: state.precedes_real_run and _is_the_sites(state, table), _Inconclusive)


def without_raw_writes(ctx: Context, occasion: str) -> AbstractContextManager[None]:
    """Refuse a tool's own writes. A rollback would take them back, but not what their signal receivers did."""
    state = Rehearsal.of(ctx)
    return watching_writes(
        lambda table: _is_the_sites(state, table),
        lambda table: InputError(
            f"This tool, or the site's form, writes to the database itself, so it cannot be part of {occasion}."
        ),
    )


def _is_the_sites(state: Rehearsal, table: str) -> bool:
    return not (state.is_writing or table.startswith("handrail_") or table == "django_content_type")
