"""Totals over joined querysets, in one statement in which no join multiplies a total.

The ORM can neither join a filtered queryset nor group a subquery. So Django compiles each table's queryset, and this
module writes the joins and the grouping around them. Totals that count the same rows share a ``SELECT``, and the
``SELECT``s are grouped together.
"""

# ruff: noqa: S608 - the statements hold only names that are made here. Every value is a parameter.

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import MAX_PREC, Context, Decimal
from typing import Any, NamedTuple

from django.db import OperationalError, connections
from django.db.models import QuerySet

from handrail.db.querysets import read_as, sql_of

EXACT = Context(prec=MAX_PREC)
_MOST_PLACES = 30
_SMALL_DIGITS = 11
"""SQLite adds values of this many digits itself. It takes 92 million of the largest to overflow its integers."""


class Column(NamedTuple):
    """A value in each row of a table. ``field`` is the model field that says what type of value it is."""

    table: "Table"
    name: str
    field: Any = None

    def __str__(self) -> str:
        return f"{self.table.alias}.{self.name}"


@dataclass(eq=False)
class Table:
    """Rows, and their link to those of another table. ``rows`` must select a value under each column's name."""

    alias: str
    rows: QuerySet[Any]
    keys: list[Column] = field(default_factory=list)
    """The columns that tell its rows apart."""
    on: tuple[Column, Column] | None = None
    """The other table's column, and this one's that equals it."""
    is_many: bool = False

    @property
    def path(self) -> list["Table"]:
        """The tables from the first to this one."""
        return [*self.on[0].table.path, self] if self.on else [self]


class Total(NamedTuple):
    """``count``, ``count_distinct``, ``sum``, ``avg``, ``median``, ``min`` or ``max`` of a column."""

    function: str
    column: Column


def grouped(
    first: Table, groups: Sequence[Column], totals: Sequence[Total], order: Sequence[tuple[int, bool]], limit: int
) -> tuple[list[list[Any]], int]:
    """Return the first groups, each as its values and then its totals, and the number of all groups.

    ``order`` has positions in such a list, each with whether it is descending. A sum or an average is a ``Decimal``,
    a ``float`` or a ``timedelta``.
    """
    try:
        return _grouped(first, groups, totals, order, limit, has_overflowed=False)
    except OperationalError as error:
        if str(error) != "integer overflow":  # Only SQLite says this, and its transaction goes on.
            raise
    return _grouped(first, groups, totals, order, limit, has_overflowed=True)


def _grouped(
    first: Table,
    groups: Sequence[Column],
    totals: Sequence[Total],
    order: Sequence[tuple[int, bool]],
    limit: int,
    *,
    has_overflowed: bool,
) -> tuple[list[list[Any]], int]:
    connection = connections[first.rows.db]
    readers = [_Value(connection, column.field, f"g{n}") for n, column in enumerate(groups)]
    readers += [_reader(connection, total, f"v{n}", has_overflowed=has_overflowed) for n, total in enumerate(totals)]
    start, params = sql_of(first.rows)
    selects = []
    for counted in dict.fromkeys(_counted(total.column) for total in totals):
        select, more = _select(connection, counted, groups, totals)
        selects.append(select)
        params += more
    selected = ", ".join(sql for reader in readers for sql in reader.selected)
    sql = f"WITH {first.alias} AS ({start}) SELECT {selected}, COUNT(*) OVER () FROM ({' UNION ALL '.join(selects)}) u"
    if groups:
        terms = [*order, *((position, False) for position in range(len(groups)))]
        # Databases differ in where they put nulls.
        by = (f"{readers[n].order} IS NULL, {readers[n].order} {'DESC' if down else 'ASC'}" for n, down in terms)
        sql += f" GROUP BY {', '.join(f'g{n}' for n in range(len(groups)))} ORDER BY {', '.join(by)} LIMIT {limit:d}"
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        rows = cursor.fetchall()
    found = [[reader.read(values) for reader in readers] for values in map(iter, rows)]
    return found, rows[0][-1] if rows else 0


def places_of(field: Any) -> int | None:
    """Return the decimal places of a decimal field, or ``None`` for another. Django 6.1 lets one have no limit."""
    if field.get_internal_type() != "DecimalField":
        return None
    return _MOST_PLACES if field.decimal_places is None else int(field.decimal_places)


def _counted(column: Column) -> tuple[Table, ...]:
    """Return the tables in which each combination of rows gives a total one value of this column."""
    return tuple(table for table in column.table.path if table.is_many or not table.on)


def _tables(columns: Iterable[Column]) -> list[Table]:
    return list(dict.fromkeys(table for column in columns for table in column.table.path))


def _select(
    connection: Any, counted: tuple[Table, ...], groups: Sequence[Column], totals: Sequence[Total]
) -> tuple[str, list[Any]]:
    """Return a ``SELECT`` with each group's values for the totals that count these tables, and nulls for the rest."""
    own = {n: total.column for n, total in enumerate(totals) if _counted(total.column) == counted}
    first, *joined = _tables([*groups, *own.values()])
    source, params = first.alias, []
    for table in joined:
        assert table.on is not None
        sql, more = sql_of(table.rows)
        source += f" LEFT JOIN ({sql}) {table.alias} ON {table.on[0]} = {table.on[1]}"
        params += more
    values = {f"g{n}": column for n, column in enumerate(groups)} | {f"v{n}": column for n, column in own.items()}
    if any(table.is_many and table not in counted for table in joined):
        # Two related rows can put the same row in the same group twice.
        listed = [f"{column} AS {name}" for name, column in values.items()]
        listed += [f"{key} AS k{n}" for n, key in enumerate(key for table in counted for key in table.keys)]
        source = f"(SELECT DISTINCT {', '.join(listed)} FROM {source}) d"
        sources = {name: f"d.{name}" for name in values}
    else:
        sources = {name: str(column) for name, column in values.items()}
    keys = [sources[f"g{n}"] for n in range(len(groups))]
    sources |= {f"v{n}": _middle(sources[f"v{n}"], keys) for n in own if totals[n].function == "median"}
    listed = [f"{key} AS g{n}" for n, key in enumerate(keys)]
    listed += [f"{sources.get(f'v{n}') or _null(connection, total.column)} AS v{n}" for n, total in enumerate(totals)]
    return f"SELECT {', '.join(listed)} FROM {source}", params


def _middle(value: str, keys: Sequence[str]) -> str:
    """Return SQL that is null for all but the one or two middle values of each group. Their average is the median."""
    group = f"PARTITION BY {', '.join(keys)}" if keys else ""
    position = f"ROW_NUMBER() OVER ({group} ORDER BY {value} IS NULL, {value})"
    return f"CASE WHEN 2 * {position} - COUNT({value}) OVER ({group}) BETWEEN 0 AND 2 THEN {value} END"


def _null(connection: Any, column: Column) -> str:
    # PostgreSQL takes the union of two bare nulls as text.
    return f"NULL::{column.field.cast_db_type(connection)}" if connection.vendor == "postgresql" else "NULL"


def _reader(connection: Any, total: Total, name: str, *, has_overflowed: bool) -> "_Value":
    if total.function in ("sum", "avg", "median"):
        return _Sum(
            connection, total.column.field, name, is_average=total.function != "sum", has_overflowed=has_overflowed
        )
    if total.function in ("min", "max"):
        return _Value(connection, total.column.field, f"{total.function.upper()}({name})")
    return _Value(connection, None, f"COUNT({name})" if total.function == "count" else f"COUNT(DISTINCT {name})")


class _Value:
    """One value of a group: what to select for it, what to order by, and how to read it as its field would."""

    def __init__(self, connection: Any, field: Any, sql: str) -> None:
        self.connection, self.selected, self.order = connection, [sql], sql
        self._field = field

    def read(self, values: Iterator[Any]) -> Any:
        return read_as(self._field, next(values), self.connection) if self._field else next(values)


class _Sum(_Value):
    """A sum or an average. SQLite has no decimals, so there it adds whole numbers of the field's smallest unit."""

    def __init__(self, connection: Any, field: Any, name: str, *, is_average: bool, has_overflowed: bool) -> None:
        super().__init__(connection, None, f"SUM({name})")
        field = field.output_field if field.generated else field
        self._kind, self._is_average = field.get_internal_type(), is_average
        self._places = places = places_of(field) or 0
        self._is_scaled = connection.vendor == "sqlite" and self._kind != "FloatField"
        # Whole numbers seldom overflow, and a bare sum of them takes half the time.
        self._is_scaled &= has_overflowed or self._kind == "DecimalField"
        if self._is_scaled:
            units = f"CAST(ROUND({name} * 1e{places:d}) AS INTEGER)" if places else name
            bound = f"1e{_SMALL_DIGITS - places:d}"
            is_small = f"{name} BETWEEN -{bound} AND {bound}"
            # Larger values come back as text, with the 15 digits that Django reads of a decimal.
            self.selected = [
                f"SUM({units}) FILTER (WHERE {is_small})",
                f"GROUP_CONCAT({name}) FILTER (WHERE NOT {is_small})",
            ]
            self.order = f"CASE WHEN COUNT({name}) THEN TOTAL(ROUND({name} * 1e{places:d})) END"
        if is_average:
            self.selected.append(f"COUNT({name})")
            self.order = f"{self.order} / COUNT({name})" if self._is_scaled else f"AVG({name})"

    def read(self, values: Iterator[Any]) -> Any:
        total = next(values)
        if self._is_scaled and ((large := next(values)) or total is not None):
            total = EXACT.scaleb(Decimal(total or 0), -self._places)
            for text in large.split(",") if large else ():
                total = EXACT.add(total, EXACT.quantize(Decimal(text), Decimal(1).scaleb(-self._places)))
        count = next(values) if self._is_average else 1
        if total is None:
            return None
        if isinstance(total, float | timedelta):
            return total / count
        if self._kind == "DurationField":
            return timedelta(microseconds=int(total)) / count
        return Context(prec=len(str(total)) + 20).divide(Decimal(total), count)
