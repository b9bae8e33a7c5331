"""Reading ahead what Django's ``ModelBackend`` would ask for.

``user.has_perm`` still decides, through every backend. It only finds the backend's two sets already on the user.
"""

from functools import cache
from inspect import isfunction
from itertools import chain
from typing import Any

from django.contrib.auth import get_backends, get_user_model
from django.contrib.auth.backends import BaseBackend, ModelBackend
from django.contrib.auth.models import Group, Permission, PermissionsMixin
from django.db import connections, router
from django.db.models import Func, OuterRef, Subquery, TextField, Value
from django.db.models.functions import Concat

# MySQL is absent because its GROUP_CONCAT cuts long results short in silence.
_JOINERS = {"sqlite": "GROUP_CONCAT", "postgresql": "STRING_AGG"}
_SEPARATOR = "\x1f"


@cache
def columns(alias: str) -> dict[str, Subquery]:
    """Annotations for a user's own and group permissions, or none where they might differ from the backends' own."""
    joiner = _JOINERS.get(connections[alias].vendor)
    if joiner is None or router.db_for_write(Permission) != alias or not _is_standard():
        return {}
    options: Any = get_user_model()._meta
    direct = options.get_field("user_permissions").related_query_name()
    grouped = f"group__{options.get_field('groups').related_query_name()}"
    name = Concat("content_type__app_label", Value("."), "codename", output_field=TextField())
    joined = Func(name, Value(_SEPARATOR), function=joiner, output_field=TextField())
    return {
        label: Subquery(Permission.objects.filter(**{path: OuterRef("pk")}).order_by().values_list(joined))
        for label, path in (("handrail_direct", direct), ("handrail_grouped", grouped))
    }


def remember(user: Any, direct: str | None, grouped: str | None) -> None:
    # For a superuser the backend's sets hold every permission that there is.
    if not user.is_superuser:
        user._user_perm_cache = set(direct.split(_SEPARATOR)) if direct else set()
        user._group_perm_cache = set(grouped.split(_SEPARATOR)) if grouped else set()


def _is_standard() -> bool:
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
