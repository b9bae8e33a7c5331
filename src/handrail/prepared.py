"""The few statements that nearly every call sends, compiled once: the ORM takes longer to write one than to run it.

Only the SQL is kept. Every row is read afresh.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from django.core.signals import setting_changed
from django.db import connections, transaction
from django.db.models import Model, QuerySet
from django.db.models.query import ModelIterable
from django.dispatch import receiver

from handrail.narrowing import may_hide_rows
from handrail.packets import check_fit

_MOST_KEYS = 500


class Select:
    """What a queryset of model instances does each time that it runs, less the compiling."""

    def __init__(self, rows: QuerySet[Any]) -> None:
        self.alias, self.model = rows.db, rows.model
        compiler: Any = rows.query.get_compiler(self.alias)
        self.sql, self.params = compiler.as_sql()
        selected = [column[0] for column in compiler.select]
        self._names = [selected[position].target.attname for position in compiler.klass_info["select_fields"]]
        self._converters = [
            (position, convert, expression)
            for position, (converters, expression) in compiler.get_converters(selected).items()
            for convert in converters
        ]

    def run(self, params: Sequence[Any], ending: str = "") -> list[tuple[Any, Sequence[Any]]]:
        """Each instance, with the values of its annotations."""
        connection, count, found = connections[self.alias], len(self._names), list[tuple[Any, Sequence[Any]]]()
        with connection.cursor() as cursor:
            cursor.execute(self.sql + ending, params)
            rows = cursor.fetchall()
        for row in map(list, rows):
            for position, convert, expression in self._converters:
                row[position] = convert(row[position], expression, connection)
            found.append((self.model.from_db(self.alias, self._names, row[:count]), row[count:]))
        return found


def is_whole_table(rows: QuerySet[Any]) -> bool:
    """Whether a queryset asks for every row of one table and for nothing else, in whatever order."""
    query, options, private = rows.query, rows.model._meta, vars(rows)
    return (
        type(rows) is QuerySet
        and not may_hide_rows(query)
        and private["_iterable_class"] is ModelIterable
        and not (private["_prefetch_related_lookups"] or private["_known_related_objects"])
        and not (query.alias_map or query.annotations or query.extra or query.select_related)
        and not (query.distinct or query.select_for_update)
        and query.deferred_loading == (frozenset(), True)
        and not (options.concrete_model._meta.parents or options.is_composite_pk)
    )


def by_keys(rows: QuerySet[Any], keys: Collection[Any]) -> list[Any] | None:
    """The rows with these primary keys, in key order; ``None`` where only the ORM can find them."""
    if not 0 < len(keys) <= _MOST_KEYS or not is_whole_table(rows):
        return None
    connection, key = connections[rows.db], rows.model._meta.pk
    select, column = _whole_table(rows.model._meta, rows.db, ())
    ending = f" WHERE {column} IN ({', '.join(['%s'] * len(keys))}) ORDER BY {column}"
    # As a lookup prepares them. As values to save, MySQL would refuse the key 0.
    wanted = [key.get_db_prep_value(key.get_prep_value(value), connection, prepared=True) for value in keys]
    return [row for row, _ in select.run([*select.params, *wanted], ending)]


def first_rows(rows: QuerySet[Any], count: int) -> list[Any]:
    """``list(rows[:count])``."""
    order = rows.query.order_by
    if not order or not rows.query.standard_ordering or not is_whole_table(rows):
        return list(rows[:count])
    select, _ = _whole_table(rows.model._meta, rows.db, tuple(order))
    return [row for row, _ in select.run(select.params, f" {connections[rows.db].ops.limit_offset_sql(0, count)}")]


def count_rows(rows: QuerySet[Any]) -> int:
    """``rows.count()``."""
    if not is_whole_table(rows):
        return rows.order_by().count()
    connection = connections[rows.db]
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT COUNT(*) FROM {connection.ops.quote_name(rows.model._meta.db_table)}")  # noqa: S608
        return int(cursor.fetchone()[0])


@lru_cache(maxsize=500)
def _whole_table(options: Any, alias: str, order: tuple[Any, ...]) -> tuple[Select, str]:
    rows: QuerySet[Any] = QuerySet(options.model, using=alias).order_by(*order)
    key = options.pk
    return Select(rows), rows.query.get_compiler(alias).compile(key.cached_col)[0]


def insert(model: type[Model], alias: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Add rows to one of Handrail's own tables. Each gives the same columns, by attribute name."""
    connection = connections[alias]
    sql, fields = _insertion(model, alias, tuple(rows[0]))
    for row in rows:
        check_fit(connection, row.values())
    values = [[field.get_db_prep_save(row[field.attname], connection) for field in fields] for row in rows]
    with connection.cursor() as cursor:
        if len(values) == 1:
            cursor.execute(sql, values[0])
            return
        # One transaction for them all, where the call has none.
        with transaction.atomic(alias, savepoint=False):
            cursor.executemany(sql, values)


@cache
def _insertion(model: type[Model], alias: str, names: tuple[str, ...]) -> tuple[str, list[Any]]:
    quote = connections[alias].ops.quote_name
    fields: list[Any] = [model._meta.get_field(name) for name in names]
    columns = ", ".join(quote(field.column) for field in fields)
    return f"INSERT INTO {quote(model._meta.db_table)} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})", fields  # noqa: S608 - the names are the model's own


@receiver(setting_changed)
def _forget(**kwargs: Any) -> None:
    _whole_table.cache_clear()
