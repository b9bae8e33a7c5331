"""Telling whether any code of the site's, or of a package's, runs in a save. At any doubt the answer is yes.

``__str__``, ``get_queryset`` and database routers do not count: they decide nothing about the values of a save.
"""

from collections.abc import Callable, Collection, Hashable, Iterator
from functools import cache
from types import FunctionType
from typing import Any, TypeVar

from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.admin.options import InlineModelAdmin
from django.db.models import Manager, Model, signals
from django.forms import BaseInlineFormSet, ModelForm

from handrail.entities.fields.form_data import form_adapters
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.policies.access import Access
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.admin_shortcuts import overrides

T = TypeVar("T")
_BESIDE_A_SAVE = frozenset(
    {
        *("__str__", "__repr__", "check", "media", "get_queryset", "get_ordering", "get_urls"),
        *("changelist_view", "get_changelist", "get_changelist_instance", "get_paginator", "lookup_allowed"),
        *("get_list_display", "get_list_display_links", "get_list_filter", "get_list_select_related"),
        *("get_search_fields", "get_search_results", "get_sortable_by", "get_actions", "response_action"),
        *("delete", "delete_model", "delete_queryset", "history_view", "has_module_permission", "get_model_perms"),
    }
)
"""The methods of a model or an admin that have no part in saving a row."""
_GIVEN_NO_FORM = frozenset(
    {
        *("has_add_permission", "has_change_permission", "has_delete_permission", "has_view_permission"),
        *("has_view_or_change_permission", "get_fields", "get_fieldsets", "get_exclude", "get_readonly_fields"),
        *("get_prepopulated_fields", "get_autocomplete_fields", "get_changeform_initial_data", "get_extra"),
    }
)
"""The methods of an admin or an inline that run before validation, and see only the request and the row."""
_FIELD_MAKERS = frozenset(f"formfield_for_{kind}" for kind in ("dbfield", "choice_field", "foreignkey", "manytomany"))
_GIVEN_FORMSETS = (
    *("_changeform_view", "_create_formsets", "get_formsets_with_inlines", "get_formset_kwargs"),
    *("get_inline_instances", "save_related", "save_formset", "construct_change_message"),
)
_AROUND_CHECKS = frozenset(
    {
        *("change_view", "changeform_view", "add_view", "delete_view", "get_deleted_objects", "message_user"),
        *("save_model", "save_related", "save_formset", "construct_change_message"),
        *("log_addition", "log_change", "log_deletions", "response_delete"),
        *("response_add", "response_change", "response_post_save_add", "response_post_save_change"),
    }
)
"""The methods of an admin that have no part in validating a stored row. What a view does first, a glance tells."""
_MODEL_CHECKS = frozenset({"clean", "clean_fields", "full_clean", "validate_unique", "validate_constraints"})
_MODEL_WRITES = frozenset({"save", "save_base", "asave"})
_SAVE_SIGNALS = (signals.pre_init, signals.post_init, signals.pre_save, signals.post_save)
_STOCK_DEFAULTS = ("builtins", "datetime", "uuid", "django.utils.timezone")
_answers: dict[Hashable, tuple[list[Any], Any]] = {}
"""What has been found out about classes and fields, with copies of the attributes that it followed from."""


def save_runs_site_code(access: Access, row: Model | None) -> bool:
    """Return whether any code of the site's runs as a stored row is saved or, without ``row``, as one is added.

    The answer holds for every row of the type. It covers the policy, the admin and its views, the form, the inlines,
    the models and their fields, the admin's log, and signal receivers.
    """

    def find_out() -> bool:
        return _view_runs_site_code(access, row) or any(map(admin_runs_site_code, _admins_of(access)))

    return access.ctx.work.once((access, "runs site code", row is None), find_out)


def forms_reach_site_code(access: Access, row: Model | None) -> bool:
    """Return whether any code of the site's is given a save's forms, or its request once those are validated.

    This leaves out the models' code, and the form fields that the row's own admin makes.
    """

    def find_out() -> bool:
        if _view_runs_site_code(access, row):
            return True
        own, *inlines = _admins_of(access)
        return _has_own_code(own, _GIVEN_NO_FORM | _FIELD_MAKERS) or any(
            _has_own_code(inline, _GIVEN_NO_FORM) for inline in inlines
        )

    return access.ctx.work.once((access, "forms reach site code", row is None), find_out)


def formset_reaches_site_code(access: Access, inline: Any) -> bool:
    """Return whether any code of the site's is given the formset of an admin's inline, or checks a row of it."""

    def find_out() -> bool:
        if not _has_stock_policy(access) or not isinstance(inline, InlineModelAdmin):
            return True
        is_given = overrides(access.policy.admin, *_GIVEN_FORMSETS)  # type: ignore[attr-defined]
        return is_given or _has_own_code(inline, _GIVEN_NO_FORM) or _model_checks_run_site_code(inline.model)

    kind: Any = type(inline)
    return access.ctx.work.once((access, "formset reaches site code", kind), find_out)


def checks_run_site_code(access: Access) -> bool:
    """Return whether any code of the site's builds or validates the forms of a stored row, or chooses inline rows."""

    def find_out() -> bool:
        if not _has_stock_policy(access) or _guards_entry(access):
            return True
        own, *inlines = _admins_of(access)
        return (
            _has_own_code(own, _GIVEN_NO_FORM | _AROUND_CHECKS)
            or any(_has_own_code(each, _GIVEN_NO_FORM) for each in inlines)
            or any(overrides(each, "get_queryset", base=InlineModelAdmin) for each in inlines)
            or any(_model_checks_run_site_code(each.model) for each in (own, *inlines))
        )

    return access.ctx.work.once((access, "checks run site code"), find_out)


def answers_by_row(access: Access, row: Model) -> bool:
    """Return whether the site's code may give one stored row other forms or rights than the next."""

    def find_out() -> bool:
        own, *inlines = _admins_of(access)
        return (
            access.pages.may_refuse(row)
            or overrides(own, *_GIVEN_NO_FORM - {"get_extra"})
            or any(replaces_methods(each, InlineModelAdmin, _BESIDE_A_SAVE) for each in inlines)
        )

    return save_runs_site_code(access, row) and access.ctx.work.once((access, "answers by row"), find_out)


def has_hooks(access: Access, row: Model | None) -> bool:
    """Return whether any code of the site's runs in a save once its forms are valid. Such code may send mail."""

    def find_out() -> bool:
        return _view_runs_site_code(access, row) or any(map(_has_hooks, _admins_of(access)))

    return access.ctx.work.once((access, "has hooks", row is None), find_out)


def _has_hooks(options: Any) -> bool:
    is_inline, model = isinstance(options, InlineModelAdmin), options.model
    base = InlineModelAdmin if is_inline else ModelAdmin
    return (
        replaces_methods(options, base, _BESIDE_A_SAVE | _GIVEN_NO_FORM | _FIELD_MAKERS)
        or replaces_methods(options.form, ModelForm, {"__init__", "clean"})
        or (is_inline and replaces_methods(options.formset, BaseInlineFormSet, {"__init__", "clean"}))
        or row_runs_site_code(model, but=_MODEL_CHECKS)
        or any(map(has_link_receivers, model._meta.many_to_many))
    )


def _has_stock_policy(access: Access) -> bool:
    policy = access.policy
    is_own = not isinstance(policy, AdminPolicy) or replaces_methods(policy, AdminPolicy, {"rows", "label", "links"})
    return not is_own and all(map(_is_ours, form_adapters()))


def _view_runs_site_code(access: Access, row: Model | None) -> bool:
    """Return whether the policy, the admin site, the view or the admin's log has code of the site's."""
    if not _has_stock_policy(access):
        return True
    from django.contrib.admin.models import LogEntry  # A site without the admin cannot import it.

    return (
        access.pages.may_refuse(row)
        or _guards_entry(access)
        or replaces_methods(LogEntry.objects, type(LogEntry.objects))
        or has_receivers(LogEntry, *_SAVE_SIGNALS)
    )


def _guards_entry(access: Access) -> bool:
    """Return whether the admin site has a rule of its own for who may enter."""
    policy: Any = access.policy
    return overrides(policy.admin.admin_site, "has_permission", base=AdminSite)


def _admins_of(access: Access) -> list[Any]:
    """Return a type's ``ModelAdmin``, and then its inlines."""
    policy: Any = access.policy
    return access.ctx.work.once(
        (access, "admins"), lambda: [policy.admin, *(each(policy.model, policy.site) for each in policy.admin.inlines)]
    )


def admin_runs_site_code(options: Any) -> bool:
    """Return whether a ``ModelAdmin`` or an inline, its form or its model has code of its own for a save."""
    return _has_own_code(options) or model_runs_site_code(options.model)


def _has_own_code(options: Any, but: Collection[str] = ()) -> bool:
    is_inline = isinstance(options, InlineModelAdmin)
    widgets = [each.get("widget") for each in options.formfield_overrides.values()]
    makers = [each.get("form_class") for each in options.formfield_overrides.values()]
    return (
        replaces_methods(options, InlineModelAdmin if is_inline else ModelAdmin, {*_BESIDE_A_SAVE, *but})
        or options.form is not ModelForm
        or _is_patched(ModelForm)
        or (is_inline and options.formset is not BaseInlineFormSet)
        or not all(_is_djangos(each) for each in (*widgets, *makers) if each)
        or not all(each.keys() <= {"widget", "form_class"} for each in options.formfield_overrides.values())
    )


def model_runs_site_code(model: type[Model]) -> bool:
    """Return whether code of the site's runs as a row of this model is built, validated or saved, with its links."""
    return row_runs_site_code(model) or any(map(has_link_receivers, model._meta.many_to_many))


def row_runs_site_code(model: type[Model], but: Collection[str] = ()) -> bool:
    """Return the same, apart from the receivers of ``m2m_changed`` and the methods in ``but``."""
    is_heard = has_receivers(model, signals.pre_save, signals.post_save)
    return is_heard or _model_checks_run_site_code(model, but)


def _model_checks_run_site_code(model: type[Model], but: Collection[str] = _MODEL_WRITES) -> bool:
    """Return whether code of the site's runs as a row is built or validated."""
    options: Any = model._meta
    return (
        replaces_methods(model, Model, {*_BESIDE_A_SAVE, *but})
        or type(model._base_manager) is not Manager
        or has_receivers(model, signals.pre_init, signals.post_init)
        or _fields_run_site_code(model)
        or not all(map(_is_djangos, (*options.private_fields, *options.constraints)))
        or not all(_is_ours(adapter_of(field)) and _is_djangos(field) for field in model_fields(model).values())
    )


def has_link_receivers(field: Any) -> bool:
    """Return whether the site hears of changes to a many-to-many field."""
    return has_receivers(getattr(field.remote_field, "through", None), signals.m2m_changed)


def _fields_run_site_code(model: type[Model]) -> bool:
    fields: Any = (*model._meta.concrete_fields, *model._meta.many_to_many)
    attributes = [part for field in fields for part in (field.validators, vars(field))]
    is_own = _while_same((model, "fields"), attributes, lambda: any(map(_field_runs_site_code, fields)))
    return is_own or any(_relation_runs_site_code(field) for field in fields if field.is_relation)


def _relation_runs_site_code(field: Any) -> bool:
    managers = field.related_model._base_manager, field.related_model._default_manager
    return callable(field.remote_field.limit_choices_to) or any(
        type(each).get_queryset is not Manager.get_queryset for each in managers
    )


def _field_runs_site_code(field: Any) -> bool:
    kind: type = type(field)
    if not _is_djangos(field) or not _method_names(kind).isdisjoint(vars(field)):
        return True
    if callable(field.default) and field.has_default() and _module_of(field.default) not in _STOCK_DEFAULTS:
        return True
    parts = [*field.validators, *filter(None, (getattr(field, name, None) for name in ("encoder", "decoder")))]
    return (
        not isinstance(field.choices, list | None)
        or not all(map(_is_djangos, parts))
        or any(callable(getattr(part, "limit_value", None)) for part in parts)
    )


def has_receivers(sender: Any, *among: Any) -> bool:
    """Return whether a receiver that is not Handrail's hears one of these signals from this sender."""
    # ``has_listeners`` is always true, since Handrail listens itself. Django has no public way to list the receivers.
    return not all(_is_ours(each) for signal in among for group in signal._live_receivers(sender) for each in group)


def replaces_methods(subject: Any, base: type, but: Collection[str] = ()) -> bool:
    """Return whether a class or an instance has its own version of any method of ``base``, or ``base`` is patched."""
    kind = subject if isinstance(subject, type) else type(subject)
    holders = [subject, *(each for each in kind.__mro__ if each not in base.__mro__)]
    names = _method_names(base).difference(but)
    return not all(names.isdisjoint(vars(each)) for each in holders if each is not base) or _is_patched(base, but)


@cache
def _method_names(kind: type) -> frozenset[str]:
    """Return the names under which an attribute of a subclass or of an instance would hide a method of this class."""
    members = {name: value for each in reversed(kind.__mro__) for name, value in vars(each).items()}
    names = (name for name, value in members.items() if isinstance(value, FunctionType | classmethod))
    return frozenset({*names, "__setattr__", "__getattribute__"})


def _is_patched(base: type, but: Collection[str] = ()) -> bool:
    """Return whether any method of a class has been replaced."""

    def find_out() -> set[str]:
        # functools.wraps copies __module__ to a patch, but not its globals.
        homes = ((name, method.__globals__["__name__"]) for name, method in _methods(base))
        names = {name for name, home in homes if not home.startswith(("django.", "handrail."))}
        return names - {"__class_getitem__"}  # django-stubs-ext adds this one, for type annotations.

    return not _while_same(base, [vars(each) for each in base.__mro__[:-1]], find_out).issubset(but)


def _while_same(key: Hashable, attributes: list[Any], find_out: Callable[[], T]) -> T:
    """Return an answer that follows from these dictionaries and lists alone. It is kept until one of them changes."""
    if (known := _answers.get(key)) is None or known[0] != attributes:
        known = _answers[key] = [each.copy() for each in attributes], find_out()
    answer: T = known[1]
    return answer


def _methods(kind: type) -> Iterator[tuple[str, FunctionType]]:
    for each in kind.__mro__:
        for name, value in vars(each).items():
            if isinstance(method := value.__func__ if isinstance(value, classmethod) else value, FunctionType):
                yield name, method


def _module_of(code: Any) -> str:
    """Return the module of a function, of a class, or of an instance's class. ``date.today`` names none itself."""
    return str(getattr(code, "__module__", None) or getattr(code, "__self__", type(code)).__module__)


def _is_djangos(code: Any) -> bool:
    return _module_of(code).startswith("django.")


def _is_ours(code: Any) -> bool:
    return _module_of(code).startswith("handrail.")
