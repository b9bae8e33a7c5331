"""Handrail's rules within the toolkit: which clients may ask, and how tokens are renewed."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.db import router, transaction
from django.utils import timezone
from oauth2_provider import models
from oauth2_provider.cimd import HostAllowlistCIMDPermission
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauth2_provider.settings import oauth2_settings
from oauthlib.oauth2 import InvalidGrantError, WebApplicationServer

from handrail.mcp.oauth.authenticator import checksum
from handrail.mcp.oauth.scopes import SCOPES, is_for_mcp

CONSENT = "handrail.consent"
"""The header by which the consent page marks its requests. A header from outside starts with ``HTTP_`` here."""

RACE = timedelta(seconds=30)
"""A refresh token that comes again this soon is refused, and is not taken for a stolen one."""

Code = models.get_grant_model()
RefreshToken = models.get_refresh_token_model()


def is_consent(request: Any) -> bool:
    return CONSENT in request.headers


def protocol() -> Any:
    """oauthlib's server for the authorization code and refresh grants alone, whatever else the site's clients use."""
    return WebApplicationServer(oauth2_settings.OAUTH2_VALIDATOR_CLASS(), **oauth2_settings.server_kwargs)


class Validator(OAuth2Validator):  # type: ignore[misc]
    """Also keeps MCP clients and their tokens away from any other API that the site guards with the toolkit."""

    def validate_client_id(self, client_id: str, request: Any, *args: Any, **kwargs: Any) -> bool:
        if not super().validate_client_id(client_id, request, *args, **kwargs):
            return False
        source, sources = request.client.registration_source, request.client.RegistrationSource
        if source == sources.CIMD:
            allowed = oauth2_settings.CIMD_ENABLED and HostAllowlistCIMDPermission().has_permission(request, client_id)
            return is_consent(request) and allowed
        return source != sources.DCR or (is_consent(request) and oauth2_settings.DCR_ENABLED)

    def validate_scopes(
        self, client_id: str, scopes: list[str], client: Any, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        if is_consent(request):
            return set(scopes) <= set(SCOPES)
        return bool(super().validate_scopes(client_id, scopes, client, request, *args, **kwargs))

    def validate_bearer_token(self, token: str, scopes: list[str], request: Any) -> bool:
        return super().validate_bearer_token(token, scopes, request) and not is_for_mcp(request.access_token.scope)

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        rows = RefreshToken.objects.filter(token_checksum=checksum(refresh_token))
        with _locked(rows):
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
        with _locked(unspent) as found:
            if not found:
                raise InvalidGrantError(request=request)
            super().save_bearer_token(token, request, *args, **kwargs)

    def revoke_token(self, token: str, token_type_hint: str | None, request: Any, *args: Any, **kwargs: Any) -> None:
        with _locked(RefreshToken.objects.filter(token_checksum=checksum(token))):
            super().revoke_token(token, token_type_hint, request, *args, **kwargs)


@contextmanager
def _locked(rows: Any) -> Iterator[int]:
    """A transaction that begins with a write, so that parallel requests wait their turn, on SQLite too."""
    with transaction.atomic(using=router.db_for_write(rows.model)):
        yield rows.update(updated=timezone.now())
