"""Searching with a ``ModelAdmin``'s own ``get_search_results``."""

import copy
import re
from collections.abc import Iterator, Sequence
from typing import Any

from django.apps import apps
from django.contrib.messages import get_messages
from django.db import connections
from django.db.models import Model, QuerySet

from handrail.entities.policies.access import Access
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.admin_lists import ListPage
from handrail.entities.policies.computed import plain_text
from handrail.entities.policies.exposures import exposure_of
from handrail.entities.policies.list_access import fields_on, is_withheld
from handrail.entities.policies.overrides import overrides
from handrail.entities.policies.related import statement_of
from handrail.tools import InputError


def found_by_admin(access: Access, page: ListPage | None, text: str, allowed: Sequence[str]) -> QuerySet[Any] | None:
    """Return the keys that the site's own search finds, or ``None`` if the ``allowed`` search fields must do instead.

    A search field that names no field is one that only the site's code understands, such as for a query language.
    """
    if page is None or not overrides(page.admin, "get_search_results"):
        return None
    declared = access.policy.search_fields(access.ctx)
    known = ("pk", *page.rows.query.annotations)
    starts = {name: str(name).lstrip("^=@").partition("__")[0] for name in declared}
    free = [name for name, start in starts.items() if start not in known and not fields_on(access.model, start)]
    if not (allowed or free):
        return None
    kept = [name for name in declared if name in allowed or name in free]
    found = _search(page, text, declared if len(kept) == len(declared) else kept)
    if _looks_in_withheld(page.rows, found, is_free=bool(free)):
        if not allowed:
            raise InputError(
                "This search looks in a field that no search may use. Leave that field out.", path="search"
            )
        return None
    if found.query.is_sliced:
        # MariaDB takes no limit inside a subquery.
        found = QuerySet[Model](found.model, using=found.db).filter(pk__in=list(found.values_list("pk", flat=True)))
    return found.order_by().values("pk")


def _search(page: ListPage, text: str, search_fields: Sequence[str]) -> QuerySet[Any]:
    """Call ``get_search_results``. An admin that cannot read the text says why, and answers with ``none()``."""
    model_admin = copy.copy(page.admin)
    model_admin.search_fields = search_fields  # type: ignore[misc,assignment]
    model_admin.get_search_fields = lambda request: search_fields  # type: ignore[method-assign,assignment,return-value]
    earlier = len([*get_messages(page.request)])
    found: QuerySet[Any] = model_admin.get_search_results(page.request, page.rows, text)[0].using(page.rows.db)
    if (said := [*get_messages(page.request)][earlier:]) and found.query.is_empty():
        reason = " ".join(" ".join(map(plain_text, said)).split())[:500]
        raise InputError(f"The admin does not take this search: {reason}", path="search")
    return found


def _looks_in_withheld(rows: QuerySet[Any], found: QuerySet[Any], *, is_free: bool) -> bool:
    """Return whether the search has added a withheld column, of any table, to the statement of ``rows``."""
    before, after = (statement_of(_keys(each)) for each in (rows, found))
    quote = connections[rows.db].ops.quote_name
    for model in apps.get_models():
        if (table := quote(model._meta.db_table)) in after:
            for column in map(quote, _withheld_columns(model, is_searched=model is rows.model, is_free=is_free)):
                if _uses(after, table, column) > _uses(before, table, column):
                    return True
    return False


def _keys(rows: QuerySet[Any]) -> QuerySet[Any]:
    return (rows if rows.query.is_sliced else rows.order_by()).values("pk")


def _withheld_columns(model: type[Model], *, is_searched: bool, is_free: bool) -> Iterator[str]:
    """A free search goes wherever the admin lets it, so it must keep out of a type whose policy shows less."""
    is_closed = False
    if is_free and (exposure := exposure_of(model)):
        methods = ("fields",) if is_searched else ("fields", "rows", "allows")
        policy = exposure.policy
        is_closed = not isinstance(policy, AdminPolicy) or overrides(policy, *methods, base=AdminPolicy)
    for field in model._meta.concrete_fields:
        if field.column and not field.primary_key and (is_closed or is_withheld((model, field.name))):
            yield field.column


def _uses(statement: str, table: str, column: str) -> int:
    """Count a column in a statement, under its table's name and under each alias, such as ``T3`` or ``U0``."""
    aliases = re.findall(rf"{re.escape(table)} ([\"`]?[A-Z]+\d+[\"`]?)", statement)
    return sum(statement.count(f"{name}.{column}") for name in {table, *aliases})
