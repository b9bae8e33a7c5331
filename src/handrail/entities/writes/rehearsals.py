"""A rehearsal makes writes without the site's hooks and rolls them back: as a dry run, or before the real run."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from django.apps import apps
from django.db.models import Model

from handrail.db.statements import table_name, watching_writes
from handrail.entities.policies.exposures import exposures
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
    is_left_out: bool = False
    """Whether the call is saving without a rehearsal, since a rollback would take its saves back whole."""
    is_only_in_bulk: bool = False
    """Whether it may do that only for as long as every row goes in bulk."""
    gap: str = ""
    """How the rows are known to differ from what a real run would have made of them."""
    written: set[str] = field(default_factory=set)
    """The references of the rows that the site's hooks would have been given by now."""
    new_rows: set[str] = field(default_factory=set)
    """The references of rows that existed only in a rehearsal."""
    last_row: Model | None = None
    """The row that was last written for the time being."""

    @staticmethod
    def of(ctx: Context) -> "Rehearsal":
        return ctx.work.once(Rehearsal, Rehearsal)


class _Inconclusive(BaseException):
    """Ends a rehearsal that can tell no more. It is no ``Exception``, so that a tool cannot catch it."""


class NeedsRehearsal(BaseException):
    """Ends ``unrehearsed`` before a write that a rollback might not take back whole."""


@contextmanager
def rehearsal(ctx: Context, *, dry_run: bool) -> Iterator[None]:
    """Make the block a dry run, if ``dry_run`` is true."""
    if not dry_run:
        yield
        return
    with _rolled_back(ctx, precedes_real_run=False), without_raw_writes(ctx, "a dry run"):
        yield


@contextmanager
def _rolled_back(ctx: Context, *, precedes_real_run: bool) -> Iterator[None]:
    state = Rehearsal.of(ctx)
    before = ctx.work.dry_run, state.precedes_real_run, state.gap, {*state.written}
    with ctx.work.atomic(keep=False):
        ctx.work.dry_run, state.precedes_real_run = True, precedes_real_run
        try:
            yield
        finally:
            ctx.work.dry_run, state.precedes_real_run, state.gap, state.written = before


@contextmanager
def followed(ctx: Context, by_more: bool) -> Iterator[None]:
    """Say whether anything that comes after the block needs to see what the block writes in a rehearsal."""
    state = Rehearsal.of(ctx)
    before, state.is_followed = state.is_followed, state.is_followed or by_more
    try:
        yield
    finally:
        state.is_followed = before


def unrehearsed(ctx: Context, run: Callable[[], T], otherwise: Callable[[], T], *, only_in_bulk: bool = False) -> T:
    """Return ``run()``, whose saves no hook sees. At ``NeedsRehearsal``, take it back and return ``otherwise()``."""
    if not ctx.work.dry_run:
        state = Rehearsal.of(ctx)
        before = state.is_left_out, state.is_only_in_bulk
        state.is_left_out, state.is_only_in_bulk = True, only_in_bulk
        try:
            with suppress(NeedsRehearsal), ctx.work.atomic():
                return run()
        finally:
            state.is_left_out, state.is_only_in_bulk = before
    return otherwise()


def rehearse(ctx: Context, run: Callable[[], object]) -> None:
    """Rehearse several writes, so that an error or a need for approval is raised before any hook runs."""
    if not (ctx.work.dry_run or ChangeSet.of(ctx).proposes_all):
        with suppress(_Inconclusive), _rolled_back(ctx, precedes_real_run=True):
            run()


def checked_first(ctx: Context, run: Callable[[], T]) -> T:
    """Rehearse several writes, and then make them. Each is validated again, against what earlier hooks wrote."""
    rehearse(ctx, run)
    return run()


@contextmanager
def left_to_real_run(ctx: Context, *, if_it_fails: bool) -> Iterator[None]:
    """End the rehearsal without an error if the block fails. Use it where skipped hooks could make it succeed."""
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
    if state.is_writing or table.startswith("handrail_") or table == "django_content_type":
        return False
    # A view may write its bookkeeping before it has a form, as Wagtail's editor subscribes the user to a page.
    models = [model for model in apps.get_models() if table_name(model._meta.db_table) == table]
    return not any(exposure.policy.is_own(model) for model in models for exposure in exposures.values())
