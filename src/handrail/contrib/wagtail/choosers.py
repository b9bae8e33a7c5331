"""Which pages, images, documents and snippets a user may choose for a block, or for a link in rich text."""

from typing import Any

from django.db.models import Model, QuerySet
from wagtail import hooks

from handrail import Context, InputError, entities
from handrail.contrib.wagtail.fields import BasePage
from handrail.contrib.wagtail.permissions import KINDS, model_of, permission_policy


def _kind_of(model: type[Model]) -> str | None:
    return next((kind for kind in KINDS if issubclass(model, model_of(kind) or ())), None)


def choosable(ctx: Context, rows: QuerySet[Any]) -> QuerySet[Any]:
    """Return those of the rows that Wagtail's chooser offers this user."""
    if (kind := _kind_of(rows.model)) is None:
        return rows
    if kind == "page":
        offered = BasePage.objects.all()
    else:
        offered = permission_policy(kind).instances_user_has_any_permission_for(ctx.user, ["choose"])
    for hook in hooks.get_hooks(f"construct_{kind}_chooser_queryset"):
        offered = hook(offered, ctx.site_request)
    return rows.filter(pk__in=offered.order_by().values("pk"))


def chosen_key(ctx: Context, rows: QuerySet[Any], sent: Any) -> Any:
    """Return the key of the row that a reference, a handle or an id names. A missing row reads as a refused one."""
    model = BasePage if _kind_of(rows.model) == "page" else rows.model
    key = entities.related_key(ctx, model, sent)
    if key is None or not choosable(ctx, rows).filter(pk=key).exists():
        raise InputError(
            f"This is no {rows.model._meta.verbose_name} that you may choose here. entity_list finds the rows of "
            f"{rows.model._meta.label_lower}."
        )
    return key
