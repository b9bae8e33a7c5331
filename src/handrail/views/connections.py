"""The sections in which people see and end their connections, and add tokens and unattended agents."""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import router, transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.translation import gettext
from django.views.decorators.debug import sensitive_variables

from handrail.connections.forms import AgentForm, TokenForm
from handrail.connections.views import agent_context, end_posted, list_context, secret_context, takes_agents
from handrail.models import Token
from handrail.views.base import Route, Section


class ConnectionSection(Section):
    """This lists bearer tokens and OAuth grants together. It is open to every user of the admin."""

    may_add_token: Callable[[HttpRequest], bool]

    def routes(self) -> list[Route]:
        return [("", self.list_view, "changelist")]

    def list_view(self, request: HttpRequest) -> HttpResponse:
        if request.method == "POST":
            return end_posted(request)
        context = list_context(request) | {"may_add": self.may_add_token(request), "takes_agents": takes_agents()}
        return self.page(request, "connections", title=gettext("Connections"), **context)


class TokenSection(Section):
    """This makes tokens and unattended agents. The admin says who may, and writes its log."""

    may_add_token: Callable[[HttpRequest], bool]
    log_token: Callable[[HttpRequest, Token], None]

    def routes(self) -> list[Route]:
        return [("add/", self.add_view, "add"), ("add-agent/", self.add_agent_view, "add_agent")]

    @sensitive_variables()
    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if made := self._make(request, form := TokenForm(request)):
            # No redirect: the secret would have to wait in a session or a cookie.
            return self.page(request, "secret", title=gettext("Your new token"), **secret_context(request, *made))
        return self.form_page(request, "new_token", gettext("Add token"), form)

    @sensitive_variables()
    def add_agent_view(self, request: HttpRequest) -> HttpResponse:
        if not takes_agents():
            raise Http404
        if made := self._make(request, form := AgentForm(request)):
            return self.page(request, "agent", title=gettext("Your new agent"), **agent_context(request, *made))
        return self.form_page(request, "new_agent", gettext("Add unattended agent"), form)

    def form_page(self, request: HttpRequest, template: str, title: str, form: TokenForm) -> HttpResponse:
        return self.page(request, template, title=title, form=form)

    def _make(self, request: HttpRequest, form: TokenForm) -> tuple[Token, str] | None:
        """Save the form if it is valid, and return the token with its secret."""
        if not self.may_add_token(request):
            raise PermissionDenied
        if not form.is_valid():
            return None
        with transaction.atomic(router.db_for_write(Token)):
            token, secret = form.save()
            self.log_token(request, token)
        return token, secret
