"""Trying a call without its effects."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from handrail.entities.statements import watching_writes
from handrail.tools import Context, InputError


@contextmanager
def rehearsal(ctx: Context, *, dry_run: bool) -> Iterator[None]:
    """With ``dry_run``, saves and deletes stop after their checks, and all else that the block does is undone."""
    if not dry_run or ctx.work.dry_run:
        yield
        return
    with ctx.work.atomic(keep=False), without_raw_writes("a dry run"):
        ctx.work.dry_run = True
        try:
            yield
        finally:
            ctx.work.dry_run = False


def without_raw_writes(occasion: str) -> AbstractContextManager[None]:
    """A rollback would take back a tool's own write, but not what its signal receivers did."""
    return watching_writes(
        lambda table: not table.startswith("handrail_") and table != "django_content_type",
        lambda table: InputError(
            f"This tool, or the site's form, writes to the database itself, so it cannot be part of {occasion}."
        ),
    )
