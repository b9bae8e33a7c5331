"""One query reads a token's user together with their permissions. Its SQL is compiled once, and no row is kept.

Every call sends it, and the ORM takes longer to write it than the database to run it. This module alone uses Django's
undocumented SQL compiler and ``ModelBackend``'s two permission caches. ``user.has_perm`` still asks every backend.
"""

from collections.abc import Sequence
from functools import cache
from inspect import isfunction
from itertools import chain
from typing import Any

from django.contrib.auth import get_backends, get_user_model
from django.contrib.auth.backends import BaseBackend, ModelBackend
from django.contrib.auth.models import Group, Permission, PermissionsMixin
from django.core.signals import setting_changed
from django.db import connections, router
from django.db.models import F, Func, OuterRef, QuerySet, Subquery, TextField
from django.dispatch import receiver

from handrail.db.querysets import Select, has_own_queryset

_PLACEHOLDER = "handrail-placeholder"
# MySQL is absent because its GROUP_CONCAT cuts long results short in silence.
_JOINERS = {"sqlite": "GROUP_CONCAT", "postgresql": "STRING_AGG"}
_SEPARATOR = "\x1f"


class UserQuery:
    """This finds the user for whom ``lookup`` has some value, with ``columns`` from the same relation."""

    def __init__(self, lookup: str, columns: Sequence[str]) -> None:
        self.lookup = lookup
        self.columns = {f"handrail_column_{position}": F(column) for position, column in enumerate(columns)}

    def find(self, value: str, alias: str) -> tuple[Any, Sequence[Any]] | None:
        """Return the user and the columns' values, or ``None``."""
        statement = _statement(self, alias)
        if statement is None:
            found = self._through_manager(value, alias)
        else:
            params = {name: value if given == _PLACEHOLDER else given for name, given in statement.params.items()}
            found = next(iter(statement.run(params)), None)
        if found is None:
            return None
        user, values = found
        if granted := values[len(self.columns) :]:
            _cache_permissions(user, *granted)
        return user, values[: len(self.columns)]

    def queryset(self, value: str, alias: str) -> QuerySet[Any]:
        users = get_user_model()._default_manager.db_manager(alias).filter(**{self.lookup: value})
        return users.annotate(**self.columns, **_permission_columns(alias)).order_by()

    def _through_manager(self, value: str, alias: str) -> tuple[Any, Sequence[Any]] | None:
        for user in self.queryset(value, alias):
            return user, [vars(user).pop(name) for name in (*self.columns, *_permission_columns(alias))]
        return None


@cache
def _statement(query: UserQuery, alias: str) -> Select | None:
    manager = get_user_model()._default_manager
    # A site's own manager may choose other rows on each request (by tenant, say), so it is asked every time.
    if has_own_queryset(manager) or type(manager.all()) is not QuerySet:
        return None
    return Select(query.queryset(_PLACEHOLDER, alias))


@receiver(setting_changed)
def _forget(**kwargs: Any) -> None:
    _statement.cache_clear()
    _permission_columns.cache_clear()


@cache
def _permission_columns(alias: str) -> dict[str, Subquery]:
    """Return annotations for a user's own and group permissions, or none if a backend might disagree."""
    joiner = _JOINERS.get(connections[alias].vendor)
    if joiner is None or router.db_for_write(Permission) != alias or not _has_standard_permissions():
        return {}
    options: Any = get_user_model()._meta
    direct = options.get_field("user_permissions").related_query_name()
    grouped = f"group__{options.get_field('groups').related_query_name()}"
    # The constants are in the SQL, since each parameter costs time on every request.
    template = f"{joiner}(%(expressions)s, '{_SEPARATOR}')"
    parts = "content_type__app_label", "codename"
    joined = Func(*parts, template=template, arg_joiner=" || '.' || ", output_field=TextField())
    return {
        label: Subquery(Permission.objects.filter(**{path: OuterRef("pk")}).order_by().values_list(joined))
        for label, path in (("handrail_direct", direct), ("handrail_grouped", grouped))
    }


def _cache_permissions(user: Any, direct: str | None, grouped: str | None) -> None:
    # For a superuser the backend's sets hold every permission that there is.
    if not user.is_superuser:
        user._user_perm_cache = set(direct.split(_SEPARATOR)) if direct else set()
        user._group_perm_cache = set(grouped.split(_SEPARATOR)) if grouped else set()


def _has_standard_permissions() -> bool:
    model = get_user_model()
    if not issubclass(model, PermissionsMixin):
        return False
    for name, related in (("groups", Group), ("user_permissions", Permission)):
        field = getattr(getattr(model, name, None), "field", None)
        if field is None or field.related_model is not related or field.remote_field.hidden:
            return False
    # Any other code about permissions may keep something else under the same two names.
    own = [base for base in model.__mro__ if base is not PermissionsMixin]
    methods = [name for base in own for name, member in vars(base).items() if isfunction(member)]
    backends = {base for backend in get_backends() for base in type(backend).__mro__} - {ModelBackend, BaseBackend}
    return not any("perm" in name for name in chain(methods, *map(vars, backends)))
