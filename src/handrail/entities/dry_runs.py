"""Trying a call without its effects."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from django.db import connections

from handrail.tools import Context, InputError


@contextmanager
def rehearsal(ctx: Context, *, dry_run: bool) -> Iterator[None]:
    """With ``dry_run``, saves and deletes stop after their checks, and all else that the block does is undone."""
    if not dry_run or ctx.work.dry_run:
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(ctx.work.atomic(keep=False))
        for connection in connections.all():
            stack.enter_context(connection.execute_wrapper(_refuse_writes))
        ctx.work.dry_run = True
        stack.callback(setattr, ctx.work, "dry_run", False)
        yield


def _refuse_writes(execute: Any, sql: str, params: Any, many: bool, context: Any) -> Any:
    # A rollback would take back the row, but not what its signal receivers did.
    words = str(sql).split(None, 5)[:5]
    if words and words[0].upper() in ("INSERT", "UPDATE", "DELETE"):
        tables = " ".join(words)
        if "handrail_" not in tables and "django_content_type" not in tables:
            raise InputError("This tool writes to the database itself, so it cannot be part of a dry run.")
    return execute(sql, params, many, context)
