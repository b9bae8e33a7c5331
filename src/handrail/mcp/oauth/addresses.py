"""This module gives the addresses that a login uses."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from django.conf import global_settings, settings
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from django.shortcuts import resolve_url
from django.urls import (
    NoReverseMatch,
    Resolver404,
    URLPattern,
    URLResolver,
    get_resolver,
    get_script_prefix,
    get_urlconf,
    resolve,
    reverse,
)
from django.utils.encoding import escape_uri_path

from handrail.admins import other_admins
from handrail.mcp.server import Server
from handrail.tools.wording import listed

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
ISSUER_METADATA = ".well-known/oauth-authorization-server"
RESOURCE_ROUTE = "handrail-oauth-resource"


def is_loopback(host: str | None) -> bool:
    return (host or "").strip("[]") in ("localhost", "127.0.0.1", "::1")


def issuer(request: HttpRequest) -> str:
    """Return the site's origin. OAuth allows plain HTTP only on loopback, so elsewhere a proxy ended the TLS."""
    host = request.get_host()
    domain = re.sub(r"\.?(:\d+)?$", "", host.lower())
    local = is_loopback(domain) or domain.endswith(".localhost")
    return canonical(f"{request.scheme if local else 'https'}://{host}")


def route_url(request: HttpRequest, name: str) -> str:
    return issuer(request) + reverse(f"handrail-oauth-{name}")


def resource(request: HttpRequest, server: Server) -> str:
    """Return the server's URL, which is the audience of its tokens."""
    return issuer(request) + server_path(server)


def server_path(server: Server) -> str:
    return escape_uri_path(get_script_prefix() + server.path).removesuffix("/")


def canonical(url: str) -> str:
    """Normalize a URL: the case of its scheme and host, a default port and a final slash do not count."""
    scheme, _, rest = url.partition("://")
    host, slash, path = rest.partition("/")
    scheme = scheme.lower()
    host = host.lower().removesuffix(_DEFAULT_PORTS.get(scheme, ""))
    return f"{scheme}://{host}{slash}{path}".removesuffix("/")


def destination(redirect_uri: str) -> tuple[str, bool]:
    """Say where a code goes, for a person to read, and whether that is on their own computer."""
    parts = urlsplit(redirect_uri)
    if parts.scheme not in _DEFAULT_PORTS:
        return f"{parts.scheme}:", True
    return parts.hostname or "", is_loopback(parts.hostname)


def metadata_path(server: Server) -> str:
    return f".well-known/oauth-protected-resource/{server.path}".rstrip("/")


def routed_servers() -> list[Server]:
    """Return the servers with OAuth in the site's URL patterns, at any depth."""
    return _servers_in(get_resolver(get_urlconf()).url_patterns)


def named_server(request: HttpRequest, resources: Iterable[str]) -> tuple[str, Server]:
    """Return the URL and the server that a client's ``resource`` parameters name.

    Unless they name exactly one, this raises a ``LookupError`` whose argument lists the servers' URLs.
    """
    servers = {resource(request, server): server for server in routed_servers()}
    # Clients of 2025-03-26 name no resource. That has one meaning where the site has one server.
    named = list({canonical(url) for url in resources if url} or servers)
    if len(named) != 1 or named[0] not in servers:
        raise LookupError(listed(servers))
    return named[0], servers[named[0]]


def _servers_in(patterns: Iterable[URLPattern | URLResolver]) -> list[Server]:
    found: list[Server] = []
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            found += _servers_in(pattern.url_patterns)
        elif pattern.name == RESOURCE_ROUTE:
            found.append(pattern.default_args["server"])
    return found


def login_url() -> str | None:
    """Return ``LOGIN_URL``, or the admin's login where that is Django's default and has no page.

    Handrail has no password form of its own, which would go around a site's second factor.
    """
    try:
        if settings.LOGIN_URL != global_settings.LOGIN_URL or _has_default_page():
            return resolve_url(settings.LOGIN_URL)
        # Django's admin lets only staff log in.
        return resolve_url(next(iter(other_admins.values()), "admin:login"))
    except NoReverseMatch:
        return None


def to_login(request: HttpRequest) -> HttpResponse:
    """Send a person to log in, and then back to this page."""
    from django.contrib.auth.views import redirect_to_login  # This module is imported before the models are loaded.

    if (url := login_url()) is None:
        raise ImproperlyConfigured("OAuth needs a page on which people log in. Set LOGIN_URL.")
    return redirect_to_login(request.get_full_path(), url)


def _has_default_page() -> bool:
    try:
        # A CMS's last pattern matches every path.
        return "login" in resolve(global_settings.LOGIN_URL).route
    except Resolver404:
        return False
