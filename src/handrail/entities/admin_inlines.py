"""A ``ModelAdmin``'s inlines."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from django.contrib.admin import ModelAdmin
from django.contrib.admin.options import InlineModelAdmin
from django.contrib.admin.utils import flatten_fieldsets
from django.db.models import Model

from handrail.entities.admin_requests import AdminRequest
from handrail.entities.policies import Formset, Inline, Submission


def inlines_of(model_admin: "ModelAdmin[Any]", request: AdminRequest, row: Model | None) -> Iterator[Inline]:
    seen: Counter[str] = Counter()
    for formset_class, inline in model_admin.get_formsets_with_inlines(request, row):
        prefix = formset_class.get_default_prefix()
        seen[prefix] += 1
        name = prefix if prefix and seen[prefix] == 1 else f"{prefix}-{seen[prefix]}"
        yield Inline(
            name=name,
            fields=flatten_fieldsets(inline.get_fieldsets(request, row)),
            readonly=inline.get_readonly_fields(request, row),
            formset=partial(_formset, model_admin, request, inline, formset_class, name),
            can_add=all(inline.has_add_permission(each, row) for each in request.both_ways),
            can_change=all(inline.has_change_permission(each, row) for each in request.both_ways),
            can_delete=formset_class.can_delete and inline.has_delete_permission(request.both_ways[-1], row),
            prepopulated=inline.get_prepopulated_fields(request, row),
        )


def _formset(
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
