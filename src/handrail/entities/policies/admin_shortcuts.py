"""Telling when an admin's form class can be built once and kept. Building one costs as much as the save."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, TypeVar

from django.contrib.admin import ModelAdmin
from django.contrib.admin.options import InlineModelAdmin
from django.contrib.admin.utils import flatten_fieldsets
from django.db import models
from django.forms import BaseInlineFormSet, HiddenInput, PasswordInput

from handrail.entities.fields.code_owners import is_djangos
from handrail.entities.policies.overrides import has_stock_init, has_stock_manager, overrides

T = TypeVar("T")
KEPT_FORMS = 500
_forms: dict[Hashable, Any] = {}
_FORM_MAKERS = (
    *("get_fields", "get_fieldsets", "get_autocomplete_fields", "get_field_queryset", "_get_form_for_get_fields"),
    *("formfield_for_dbfield", "formfield_for_choice_field", "formfield_for_foreignkey", "formfield_for_manytomany"),
)
_FORM_OPTIONS = (
    *("fields", "raw_id_fields", "autocomplete_fields", "filter_horizontal", "filter_vertical", "radio_fields"),
)
_FIELD_CLASSES = ("form_class", "choices_form_class")


def may_mask_values(model_admin: "ModelAdmin[Any]") -> bool:
    """Whether a field's input may hide something that the page shows where the field is read-only."""
    if not builds_stock_form(model_admin) or model_admin.form.declared_fields:
        return True
    widgets = (options.get("widget") for options in model_admin.formfield_overrides.values())
    fields: Any = (*model_admin.opts.concrete_fields, *model_admin.opts.many_to_many)
    return any(field.is_relation and field.remote_field.limit_choices_to for field in fields) or any(
        issubclass(widget if isinstance(widget, type) else type(widget), PasswordInput | HiddenInput)
        for widget in widgets
    )


def builds_stock_form(model_admin: "ModelAdmin[Any]") -> bool:
    """Return whether the admin's form follows from its ``class_key`` alone.

    That holds where Django's own code builds all of it. Any of the site's may look at the user, a tenant or the clock.
    """
    return not overrides(model_admin, "get_form", *_FORM_MAKERS) and _has_stock_form(model_admin)


def formset_key(inline: Any, request: Any, row: models.Model | None) -> Hashable | None:
    """Return all that an inline's formset class follows from, if Django's own code builds it and finds its rows."""
    makers = ("__init__", "get_formset", "get_queryset", *_FORM_MAKERS)
    if overrides(inline, *makers, base=InlineModelAdmin) or inline.formset is not BaseInlineFormSet:
        return None
    if not _has_stock_form(inline) or not has_stock_manager(inline.model):
        return None
    numbers = inline.get_extra(request, row), inline.get_min_num(request, row), inline.get_max_num(request, row)
    can_delete = bool(inline.can_delete and inline.has_delete_permission(request, row))
    rights = bool(inline.has_add_permission(request, row)), can_delete
    origin: Any = (type(inline), inline.model, inline.parent_model, inline.fk_name)
    return origin, numbers, rights, class_key(inline, request, row)


def class_key(model_admin: Any, request: Any, row: models.Model | None) -> tuple[Hashable, ...]:
    """Return ``form_key``, followed by the options as the site's hooks have left them."""
    answers = form_key(model_admin, request, row)
    defaults = [
        (kind, name, _hashable(value))
        for kind, options in model_admin.formfield_overrides.items()
        for name, value in options.items()
    ]
    return (*answers, option_values(model_admin), *defaults)


def _hashable(value: Any) -> Hashable:
    """Return an object that equals only itself, such as a widget or a queryset, as it is, and any other as text."""
    kind: Any = type(value)
    return value if kind.__hash__ is object.__hash__ else repr(value)


def form_key(model_admin: Any, request: Any, row: models.Model | None) -> tuple[Hashable, ...]:
    """Return the answers from which Django's own code builds a row's form."""
    # A hook may assign to the option that another one returns. Asked too early, that gives the last user's answer.
    can_change = bool(model_admin.has_change_permission(request, row))
    model_admin.get_exclude(request, row)
    readonly = tuple(model_admin.get_readonly_fields(request, row))
    excluded = model_admin.get_exclude(request, row)
    # Only None lets the form's own exclusions apply.
    return row is None, readonly, None if excluded is None else tuple(excluded), can_change


def option_values(model_admin: Any) -> Hashable:
    """Return the options that shape an admin's form, as they are now. Some sites assign to them in a request."""
    options = repr([getattr(model_admin, name) for name in _FORM_OPTIONS])
    return model_admin.form, options, tuple(flatten_fieldsets(model_admin.fieldsets or ()))


def kept(
    key: Hashable, build: Callable[[], tuple[tuple[str, ...], T]], key_now: Callable[[], Hashable | None]
) -> tuple[tuple[str, ...], T]:
    """Return the names of a form's fields and its class, or its formset's. They are built once for each key."""
    if (found := _forms.get(key)) is None:
        found = build()
        form: Any = getattr(found[1], "form", found[1])
        # It has made the fields, and it holds this request, with its token and its body.
        form.Meta.formfield_callback = form._meta.formfield_callback = None
        store(_forms, key, found, key_now)
    return found


def store(among: dict[Hashable, T], key: Hashable, value: T, key_now: Callable[[], Hashable | None]) -> None:
    """Keep what has been built for a key, unless another request has altered the admin in the meantime."""
    if key_now() == key:
        if len(among) >= KEPT_FORMS:
            among.clear()
        among[key] = value


def _has_stock_form(model_admin: Any) -> bool:
    """Return whether the form and its fields are made without code of the site's, apart from the admin's methods."""
    if not _has_stock_fields(model_admin.model):
        return False
    # In the admin each request has a class of its own, so a form's __init__ is free to alter its base_fields.
    form: Any = model_admin.form
    if not has_stock_init(form):
        return False
    named = [options.get(key) for options in model_admin.formfield_overrides.values() for key in _FIELD_CLASSES]
    named += (getattr(getattr(form, "_meta", None), "field_classes", None) or {}).values()
    return all(_is_stock(maker) for maker in named if maker)


def _is_stock(maker: Any) -> bool:
    return isinstance(maker, type) and is_djangos(maker)


@cache
def _has_stock_fields(model: type[models.Model]) -> bool:
    """Return whether the model's form fields are the same in every request. A ``FilePathField`` lists a folder."""
    field: Any
    for field in (*model._meta.concrete_fields, *model._meta.private_fields, *model._meta.many_to_many):
        if not _is_stock(type(field)) or field.get_internal_type() == "FilePathField":
            return False
        if field.related_model and not has_stock_manager(field.related_model):
            return False
    return True
