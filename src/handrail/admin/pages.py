"""Handrail's own admin views share these helpers."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import django
from django.contrib import admin
from django.contrib.admin.helpers import AdminForm
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.forms import BaseForm
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse, reverse_lazy
from django.utils.decorators import method_decorator
from django.utils.translation import gettext

from handrail.db.connections import without_request_transaction
from handrail.submissions import once
from handrail.tools import InputError
from handrail.tools.json_text import parse_json
from handrail.views.base import Section, guarded

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin

PAGE_SIZE = 25


def fieldsets(form: BaseForm) -> AdminForm:
    """Return a plain form, ready for the admin's own template."""
    return AdminForm(form, [(None, {"fields": list(form.fields)})], {})  # type: ignore[arg-type]


def unix_line_ends(value: Any) -> Any:
    """Undo the CRLF that a browser posts for every line end."""
    return value.replace("\r\n", "\n") if isinstance(value, str) else value


def typed_json(text: str | None) -> Any:
    """Return the value of a form's JSON field, where nothing stands for an empty object."""
    try:
        return parse_json(unix_line_ends(text or "").strip() or "{}")
    except InputError as error:
        raise ValidationError(error.message) from None


@method_decorator(once, name="changelist_view")
@method_decorator(once, name="changeform_view")
@method_decorator(once, name="delete_view")
class AdminWithViews(ModelAdmin):
    """This ``ModelAdmin`` has views of its own."""

    class Media:
        css = {"all": ["admin/css/forms.css", "handrail/admin.css"]}
        js = ["handrail/admin.js"]

    def route(self, pattern: str, view: Callable[..., Any], name: str) -> URLPattern:
        """Return a view behind the site's login, the CSRF check and ``once``. It begins any transaction itself."""
        routed = without_request_transaction(self.admin_site.admin_view(guarded(view)))
        vars(routed)["login_url"] = reverse_lazy("admin:login", current_app=self.admin_site.name)
        return path(pattern, routed, name=f"handrail_{self.opts.model_name}_{name}")

    def address(self, name: str, *args: Any) -> str:
        return reverse(f"admin:handrail_{name}", args=args, current_app=self.admin_site.name)

    def url(self, name: str, *args: Any) -> str:
        return self.address(f"{self.opts.model_name}_{name}", *args)

    def page(self, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
        request.current_app = self.admin_site.name
        shared = {**self.admin_site.each_context(request), "opts": self.opts, "media": self.media, "subtitle": None}
        shared["namespace"] = "admin"
        # The admin's styles know only the markup of their own version.
        shared |= {"breadcrumbs": self._breadcrumbs(request), "breadcrumbs_as_list": django.VERSION >= (6, 1)}
        return TemplateResponse(request, f"handrail/admin/{template}.html", shared | context)

    def _breadcrumbs(self, request: HttpRequest) -> list[tuple[object, str]]:
        site = self.admin_site.name
        above = [
            (gettext("Home"), reverse("admin:index", current_app=site)),
            (self.opts.app_config.verbose_name, reverse("admin:app_list", args=["handrail"], current_app=site)),
            (self.opts.verbose_name_plural, self.url("changelist")),
        ]
        return [(label, url) for label, url in above if url != request.path]


class Records(AdminWithViews, Section):
    """These pages are open to all staff. The policies of the rows that a record is about say who sees it."""

    def get_urls(self) -> list[URLPattern]:
        return [self.route(*each) for each in self.routes()]

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.is_in_use()

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        return {"view": True}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        # Nothing generic, such as the admin's autocomplete, may read records past those policies.
        return super().get_queryset(request).none()
