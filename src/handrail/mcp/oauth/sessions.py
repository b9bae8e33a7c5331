"""This module follows a consent from its code through every refreshed token, with the session keys of its login."""

from hashlib import sha256
from typing import Any

from django.db import router
from django.http import HttpRequest
from django.utils.http import urlsafe_base64_encode

from handrail.mcp.oauth.connections import AccessToken, Code, RefreshToken, end
from handrail.mcp.oauth.settings import checksum
from handrail.models import OAuthSession
from handrail.tools.sessions import site_keys


def _sessions() -> Any:
    return OAuthSession.objects.using(router.db_for_write(OAuthSession))


def keep(request: HttpRequest, code: str, client: Any, challenge: str) -> None:
    """Store the request's keys under an authorization code."""
    keys = site_keys(getattr(request, "session", {}))
    _sessions().create(
        user=request.user, renewal=checksum(code), exchange=_exchange(client, code, challenge), keys=keys
    )


def end_if_replayed(client: Any, code: str, verifier: str | None) -> None:
    """End the connection that a code has already given, since one of the code's two holders stole it.

    OAuth 2.1 asks for the right client and verifier too, so that whoever merely saw a code cannot end anything.
    """
    challenge = urlsafe_base64_encode(sha256((verifier or "").encode()).digest())
    renewals = list(_sessions().filter(exchange=_exchange(client, code, challenge)).values_list("renewal", flat=True))
    for token in RefreshToken.objects.using(router.db_for_write(RefreshToken)).filter(token_checksum__in=renewals):
        end(token)


def _exchange(client: Any, code: str, challenge: str) -> str:
    return checksum(f"{client.pk} {challenge} {code}")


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
