"""The check of an OAuth access token, on every request."""

from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from typing import Any

from django.db import router
from django.http import HttpRequest
from django.urls import URLPattern, URLResolver, get_script_prefix
from django.utils.encoding import escape_uri_path

from handrail.mcp.auth import Authenticator, Grant, Unauthenticated, bearer
from handrail.mcp.oauth.addresses import canonical, issuer, resource
from handrail.mcp.oauth.routes import metadata_path, routes
from handrail.mcp.oauth.scopes import SCOPES, WRITE, is_for_mcp
from handrail.mcp.server import Server
from handrail.users import read_afresh


def checksum(secret: str) -> str:
    """The form in which the toolkit stores a token."""
    return sha256(secret.encode()).hexdigest()


class OAuth(Authenticator):
    """Lets a person connect a client by logging in to the site. It needs the ``oauth`` extra."""

    @cached_property
    def _model(self) -> Any:
        from oauth2_provider.models import get_access_token_model

        return get_access_token_model()

    def authenticate(self, request: HttpRequest, server: Server) -> Grant | None:
        if not (secret := bearer(request)):
            return None
        # A replica may not have heard of a revocation yet.
        tokens = self._model.objects.using(router.db_for_write(self._model)).select_related("user", "application")
        try:
            token = tokens.get(token_checksum=checksum(secret))
        except self._model.DoesNotExist:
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
        if WRITE in token.scope.split():
            return Grant(user, name=str(client))
        return Grant(user, name=str(client), read_only=True, step_up=self.challenge(request, server))

    def challenge(self, request: HttpRequest, server: Server) -> Mapping[str, str]:
        # Not every client can step up, so each asks for both scopes and the person picks on the consent page.
        metadata = issuer(request) + escape_uri_path(get_script_prefix() + metadata_path(server))
        return {"resource_metadata": metadata, "scope": " ".join(SCOPES)}

    def urls(self, server: Server) -> list[URLPattern | URLResolver]:
        return routes(server)
