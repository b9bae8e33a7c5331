"""Reading a user with their permissions, in SQL that is compiled once. No row outlives its request."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.contrib.auth import get_user_model
from django.core.signals import setting_changed
from django.db.models import F, Manager, QuerySet
from django.dispatch import receiver

from handrail.prepared import Select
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
        if statement is None:
            found = self._through_manager(value, alias)
        else:
            found = next(iter(statement.run([value if p == _PLACEHOLDER else p for p in statement.params])), None)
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
    permissions.columns.cache_clear()
