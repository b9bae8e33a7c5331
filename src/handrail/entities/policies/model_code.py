"""Telling whether a model or its fields run code of the site's as a row is saved. At any doubt the answer is yes."""

from collections.abc import Collection
from typing import Any

from django.db.models import Manager, Model, signals

from handrail.db.querysets import has_own_queryset
from handrail.entities.fields.code_owners import is_djangos, is_handrails, module_of
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.policies.overrides import has_receivers, method_names, replaces_methods, while_same

BESIDE_A_SAVE = frozenset(
    {
        *("__str__", "__repr__", "check", "media", "get_queryset", "get_ordering", "get_urls"),
        *("changelist_view", "get_changelist", "get_changelist_instance", "get_paginator", "lookup_allowed"),
        *("get_list_display", "get_list_display_links", "get_list_filter", "get_list_select_related"),
        *("get_search_fields", "get_search_results", "get_sortable_by", "get_actions", "response_action"),
        *("delete", "delete_model", "delete_queryset", "history_view", "has_module_permission", "get_model_perms"),
    }
)
"""The methods of a model or an admin that have no part in saving a row."""
_MODEL_WRITES = frozenset({"save", "save_base", "asave"})
_STOCK_DEFAULTS = ("builtins", "datetime", "uuid", "django.utils.timezone")


def model_runs_site_code(model: type[Model]) -> bool:
    """Return whether code of the site's runs as a row of this model is built, validated or saved, with its links."""
    return row_runs_site_code(model) or any(map(has_link_receivers, model._meta.many_to_many))


def row_runs_site_code(model: type[Model], but: Collection[str] = ()) -> bool:
    """Return the same, apart from the receivers of ``m2m_changed`` and the methods in ``but``."""
    is_heard = has_receivers(model, signals.pre_save, signals.post_save)
    return is_heard or model_checks_run_site_code(model, but)


def model_checks_run_site_code(model: type[Model], but: Collection[str] = _MODEL_WRITES) -> bool:
    """Return whether code of the site's runs as a row is built or validated."""
    options: Any = model._meta
    return (
        replaces_methods(model, Model, {*BESIDE_A_SAVE, *but})
        or type(model._base_manager) is not Manager
        or has_receivers(model, signals.pre_init, signals.post_init)
        or _fields_run_site_code(model)
        or not all(map(is_djangos, (*options.private_fields, *options.constraints)))
        or not all(is_handrails(adapter_of(field)) and is_djangos(field) for field in model_fields(model).values())
    )


def has_link_receivers(field: Any) -> bool:
    """Return whether the site hears of changes to a many-to-many field."""
    return has_receivers(getattr(field.remote_field, "through", None), signals.m2m_changed)


def _fields_run_site_code(model: type[Model]) -> bool:
    fields: Any = (*model._meta.concrete_fields, *model._meta.many_to_many)
    attributes = [part for field in fields for part in (field.validators, vars(field))]
    is_own = while_same((model, "fields"), attributes, lambda: any(map(_field_runs_site_code, fields)))
    return is_own or any(_relation_runs_site_code(field) for field in fields if field.is_relation)


def _relation_runs_site_code(field: Any) -> bool:
    managers = field.related_model._base_manager, field.related_model._default_manager
    return callable(field.remote_field.limit_choices_to) or any(map(has_own_queryset, managers))


def _field_runs_site_code(field: Any) -> bool:
    kind: type = type(field)
    if not is_djangos(field) or not method_names(kind).isdisjoint(vars(field)):
        return True
    if callable(field.default) and field.has_default() and module_of(field.default) not in _STOCK_DEFAULTS:
        return True
    parts = [*field.validators, *filter(None, (getattr(field, name, None) for name in ("encoder", "decoder")))]
    return (
        not isinstance(field.choices, list | None)
        or not all(map(is_djangos, parts))
        or any(callable(getattr(part, "limit_value", None)) for part in parts)
    )
