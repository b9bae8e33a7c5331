"""Watching the SQL that a block of code sends, for writes that no signal reports."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from django.db import connections

_WRITE = re.compile(
    r"\s*(?P<verb>INSERT|UPDATE|DELETE)(?:\s+(?:OR\s+\w+|IGNORE|INTO|FROM|ONLY)\b)*\s+(?P<table>[\w.\"`]+)",
    re.IGNORECASE,
)


def table_name(quoted: str) -> str:
    return re.sub(r'["`]', "", quoted).rpartition(".")[2].lower()


@contextmanager
def watching_writes(is_watched: Callable[[str], bool], stop: Callable[[str], BaseException]) -> Iterator[None]:
    """Raise ``stop(table)`` as soon as a row of a watched table changes. The caller must roll back."""

    def watch(execute: Any, sql: Any, params: Any, many: bool, context: Any) -> Any:
        match = _WRITE.match(str(sql))
        if match is None or not is_watched(table := table_name(match["table"])):
            return execute(sql, params, many, context)
        # Django sends an UPDATE or DELETE for each relation of a deleted row, and most of them find nothing.
        if match["verb"].upper() != "INSERT" and context["connection"].in_atomic_block:
            result = execute(sql, params, many, context)
            if context["cursor"].rowcount == 0:
                return result
        raise stop(table)

    with ExitStack() as stack:
        for connection in connections.all():
            stack.enter_context(connection.execute_wrapper(watch))
        yield
