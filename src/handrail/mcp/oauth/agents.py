"""This module serves unattended agents, which get access tokens by the client credentials grant.

An agent is a ``Token`` with a ``client_id``, so it has a token's user, limits, expiry and connection id. It is no
application of the toolkit's: whoever may edit one of those could replace its secret, and so act as its user.
"""

import secrets
from base64 import b64decode
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_plus

from django.db import router, transaction
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.views.decorators.debug import sensitive_variables
from oauth2_provider.settings import oauth2_settings
from oauthlib.oauth2 import InvalidClientError

from handrail import tokens
from handrail.mcp.auth import Grant, Unauthenticated
from handrail.mcp.oauth.keys import store_keys
from handrail.mcp.oauth.settings import AGENT_ACCESS_PREFIX, READ, SCOPES
from handrail.models import Token
from handrail.notes import Slot

# This differs from a bearer token's, so that no server takes the secret for one.
SECRET_PREFIX = "hrs_"  # noqa: S105


@sensitive_variables()
def add_agent(user: Any, *, jwks: dict[str, Any] | None = None, **limits: Any) -> tuple[Token, str]:
    """Make an agent, and return it with its secret. One with public keys has no secret. See ``tokens.issue``."""
    with transaction.atomic(router.db_for_write(Token)):
        agent, _ = tokens.issue(user, **limits)
        secret = SECRET_PREFIX + secrets.token_urlsafe(32)
        agent.client_id, agent.digest = f"agent-{secrets.token_hex(12)}", tokens.digest(secret)
        agent.prefix = (agent.client_id if jwks else secret)[: len(SECRET_PREFIX) + 6]
        agent.save()
        if jwks:
            store_keys(agent.client_id, jwks=jwks)
    return agent, "" if jwks else secret


@sensitive_variables()
def authenticate_agent(request: HttpRequest, asserted: str | None) -> Token:
    """Return the agent whose assertion has been verified, or whose secret the request has."""
    client_id, secret = (asserted, "") if asserted else _credentials(request)
    agents = Token.objects.using(router.db_for_write(Token)).filter(client_id=client_id)
    agent = agents.first() if client_id and client_id.isascii() and client_id.isprintable() else None
    if agent is None or not (asserted or constant_time_compare(agent.digest, tokens.digest(secret))):
        raise InvalidClientError("Send the credentials of an agent that was added on this site's Connections page.")
    try:
        tokens.verify_digest(agent.digest)
    except tokens.InvalidToken as error:
        raise InvalidClientError(f"This agent can no longer connect. {error}") from None
    return agent


def _credentials(request: HttpRequest) -> tuple[str, str]:
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            client_id, secret = b64decode(encoded).decode().split(":", 1)
            return unquote_plus(client_id), unquote_plus(secret)
    return request.POST.get("client_id", ""), request.POST.get("client_secret", "")


@sensitive_variables()
def issue_access(agent: Token, audience: str, *, writes: bool) -> dict[str, Any]:
    """Make an access token for one server, and return the token endpoint's reply."""
    secret, writes = AGENT_ACCESS_PREFIX + secrets.token_urlsafe(32), writes and not agent.read_only
    seconds = min(oauth2_settings.ACCESS_TOKEN_EXPIRE_SECONDS, int((agent.expires_at - timezone.now()).total_seconds()))
    _access(secret).write({"agent": agent.digest, "audience": audience, "writes": writes}, seconds)
    scope = " ".join(SCOPES) if writes else READ
    return {"access_token": secret, "token_type": "Bearer", "expires_in": seconds, "scope": scope}


def revoke_access(agent: Token, secret: str) -> None:
    """End one access token, if it is this agent's."""
    if (access := _access(secret).read()) and access["agent"] == agent.digest:
        _access(secret).close()


def grant_of(secret: str, audience: str, step_up: Any) -> Grant:
    """Return what an agent's access token grants at the server whose URL is ``audience``."""
    if (access := _access(secret).read()) is None:
        raise Unauthenticated("This token has expired or is unknown. Get a new one with the agent's credentials.")
    if access["audience"] != audience:
        raise Unauthenticated(f"This token was not issued for {audience}. Get a new one with that resource.")
    try:
        grant = Grant(**tokens.verify_digest(access["agent"])._asdict())
    except tokens.InvalidToken as error:
        raise Unauthenticated(str(error)) from None
    if not (access["writes"] or grant.read_only):
        grant.read_only, grant.step_up = True, step_up
    return grant


def _access(secret: str) -> Slot:
    # The table holds only a hash of a slot's name.
    return Slot("oauth access", tokens.digest(secret))
