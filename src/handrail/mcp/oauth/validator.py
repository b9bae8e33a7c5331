"""This module decides which clients may ask for tokens, and how tokens are renewed."""

from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from django.utils import timezone
from oauth2_provider.cimd import HostAllowlistCIMDPermission
from oauth2_provider.oauth2_validators import OAuth2Validator, validate_resource_as_url_prefix
from oauth2_provider.settings import oauth2_settings
from oauthlib.oauth2 import InvalidGrantError, WebApplicationServer

from handrail.mcp.oauth.addresses import canonical, routed_servers, server_path
from handrail.mcp.oauth.connections import Code, RefreshToken, locked
from handrail.mcp.oauth.keys import stored_keys
from handrail.mcp.oauth.sessions import end_if_replayed, hand_on
from handrail.mcp.oauth.settings import SCOPES, checksum, is_for_mcp

CONSENT = "handrail.consent"
"""The consent page marks its requests with this header. A header from outside starts with ``HTTP_`` here."""

OWN_ENDPOINT = "handrail.endpoint"
"""Handrail's token and revocation endpoints use this one."""

ASSERTED = "handrail.asserted"
"""They put in this one the id of the client whose assertion they have verified."""

RACE = timedelta(seconds=30)
"""A refresh token that comes again this soon is refused, and is not taken for a stolen one."""


def is_consent(request: Any) -> bool:
    return CONSENT in request.headers


def oauth_server() -> Any:
    """Return an oauthlib server that has only the authorization code and refresh grants."""
    return WebApplicationServer(oauth2_settings.OAUTH2_VALIDATOR_CLASS(), **oauth2_settings.server_kwargs)


def reaches_other_api(request_uri: str, audiences: list[str]) -> bool:
    """Check a token's audience for the site's other APIs. A token for ``/mcp`` must not open ``/mcp/other``."""
    ours = {server_path(server) for server in routed_servers()}
    others = [audience for audience in audiences if urlsplit(audience).path.removesuffix("/") not in ours]
    return bool(others and validate_resource_as_url_prefix(request_uri, others))


class Validator(OAuth2Validator):  # type: ignore[misc]
    """This validator also keeps clients that describe themselves away from the toolkit's own views."""

    def authenticate_client(self, request: Any, *args: Any, **kwargs: Any) -> bool:
        if client_id := request.headers.get(ASSERTED):
            return bool(super().validate_client_id(client_id, request) and request.client.client_id == client_id)
        return super().authenticate_client(request, *args, **kwargs) and _may_use_endpoint(request)

    def authenticate_client_id(self, client_id: str, request: Any, *args: Any, **kwargs: Any) -> bool:
        return super().authenticate_client_id(client_id, request, *args, **kwargs) and _may_use_endpoint(request)

    def validate_client_id(self, client_id: str, request: Any, *args: Any, **kwargs: Any) -> bool:
        # MariaDB finds a client whatever the letter case, and two URLs that differ so may have two owners.
        if not super().validate_client_id(client_id, request, *args, **kwargs) or request.client.client_id != client_id:
            return False
        source, sources = request.client.registration_source, request.client.RegistrationSource
        if source == sources.CIMD:
            allowed = oauth2_settings.CIMD_ENABLED and HostAllowlistCIMDPermission().has_permission(request, client_id)
            return is_consent(request) and allowed
        return source != sources.DCR or (is_consent(request) and oauth2_settings.DCR_ENABLED)

    def validate_redirect_uri(self, client_id: str, redirect_uri: str, request: Any, *args: Any, **kwargs: Any) -> bool:
        # The toolkit checks the scheme only as it redirects, and the site may have withdrawn one since it was stored.
        allowed = urlsplit(redirect_uri).scheme in request.client.get_allowed_schemes()
        return allowed and super().validate_redirect_uri(client_id, redirect_uri, request, *args, **kwargs)

    def get_default_redirect_uri(self, client_id: str, request: Any, *args: Any, **kwargs: Any) -> Any:
        # OAuth 2.1 has dropped redirect_uri from the token request, where PKCE does its work.
        if OWN_ENDPOINT in request.headers:
            code = Code.objects.get(code=request.code, application=request.client)
            if code.code_challenge:
                return code.redirect_uri
        return super().get_default_redirect_uri(client_id, request, *args, **kwargs)

    def validate_code(self, client_id: str, code: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        if not (is_valid := super().validate_code(client_id, code, client, request, *args, **kwargs)):
            end_if_replayed(client, code, request.code_verifier)
        return bool(is_valid)

    def validate_scopes(
        self, client_id: str, scopes: list[str], client: Any, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        if is_consent(request):
            return set(scopes) <= set(SCOPES)
        return bool(super().validate_scopes(client_id, scopes, client, request, *args, **kwargs))

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        rows = RefreshToken.objects.filter(token_checksum=checksum(refresh_token))
        with locked(rows):
            # Two windows of one client often refresh together. The toolkit would log both out for it.
            if rows.filter(revoked__gt=timezone.now() - RACE).exists():
                return False
            if not super().validate_refresh_token(refresh_token, client, request, *args, **kwargs):
                return False
        granted = self.get_original_scopes(refresh_token, request)
        if request.scope and is_for_mcp(granted):
            # A client may repeat what it first asked for, where the person gave it less.
            request.scope = " ".join(name for name in granted.split() if name in request.scope.split())
        return bool(request.user.is_active)

    def save_bearer_token(self, token: dict[str, Any], request: Any, *args: Any, **kwargs: Any) -> None:
        if request.grant_type == "refresh_token":
            unspent = RefreshToken.objects.filter(pk=request.refresh_token_instance.pk, revoked=None)
        elif request.grant_type == "authorization_code":
            unspent = Code.objects.filter(code=request.code)
        else:
            super().save_bearer_token(token, request, *args, **kwargs)
            return
        with locked(unspent) as found:
            if found:
                if request.resource and is_for_mcp(token["scope"]):
                    _respell_resources(request, unspent.values_list("resource", flat=True).first() or [])
                super().save_bearer_token(token, request, *args, **kwargs)
                hand_on(request.code if unspent.model is Code else request.refresh_token, token)
                if unspent.model is Code:
                    unspent.delete()
                return
        if unspent.model is Code:
            end_if_replayed(request.client, request.code, request.code_verifier)
        raise InvalidGrantError(request=request)

    def invalidate_authorization_code(self, client_id: str, code: str, request: Any, *args: Any, **kwargs: Any) -> None:
        """Do nothing: ``save_bearer_token`` has deleted the code."""

    def revoke_token(self, token: str, token_type_hint: str | None, request: Any, *args: Any, **kwargs: Any) -> None:
        with locked(RefreshToken.objects.filter(token_checksum=checksum(token))):
            super().revoke_token(token, token_type_hint, request, *args, **kwargs)


def _respell_resources(request: Any, granted: list[str]) -> None:
    """Spell each resource of a token request as it was granted, since the toolkit compares them letter by letter."""
    spellings = {canonical(url): url for url in granted}
    named = [value for name, value in request.decoded_body or () if name == "resource"] or [request.resource]
    request.resource = list(dict.fromkeys(spellings.get(canonical(url), url) for url in named))


def _may_use_endpoint(request: Any) -> bool:
    """Keep self-registered clients to Handrail's views, and one that has keys to its assertion.

    The toolkit's views let in any client with credentials, and it stores every client with a document as public.
    """
    client = request.client
    if client.registration_source not in (client.RegistrationSource.DCR, client.RegistrationSource.CIMD):
        return True
    if OWN_ENDPOINT not in request.headers:
        return False
    is_asserted = request.headers.get(ASSERTED) == client.client_id
    return is_asserted or not stored_keys(client.client_id).filter(required=True).exists()
