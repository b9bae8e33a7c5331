"""The rows of an inline as a type of their own, so that filters, columns and totals can follow a relation to them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from django.contrib.admin.options import InlineModelAdmin
from django.db.models import ForeignKey, ForeignObjectRel, Model, QuerySet
from django.forms import BaseInlineFormSet

from handrail.entities.fields.rows import id_of
from handrail.entities.policies.access import Access
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.admin_requests import AdminRequest
from handrail.entities.policies.base import Policy, Verb
from handrail.entities.policies.exposures import Exposure
from handrail.entities.policies.field_access import FieldAccess, overrides_init
from handrail.entities.policies.inline_access import InlineAccess
from handrail.entities.policies.overrides import is_made_by_site, overrides
from handrail.entities.policies.pages import Page
from handrail.tools import AccessError, Context, ToolError

_INLINE_CHOOSERS = (
    *("get_inlines", "get_inline_instances", "get_formsets_with_inlines", "get_formset_kwargs"),
    *("get_inline_formsets", "_create_formsets"),
)
"""The methods of a ``ModelAdmin`` that can give one row's page other inlines than another's."""
_INLINE_HOOKS = (
    *("get_formset", "get_fields", "get_fieldsets", "get_exclude", "get_readonly_fields"),
    *("has_view_permission", "has_view_or_change_permission"),
)
"""The methods of an inline that can do the same to its rows and fields."""
_FORMSET_HOOKS = ("__init__", "get_queryset", "add_fields", "get_form_kwargs", "_construct_form", "initial_form_count")
"""The methods of a formset that can."""


def inline_rows_of(parent: Access) -> "dict[ForeignObjectRel, InlineRows]":
    """Return the rows of each inline that the user sees on a type's pages, by the relation that leads to them."""

    def find() -> dict[ForeignObjectRel, InlineRows]:
        found = _inlines_on(parent, parent.sample)
        return {key.remote_field: InlineRows(parent, key, inlines) for key, inlines in found.items()}

    return parent.ctx.work.once((parent, inline_rows_of), find) if _may_have_inlines(parent) else {}


def _may_have_inlines(parent: Access) -> bool:
    if not isinstance(policy := parent.policy, AdminPolicy):
        return overrides(policy, "inlines", base=Policy)
    is_stock = not overrides(policy, "inlines", base=AdminPolicy) and not overrides(policy.admin, *_INLINE_CHOOSERS)
    return not is_stock or bool(policy.admin.inlines) or parent.pages.may_refuse(parent.sample)


def _inlines_on(parent: Access, row: Model | None) -> "dict[ForeignKey[Any, Any], list[InlineAccess]]":
    """Return the inlines that show rows on one page, by their foreign key. A page that refuses the user has none."""
    found = defaultdict(list)
    try:
        inlines = parent.inlines(row, parent.fields(row).page)
    except (AccessError, ToolError):
        return {}
    for inline in inlines.values():
        key = getattr(inline.formset, "fk", None) if inline.visible else None
        if key is not None and key.model is inline.model and _may_view(parent, inline, row):
            found[key].append(inline)
    return found


def _may_view(parent: Access, inline: InlineAccess, row: Model | None) -> bool:
    """Return whether an inline shows stored rows. Someone who may only add to it is shown none."""
    if inline.inline.admin is None or not isinstance(parent.policy, AdminPolicy):
        return True
    request = parent.policy.request(parent.ctx, "add" if row is None else "change", row)
    return bool(inline.inline.admin.has_view_or_change_permission(request, row))


class InlineRows(Access):
    """What one user may read of an inline's model: the rows and fields on the pages of the parents that they see.

    Where the site's code could show each page something else, each parent's page is opened to find out.
    """

    def __init__(self, parent: Access, key: "ForeignKey[Any, Any]", sampled: Sequence[InlineAccess]) -> None:
        self.parent, self.key, self._sampled = parent, key, sampled
        self._pages: dict[Any, Sequence[InlineAccess]] = {}
        policy = _InlinePolicy(self)
        exposure = Exposure(model=key.model, write=False, delete=False, approval=False, fields=None, policy=policy)
        super().__init__(parent.ctx, exposure)

    @cached_property
    def common_rows(self) -> QuerySet[Any] | None:
        """The rows from which every parent's page takes its own, if all pages are known to show the same fields."""
        parent, policy, inline = self.parent, self.parent.policy, self._sampled[0]
        options, formset = inline.inline.admin, inline.formset
        if len(self._sampled) > 1 or options is None or not isinstance(policy, AdminPolicy):
            return None
        if not parent.views_all or parent.opens_each_page or overrides(policy, "inlines", base=AdminPolicy):
            return None
        if overrides(policy.admin, *_INLINE_CHOOSERS) or overrides(options, *_INLINE_HOOKS, base=InlineModelAdmin):
            return None
        if any(getattr(type(formset), name) is not getattr(BaseInlineFormSet, name) for name in _FORMSET_HOOKS):
            return None
        if is_made_by_site(options.form) or overrides_init(formset.empty_form):
            return None
        # These two are not given the parent, but can find it in the page's address.
        request = AdminRequest(self.ctx, policy.admin, "add" if parent.sample is None else "change", parent.sample)
        options.get_formset(request, parent.sample)
        rows: QuerySet[Any] = options.get_queryset(request)
        is_open = options.has_view_permission(request)
        return rows if is_open and not request.has_told_its_page else None

    @cached_property
    def views_all(self) -> bool:
        return self.common_rows is not None

    @cached_property
    def is_uniform(self) -> bool:
        return self.views_all

    @property
    def opens_each_page(self) -> bool:
        return not self.views_all

    def showing(self, row: Model) -> InlineAccess | None:
        """Return the inline that has this row, on the page of its parent."""
        if (owner := getattr(row, self.key.attname)) not in self._pages:
            found = self.parent.rows().filter(**{self.key.target_field.attname: owner}).order_by()[:1]
            shown = [self.parent.policy.load(self.ctx, each) for each in found if self.parent.can("view", each)]
            self._pages[owner] = _inlines_on(self.parent, shown[0]).get(self.key, ()) if shown else ()
        return next((inline for inline in self._pages[owner] if id_of(row, row.pk) in inline.forms), None)

    def fields(self, row: Model | None, *, with_members: bool = True) -> FieldAccess:
        if row is None or self.is_uniform:
            return self._any_row
        if (inline := self.showing(row)) is None:
            return self.closed_fields
        return inline.row(id_of(row, row.pk)).also_reading({self.key.name: self.key})

    @cached_property
    def _any_row(self) -> FieldAccess:
        return self._sampled[0].any_row.also_reading({self.key.name: self.key})

    def fields_like(self, row: Model | None) -> FieldAccess:
        if self.is_uniform or self.sample is None:
            return self._any_row
        # No blank form stands for every page, so any limit on a relation's choices counts as each row's own.
        return self.closed_fields if row is None else self._opened_fields(row)

    def ready_for_forms(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        return rows

    def inlines(self, row: Model | None, page: Page) -> dict[str, InlineAccess]:
        return {}


class _InlinePolicy(Policy):
    """Answers for ``InlineRows`` where an ``Access`` asks its policy."""

    def __init__(self, access: InlineRows) -> None:
        self.access, self.model = access, access.key.model

    def rows(self, ctx: Context) -> QuerySet[Any]:
        key, owners = self.access.key, self.access.parent.rows()
        rows = QuerySet[Any](self.model) if self.access.common_rows is None else self.access.common_rows
        targets = owners.order_by().values(key.target_field.attname)
        return rows.using(owners.db).filter(**{f"{key.attname}__in": targets})

    def allows(self, ctx: Context, verb: Verb, row: Any) -> bool:
        return verb == "view" and (row is None or self.access.views_all or self.access.showing(row) is not None)

    def fields(self, ctx: Context, row: Any) -> Sequence[str]:
        return list(self.access.fields(row).readable)

    def related_rows(self, ctx: Context, model: type[Model], widget: Any) -> QuerySet[Any] | None:
        is_parent = model is self.access.key.related_model
        return None if is_parent else self.access.parent.policy.related_rows(ctx, model, widget)
