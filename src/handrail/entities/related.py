"""Which rows of another model a user is shown through a relation."""

from collections.abc import Iterable, Iterator
from typing import Any

from django import forms
from django.db.models import Model, QuerySet

from handrail.entities.access import Access, access_to
from handrail.entities.layouts import Layout, widget_of


def accepted_rows(access: Access, layout: Layout, name: str) -> QuerySet[Any]:
    """The rows that the form takes for a relation, or all of them where the form does not say."""
    field = layout.form.fields.get(name)
    if isinstance(field, forms.ModelChoiceField) and field.queryset is not None:
        return field.queryset.all()
    rows: QuerySet[Any] = layout.columns[name].related_model._default_manager.using(layout.form.instance._state.db)
    return rows


def shown_rows(access: Access, layout: Layout, name: str, *, browsing: bool = False) -> QuerySet[Any]:
    """The accepted rows, less those that the related model's own policy or admin hides from this user."""
    rows = accepted_rows(access, layout, name)
    field = layout.form.fields.get(name)
    related = access_to(access.ctx, rows.model)
    limits = [access.policy.related_rows(access.ctx, rows.model, widget_of(field) if browsing and field else None)]
    for limit in [*limits, related.policy.rows(access.ctx) if related else None]:
        if limit is not None and limit.query.has_filters():
            rows = rows.filter(pk__in=limit.using(rows.db).order_by().values("pk"))
    return rows


def viewable(access: Access, rows: Iterable[Model]) -> Iterator[Model]:
    """``rows``, less those that their own policy refuses one by one."""
    asked: dict[type[Model], Access | None] = {}
    for row in rows:
        if type(row) not in asked:
            related = access_to(access.ctx, row)
            # A user who may not open the related type at all still sees its labels in the admin's drop-down.
            asked[type(row)] = related if related and related.can("view") and not related.is_uniform else None
        if (related := asked[type(row)]) is None or related.can("view", row):
            yield row
