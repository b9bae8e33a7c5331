"""Telling whether any code of the site's, or of a package's, runs in a save. At any doubt the answer is yes.

``__str__`` and database routers do not count: they decide nothing about the values of a save. ``get_queryset`` counts
only if it tells a POST from a GET, or gives rows of another class, which has its own methods and receivers.
"""

from collections.abc import Collection
from typing import Any

from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.admin.options import InlineModelAdmin
from django.db.models import Model, signals
from django.forms import BaseInlineFormSet, ModelForm

from handrail.db.querysets import gives_only
from handrail.entities.fields.code_owners import is_djangos, is_handrails
from handrail.entities.fields.form_data import form_adapters
from handrail.entities.policies.access import Access
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.model_code import (
    BESIDE_A_SAVE,
    has_link_receivers,
    model_checks_run_site_code,
    model_runs_site_code,
    row_runs_site_code,
)
from handrail.entities.policies.overrides import has_receivers, is_patched, overrides, replaces_methods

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
_SAVE_SIGNALS = (signals.pre_init, signals.post_init, signals.pre_save, signals.post_save)


def save_runs_site_code(access: Access, row: Model | None) -> bool:
    """Return whether any code of the site's runs as a stored row is saved or, without ``row``, as one is added.

    The answer holds for every row of the type. It covers the policy, the admin and its views, the form, the inlines,
    the models and their fields, the admin's log, and signal receivers.
    """

    def find_out() -> bool:
        return (
            _view_runs_site_code(access, row)
            or any(map(admin_runs_site_code, _admins_of(access)))
            or _posts_other_rows(access, row)
        )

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
        return is_given or _has_own_code(inline, _GIVEN_NO_FORM) or model_checks_run_site_code(inline.model)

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
            or any(model_checks_run_site_code(each.model) for each in (own, *inlines))
        )

    return access.ctx.work.once((access, "checks run site code"), find_out)


def answers_by_row(access: Access, row: Model) -> bool:
    """Return whether the site's code may give one stored row other forms or rights than the next."""

    def find_out() -> bool:
        own, *inlines = _admins_of(access)
        return (
            access.pages.may_refuse(row)
            or _posts_other_rows(access, row)
            or overrides(own, *_GIVEN_NO_FORM - {"get_extra"})
            or any(replaces_methods(each, InlineModelAdmin, BESIDE_A_SAVE) for each in inlines)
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
        replaces_methods(options, base, BESIDE_A_SAVE | _GIVEN_NO_FORM | _FIELD_MAKERS)
        or replaces_methods(options.form, ModelForm, {"__init__", "clean"})
        or (is_inline and replaces_methods(options.formset, BaseInlineFormSet, {"__init__", "clean"}))
        or row_runs_site_code(model, but=_MODEL_CHECKS)
        or any(map(has_link_receivers, model._meta.many_to_many))
    )


def _has_stock_policy(access: Access) -> bool:
    policy = access.policy
    is_own = not isinstance(policy, AdminPolicy) or replaces_methods(policy, AdminPolicy, {"rows", "label", "links"})
    return not is_own and all(map(is_handrails, form_adapters())) and _gives_own_rows(access)


def _gives_own_rows(access: Access) -> bool:
    return access.ctx.work.once((access, "gives own rows"), lambda: gives_only(access.rows(), access.model))


def _posts_other_rows(access: Access, row: Model | None) -> bool:
    policy: Any = access.policy
    return row is not None and policy._asked_for_rows(access.ctx, row).has_told_its_method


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
        replaces_methods(options, InlineModelAdmin if is_inline else ModelAdmin, {*BESIDE_A_SAVE, *but})
        or options.form is not ModelForm
        or is_patched(ModelForm)
        or (is_inline and options.formset is not BaseInlineFormSet)
        or not all(is_djangos(each) for each in (*widgets, *makers) if each)
        or not all(each.keys() <= {"widget", "form_class"} for each in options.formfield_overrides.values())
    )
