"""On this page people see what is connected as them, and end it."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.translation import gettext

from handrail.admin.pages import Pages
from handrail.connections.views import end_posted, list_context, takes_agents
from handrail.models import Token


class ConnectionsAdmin(Pages):
    """This lists bearer tokens and OAuth grants together. It is open to all staff."""

    def has_module_permission(self, request: HttpRequest) -> bool:
        return True

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        return {"view": True}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        # Nothing generic, such as the admin's autocomplete, may read other people's tokens.
        return super().get_queryset(request).none()

    def get_urls(self) -> list[URLPattern]:
        return [self.route("", self.list_view, "changelist")]

    def list_view(self, request: HttpRequest) -> HttpResponse:
        if request.method == "POST":
            return end_posted(request)
        site = self.admin_site
        may_add = site.is_registered(Token) and site.get_model_admin(Token).has_add_permission(request)
        context = list_context(request) | {"may_add": may_add, "takes_agents": takes_agents()}
        return self.page(request, "connections", title=gettext("Connections"), **context)
