"""The documents from which a client learns how to log in (RFC 9728 and RFC 8414)."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from oauth2_provider.settings import oauth2_settings

from handrail.mcp.oauth.addresses import issuer, resource, route_url
from handrail.mcp.oauth.clients import AUTH_METHODS, GRANT_TYPES
from handrail.mcp.oauth.replies import for_clients
from handrail.mcp.oauth.scopes import SCOPES
from handrail.mcp.server import Server


@for_clients("GET")
def protected_resource(request: HttpRequest, server: Server) -> HttpResponse:
    return JsonResponse(
        {
            "resource": resource(request, server),
            "resource_name": server.title or server.name,
            "authorization_servers": [issuer(request)],
            "scopes_supported": SCOPES,
            "bearer_methods_supported": ["header"],
        }
    )


@for_clients("GET")
def authorization_server(request: HttpRequest) -> HttpResponse:
    document = {
        "issuer": issuer(request),
        "authorization_endpoint": route_url(request, "authorize"),
        "token_endpoint": route_url(request, "token"),
        "revocation_endpoint": route_url(request, "revoke"),
        "scopes_supported": SCOPES,
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": bool(oauth2_settings.CIMD_ENABLED),
    }
    if oauth2_settings.DCR_ENABLED:
        document["registration_endpoint"] = route_url(request, "register")
    return JsonResponse(document)
