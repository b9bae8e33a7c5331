"""The page on which a person lets a client act as them."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.encoding import iri_to_uri
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.clickjacking import xframe_options_deny
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.http import require_http_methods
from oauth2_provider.cimd import is_cimd_client_id
from oauthlib import oauth2
from oauthlib.common import add_params_to_uri

from handrail.mcp.oauth.addresses import canonical, destination, issuer, resource
from handrail.mcp.oauth.connections import end_write_access
from handrail.mcp.oauth.login import login_url
from handrail.mcp.oauth.routes import routed_servers
from handrail.mcp.oauth.scopes import READ, SCOPES, WRITE
from handrail.mcp.oauth.validator import CONSENT, protocol
from handrail.mcp.server import Server
from handrail.tools.wording import listed, quoted

_PARAMETERS = ("client_id", "redirect_uri", "response_type", "state", "code_challenge", "code_challenge_method")
_SHA256 = re.compile(r"[A-Za-z0-9_-]{43}")
_HEADERS = {CONSENT: "yes"}


class _Refused(Exception):
    """``back`` takes the error to the client. It is only offered as a link, since anyone can register an address."""

    def __init__(self, message: str, back: str | None = None) -> None:
        self.message, self.back = message, back


@dataclass(frozen=True, slots=True)
class _Petition:
    """A client's request, found valid."""

    uri: str
    client: Any
    redirect_uri: str
    server: Server
    resource: str
    writes: bool


@never_cache
@xframe_options_deny
@require_http_methods(["GET", "POST"])
@csrf_protect
def authorize(request: HttpRequest) -> HttpResponse:
    if not (request.user.is_authenticated and request.user.is_active):
        if (url := login_url()) is None:
            raise ImproperlyConfigured("OAuth needs a page on which people log in. Set LOGIN_URL.")
        return redirect_to_login(request.get_full_path(), url)
    try:
        asked = _read(request)
    except _Refused as refusal:
        return _page(request, "refused", {"message": refusal.message, "back": refusal.back}, status=400)
    if request.method == "POST":
        # Django's redirect class would refuse an editor's own scheme.
        return HttpResponse(status=302, headers={"Location": iri_to_uri(_decide(request, asked))})
    client = asked.client
    published = client.registration_source == client.RegistrationSource.CIMD
    host, local = destination(asked.redirect_uri)
    context = {
        "client": client.name or _("An unnamed app"),
        "publisher": urlsplit(client.client_id).hostname if published else None,
        "self_registered": client.registration_source == client.RegistrationSource.DCR,
        "destination": host,
        "local": local,
        "server": asked.server.title or asked.server.name,
        "username": request.user.get_username(),
        "writes": asked.writes,
    }
    return _page(request, "consent", context)


def _read(request: HttpRequest) -> _Petition:
    query = request.GET
    sent = [(name, value) for name in _PARAMETERS for value in query.getlist(name) if value]
    uri = "?" + urlencode([*sent, ("scope", READ)])
    try:
        if any("\0" in value for _name, value in sent):
            raise ValueError
        _scopes, found = protocol().validate_authorization_request(uri, headers=_HEADERS)
    except oauth2.InvalidClientIdError:
        raise _Refused(_unknown(query["client_id"])) from None
    except oauth2.MismatchingRedirectURIError:
        message = _("The app asked for the answer to go to %s, which is not an address that it registered.")
        raise _Refused(message % quoted(query["redirect_uri"], 200)) from None
    except oauth2.FatalClientError as error:
        raise _Refused(error.description) from None
    except oauth2.OAuth2Error as error:
        message = error.description or _("The app must ask for an authorization code (response_type=code).")
        raise _Refused(message, _reply(request, error.redirect_uri, error=error.error)) from None
    except ValueError:
        raise _Refused(_("The link is malformed. Start again from the app.")) from None

    redirect_uri = found["redirect_uri"]
    if found.get("code_challenge_method") != "S256" or not _SHA256.fullmatch(found["code_challenge"]):
        message = _("The app must use PKCE, with a code_challenge made by the method S256.")
        raise _Refused(message, _reply(request, redirect_uri, error="invalid_request"))

    servers = {resource(request, server): server for server in routed_servers()}
    # Clients of 2025-03-26 name no resource. That has one meaning where the site has one server.
    named = list(dict.fromkeys(filter(None, query.getlist("resource")))) or list(servers)
    if len(named) != 1 or canonical(named[0]) not in servers:
        message = _("The app must name one of this site's MCP servers as its resource: %s.") % listed(servers)
        raise _Refused(message, _reply(request, redirect_uri, error="invalid_target"))

    # Clients add scopes of their own, such as offline_access. They get none of those, and lose nothing by it.
    wanted = set(query.get("scope", "").split()) & set(SCOPES)
    writes = WRITE in wanted or not wanted
    return _Petition(uri, found["request"].client, redirect_uri, servers[canonical(named[0])], named[0], writes)


def _unknown(client_id: str) -> str:
    if is_cimd_client_id(client_id):
        message = _(
            "The app describes itself at %s. This site does not accept apps from there, or could not use that "
            "document: its log has the reason. Try again in a minute."
        )
    else:
        message = _("This site does not know the app %s. Remove the connection in the app, and add it again.")
    return message % quoted(client_id, 200)


def _decide(request: HttpRequest, asked: _Petition) -> str:
    """The address that takes the person's answer to the client."""
    answer = request.POST.get("allow")
    if answer not in ("read", "write"):
        return _reply(request, asked.redirect_uri, error="access_denied")
    writes = answer == "write" and asked.writes
    if not writes:
        end_write_access(request.user, asked.client, asked.resource)
    headers, _body, _status = protocol().create_authorization_response(
        asked.uri,
        headers=_HEADERS,
        scopes=list(SCOPES) if writes else [READ],
        credentials={"user": request.user, "resource": [asked.resource]},
    )
    return str(add_params_to_uri(headers["Location"], [("iss", issuer(request))]))


def _reply(request: HttpRequest, redirect_uri: str, *, error: str) -> str:
    parameters = {"error": error, "state": request.GET.get("state"), "iss": issuer(request)}
    return str(add_params_to_uri(redirect_uri, [(name, value) for name, value in parameters.items() if value]))


def _page(request: HttpRequest, name: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
    response = render(request, f"handrail/oauth/{name}.html", context, status=status)
    # This also takes the place of a site's own policy, whose form-action would block the return to the client.
    response["Content-Security-Policy"] = "script-src 'none'; frame-ancestors 'none'"
    return response
