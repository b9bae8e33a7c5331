"""These helpers find and lock rows by key, and read what Django does not document about a queryset."""

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from functools import reduce
from operator import or_
from typing import Any, cast

from django.db import connections, router
from django.db.models import Manager, Model, Q, QuerySet
from django.db.models.query import ModelIterable
from django.db.models.sql import Query
from django.db.models.sql.constants import INNER

from handrail.db.transactions import UnitOfWork


def sql_of(rows: QuerySet[Any]) -> tuple[str, list[Any]]:
    """Return a queryset's statement and its parameters, also for one that Django knows to be empty."""
    sql, params = rows.query.get_compiler(rows.db, elide_empty=False).as_sql()
    return sql, list(params)


class Select:
    """This is a queryset of model instances, compiled to SQL once and run many times."""

    def __init__(self, rows: QuerySet[Any]) -> None:
        self.alias, self.model = rows.db, rows.model
        compiler: Any = rows.query.get_compiler(self.alias)
        sql, params = compiler.as_sql()
        # Django's SQLite cursor converts named parameters in a tenth of the time that it takes for %s.
        self.params = {f"p{position}": value for position, value in enumerate(params)}
        self.sql = sql.replace("%%", "%%%%") % tuple(f"%({name})s" for name in self.params)
        selected = [column[0] for column in compiler.select]
        self._names = [selected[position].target.attname for position in compiler.klass_info["select_fields"]]
        self._converters = [
            (position, convert, expression)
            for position, (converters, expression) in compiler.get_converters(selected).items()
            for convert in converters
        ]

    def run(self, params: Mapping[str, Any]) -> list[tuple[Any, Sequence[Any]]]:
        """Return each instance, with the values of its annotations."""
        connection, count = connections[self.alias], len(self._names)
        found: list[tuple[Any, Sequence[Any]]] = []
        with connection.cursor() as cursor:
            cursor.execute(self.sql, params)
            rows = cursor.fetchall()
        for row in map(list, rows):
            for position, convert, expression in self._converters:
                row[position] = convert(row[position], expression, connection)
            found.append((self.model.from_db(self.alias, self._names, row[:count]), row[count:]))
        return found


def read_as(field: Any, value: Any, connection: Any) -> Any:
    """Return a value from a cursor as a queryset would give it for this model field."""
    column = field.get_col("handrail")
    for convert in (*connection.ops.get_db_converters(column), *column.get_db_converters(connection)):
        value = convert(value, column, connection)
    return value


def may_exclude_rows(query: Query) -> bool:
    return bool(query.where) or may_exclude_rows_without_where(query)


def may_exclude_rows_without_where(query: Query) -> bool:
    """Return whether anything but the ``WHERE`` may leave rows out. A subclass of ``Query`` may write any SQL."""
    return bool(
        type(query) is not Query
        or query.combinator
        or query.is_sliced
        or query.distinct_fields
        or query.extra_tables
        or any(table.join_type == INNER for table in query.alias_map.values())
    )


def may_lack_rows_of(query: Query, other: Query) -> bool:
    """Return whether ``query`` may lack a row that ``other`` has."""
    return query.where != other.where or may_exclude_rows_without_where(query)


def is_whole_table(rows: QuerySet[Any]) -> bool:
    """Return whether a queryset gives all of its model's rows, with nothing added to them."""
    query = rows.query
    return type(rows) is QuerySet and not (may_exclude_rows(query) or query.annotations or query.extra)


def gives_only(rows: QuerySet[Any], model: type[Model]) -> bool:
    """Return whether a queryset's rows are of this very class, and of no parent, proxy or child."""
    return rows.model is model and rows._iterable_class is ModelIterable


def has_own_queryset(manager: Any) -> bool:
    """Return whether a manager's class overrides ``get_queryset``, and so may filter."""
    return type(manager).get_queryset is not Manager.get_queryset


def is_one_plain_table(model: type[Model]) -> bool:
    """Return whether each of a model's rows is in one table, under a key of one column."""
    options: Any = model._meta
    return not (options.concrete_model._meta.parents or options.is_composite_pk)


def each_once(rows: QuerySet[Any]) -> QuerySet[Any]:
    """Return the same rows from a query that has no join, grouping or order of its own."""
    query = rows.query
    is_plain = len(query.alias_map) <= 1 and not (query.group_by or query.distinct or query.annotations)
    if is_plain and not may_exclude_rows_without_where(query):
        return rows.order_by()
    return QuerySet[Any](rows.model, using=rows.db).filter(pk__in=rows.order_by().values("pk")).order_by()


def keyed(model: type[Model], keys: Collection[Any]) -> Q:
    """Return ``pk__in`` as a ``Q``. Composite keys go in groups, since SQLite refuses a long chain of ORs."""
    if not model._meta.is_composite_pk or not keys:
        return Q(pk__in=list(keys))
    every = list(keys)
    return reduce(or_, (Q(pk__in=every[start : start + 200]) for start in range(0, len(every), 200)))


def filtered_by_keys(rows: QuerySet[Any], keys: Collection[Any]) -> QuerySet[Any]:
    """Return a query for the rows that have these keys. Most calls have one, which Django builds in less time."""
    is_one = len(keys) == 1 and not rows.model._meta.is_composite_pk
    return rows.filter(pk=next(iter(keys))) if is_one else rows.filter(keyed(rows.model, keys))


def with_keys(rows: QuerySet[Any], keys: Collection[Any], *, ordered: bool = True) -> list[Any]:
    """Return the rows that have these keys, in key order if they are to be ``ordered``."""
    found = filtered_by_keys(rows, keys)
    if ordered and len(keys) > 1:
        return list(found.order_by("pk"))
    return list(found.order_by() if found.ordered else found)


def in_chunks(rows: QuerySet[Any], size: int) -> AbstractContextManager[Iterator[Any]]:
    """Return a block in which to read some of the rows. It closes the database's cursor as it ends.

    Left to the garbage collector, PostgreSQL's cursor would be closed in some later transaction, and abort that.
    """
    return closing(cast("Generator[Any]", rows.iterator(chunk_size=size)))


def lock(work: UnitOfWork, model: type[Model], alias: str, keys: Collection[Any]) -> None:
    """Hold these rows until the call ends, taking them in key order so that no two calls wait for each other."""
    if not _takes_row_locks(work, alias):
        return
    # Apart from the policy's query, whose joins and grouping a database may refuse to lock.
    rows: QuerySet[Any] = _for_update(QuerySet(model, using=alias).filter(keyed(model, keys)).order_by("pk"))
    has_parent_tables = model._meta.concrete_model._meta.parents  # type: ignore[union-attr]
    list(rows.values_list() if has_parent_tables else rows.values_list("pk"))


def locked_with_keys(work: UnitOfWork, rows: QuerySet[Any], keys: Collection[Any]) -> list[Any]:
    """Lock the rows that have these keys, and return them as ``with_keys`` does. A plain query does both at once."""
    if not (_takes_row_locks(work, rows.db) and _is_lockable(rows)):
        lock(work, rows.model, rows.db, keys)
    # With row-level security, a locking query lacks the rows that may only be read.
    elif len(found := with_keys(_for_update(rows), keys)) == len({*keys}):
        return found
    return with_keys(rows, keys)


def _is_lockable(rows: QuerySet[Any]) -> bool:
    """Return whether a query gives all the rows of one table, and nothing else."""
    query, parents = rows.query, rows.model._meta.concrete_model._meta.parents
    adds_more = parents or query.select_related or query.distinct or len(query.alias_map) > 1
    return not adds_more and is_whole_table(rows)


def _takes_row_locks(work: UnitOfWork, alias: str) -> bool:
    """Bring a database into the call's transaction, and return whether it locks single rows there."""
    work.join(alias)
    return connections[alias].features.has_select_for_update and connections[alias].in_atomic_block


def _for_update(rows: QuerySet[Any]) -> QuerySet[Any]:
    return rows.select_for_update(no_key=connections[rows.db].features.has_select_for_no_key_update)


def on_primary(rows: QuerySet[Any], replicas: Mapping[str, str] | None = None) -> QuerySet[Any]:
    """Return the queryset on its primary database, or on that one's entry in ``replicas``, unless it names its own."""
    primary = router.db_for_write(rows.model)
    return rows.using(rows._db or (replicas or {}).get(primary, primary))  # type: ignore[attr-defined]
