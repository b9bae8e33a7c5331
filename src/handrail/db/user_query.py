"""The query that reads a token's user with their permissions. Its SQL is compiled once, and no row is kept.

Every call sends it, and the ORM takes longer to write it than the database to run it. This module alone uses Django's
undocumented SQL compiler.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.contrib.auth import get_user_model
from django.core.signals import setting_changed
from django.db import connections
from django.db.models import F, Manager, QuerySet
from django.dispatch import receiver

from handrail.db import user_permissions

_PLACEHOLDER = "handrail-placeholder"


class Select:
    """A queryset of model instances, compiled to SQL once and run many times."""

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

    def run(self, params: Sequence[Any]) -> list[tuple[Any, Sequence[Any]]]:
        """Each instance, with the values of its annotations."""
        connection, count, found = connections[self.alias], len(self._names), list[tuple[Any, Sequence[Any]]]()
        with connection.cursor() as cursor:
            cursor.execute(self.sql, params)
            rows = cursor.fetchall()
        for row in map(list, rows):
            for position, convert, expression in self._converters:
                row[position] = convert(row[position], expression, connection)
            found.append((self.model.from_db(self.alias, self._names, row[:count]), row[count:]))
        return found


class UserQuery:
    """Finds the user for whom the text ``lookup`` has some value, with ``columns`` from the same relation."""

    def __init__(self, lookup: str, columns: Sequence[str]) -> None:
        self.lookup = lookup
        self.columns = {f"handrail_column_{position}": F(column) for position, column in enumerate(columns)}

    def find(self, value: str, alias: str) -> tuple[Any, Sequence[Any]] | None:
        """The user and the columns' values, or ``None``."""
        statement = _statement(self, alias)
        if statement is None:
            found = self._through_manager(value, alias)
        else:
            found = next(iter(statement.run([value if p == _PLACEHOLDER else p for p in statement.params])), None)
        if found is None:
            return None
        user, values = found
        if granted := values[len(self.columns) :]:
            user_permissions.remember(user, *granted)
        return user, values[: len(self.columns)]

    def queryset(self, value: str, alias: str) -> QuerySet[Any]:
        users = get_user_model()._default_manager.db_manager(alias).filter(**{self.lookup: value})
        return users.annotate(**self.columns, **user_permissions.columns(alias)).order_by()

    def _through_manager(self, value: str, alias: str) -> tuple[Any, Sequence[Any]] | None:
        for user in self.queryset(value, alias):
            return user, [vars(user).pop(name) for name in (*self.columns, *user_permissions.columns(alias))]
        return None


@cache
def _statement(query: UserQuery, alias: str) -> Select | None:
    manager = get_user_model()._default_manager
    # A site's own manager may choose other rows on each request (by tenant, say), so it is asked every time.
    if type(manager).get_queryset is not Manager.get_queryset or type(manager.all()) is not QuerySet:
        return None
    return Select(query.queryset(_PLACEHOLDER, alias))


@receiver(setting_changed)
def _forget(**kwargs: Any) -> None:
    _statement.cache_clear()
    user_permissions.columns.cache_clear()
