"""Which rows of another model a user is shown through a relation."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from django.db.models import Model, Q, QuerySet

from handrail.db.querysets import may_exclude_rows, sql_of
from handrail.entities.fields.form_data import offered_rows, widget_of
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.exposures import exposure_of
from handrail.entities.policies.faults import unless_broken
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_rows import InlineRows
from handrail.entities.policies.overrides import has_stock_manager
from handrail.entities.policies.routing import routed

LEFT_OUT = "Some related rows are hidden here because the site's code for their type failed. It is in the site's log."


def accepted_rows(access: Access, fields: FieldAccess, name: str) -> QuerySet[Any]:
    """Return the rows that the form takes for a relation: all, unless it says otherwise."""
    if (rows := offered_rows(fields.form_field(name))) is not None:
        return routed(access.ctx, rows)
    return routed(access.ctx, fields.columns[name].related_model._default_manager.using(fields.database))


def shown_rows(access: Access, fields: FieldAccess, name: str, *, browsing: bool = False) -> QuerySet[Any]:
    """Return the accepted rows that the related model's policy or admin lists for this user."""
    field = fields.form_field(name)
    rows = accepted_rows(access, fields, name)
    if not browsing and _is_unguarded(access, rows.model):
        return rows

    def ask() -> QuerySet[Any]:
        _row_by_row(access, rows.model)
        return unhidden(access, rows, widget_of(field) if browsing and field else None)

    return unless_broken(access.ctx, rows.model, ask, rows.none(), LEFT_OUT)


def _is_unguarded(access: Access, model: type[Model]) -> bool:
    """Return whether no code of the site's could hide some of a related model's rows, so that none need be asked."""
    return access.ctx.work.once((access, _is_unguarded, model), partial(_has_no_guard, access, model))


def _has_no_guard(access: Access, model: type[Model]) -> bool:
    policy, exposure = access.policy, exposure_of(model)
    if not isinstance(policy, AdminPolicy) or policy._may_limit_related(model) or not has_stock_manager(model):
        return False
    other = None if exposure is None else exposure.policy
    return other is None or (isinstance(other, AdminPolicy) and other._lists_all_or_none())


def _deciding(access: Access, model: type[Model]) -> Access | None:
    """Return the access to related rows. An inline's parent may be a proxy, with rows that its model's admin lacks."""
    if isinstance(access, InlineRows) and model is access.key.related_model:
        return access.parent
    return access_to(access.ctx, model)


def unhidden(access: Access, rows: QuerySet[Any], widget: Any = None) -> QuerySet[Any]:
    related = _deciding(access, rows.model)
    for limit in (access.policy.related_rows(access.ctx, rows.model, widget), related.rows() if related else None):
        if limit is not None and may_exclude_rows(limit.query):
            rows = rows.filter(pk__in=limit.using(rows.db).order_by().values("pk"))
    return rows


def varies_by_row(access: Access, fields: FieldAccess, name: str) -> bool:
    """Whether each row's form has its own choices, such as every parent but itself."""
    offered = offered_rows(field := fields.form_field(name))
    if field is None or (offered is not None and not may_exclude_rows(offered.query)):
        return False
    rows = accepted_rows(access, fields, name)
    if not may_exclude_rows(rows.query) or fields.form.instance._state.adding:
        return False
    blank = access.fields_like(None)
    return name not in blank.form.fields or statement_of(accepted_rows(access, blank, name)) != statement_of(rows)


def statement_of(rows: QuerySet[Any]) -> str:
    return sql_of(rows)[0]


def _row_by_row(access: Access, model: type[Model]) -> Access | None:
    """Return the related model's access, if it must be asked about each row."""
    related = None if _is_unguarded(access, model) else _deciding(access, model)
    # A user who may not open the related type at all still sees its labels in the admin's drop-down.
    return related if related and related.can("view") and not related.views_all else None


def viewable(access: Access, rows: Iterable[Model]) -> Iterator[Model]:
    """Yield the rows that their own policy lets the user view."""
    asked: dict[type[Model], Access | None] = {}
    for row in rows:
        if type(row) not in asked:
            asked[type(row)] = _row_by_row(access, type(row))
        other = asked[type(row)]
        if other is None or unless_broken(access.ctx, other.model, partial(other.can, "view", row), False, LEFT_OUT):
            yield row


def viewable_rows(access: Access, rows: QuerySet[Any], *needed: Q) -> QuerySet[Any]:
    """Return the ``viewable`` rows as a subquery. Only those that are ``needed`` are asked about."""
    if (other := _row_by_row(access, rows.model)) is None:
        return rows.order_by()
    keys = other.scan().keys(rows.filter(*needed).order_by())
    return QuerySet(rows.model, using=rows.db).filter(pk__in=keys).order_by()


def shows_every_row(access: Access, fields: FieldAccess, name: str) -> bool:
    rows = shown_rows(access, fields, name)
    return not may_exclude_rows(rows.query) and _row_by_row(access, rows.model) is None
