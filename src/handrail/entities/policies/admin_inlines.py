"""A ``ModelAdmin``'s inlines, as a policy gives them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from django.contrib.admin import ModelAdmin
from django.contrib.admin.options import InlineModelAdmin
from django.contrib.admin.utils import flatten_fieldsets
from django.db.models import Model

from handrail.entities.fields.form_data import Submission
from handrail.entities.policies.admin_requests import AdminRequest, routed_options
from handrail.entities.policies.admin_shortcuts import formset_key, kept
from handrail.entities.policies.base import Formset, Inline
from handrail.entities.policies.overrides import overrides


def formsets_of(
    model_admin: "ModelAdmin[Any]", request: AdminRequest, row: Model | None = None
) -> Iterator[tuple[Any, Any, Sequence[str] | None]]:
    """Yield each inline's formset class, the inline, and the names of its fields if the class is a kept one."""
    if overrides(model_admin, "get_formsets_with_inlines", "get_inline_instances"):
        yield from ((made, inline, None) for made, inline in model_admin.get_formsets_with_inlines(request, row))
        return
    for inline in model_admin.get_inline_instances(request, row):
        key_now = partial(_kept_under, inline, request, row)
        if (key := key_now()) is None:
            yield inline.get_formset(request, row), inline, None
        else:
            fields, formset_class = kept(key, partial(_fields_and_formset, inline, request, row), key_now)
            yield formset_class, inline, fields


def _kept_under(inline: Any, request: AdminRequest, row: Model | None) -> Hashable | None:
    return (key := formset_key(inline, request, row)) and (inline.admin_site, key)


def _fields_and_formset(inline: Any, request: AdminRequest, row: Model | None) -> tuple[tuple[str, ...], Any]:
    return tuple(flatten_fieldsets(inline.get_fieldsets(request, row))), inline.get_formset(request, row)


def inline_keys(model_admin: "ModelAdmin[Any]", request: AdminRequest, row: Model) -> Hashable | None:
    """Return all that a row's inlines follow from, or ``None`` if the site's code has a part in building one."""
    inlines = model_admin.get_inline_instances(request, row)
    keys = [(formset_key(inline, request, row), inline.has_view_permission(request, row)) for inline in inlines]
    return None if any(key is None for key, _ in keys) else tuple(keys)


def inlines_of(model_admin: "ModelAdmin[Any]", request: AdminRequest, row: Model | None) -> Iterator[Inline]:
    seen: Counter[str] = Counter()
    for formset_class, inline, fields in formsets_of(model_admin, request, row):
        prefix = formset_class.get_default_prefix()
        seen[prefix] += 1
        name = prefix if prefix and seen[prefix] == 1 else f"{prefix}-{seen[prefix]}"
        formset = partial(build_formset, model_admin, request, inline, formset_class, name)
        yield inline_of(request, row, inline, formset_class, fields, name=name, formset=formset)


def inline_of(
    request: AdminRequest,
    row: Model | None,
    inline: Any,
    formset_class: Any,
    fields: Sequence[str] | None = None,
    **own: Any,
) -> Inline:
    """Return what an inline's admin says about one row's children. ``own`` are the other arguments of ``Inline``."""
    return Inline(
        fields=flatten_fieldsets(inline.get_fieldsets(request, row)) if fields is None else fields,
        readonly=inline.get_readonly_fields(request, row),
        can_add=all(inline.has_add_permission(each, row) for each in request.both_ways),
        can_change=all(inline.has_change_permission(each, row) for each in request.both_ways),
        can_delete=formset_class.can_delete and inline.has_delete_permission(request.both_ways[-1], row),
        prepopulated=inline.get_prepopulated_fields(request, row),
        admin=inline,
        **own,
    )


def with_formset(inline: Inline, made: Formset) -> Inline:
    """Return an inline whose first unbound formset is one that was made inside the admin's view."""
    unused = [made]

    def formset(parent: Model, submission: Submission | None) -> Formset:
        return unused.pop() if unused and submission is None else inline.formset(parent, submission)

    return replace(inline, formset=formset)


def build_formset(
    model_admin: "ModelAdmin[Any]",
    request: AdminRequest,
    inline: "InlineModelAdmin[Any, Any]",
    formset_class: Any,
    name: str,
    parent: Model,
    submission: Submission | None,
) -> Formset:
    request = request if submission is None else request.posting(submission)
    options = model_admin.get_formset_kwargs(request, parent, inline, name)
    formset: Formset = formset_class(**routed_options(request, options))
    return formset
