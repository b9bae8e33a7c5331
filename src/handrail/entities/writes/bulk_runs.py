"""Dividing many writes into runs that go in bulk, and handing back the rows that need the admin's view."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from django.core.exceptions import ValidationError
from django.db import DatabaseError, router
from django.db.models import Model

from handrail.db.transactions import is_deadlock, is_timeout
from handrail.db.triggers import triggers_reach_other_rows
from handrail.entities.forms.columns import NeedsView
from handrail.entities.writes.journal import unjournaled
from handrail.entities.writes.rehearsals import NeedsRehearsal, Rehearsal, unrehearsed
from handrail.tools import CallError, Context

T = TypeVar("T")
ROWS_AT_ONCE = 500
CHARACTERS_AT_ONCE = 500_000
"""The most text in the changes of one run. MariaDB hangs up on a statement of more than 16 MB."""


def all_in_bulk(ctx: Context, run: Callable[[], T], otherwise: Callable[[], T]) -> T:
    """Return ``run()`` if it saves every row in bulk. No hook runs then, so no rehearsal need come first.

    If it cannot, take back what it did, and return ``otherwise()``.
    """
    return unrehearsed(ctx, run, otherwise, only_in_bulk=True)


def left_over(ctx: Context, items: Iterable[T], save: Callable[[Sequence[T]], object]) -> Iterator[T]:
    """Offer runs of items to ``save``, and yield, in its turn, each item for which that raises ``NeedsView``.

    A run that fails is halved, so that one doubtful row does not slow down its neighbours.
    """
    source, waiting, size = iter(items), list[T](), ROWS_AT_ONCE
    while waiting := waiting + list(islice(source, max(size - len(waiting), 0))):
        run = waiting[:size]
        try:
            save(run)
        except NeedsView:
            if (size := len(run) // 2) == 0:
                if Rehearsal.of(ctx).is_only_in_bulk:
                    raise NeedsRehearsal from None
                size = 1
                yield waiting.pop(0)
        else:
            del waiting[: len(run)]
            size = min(2 * size, ROWS_AT_ONCE)


@contextmanager
def writing_in_bulk(ctx: Context, alias: str) -> Iterator[None]:
    """Take the block back if the database refuses it, and raise ``NeedsView``. The row's own view then says why."""
    state = Rehearsal.of(ctx)
    ctx.work.join(alias)
    state.is_writing = True
    try:
        with ctx.work.atomic(), unjournaled():
            yield
    except (DatabaseError, ValidationError, CallError, OverflowError) as error:
        if is_deadlock(error) or is_timeout(error):
            raise
        raise NeedsView from error
    finally:
        state.is_writing = False


def require_independent_rows(ctx: Context, model: type[Model], alias: str) -> None:
    """Raise ``NeedsView`` if a database trigger may alter one row of a run as an earlier one is written."""
    if ctx.work.once((require_independent_rows, model, alias), lambda: triggers_reach_other_rows(model, alias)):
        raise NeedsView


def require_routed_to(alias: str, model: type[Model], rows: Iterable[Model]) -> None:
    """Raise ``NeedsView`` unless the site's router writes each of these rows to this database."""
    if any(router.db_for_write(model, instance=row) != alias for row in rows):
        raise NeedsView
