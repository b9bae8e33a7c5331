"""Writing many rows, each with its own values, in few statements."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import connections
from django.db.models import Expression, F, Model, QuerySet
from django.db.models.functions import Cast

from handrail.db.querysets import filtered_by_keys

VALUES_AT_ONCE = 1000
"""Django holds two objects for each value of an ``INSERT``. With more, they keep the garbage collector busy."""


def insert_each(rows: QuerySet[Any], new: Sequence[Model]) -> list[Any]:
    """Add these rows with ``bulk_create``, and return them."""
    # PostgreSQL is sent an array for each column, which takes no such objects.
    has_arrays = connections[rows.db].vendor == "postgresql"
    size = max(VALUES_AT_ONCE // len(rows.model._meta.concrete_fields), 1)
    return rows.bulk_create(new, batch_size=None if has_arrays else size)


def update_each(rows: QuerySet[Any], values: Mapping[Any, Mapping[str, Any]]) -> int:
    """Write the ``values`` of each primary key, by attribute name, and return how many rows were found.

    ``bulk_update`` sends the same statement, but writes every column in every row, and builds a filter for each value.
    """
    columns: dict[str, dict[Any, Any]] = {}
    for key, own in values.items():
        for name, value in own.items():
            columns.setdefault(name, {})[key] = value
    assignments = {}
    for name, by_key in columns.items():
        first, field = next(iter(by_key.values())), rows.model._meta.get_field(name)
        if len(by_key) == len(values) and all(value is first for value in by_key.values()):
            assignments[name] = first
        elif connections[rows.db].features.requires_casted_case_in_updates:
            assignments[name] = Cast(_ValueByKey(field, by_key), field)
        else:
            assignments[name] = _ValueByKey(field, by_key)
    return filtered_by_keys(rows, values.keys()).update(**assignments)


class _ValueByKey(Expression):
    """A column's new value in the rows with these keys, and its present value in the others."""

    def __init__(self, field: Any, by_key: Mapping[Any, Any]) -> None:
        super().__init__(output_field=field)
        self.by_key = by_key
        self.sources: list[Any] = [F("pk"), F(field.attname)]

    def get_source_expressions(self) -> list[Any]:
        return self.sources

    def set_source_expressions(self, expressions: Any) -> None:
        self.sources = list(expressions)

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        (key_column, _), (column, _) = map(compiler.compile, self.sources)
        as_key, as_value = self.sources[0].target.get_db_prep_value, self.output_field.get_db_prep_save
        params = [
            each
            for key, value in self.by_key.items()
            for each in (as_key(key, connection), as_value(value, connection))
        ]
        return f"CASE {key_column} {'WHEN %s THEN %s ' * len(self.by_key)}ELSE {column} END", params
