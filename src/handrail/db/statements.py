"""These helpers watch the SQL that a block of code sends, for writes that no signal reports."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from django.db import connections, transaction
from django.db.models import Model

# At the start of a statement, after a comment, or inside or after a WITH clause.
_WRITE = re.compile(
    r"(?:^|[;()]|\*/|--[^\n]*\n)\s*(?P<verb>INSERT|UPDATE|DELETE|REPLACE|MERGE|TRUNCATE)"
    r"(?:\s+(?:OR\s+\w+|IGNORE|INTO|FROM|ONLY|TABLE)\b)*\s+(?P<table>(?:\"[^\"]+\"|`[^`]+`|[\w.])+)",
    re.IGNORECASE,
)
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\w+|[(),;]|--|/\*""")
_UNUSUAL = frozenset({"FROM", "USING", "LIMIT", "CURRENT", ";", "--", "/*"})
"""With one of these outside parentheses, the ``WHERE`` may not find the same rows in a ``SELECT``."""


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
def noting_statements(is_noted: Callable[[str], bool]) -> Iterator[list[str]]:
    """Collect those of the block's statements that pass a test, or that fail."""
    found: list[str] = []

    def note(execute: Any, sql: Any, params: Any, many: bool, context: Any) -> Any:
        is_wanted = True
        try:
            result, is_wanted = execute(sql, params, many, context), is_noted(str(sql))
        finally:
            if is_wanted:
                found.append(str(sql))
        return result

    with _wrapping(note):
        yield found


@dataclass(frozen=True, slots=True)
class Statement:
    """A statement that writes to a table."""

    verb: str
    table: str
    alias: str
    rest: str | None
    """The SQL after the table's name, or ``None`` if the statement does not start with this write or is repeated."""
    params: Any

    def parts(self) -> "Parts | None":
        """Take apart an ``UPDATE`` or a ``DELETE`` of one table, as the ORM writes it. Return ``None`` for others."""
        if self.rest is None or self.verb not in ("UPDATE", "DELETE"):
            return None
        tokens = list(_outer_tokens(self.rest))
        words = [token[0].upper() for token in tokens]
        if "RETURNING" in words:
            return replace(self, rest=self.rest[: tokens[words.index("RETURNING")].start()]).parts()
        if words[:1] not in ((["SET"],) if self.verb == "UPDATE" else ([], ["WHERE"])) or _UNUSUAL & {*words}:
            return None
        end = words.index("WHERE") if "WHERE" in words else len(words)
        columns = [table_name(words[n + 1]) for n in range(end - 1) if words[n] in ("SET", ",")]
        start = tokens[end].start() if "WHERE" in words else len(self.rest)
        params = self.params
        if isinstance(params, list | tuple):
            params = params[re.findall("%[%s]", self.rest[:start]).count("%s") :]
        return Parts(columns, self.rest[start:], params)

    def inserted(self, column: str) -> list[Any] | None:
        """Return the values that an ``INSERT`` of the ORM's gives to a column, or ``None`` if that is not clear."""
        head, _, body = (self.rest or "").partition(")")
        columns = [table_name(name.strip(" (")) for name in head.split(",")]
        if column.lower() not in columns or not isinstance(self.params, list | tuple) or not self.params:
            return None
        position = columns.index(column.lower())
        if body.lstrip().startswith("VALUES") and len(self.params) % len(columns) == 0:
            return list(self.params[position :: len(columns)])
        return list(self.params[position]) if body.lstrip().startswith("SELECT * FROM UNNEST") else None


class Parts(NamedTuple):
    """The columns that a statement sets, and its ``WHERE`` clause with that clause's parameters."""

    columns: list[str]
    where: str
    params: Any


def _outer_tokens(sql: str) -> Iterator[re.Match[str]]:
    """Yield the names, words and commas that are outside all parentheses."""
    depth = 0
    for token in _TOKEN.finditer(sql):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0 and token[0] != ")":
            yield token


@contextmanager
def before_writes(listener: Callable[[Statement], None]) -> Iterator[None]:
    """Call ``listener`` before each of the block's statements that writes."""

    def tell(execute: Any, sql: Any, params: Any, many: bool, context: Any) -> Any:
        for match in _WRITE.finditer(text := str(sql)):
            rest = text[match.end() :].rstrip("; \n") if match.start() == 0 and not many else None
            alias = context["connection"].alias
            listener(Statement(match["verb"].upper(), table_name(match["table"]), alias, rest, params))
        return execute(sql, params, many, context)

    with _wrapping(tell):
        yield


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
