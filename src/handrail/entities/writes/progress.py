"""How a loop over many rows becomes a job, and reports its progress there."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from django.utils.translation import gettext

from handrail.conf import setting
from handrail.entities.writes.rehearsals import Rehearsal
from handrail.tools import Context

T = TypeVar("T")


def expect_rows(ctx: Context, count: float) -> None:
    """Make the call a job if it is about to write so many rows that it could outlast a request."""
    if count > setting("JOB_ROWS"):
        ctx.become_job()


def with_progress(ctx: Context, rows: Iterable[T], total: int) -> Iterator[T]:
    """Yield the rows of a write. In a job each is reported first, which is where a cancelled job stops."""
    expect_rows(ctx, total)
    if not ctx.client.has_time or total <= 1:
        yield from rows
        return
    # A rehearsal is the first half of the work, and the real run the second.
    state = Rehearsal.of(ctx)
    is_only_pass = ctx.work.dry_run or state.is_left_out
    start, share = (0, 0.5) if state.precedes_real_run else (0, 1) if is_only_pass else (total / 2, 0.5)
    stage = gettext("Checking row %(row)s of %(total)s") if ctx.work.dry_run else gettext("Row %(row)s of %(total)s")
    for position, row in enumerate(rows):
        ctx.client.progress(int(start + position * share), total, stage % {"row": position + 1, "total": total})
        yield row
