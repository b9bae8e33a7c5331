"""Taking a relation's label from the related row that came with its owner, which spares a query for each relation."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from django.db.models import ForeignKey, Model, OneToOneField, QuerySet

from handrail.db.querysets import has_own_queryset, is_whole_table
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.structures import RelationAdapter
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.exposures import Exposure
from handrail.entities.policies.overrides import has_stock_manager
from handrail.entities.policies.routing import routed
from handrail.tools import Context

F = TypeVar("F", bound=Callable[..., Any])
MOST_JOINS = 6
_KEYS = (ForeignKey, OneToOneField)
_showing: set[Callable[..., Any]] = set()


def shows_relations(function: F) -> F:
    """Mark the function of a tool that shows every relation of the row that it is given."""
    _showing.add(function)
    return function


def joined(ctx: Context, exposure: Exposure, rows: QuerySet[Any]) -> QuerySet[Any] | None:
    """Return the rows with the related ones whose labels this call will probably show, if there are any.

    The result lacks a row whose foreign key leads nowhere.
    """
    policy = exposure.policy
    if ctx.tool is None or ctx.tool.function not in _showing or not isinstance(policy, AdminPolicy):
        return None
    # The site's own SQL may name a column that the join would make ambiguous.
    if not is_whole_table(rows) or rows.query.select_related is True:
        return None

    def is_useful(field: Field) -> bool:
        model = field.related_model
        is_exposed = exposure.fields is None or field.name in exposure.fields
        return is_exposed and not policy._may_limit_related(model) and routed(ctx, QuerySet(model)).db == rows.db

    names = [field.name for field in _required_relations(exposure.model) if is_useful(field)]
    return rows.select_related(*names[:MOST_JOINS]) if names else None


@cache
def _required_relations(model: type[Model]) -> list[Field]:
    """Return the foreign keys that every row has. An empty one costs no query, and so is not worth a join."""
    keys: list[Field] = [field for field in model._meta.concrete_fields if type(field) in _KEYS]
    keys = [key for key in keys if key.db_constraint and not (key.null or key.remote_field.parent_link)]
    # A join passes by the base manager, through which the site's own code would follow the key.
    return [
        key
        for key in keys
        if has_stock_manager(key.related_model) and not has_own_queryset(key.related_model._base_manager)
    ]


def loaded_with(owners: Sequence[Model], field: Field, among: QuerySet[Any]) -> list[Model] | None:
    """Return the rows that a foreign key leads to, if ``among`` would give just those that their owners have loaded."""
    if type(field) not in _KEYS or type(adapter_of(field)) is not RelationAdapter:
        return None
    found = {}
    for owner in owners:
        if (key := getattr(owner, field.attname)) is not None and key not in found:
            found[key] = row = field.get_cached_value(owner, None)
            if type(row) is not among.model or row._state.db != among.db or row.get_deferred_fields():
                return None
            if getattr(row, field.target_field.attname) != key:
                return None
    return list(found.values()) if is_whole_table(among) else None
