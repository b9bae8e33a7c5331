"""This module keeps the session keys of the login that consented, from the code through every refreshed token."""

from typing import Any

from django.db import router
from django.http import HttpRequest

from handrail.mcp.oauth.connections import AccessToken, Code, RefreshToken
from handrail.mcp.oauth.settings import checksum
from handrail.models import OAuthSession
from handrail.tools.sessions import site_keys


def _sessions() -> Any:
    return OAuthSession.objects.using(router.db_for_write(OAuthSession))


def keep(request: HttpRequest, code: str) -> None:
    """Store the request's keys under an authorization code."""
    _sessions().create(user=request.user, renewal=checksum(code), keys=site_keys(getattr(request, "session", {})))


def hand_on(spent: str, token: dict[str, Any]) -> None:
    """Move the keys of a code or a refresh token to the tokens that it was exchanged for."""
    renewal = checksum(token.get("refresh_token") or spent)
    _sessions().filter(renewal=checksum(spent)).update(renewal=renewal, access=checksum(token["access_token"]))


def keys_of(secret: str) -> dict[str, Any] | None:
    """Return an access token's keys, or ``None`` if its consent was given before Handrail kept any."""
    return next(iter(_sessions().filter(access=checksum(secret)).values_list("keys", flat=True)), None)


def drop_ended(user: Any) -> None:
    """Delete the keys of this user's connections that have no code or token left."""

    def own(model: Any) -> Any:
        return model.objects.using(router.db_for_write(model)).filter(user=user)

    # These are read first, and in the order of a connection's life, so one that moves on meanwhile is kept.
    kept = list(_sessions().filter(user=user).values_list("renewal", "access"))
    live = {checksum(code) for code in own(Code).values_list("code", flat=True)}
    live.update(own(RefreshToken).filter(revoked=None).values_list("token_checksum", flat=True))
    live.update(own(AccessToken).values_list("token_checksum", flat=True))
    _sessions().filter(renewal__in=[pair[0] for pair in kept if live.isdisjoint(pair)]).delete()
