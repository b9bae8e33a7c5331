"""Telling when a ``ModelAdmin``'s form class can be built once and kept. Building one costs as much as the save."""

from collections.abc import Hashable
from functools import cache
from typing import Any

from django.contrib.admin import ModelAdmin
from django.contrib.admin.utils import flatten_fieldsets
from django.db import models
from django.forms import HiddenInput, ModelForm, PasswordInput

_FORM_MAKERS = (
    *("get_form", "get_fields", "get_fieldsets", "get_autocomplete_fields", "get_field_queryset"),
    "_get_form_for_get_fields",
    *("formfield_for_dbfield", "formfield_for_choice_field", "formfield_for_foreignkey", "formfield_for_manytomany"),
)
_FORM_OPTIONS = (
    *("fields", "raw_id_fields", "autocomplete_fields", "filter_horizontal", "filter_vertical", "radio_fields"),
)
_FIELD_CLASSES = ("form_class", "choices_form_class")


def overrides(instance: object, *names: str, base: type = ModelAdmin) -> bool:
    """Whether the site has replaced any of these methods of ``base``, in a subclass, the instance or ``base``."""
    for name in names:
        method, stock = getattr(instance, name), getattr(base, name)
        if getattr(method, "__func__", None) is not stock or method.__self__ is not instance:
            return True
        # functools.wraps copies __module__ to a patch, but not this.
        if getattr(stock, "__globals__", {}).get("__name__") not in (base.__module__, "django.utils.decorators"):
            return True
    return False


def is_made_by_site(form: Any) -> bool:
    """Whether the site's code builds this form class, or chooses the class of each instance."""
    return type(form) is not type(ModelForm) or form.__new__ is not object.__new__


def may_mask_values(model_admin: "ModelAdmin[Any]") -> bool:
    """Whether a field's input may hide something that the page shows where the field is read-only."""
    if form_options(model_admin) is None or model_admin.form.declared_fields:
        return True
    widgets = (options.get("widget") for options in model_admin.formfield_overrides.values())
    fields: Any = (*model_admin.opts.concrete_fields, *model_admin.opts.many_to_many)
    return any(field.is_relation and field.remote_field.limit_choices_to for field in fields) or any(
        issubclass(widget if isinstance(widget, type) else type(widget), PasswordInput | HiddenInput)
        for widget in widgets
    )


def form_options(model_admin: "ModelAdmin[Any]") -> Hashable | None:
    """The admin's options, if its form follows from them, the read-only and excluded fields and the permission alone.

    That holds where Django's own code builds all of it. Any of the site's may look at the user, a tenant or the clock.
    """
    model: Any = model_admin.model
    if overrides(model_admin, *_FORM_MAKERS) or not _has_stock_fields(model):
        return None
    # In the admin each request has a class of its own, so a form's __init__ is free to alter its base_fields.
    form: Any = model_admin.form
    if is_made_by_site(form) or form.__init__ is not ModelForm.__init__:
        return None
    named = [options.get(key) for options in model_admin.formfield_overrides.values() for key in _FIELD_CLASSES]
    named += (getattr(getattr(form, "_meta", None), "field_classes", None) or {}).values()
    if not all(_is_stock(maker) for maker in named if maker):
        return None
    # Some sites assign to these as they serve a request.
    options = repr([getattr(model_admin, name) for name in _FORM_OPTIONS])
    fieldsets = tuple(flatten_fieldsets(model_admin.fieldsets or ()))
    return (model_admin, model_admin.form, options, fieldsets, id(model_admin.formfield_overrides))


def _is_stock(maker: Any) -> bool:
    return isinstance(maker, type) and maker.__module__.startswith("django.")


@cache
def _has_stock_fields(model: type[models.Model]) -> bool:
    """Return whether the model's form fields are the same in every request. A ``FilePathField`` lists a folder."""
    field: Any
    for field in (*model._meta.concrete_fields, *model._meta.private_fields, *model._meta.many_to_many):
        if not _is_stock(type(field)) or field.get_internal_type() == "FilePathField":
            return False
        manager = field.related_model and field.related_model._default_manager
        if manager and (
            type(manager).get_queryset is not models.Manager.get_queryset
            or type(manager.get_queryset()).__init__ is not models.QuerySet.__init__
        ):
            return False
    return True
