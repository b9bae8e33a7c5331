"""These helpers read and write the rows of one table as the database holds them.

No code of a model or a field takes part, so a row comes back exactly, and what a field encrypts stays encrypted.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from django.db import connections

Row: TypeAlias = dict[str, Any]
"""A row's values by field name. Each is ``None``, a number, a text or bytes."""
Key: TypeAlias = tuple[Any, ...]
_BATCH = 200


class Table(NamedTuple):
    """The table of a concrete model, without those of its parents, in one database."""

    model: Any
    alias: str

    @property
    def fields(self) -> dict[str, Any]:
        """Return the fields that are stored here, less those that the database computes."""
        return {field.name: field for field in self.model._meta.local_concrete_fields if not field.generated}

    @property
    def key_names(self) -> list[str]:
        return [field.name for field in self.model._meta.pk_fields]

    def key_of(self, row: Row) -> Key:
        return tuple(row[name] for name in self.key_names)

    def pk_of(self, row: Row) -> Any:
        """Return a row's primary key as the model has it."""
        parts = tuple(field.to_python(row[field.name]) for field in self.model._meta.pk_fields)
        return parts if self.model._meta.is_composite_pk else parts[0]

    def target_of(self, field: Any) -> "Table":
        """Return the table that a foreign key points into."""
        return Table(field.target_field.model._meta.concrete_model, self.alias)

    def select(self, where: str, params: Any, *, limit: int | None = None, lock: bool = False) -> list[Row]:
        """Return the rows that a ``WHERE`` clause finds. With ``lock``, they are held until the transaction ends."""
        connection, fields = connections[self.alias], self.fields
        # PostgreSQL reads each of its types back from text. SQLite's driver would convert a bare column.
        as_stored = {"postgresql": "{}::text", "sqlite": "+{}"}.get(connection.vendor, "{}")
        columns = ", ".join(as_stored.format(self._column(name)) for name in fields)
        sql = f"SELECT {columns} FROM {self._name} {where}\n" + ("" if limit is None else f"LIMIT {limit} ")  # noqa: S608
        if lock and connection.features.has_select_for_update:
            sql += connection.ops.for_update_sql(no_key=connection.features.has_select_for_no_key_update)
        with connection.cursor() as cursor:
            cursor.execute(sql, params)
            return [dict(zip(fields, map(_plain, values), strict=True)) for values in cursor.fetchall()]

    def having(self, names: Sequence[str], values: Collection[Key], *, lock: bool = False) -> Iterator[Row]:
        """Yield the rows in which these fields hold one of these tuples."""
        every, condition = list(values), self._equal(names, " AND ")
        for start in range(0, len(every), _BATCH):
            batch = every[start : start + _BATCH]
            where = " OR ".join([f"({condition})"] * len(batch))
            yield from self.select(f"WHERE {where}", [value for each in batch for value in each], lock=lock)

    def count_having(self, name: str, value: Any) -> int:
        """Return how many rows hold this value in a field."""
        with connections[self.alias].cursor() as cursor:
            cursor.execute(f"SELECT COUNT(*) FROM {self._name} WHERE {self._column(name)} = %s", [value])  # noqa: S608
            return int(cursor.fetchone()[0])

    def with_keys(self, keys: Collection[Key], *, lock: bool = False) -> dict[Key, Row]:
        return {self.key_of(row): row for row in self.having(self.key_names, keys, lock=lock)}

    def insert(self, rows: Sequence[Row]) -> None:
        """Insert rows that all have the same fields."""
        names = list(rows[0])
        columns, values = ", ".join(map(self._column, names)), ", ".join(["%s"] * len(names))
        with connections[self.alias].cursor() as cursor:
            sql = f"INSERT INTO {self._name} ({columns}) VALUES ({values})"  # noqa: S608
            cursor.executemany(sql, [[row[name] for name in names] for row in rows])

    def update(self, key: Key, values: Row) -> None:
        sql = f"UPDATE {self._name} SET {self._equal(values, ', ')} WHERE {self._equal(self.key_names, ' AND ')}"  # noqa: S608
        with connections[self.alias].cursor() as cursor:
            cursor.execute(sql, [*values.values(), *key])

    @property
    def _name(self) -> str:
        return str(connections[self.alias].ops.quote_name(self.model._meta.db_table))

    def _column(self, name: str) -> str:
        return str(connections[self.alias].ops.quote_name(self.model._meta.get_field(name).column))

    def _equal(self, names: Collection[str], separator: str) -> str:
        return separator.join(f"{self._column(name)} = %s" for name in names)


def _plain(value: Any) -> Any:
    return value if value is None or isinstance(value, str | int | float | bytes) else str(value)
