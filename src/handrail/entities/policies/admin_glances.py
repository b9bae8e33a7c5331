"""A glance runs the site's own part of a change view and leaves out Django's, which costs ten times as much.

That tells what the page would show only if the site's code calls through and alters nothing on the way. Where it does
alter something, the glance gives no answer, and the caller opens the page.
"""

from collections.abc import Callable, Hashable
from typing import Any, NoReturn

from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.admin.utils import flatten_fieldsets
from django.db.models import Model, QuerySet
from django.template.response import TemplateResponse

from handrail.db.querysets import may_lack_rows_of
from handrail.entities.fields.form_data import widget_of
from handrail.entities.fields.registry import model_fields
from handrail.entities.policies.admin_requests import AdminRequest
from handrail.entities.policies.admin_shortcuts import form_key
from handrail.entities.policies.admin_views import Stop, Visit
from handrail.entities.policies.overrides import has_stock_init, overrides

_INNER_METHODS = ("_changeform_view", "render_change_form", "get_object", "_create_formsets", "get_inline_formsets")
INLINE_HOOKS = ("get_inline_instances", "get_formsets_with_inlines", "get_formset_kwargs")
_PAGE_PARTS = frozenset({"adminform", "inline_admin_formsets", "original", "show_save", "show_save_and_continue"})


def can_glance(model_admin: "ModelAdmin[Any]") -> bool:
    """Return whether Django's own code makes the page, from answers that can be asked for without it."""
    return has_stock_init(model_admin.form) and not overrides(model_admin, *_INNER_METHODS)


def is_glance_enough(model_admin: "ModelAdmin[Any]") -> bool:
    """Return whether a glance leaves so little to the site's code that no page at all has to be opened."""
    return not (
        model_admin.list_editable
        or overrides(model_admin, *INLINE_HOOKS)
        or overrides(model_admin.admin_site, "each_context", base=AdminSite)
    )


def finds_row(visit: Visit, row: Model, listed: QuerySet[Any] | None) -> bool:
    """Return whether Django's view would find a row and let the user see it. ``listed`` is the site's own queryset."""
    if listed is not None:
        rows = visit.admin.get_queryset(visit.request)
        if may_lack_rows_of(rows.query, listed.query) and not rows.filter(pk=row.pk).exists():
            return False
    is_asked = overrides(visit.original, "has_view_permission", "has_view_or_change_permission")
    return not is_asked or visit.admin.has_view_or_change_permission(visit.request, row)


def form_outline(model_admin: "ModelAdmin[Any]", request: Any, row: Model) -> Hashable | None:
    """Return what tells the visible fields of a row's form, where the site's code builds its class."""
    names = flatten_fieldsets(model_admin.get_fieldsets(request, row))
    form: Any = model_admin.get_form(request, row, change=True, fields=names)
    if not has_stock_init(form) or form.base_fields.keys() - model_fields(type(row)).keys():
        return None
    inputs: list[Any] = [(name, type(each), each.disabled, widget_of(each)) for name, each in form.base_fields.items()]
    inputs += [(name, None, True, widget) for name, widget in (form._meta.widgets or {}).items()]
    outlines: Any = ((*about, _outline_of(widget)) for *about, widget in inputs)
    return form_key(model_admin, request, row), (*names,), (*outlines,)


def _outline_of(widget: Any) -> Hashable:
    flags = [getattr(widget, name, None) for name in ("is_hidden", "read_only")]
    locks = map(getattr(widget, "attrs", {}).get, ("readonly", "disabled"))
    return widget if isinstance(widget, type) else (type(widget), *map(bool, (*flags, *locks)))


def glance(visit: Visit, ask: Callable[[], Hashable | None]) -> Hashable | None:
    """Return what ``ask`` answers at the point where Django's view would build the form, or ``None``.

    A POST has no data, and is left at that point: the code after it would take the row for saved.
    """
    answers: list[Hashable | None] = []
    response = _Unopened(visit.request, "")
    response.on_opening = visit.stop
    if is_post := visit.request.method == "POST":
        visit.request.__class__ = _Unposted

    def form_view(view: Any, request: Any, object_id: Any = None, form_url: Any = "", extra_context: Any = None) -> Any:
        is_other = answers or object_id != visit.object_id or not _PAGE_PARTS.isdisjoint(extra_context or ())
        if is_other or request is not visit.request or visit.has_altered_admin or visit.has_altered_request:
            visit.stop()
        with visit.apart():
            answers.append(ask())
        return visit.stop() if is_post else response

    visit.wrap("_changeform_view", form_view)
    if not overrides(visit.original, "changeform_view"):
        visit.wrap("changeform_view", form_view)
    is_through = visit.run() is (None if is_post else response) and response.status_code == TemplateResponse.status_code
    return answers[0] if answers and is_through else None


class _Unposted(AdminRequest):
    """This stands for a POST. Code that looks at its data ends the glance."""

    def _read(self, *args: Any) -> NoReturn:
        raise Stop

    POST = FILES = body = property(_read, _read)


class _Unopened(TemplateResponse):
    """This stands for the page. Code that looks into it, or draws it, ends the glance."""

    on_opening: Callable[[], Any] | None = None

    def _open(self, *args: Any) -> None:
        if self.on_opening is not None:
            self.on_opening()

    context_data = template_name = rendered_content = property(_open, _open)
