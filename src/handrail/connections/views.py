"""These functions do the work of the pages on connections. An admin adds its login and its frame around them.

Each context is for the template of the same name in ``handrail/connections/``.
"""

import logging
import re
from typing import Any

from django.contrib import messages
from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import NoReverseMatch, reverse
from django.utils.translation import gettext
from django.views.decorators.cache import never_cache
from django.views.decorators.clickjacking import xframe_options_deny
from django.views.decorators.csrf import csrf_protect

from handrail.connections.clients import Setup, setups
from handrail.connections.listing import Connection, connections, find
from handrail.connections.reach import reaches_no_tool, token_servers
from handrail.mcp.oauth.addresses import issuer, resource, routed_servers, to_login
from handrail.models import Token
from handrail.submissions import once

logger = logging.getLogger("handrail")
PAGE_SIZE = 25


def list_context(request: HttpRequest, *, own_only: bool = False) -> dict[str, Any]:
    """Return a page of the user's connections, or of everyone's if they may see those and ask for them."""
    user: Any = request.user
    ends_all = not own_only and user.has_perm("handrail.change_token")
    sees_all = ends_all or (not own_only and user.has_perm("handrail.view_token"))
    everyone, search = sees_all and "everyone" in request.GET, request.GET.get("user", "").replace("\0", "").strip()
    whose = Q(**{f"user__{get_user_model().USERNAME_FIELD}__icontains": search}) if everyone else Q(user=user.pk)
    number = int(asked) if re.fullmatch("[1-9][0-9]{0,2}", asked := request.GET.get("page", "")) else 1
    found = connections(whose, number * PAGE_SIZE + 1)[(number - 1) * PAGE_SIZE :]
    rows = [
        {"connection": one, "fault": _fault(request, one), "may_end": ends_all or one.user.pk == user.pk}
        for one in found[:PAGE_SIZE]
    ]
    next_page = number + 1 if len(found) > PAGE_SIZE else None
    return {"rows": rows, "sees_all": sees_all, "everyone": everyone, "search": search, "next_page": next_page}


def _fault(request: HttpRequest, connection: Connection) -> str:
    if not connection.user.is_active:
        return gettext("User not active")
    return gettext("Reaches no tool") if connection.token and reaches_no_tool(connection.token, request) else ""


def end_posted(request: HttpRequest, *, own_only: bool = False) -> HttpResponse:
    """End the connection whose button was pressed, and return to the list."""
    if (connection := find(request.POST.get("end", ""))) is None:
        messages.info(request, gettext("That connection had ended already."), fail_silently=True)
    elif connection.user.pk != request.user.pk and (own_only or not request.user.has_perm("handrail.change_token")):
        raise PermissionDenied
    else:
        connection.end()
        logger.info("User %s has ended the connection %s", request.user.pk, connection.id)
        messages.success(request, gettext("“%s” can no longer connect.") % connection.name, fail_silently=True)
    return HttpResponseRedirect(request.get_full_path())


def secret_context(request: HttpRequest, token: Token, secret: str) -> dict[str, Any]:
    """Return a new token's secret, with what to paste into each client for each server."""
    origin = f"https://{request.get_host()}"
    # Behind a proxy that ends the TLS, the browser may know of it when Django does not.
    if request.headers.get("Origin") != origin:
        origin = f"{request.scheme}://{request.get_host()}"
    endpoints: list[tuple[str, str, list[Setup]]] = []
    for server in token_servers():
        try:
            url = origin + reverse(f"handrail-mcp-{server.name}")
        except NoReverseMatch:
            continue  # It is served over stdio alone, or from a namespace.
        if token.tools is None or server.catalogue().only(token.tools):
            endpoints.append((server.name, url, setups(server.name, url, secret)))
    return {"token": token, "secret": secret, "endpoints": endpoints, "no_tool": reaches_no_tool(token, request)}


def takes_agents() -> bool:
    """Return whether the site has a server to which an unattended agent could connect."""
    return bool(routed_servers())


def agent_context(request: HttpRequest, agent: Token, secret: str) -> dict[str, Any]:
    """Return what a new agent needs in order to connect, each value with an id and a label."""
    values = [("client-id", gettext("Client id"), agent.client_id)]
    if secret:
        values.append(("secret", gettext("Client secret"), secret))
    values.append(("issuer", gettext("Issuer"), issuer(request)))
    values += [(f"server-{one.name}", gettext("Server URL"), resource(request, one)) for one in routed_servers()]
    return {"token": agent, "secret": secret, "values": values, "no_tool": reaches_no_tool(agent, request)}


@never_cache
@xframe_options_deny
@csrf_protect
def own_page(request: HttpRequest) -> HttpResponse:
    """Show a person their own connections outside any admin, since anyone who can log in can allow an OAuth client."""
    if not (request.user.is_authenticated and request.user.is_active):
        return to_login(request)
    if request.method == "POST":
        ended: HttpResponse = once(end_posted)(request, own_only=True)
        return ended
    return render(request, "handrail/connections/own_page.html", list_context(request, own_only=True))
