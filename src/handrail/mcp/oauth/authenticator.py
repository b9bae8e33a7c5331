"""This module defines the ``OAuth`` authenticator."""

from collections.abc import Callable, Mapping
from typing import Any

from django.http import HttpRequest
from django.urls import URLPattern, URLResolver, get_script_prefix, path
from django.utils.encoding import escape_uri_path
from django.utils.module_loading import import_string

from handrail.db.connections import endpoint
from handrail.db.users import read_afresh
from handrail.mcp.auth import Authenticator, Grant, Unauthenticated, bearer
from handrail.mcp.oauth.addresses import ISSUER_METADATA, RESOURCE_ROUTE, canonical, issuer, metadata_path, resource
from handrail.mcp.oauth.settings import AGENT_ACCESS_PREFIX, SCOPES, WRITE, checksum, is_for_mcp
from handrail.mcp.server import Server


class OAuth(Authenticator):
    """This authenticator lets a person connect a client by logging in. It needs the ``oauth`` extra."""

    sets_state = False
    extensions = ("io.modelcontextprotocol/oauth-client-credentials",)

    def authenticate(self, request: HttpRequest, server: Server) -> Grant | None:
        # A server may be defined before the models are loaded.
        from handrail.mcp.oauth.connections import AccessToken, access_tokens, connection_of, record_use
        from handrail.mcp.oauth.sessions import keys_of

        if not (secret := bearer(request)):
            return None
        if secret.startswith(AGENT_ACCESS_PREFIX):
            from handrail.mcp.oauth.agents import grant_of

            return grant_of(secret, resource(request, server), self.challenge(request, server))
        try:
            token = access_tokens().get(token_checksum=checksum(secret))
        except AccessToken.DoesNotExist:
            return None
        # The toolkit's own check accepts a token that names no resource, and matches the others by prefix.
        if (audience := resource(request, server)) not in map(canonical, token.resource or ()):
            raise Unauthenticated(f"This token was not issued for {audience}. Log in again with that resource.")
        if token.is_expired():
            raise Unauthenticated("This token has expired. Refresh it, or log in again.")
        client = token.application
        if token.user is None or client is None or not (is_for_mcp(token.scope) and client.is_usable(request)):
            raise Unauthenticated("This token carries no user's consent to use this server. Log in again.")
        # A join skips the user model's manager, which may hide a deleted user or another tenant's.
        if (user := read_afresh(token.user)).is_anonymous:
            raise Unauthenticated("The user of this token no longer exists.")
        record_use(token)
        grant = Grant(user, name=str(client), connection=connection_of(token), session=keys_of(secret))
        if WRITE not in token.scope.split():
            grant.read_only, grant.step_up = True, self.challenge(request, server)
        return grant

    def challenge(self, request: HttpRequest, server: Server) -> Mapping[str, str]:
        # Not every client can step up, so each asks for both scopes and the person picks on the consent page.
        metadata = issuer(request) + escape_uri_path(get_script_prefix() + metadata_path(server))
        return {"resource_metadata": metadata, "scope": " ".join(SCOPES)}

    def urls(self, server: Server) -> list[URLPattern | URLResolver]:
        """Return the routes of discovery and login. All of a site's servers share all but the first."""
        return [
            path(metadata_path(server), _view("protected_resource"), {"server": server}, RESOURCE_ROUTE),
            path(ISSUER_METADATA, _view("authorization_server"), name="handrail-oauth-metadata"),
            path("handrail/oauth/register", _view("register"), name="handrail-oauth-register"),
            path(
                "handrail/oauth/authorize",
                _view("authorize", "handrail.mcp.oauth.consent"),
                name="handrail-oauth-authorize",
            ),
            path("handrail/oauth/token", _view("issue"), name="handrail-oauth-token"),
            path("handrail/oauth/revoke", _view("revoke"), name="handrail-oauth-revoke"),
            path("handrail/connections", _view("own_page", "handrail.connections.views"), name="handrail-connections"),
        ]


def _view(name: str, module: str = "handrail.mcp.oauth.views") -> Callable[..., Any]:
    """Return a view that loads on first use, since the toolkit's validator is slow to import."""

    def view(request: HttpRequest, **kwargs: Any) -> Any:
        return import_string(f"{module}.{name}")(request, **kwargs)

    return endpoint(view)
