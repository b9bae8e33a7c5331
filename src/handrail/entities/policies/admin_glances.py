"""A glance runs the site's own part of a change view and leaves out Django's, which costs ten times as much.

That tells what the page would show only if the site's code calls through and alters nothing on the way. Where it does
alter something, the glance gives no answer, and the caller opens the page.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

from django.contrib.admin import AdminSite, ModelAdmin
from django.template.response import TemplateResponse

from handrail.entities.policies.admin_requests import AdminRequest
from handrail.entities.policies.admin_shortcuts import form_options, overrides
from handrail.entities.policies.admin_views import Visit

_INNER_METHODS = ("_changeform_view", "render_change_form", "get_object", "_create_formsets", "get_inline_formsets")
_UNASKED_HOOKS = (
    *("get_queryset", "has_view_permission", "has_view_or_change_permission"),
    *("get_inlines", "get_inline_instances", "get_formsets_with_inlines"),
)
"""The hooks that Django's view calls and a glance does not. The site's may refuse a page."""
_PAGE_PARTS = frozenset({"adminform", "inline_admin_formsets", "original", "show_save", "show_save_and_continue"})
_COMPUTED = frozenset(name for name, value in vars(AdminRequest).items() if isinstance(value, cached_property))


def can_glance(model_admin: "ModelAdmin[Any]") -> bool:
    """Return whether Django's own code makes the page, from answers that can be asked for without it."""
    return form_options(model_admin) is not None and not overrides(model_admin, *_INNER_METHODS)


def is_glance_enough(model_admin: "ModelAdmin[Any]") -> bool:
    """Return whether a glance leaves so little to the site's code that no page at all has to be opened."""
    return not (
        model_admin.list_editable
        or overrides(model_admin, *_UNASKED_HOOKS)
        or overrides(model_admin.admin_site, "each_context", base=AdminSite)
    )


def glance(visit: Visit, ask: Callable[[], Hashable]) -> Hashable | None:
    """Return what ``ask`` answers at the point where Django's view would build the form, or ``None``."""
    answers: list[Hashable] = []
    response = _Unopened(visit.request, "")
    response.on_opening = visit.stop

    def form_view(view: Any, request: Any, object_id: Any, form_url: Any, extra_context: Any) -> Any:
        is_unaltered = (
            request is visit.request
            and not answers
            and object_id == visit.object_id
            and _PAGE_PARTS.isdisjoint(extra_context or ())
            and not request.GET
            and _same(admin_state, vars(visit.admin))
            and _same(request_state, vars(request), but=_COMPUTED)
        )
        if not is_unaltered:
            visit.stop()
        with visit.apart():
            # A list of fields on the class may have been changed in place.
            answers.append((form_options(visit.original), ask()))
        return response

    visit.wrap("_changeform_view", form_view)
    admin_state, request_state = dict(vars(visit.admin)), dict(vars(visit.request))
    return answers[0] if visit.run() is response and response.status_code == TemplateResponse.status_code else None


def _same(before: Mapping[str, Any], now: Mapping[str, Any], but: frozenset[str] = frozenset()) -> bool:
    return now.keys() - but == before.keys() - but and all(now.get(name) is value for name, value in before.items())


class _Unopened(TemplateResponse):
    """This stands for the page. Code that looks into it, or draws it, ends the glance."""

    on_opening: Callable[[], Any] | None = None

    def _open(self, *args: Any) -> None:
        if self.on_opening is not None:
            self.on_opening()

    context_data = template_name = rendered_content = property(_open, _open)
