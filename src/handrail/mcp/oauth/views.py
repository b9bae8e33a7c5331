"""This module holds the views of discovery, registration and tokens."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from django.core.exceptions import ObjectDoesNotExist
from django.db import DataError
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables
from oauth2_provider import models
from oauth2_provider.settings import oauth2_settings
from oauthlib.oauth2 import OAuth2Error
from pydantic import ValidationError

from handrail.mcp.oauth.addresses import issuer, named_server, resource, route_url
from handrail.mcp.oauth.agents import authenticate_agent, issue_access, revoke_access
from handrail.mcp.oauth.assertions import asserted_client
from handrail.mcp.oauth.documents import AUTH_METHODS, GRANT_TYPES, SIGNED, Description, problems
from handrail.mcp.oauth.keys import ALGORITHMS, store_keys, stored_keys
from handrail.mcp.oauth.settings import AGENT_ACCESS_PREFIX, READ, SCOPES, asks_to_write
from handrail.mcp.oauth.validator import ASSERTED, OWN_ENDPOINT, oauth_server
from handrail.mcp.server import Server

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
_GRANT_TYPES = (*GRANT_TYPES, "client_credentials")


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
        return JsonResponse(issue_access(agent, audience, writes=asks_to_write(scope)))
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
