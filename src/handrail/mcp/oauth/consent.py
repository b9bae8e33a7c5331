"""The consent page, on which a person allows or refuses a client."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.encoding import iri_to_uri
from django.utils.module_loading import import_string
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.clickjacking import xframe_options_deny
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.http import require_http_methods
from oauth2_provider.cimd import is_cimd_client_id
from oauthlib import oauth2
from oauthlib.common import add_params_to_uri

from handrail.entities.policies.admin_guards import admin_sites, lacks_second_factor, works_on_entities
from handrail.mcp.oauth.addresses import destination, issuer, named_server, to_login
from handrail.mcp.oauth.connections import end_write_access
from handrail.mcp.oauth.sessions import drop_ended, keep
from handrail.mcp.oauth.settings import READ, SCOPES, asks_to_write
from handrail.mcp.oauth.validator import CONSENT, oauth_server
from handrail.mcp.server import Server
from handrail.submissions import once
from handrail.tools.middleware import has_middleware, refusal_of_page
from handrail.tools.requests import SiteRequest, page_path
from handrail.tools.wording import quoted

_AUTHORIZE_PARAMETERS = (
    "client_id",
    "redirect_uri",
    "response_type",
    "state",
    "code_challenge",
    "code_challenge_method",
)
_SHA256 = re.compile(r"[A-Za-z0-9_-]{43}")
_HEADERS = {CONSENT: "yes"}


class _Refused(Exception):
    """The request is invalid. ``back`` leads to the client, and is only a link, since anyone can register one."""

    def __init__(self, message: str, back: str | None = None) -> None:
        self.message, self.back = message, back


@dataclass(frozen=True, slots=True)
class _AuthorizationRequest:
    """This holds a client's request, once it is found valid."""

    uri: str
    client: Any
    redirect_uri: str
    challenge: str
    server: Server
    resource: str
    writes: bool


@never_cache
@xframe_options_deny
@require_http_methods(["GET", "POST"])
@csrf_protect
def authorize(request: HttpRequest) -> HttpResponse:
    """Show the page on which a person lets a client act as them."""
    if not (request.user.is_authenticated and request.user.is_active):
        return to_login(request)
    try:
        asked = _read_authorization(request)
    except _Refused as error:
        return _page(request, "refused", {"message": error.message, "back": error.back}, status=400)
    if (demand := _admins_demand(request, asked.server)) is not None:
        return demand
    if request.method == "POST":
        decided: HttpResponse = _answer(request, asked)
        return decided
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


def _admins_demand(request: HttpRequest, server: Server) -> HttpResponse | None:
    """Ask a member of staff for what the admin would, such as a second factor, if the server's tools use the admin."""
    if not getattr(request.user, "is_staff", False) or not any(map(works_on_entities, server.tools.values())):
        return None
    call, demands, is_admitted = SiteRequest(request.user, None, request, "GET"), list[HttpResponse](), False
    for site in admin_sites():
        if page_path(f"{site.name}:login", request) is None:
            continue
        log_in = redirect_to_login(request.get_full_path(), reverse(f"{site.name}:login"))
        if lacks_second_factor(site, call, request.user) and import_string("django_otp.user_has_device")(request.user):
            return log_in
        if has_middleware() and (refusal := refusal_of_page(call, request.user, f"{site.name}:index")):
            if refusal.location:
                demands.append(redirect_to_login(request.get_full_path(), refusal.location))
            else:
                message = _("This site does not let you into its admin from here, or just now.")
                demands.append(_page(request, "refused", {"message": message}, status=403))
        elif site.has_permission(request):
            is_admitted = True
        else:
            demands.append(log_in)
    return demands[0] if demands and not is_admitted else None


def _read_authorization(request: HttpRequest) -> _AuthorizationRequest:
    query = request.GET
    sent = [(name, value) for name in _AUTHORIZE_PARAMETERS for value in query.getlist(name) if value]
    uri = "?" + urlencode([*sent, ("scope", READ)])
    try:
        if any("\0" in value for _name, value in sent):
            raise ValueError
        _scopes, found = oauth_server().validate_authorization_request(uri, headers=_HEADERS)
    except oauth2.InvalidClientIdError:
        raise _Refused(_unknown(query["client_id"])) from None
    except oauth2.MismatchingRedirectURIError:
        message = _("The app asked for the answer to go to %s, which is not an address that it registered.")
        raise _Refused(message % quoted(query["redirect_uri"], 200)) from None
    except oauth2.FatalClientError as error:
        raise _Refused(error.description) from None
    except oauth2.OAuth2Error as error:
        message = error.description or _("The app must ask for an authorization code (response_type=code).")
        raise _Refused(message, _error_url(request, error.redirect_uri, error=error.error)) from None
    except ValueError:
        raise _Refused(_("The link is malformed. Start again from the app.")) from None

    redirect_uri = found["redirect_uri"]
    if found.get("code_challenge_method") != "S256" or not _SHA256.fullmatch(found["code_challenge"]):
        message = _("The app must use PKCE, with a code_challenge made by the method S256.")
        raise _Refused(message, _error_url(request, redirect_uri, error="invalid_request"))

    try:
        url, server = named_server(request, query.getlist("resource"))
    except LookupError as error:
        message = _("The app must name one of this site's MCP servers as its resource: %s.") % error
        raise _Refused(message, _error_url(request, redirect_uri, error="invalid_target")) from None
    writes = asks_to_write(query.get("scope", ""))
    return _AuthorizationRequest(
        uri, found["request"].client, redirect_uri, found["code_challenge"], server, url, writes
    )


def _unknown(client_id: str) -> str:
    if is_cimd_client_id(client_id):
        message = _(
            "The app describes itself at %s. This site does not accept apps from there, or could not use that "
            "document: its log has the reason. Try again in a minute."
        )
    else:
        message = _("This site does not know the app %s. Remove the connection in the app, and add it again.")
    return message % quoted(client_id, 200)


@once
def _answer(request: HttpRequest, asked: _AuthorizationRequest) -> HttpResponse:
    # Django's redirect class would refuse an editor's own scheme.
    return HttpResponse(status=302, headers={"Location": iri_to_uri(_decide(request, asked))})


def _decide(request: HttpRequest, asked: _AuthorizationRequest) -> str:
    """Return the address that takes the person's answer to the client."""
    answer = request.POST.get("allow")
    if answer not in ("read", "write"):
        return _error_url(request, asked.redirect_uri, error="access_denied")
    writes = answer == "write" and asked.writes
    if not writes:
        end_write_access(request.user, asked.client, asked.resource)
    headers, _body, _status = oauth_server().create_authorization_response(
        asked.uri,
        headers=_HEADERS,
        scopes=list(SCOPES) if writes else [READ],
        credentials={"user": request.user, "resource": [asked.resource]},
    )
    drop_ended(request.user)
    for code in parse_qs(urlsplit(headers["Location"]).query).get("code", [])[-1:]:
        keep(request, code, asked.client, asked.challenge)
    return str(add_params_to_uri(headers["Location"], [("iss", issuer(request))]))


def _error_url(request: HttpRequest, redirect_uri: str, *, error: str) -> str:
    parameters = {"error": error, "state": request.GET.get("state"), "iss": issuer(request)}
    return str(add_params_to_uri(redirect_uri, [(name, value) for name, value in parameters.items() if value]))


def _page(request: HttpRequest, name: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
    response = render(request, f"handrail/oauth/{name}.html", context, status=status)
    # This also takes the place of a site's own policy, whose form-action would block the return to the client.
    response["Content-Security-Policy"] = "script-src 'none'; frame-ancestors 'none'"
    return response
