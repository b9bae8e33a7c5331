"""Which pages, images, documents and snippets a user may choose for a block, or for a link in rich text."""

from importlib import import_module
from typing import Any

from django.apps import apps
from django.db.models import Model, QuerySet
from wagtail import hooks, permissions

from handrail import Context, InputError, entities
from handrail.contrib.wagtail.fields import BasePage

_IN_COLLECTIONS = {
    "image": ("wagtail.images", "get_image_model"),
    "document": ("wagtail.documents", "get_document_model"),
}


def chosen_model(kind: str) -> Any:
    """Return the site's model for a ``"page"``, an ``"image"`` or a ``"document"``, if it has one."""
    if kind == "page":
        return BasePage
    app, function = _IN_COLLECTIONS[kind]
    return getattr(import_module(app), function)() if apps.is_installed(app) else None


def _kind_of(model: type[Model]) -> str | None:
    return next((kind for kind in ("page", *_IN_COLLECTIONS) if issubclass(model, chosen_model(kind) or ())), None)


def choosable(ctx: Context, rows: QuerySet[Any]) -> QuerySet[Any]:
    """Return those of the rows that Wagtail's chooser offers this user."""
    if (kind := _kind_of(rows.model)) is None:
        return rows
    model = chosen_model(kind)
    if kind == "page":
        offered = model.objects.all()
    else:
        registry = getattr(permissions, "policy_registry", None)  # Wagtail 8 has it.
        app = _IN_COLLECTIONS[kind][0]
        policy = registry.get_by_type(model) if registry else import_module(f"{app}.permissions").permission_policy
        offered = policy.instances_user_has_any_permission_for(ctx.user, ["choose"])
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
