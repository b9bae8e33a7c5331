"""This module holds the views of discovery, registration, consent and tokens."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import ObjectDoesNotExist
from django.db import DataError
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.encoding import iri_to_uri
from django.utils.module_loading import import_string
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.clickjacking import xframe_options_deny
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables
from django.views.decorators.http import require_http_methods
from oauth2_provider import models
from oauth2_provider.cimd import is_cimd_client_id
from oauth2_provider.settings import oauth2_settings
from oauthlib import oauth2
from oauthlib.common import add_params_to_uri
from oauthlib.oauth2 import OAuth2Error
from pydantic import ValidationError

from handrail.entities.policies.admin_guards import admin_sites, lacks_second_factor, works_on_entities
from handrail.mcp.oauth.addresses import destination, issuer, named_server, resource, route_url, to_login
from handrail.mcp.oauth.agents import authenticate_agent, issue_access, revoke_access
from handrail.mcp.oauth.assertions import asserted_client
from handrail.mcp.oauth.connections import end_write_access
from handrail.mcp.oauth.documents import AUTH_METHODS, GRANT_TYPES, SIGNED, Description, problems
from handrail.mcp.oauth.keys import ALGORITHMS, store_keys, stored_keys
from handrail.mcp.oauth.sessions import drop_ended, keep
from handrail.mcp.oauth.settings import AGENT_ACCESS_PREFIX, READ, SCOPES, WRITE
from handrail.mcp.oauth.validator import ASSERTED, CONSENT, OWN_ENDPOINT, oauth_server
from handrail.mcp.server import Server
from handrail.submissions import once
from handrail.tools.middleware import has_middleware, refusal_of_page
from handrail.tools.requests import SiteRequest, page_path
from handrail.tools.wording import quoted

View = Callable[..., HttpResponse]
MAX_BYTES = 16 * 1024
MAX_UNUSED = 1000

Application = models.get_application_model()
_FORM = "application/x-www-form-urlencoded"
# oauthlib makes any parameter an attribute of its request, `user` and `client` too, so it gets only the standard ones.
_TOKEN_PARAMETERS = (
    *("client_id", "client_secret", "grant_type", "code", "code_verifier", "redirect_uri"),
    *("refresh_token", "resource", "scope", "token", "token_type_hint"),
)
_AUTHORIZE_PARAMETERS = (
    "client_id",
    "redirect_uri",
    "response_type",
    "state",
    "code_challenge",
    "code_challenge_method",
)
_GRANT_TYPES = (*GRANT_TYPES, "client_credentials")
_SHA256 = re.compile(r"[A-Za-z0-9_-]{43}")
_HEADERS = {CONSENT: "yes"}


def _refusal(error: str, description: str, status: int = 400) -> HttpResponse:
    return JsonResponse({"error": error, "error_description": description}, status=status)


def _for_clients(method: str) -> Callable[[View], View]:
    """Serve one method, to any origin: some clients log in from a page, and no cookie counts here."""

    def decorate(view: View) -> View:
        @wraps(view)
        def serve(request: HttpRequest, **kwargs: Any) -> HttpResponse:
            if request.method == method:
                response = view(request, **kwargs)
            elif request.method == "OPTIONS":
                response = HttpResponse(status=204, headers={"Access-Control-Allow-Headers": "Authorization, *"})
            else:
                response = _refusal("invalid_request", f"Send this request with {method}.", 405)
                response["Allow"] = method
            response["Access-Control-Allow-Origin"] = "*"
            response["Cache-Control"] = "no-store"
            return response

        return serve

    return decorate


@_for_clients("GET")
def protected_resource(request: HttpRequest, server: Server) -> HttpResponse:
    """Describe an MCP server (RFC 9728)."""
    return JsonResponse(
        {
            "resource": resource(request, server),
            "resource_name": server.title or server.name,
            "authorization_servers": [issuer(request)],
            "scopes_supported": SCOPES,
            "bearer_methods_supported": ["header"],
        }
    )


@_for_clients("GET")
def authorization_server(request: HttpRequest) -> HttpResponse:
    """Tell a client how to log in (RFC 8414)."""
    document = {
        "issuer": issuer(request),
        "authorization_endpoint": route_url(request, "authorize"),
        "token_endpoint": route_url(request, "token"),
        "revocation_endpoint": route_url(request, "revoke"),
        "scopes_supported": SCOPES,
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": _GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "token_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": bool(oauth2_settings.CIMD_ENABLED),
    }
    if oauth2_settings.DCR_ENABLED:
        document["registration_endpoint"] = route_url(request, "register")
    return JsonResponse(document)


@_for_clients("POST")
def register(request: HttpRequest) -> HttpResponse:
    """Register any client (RFC 7591). It can do nothing until a person approves it."""
    if not oauth2_settings.DCR_ENABLED:
        return _refusal("access_denied", "This site does not let clients register. Ask it for a client id.", 403)
    if len(body := request.read(MAX_BYTES + 1)) > MAX_BYTES:
        return _refusal("invalid_client_metadata", f"A registration may have up to {MAX_BYTES} bytes.", 413)
    try:
        description = Description.model_validate_json(body)
    except ValidationError as error:
        about_uris = error.errors()[0]["loc"][:1] == ("redirect_uris",)
        return _refusal("invalid_redirect_uri" if about_uris else "invalid_client_metadata", problems(error))
    if not (method := description.auth_method(AUTH_METHODS, "client_secret_basic")):
        return _refusal("invalid_client_metadata", f"token_endpoint_auth_method: use one of {', '.join(AUTH_METHODS)}")
    try:
        keys = description.public_keys() if method == SIGNED else None
    except ValueError as error:
        return _refusal("invalid_client_metadata", str(error))

    client = Application(
        name=description.client_name,
        redirect_uris=" ".join(description.redirect_uris),
        authorization_grant_type=Application.GRANT_AUTHORIZATION_CODE,
        registration_source=Application.RegistrationSource.DCR,
    )
    reply = description.model_dump(include={"client_name", "redirect_uris", "grant_types"})
    if not description.client_name:
        del reply["client_name"]
    reply |= {"client_id": client.client_id, "response_types": ["code"], "token_endpoint_auth_method": method}
    if method == "none":
        client.client_type, client.client_secret, client.hash_client_secret = Application.CLIENT_PUBLIC, "", False
    elif keys:
        # Nobody learns its secret.
        client.client_type = Application.CLIENT_CONFIDENTIAL
        reply |= {"jwks_uri": keys["url"]} if "url" in keys else keys
        store_keys(client.client_id, **keys)
    else:
        client.client_type = Application.CLIENT_CONFIDENTIAL
        reply |= {"client_secret": client.client_secret, "client_secret_expires_at": 0}
    client.save()
    _drop_unused()
    return JsonResponse(reply | {"client_id_issued_at": int(client.created.timestamp())}, status=201)


def _drop_unused() -> None:
    """Delete all but the newest clients without a code or a token, so that strangers cannot fill the table."""
    unused = Application.objects.filter(registration_source=Application.RegistrationSource.DCR)
    for model in (models.get_grant_model(), models.get_access_token_model(), models.get_refresh_token_model()):
        unused = unused.filter(~Exists(model.objects.filter(application=OuterRef("pk"))))
    if oldest := list(unused.order_by("-created").values_list("pk", flat=True)[MAX_UNUSED : MAX_UNUSED + 100]):
        stored_keys(*unused.filter(pk__in=oldest).values_list("client_id", flat=True)).delete()
        unused.filter(pk__in=oldest).delete()


def _token_endpoint(view: Callable[[HttpRequest, str | None], HttpResponse]) -> View:
    """Give a view the id of the client whose assertion has been verified, if any, and answer OAuth's errors."""

    @_for_clients("POST")
    @sensitive_post_parameters()
    @sensitive_variables()
    def serve(request: HttpRequest) -> HttpResponse:
        if request.content_type != _FORM:
            return _refusal("invalid_request", f"Send the parameters as {_FORM}.")
        try:
            return view(request, asserted_client(request))
        except OAuth2Error as error:
            return HttpResponse(error.json, "application/json", error.status_code, headers=_challenge(error))
        except (ValueError, DataError):
            message = "A parameter or the Authorization header is malformed. Check its encoding."
            return _refusal("invalid_request", message)

    return serve


def _challenge(error: OAuth2Error) -> dict[str, str]:
    # oauthlib would copy the description, which may quote the client, into this header.
    return {"WWW-Authenticate": 'Basic realm="oauth"'} if error.status_code == 401 else {}


@_token_endpoint
def issue(request: HttpRequest, asserted: str | None) -> HttpResponse:
    if (grant_type := request.POST.get("grant_type")) not in _GRANT_TYPES:
        return _refusal("unsupported_grant_type", f"Send one of the grant types {', '.join(_GRANT_TYPES)}.")
    if grant_type == "client_credentials":
        agent = authenticate_agent(request, asserted)
        try:
            audience, _server = named_server(request, request.POST.getlist("resource"))
        except LookupError as error:
            return _refusal("invalid_target", f"Send one of this site's MCP servers as the resource: {error}.")
        # No person sees this request, so a misspelt scope must not be taken for none, which asks for all.
        if (scope := request.POST.get("scope", "").strip()) and set(SCOPES).isdisjoint(scope.split()):
            return _refusal("invalid_scope", f"Send the scope {READ}, or {' '.join(SCOPES)}, or none.")
        return JsonResponse(issue_access(agent, audience, writes=_asks_to_write(scope)))
    try:
        return _call_oauthlib(request, asserted, oauth_server().create_token_response)
    except ObjectDoesNotExist:
        # The toolkit reads a code several times, and a parallel request has spent it in between. Now it is a replay.
        return _call_oauthlib(request, asserted, oauth_server().create_token_response)


@_token_endpoint
def revoke(request: HttpRequest, asserted: str | None) -> HttpResponse:
    if (token := request.POST.get("token", "")).startswith(AGENT_ACCESS_PREFIX):
        revoke_access(authenticate_agent(request, asserted), token)
        return HttpResponse()
    return _call_oauthlib(request, asserted, oauth_server().create_revocation_response)


def _call_oauthlib(request: HttpRequest, asserted: str | None, respond: Callable[..., Any]) -> HttpResponse:
    sent = [(name, value) for name in _TOKEN_PARAMETERS for value in request.POST.getlist(name) if value]
    credentials = request.META.get("HTTP_AUTHORIZATION", "")
    headers = {"Content-Type": _FORM, "HTTP_AUTHORIZATION": credentials, OWN_ENDPOINT: "yes"}
    if asserted:
        # An assertion names its client, so the request need not.
        sent = [(name, value) for name, value in sent if name != "client_id"] + [("client_id", asserted)]
        headers[ASSERTED] = asserted
    headers, body, status = respond("", "POST", urlencode(sent), headers)
    return HttpResponse(body or "", status=status, headers={**headers, "Content-Type": "application/json"})


def _asks_to_write(scope: str) -> bool:
    # Clients add scopes of their own, such as offline_access. They get none of those, and lose nothing by it.
    wanted = set(scope.split()) & set(SCOPES)
    return WRITE in wanted or not wanted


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
    writes = _asks_to_write(query.get("scope", ""))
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
