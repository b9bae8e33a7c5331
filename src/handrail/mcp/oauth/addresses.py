"""The addresses that a login is bound to: the site's, each server's and the client's."""

from urllib.parse import urlsplit

from django.http import HttpRequest
from django.http.request import split_domain_port
from django.urls import get_script_prefix, reverse
from django.utils.encoding import escape_uri_path

from handrail.mcp.server import Server

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def is_loopback(host: str | None) -> bool:
    return (host or "").strip("[]") in ("localhost", "127.0.0.1", "::1")


def issuer(request: HttpRequest) -> str:
    """The site's origin. OAuth allows plain HTTP only on loopback, so elsewhere it means that a proxy ended the TLS."""
    host = request.get_host()
    domain, _ = split_domain_port(host)
    local = is_loopback(domain) or domain.endswith(".localhost")
    return canonical(f"{request.scheme if local else 'https'}://{host}")


def route_url(request: HttpRequest, name: str) -> str:
    return issuer(request) + reverse(f"handrail-oauth-{name}")


def resource(request: HttpRequest, server: Server) -> str:
    """The server's URL, which is the audience of its tokens."""
    return issuer(request) + server_path(server)


def server_path(server: Server) -> str:
    return escape_uri_path(get_script_prefix() + server.path).removesuffix("/")


def canonical(url: str) -> str:
    """One spelling of a URL: the case of its scheme and host, a default port and a final slash do not count."""
    scheme, _, rest = url.partition("://")
    host, slash, path = rest.partition("/")
    scheme = scheme.lower()
    host = host.lower().removesuffix(_DEFAULT_PORTS.get(scheme, ""))
    return f"{scheme}://{host}{slash}{path}".removesuffix("/")


def destination(redirect_uri: str) -> tuple[str, bool]:
    """Where a code goes, as a person should read it, and whether that is a program on their own computer."""
    parts = urlsplit(redirect_uri)
    if parts.scheme not in _DEFAULT_PORTS:
        return f"{parts.scheme}:", True
    return parts.hostname or "", is_loopback(parts.hostname)
