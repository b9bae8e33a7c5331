"""The URLs of discovery and login. Their views load on first use, since the toolkit's validator is slow to import."""

from collections.abc import Callable, Iterable
from typing import Any

from django.http import HttpRequest
from django.urls import URLPattern, URLResolver, get_resolver, get_urlconf, path
from django.utils.module_loading import import_string

from handrail.endpoints import endpoint
from handrail.mcp.server import Server

ISSUER_METADATA = ".well-known/oauth-authorization-server"
_RESOURCE_METADATA = "handrail-oauth-resource"


def metadata_path(server: Server) -> str:
    return f".well-known/oauth-protected-resource/{server.path}".rstrip("/")


def routes(server: Server) -> list[URLPattern | URLResolver]:
    """A site has one authorization server, so each of its MCP servers adds the same routes after the first."""
    return [
        path(metadata_path(server), _view("metadata.protected_resource"), {"server": server}, _RESOURCE_METADATA),
        path(ISSUER_METADATA, _view("metadata.authorization_server"), name="handrail-oauth-metadata"),
        path("handrail/oauth/register", _view("registration.register"), name="handrail-oauth-register"),
        path("handrail/oauth/authorize", _view("consent.authorize"), name="handrail-oauth-authorize"),
        path("handrail/oauth/token", _view("tokens.issue"), name="handrail-oauth-token"),
        path("handrail/oauth/revoke", _view("tokens.revoke"), name="handrail-oauth-revoke"),
    ]


def routed_servers() -> list[Server]:
    """The servers with OAuth in the site's URL patterns, at any depth."""
    return _servers_in(get_resolver(get_urlconf()).url_patterns)


def _servers_in(patterns: Iterable[URLPattern | URLResolver]) -> list[Server]:
    found: list[Server] = []
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            found += _servers_in(pattern.url_patterns)
        elif pattern.name == _RESOURCE_METADATA:
            found.append(pattern.default_args["server"])
    return found


def _view(name: str) -> Callable[..., Any]:
    def view(request: HttpRequest, **kwargs: Any) -> Any:
        return import_string(f"handrail.mcp.oauth.{name}")(request, **kwargs)

    return endpoint(view)
