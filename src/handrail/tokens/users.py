"""Reading a user with their permissions, in SQL that is compiled once. No row outlives its request."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.contrib.auth import get_user_model
from django.core.signals import setting_changed
from django.db import connections
from django.db.models import F, Manager, QuerySet
from django.dispatch import receiver

from handrail.tokens import permissions

_PLACEHOLDER = "handrail-placeholder"


class UserQuery:
    """Finds the user for whom the text ``lookup`` has some value, with ``columns`` from the same relation."""

    def __init__(self, lookup: str, columns: Sequence[str]) -> None:
        self.lookup = lookup
        self.columns = {f"handrail_column_{position}": F(column) for position, column in enumerate(columns)}

    def find(self, value: str, alias: str) -> tuple[Any, Sequence[Any]] | None:
        """The user and the columns' values, or ``None``."""
        statement = _statement(self, alias)
        found = statement.run(value) if statement else self._through_manager(value, alias)
        if found is None:
            return None
        user, values = found
        if granted := values[len(self.columns) :]:
            permissions.remember(user, *granted)
        return user, values[: len(self.columns)]

    def queryset(self, value: str, alias: str) -> QuerySet[Any]:
        users = get_user_model()._default_manager.db_manager(alias).filter(**{self.lookup: value})
        return users.annotate(**self.columns, **permissions.columns(alias)).order_by()

    def _through_manager(self, value: str, alias: str) -> tuple[Any, Sequence[Any]] | None:
        for user in self.queryset(value, alias):
            return user, [vars(user).pop(name) for name in (*self.columns, *permissions.columns(alias))]
        return None


class _Statement:
    """What a queryset does each time that it runs, less the compiling."""

    def __init__(self, queryset: QuerySet[Any], alias: str) -> None:
        compiler: Any = queryset.query.get_compiler(alias)
        self.sql, params = compiler.as_sql()
        self.params = list(params)
        self.position = self.params.index(_PLACEHOLDER)
        self.alias = alias
        self.model = queryset.model
        selected = [column[0] for column in compiler.select]
        self.names = [selected[position].target.attname for position in compiler.klass_info["select_fields"]]
        self.converters = [
            (position, convert, expression)
            for position, (converters, expression) in compiler.get_converters(selected).items()
            for convert in converters
        ]

    def run(self, value: str) -> tuple[Any, Sequence[Any]] | None:
        connection = connections[self.alias]
        params = self.params.copy()
        params[self.position] = value
        with connection.cursor() as cursor:
            cursor.execute(self.sql, params)
            fetched = cursor.fetchone()
        if fetched is None:
            return None
        row = list(fetched)
        for position, convert, expression in self.converters:
            row[position] = convert(row[position], expression, connection)
        count = len(self.names)
        return self.model.from_db(self.alias, self.names, row[:count]), row[count:]


@cache
def _statement(query: UserQuery, alias: str) -> _Statement | None:
    manager = get_user_model()._default_manager
    # A site's own manager may choose other rows on each request (by tenant, say), so it is asked every time.
    if type(manager).get_queryset is not Manager.get_queryset or type(manager.all()) is not QuerySet:
        return None
    return _Statement(query.queryset(_PLACEHOLDER, alias), alias)


@receiver(setting_changed)
def _forget(**kwargs: Any) -> None:
    _statement.cache_clear()
    permissions.columns.cache_clear()
