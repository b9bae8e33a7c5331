"""These helpers watch the SQL that a block of code sends, for writes that no signal reports."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from django.db import connections, transaction
from django.db.models import Model

# At the start of a statement, after a comment, or inside or after a WITH clause.
_WRITE = re.compile(
    r"(?:^|[;()]|\*/|--[^\n]*\n)\s*(?P<verb>INSERT|UPDATE|DELETE|REPLACE|MERGE|TRUNCATE)"
    r"(?:\s+(?:OR\s+\w+|IGNORE|INTO|FROM|ONLY|TABLE)\b)*\s+(?P<table>(?:\"[^\"]+\"|`[^`]+`|[\w.])+)",
    re.IGNORECASE,
)


def table_name(quoted: str) -> str:
    return re.sub(r'["`]', "", quoted).rpartition(".")[2].lower()


@contextmanager
def watching_writes(is_watched: Callable[[str], bool], stop: Callable[[str], BaseException]) -> Iterator[None]:
    """Raise ``stop(table)`` in place of any statement that would change a row of a watched table."""

    def watch(execute: Any, sql: Any, params: Any, many: bool, context: Any) -> Any:
        text = str(sql)
        match = next((match for match in _WRITE.finditer(text) if is_watched(table_name(match["table"]))), None)
        if match is None:
            return execute(sql, params, many, context)
        # Django sends an UPDATE or DELETE for each relation of a deleted row, and most of them find nothing.
        # SQLite counts the rows of a RETURNING statement only once they are fetched.
        is_counted = match.start() == 0 and match["verb"].upper() in ("UPDATE", "DELETE")
        with transaction.atomic(context["connection"].alias):
            if is_counted and "RETURNING" not in text.upper():
                result = execute(sql, params, many, context)
                if context["cursor"].rowcount == 0:
                    return result
            raise stop(table_name(match["table"]))

    with _wrapping(watch):
        yield


@contextmanager
def counting_writes() -> Iterator[Counter[tuple[str, str]]]:
    """Count the rows that the block's statements write, by verb and table: ``("DELETE", "blog_tag")``."""
    counts: Counter[tuple[str, str]] = Counter()

    def count(execute: Any, sql: Any, params: Any, many: bool, context: Any) -> Any:
        result = execute(sql, params, many, context)
        if match := _WRITE.search(str(sql)):
            counts[match["verb"].upper(), table_name(match["table"])] += max(context["cursor"].rowcount, 0)
        return result

    with _wrapping(count):
        yield counts


@contextmanager
def _wrapping(wrapper: Callable[..., Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for connection in connections.all():
            stack.enter_context(connection.execute_wrapper(wrapper))
        yield


def tables_of(model: type[Model], *, links: bool) -> set[str]:
    """Return the tables that hold a model's rows and, with ``links``, its many-to-many members."""
    models: list[Any] = [model, *model._meta.get_parent_list()]
    if links:
        models += [f.remote_field.through for f in model._meta.many_to_many if hasattr(f.remote_field, "through")]
    return {table_name(each._meta.db_table) for each in models}
