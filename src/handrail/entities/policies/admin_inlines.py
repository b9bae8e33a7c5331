"""A ``ModelAdmin``'s inlines, as a policy gives them."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from django.contrib.admin import ModelAdmin
from django.contrib.admin.options import InlineModelAdmin
from django.contrib.admin.utils import flatten_fieldsets
from django.db.models import Model

from handrail.entities.fields.form_data import Submission
from handrail.entities.policies.admin_requests import AdminRequest
from handrail.entities.policies.base import Formset, Inline


def inlines_of(model_admin: "ModelAdmin[Any]", request: AdminRequest, row: Model | None) -> Iterator[Inline]:
    seen: Counter[str] = Counter()
    for formset_class, inline in model_admin.get_formsets_with_inlines(request, row):
        prefix = formset_class.get_default_prefix()
        seen[prefix] += 1
        name = prefix if prefix and seen[prefix] == 1 else f"{prefix}-{seen[prefix]}"
        formset = partial(build_formset, model_admin, request, inline, formset_class, name)
        yield inline_of(request, row, inline, formset_class, name=name, formset=formset)


def inline_of(request: AdminRequest, row: Model | None, inline: Any, formset_class: Any, **own: Any) -> Inline:
    """Return what an inline's admin says about one row's children. ``own`` are the other arguments of ``Inline``."""
    return Inline(
        fields=flatten_fieldsets(inline.get_fieldsets(request, row)),
        readonly=inline.get_readonly_fields(request, row),
        can_add=all(inline.has_add_permission(each, row) for each in request.both_ways),
        can_change=all(inline.has_change_permission(each, row) for each in request.both_ways),
        can_delete=formset_class.can_delete and inline.has_delete_permission(request.both_ways[-1], row),
        prepopulated=inline.get_prepopulated_fields(request, row),
        admin=inline,
        **own,
    )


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
    formset: Formset = formset_class(**model_admin.get_formset_kwargs(request, parent, inline, name))
    return formset
