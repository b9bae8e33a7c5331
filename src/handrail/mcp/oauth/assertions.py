"""This module verifies the signed assertion with which a client authenticates (RFC 7523)."""

import time
from collections.abc import Iterator
from typing import Any

import jwt
from django.http import HttpRequest
from oauth2_provider.cimd import CIMDError
from oauth2_provider.settings import oauth2_settings
from oauthlib.oauth2 import InvalidClientError

from handrail.mcp.oauth.addresses import issuer, route_url
from handrail.mcp.oauth.connections import has_consent
from handrail.mcp.oauth.keys import ALGORITHMS, KEY_ERRORS, signing_keys, stored_keys
from handrail.models import ClientKeys
from handrail.notes import Slot
from handrail.tools.pipeline import logger
from handrail.tools.wording import quoted

ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
MAX_LENGTH = 8 * 1024
MAX_LIFE = 60 * 60
LEEWAY = 60
"""A client's clock may be wrong by this many seconds."""

FETCH_INTERVAL = 60
FRESH_SECONDS = 60 * 60
KEPT_SECONDS = 24 * 60 * 60
"""Fetched keys still serve for this long while their address is down."""


def asserted_client(request: HttpRequest) -> str | None:
    """Return the id of the client that signed the request's assertion, or ``None`` if there is nothing to verify.

    An assertion works once. One that fails a check raises ``InvalidClientError``.
    """
    if not (assertion := request.POST.get("client_assertion")):
        return None
    if request.POST.get("client_assertion_type") != ASSERTION_TYPE:
        raise InvalidClientError(f"Send the client_assertion_type {ASSERTION_TYPE}.")
    if request.POST.get("client_secret") or request.headers.get("Authorization", "").lower().startswith("basic "):
        raise InvalidClientError("Send an assertion or a secret, not both.")
    if len(assertion) > MAX_LENGTH:
        raise InvalidClientError(f"An assertion may have up to {MAX_LENGTH} characters.")
    try:
        claimed = jwt.decode(assertion, options={"verify_signature": False}).get("sub")
        if not isinstance(claimed, str) or (request.POST.get("client_id") or claimed) != claimed:
            raise jwt.InvalidTokenError("Its sub must be the client's id")
        # Such a client must pass the checks of any that sends no credentials.
        if (keys := stored_keys(claimed).first()) is None:
            return None
        claims = _verified_claims(assertion, claimed, keys, _audiences(request, keys))
    except (jwt.InvalidTokenError, OverflowError, RecursionError, TypeError) as error:
        raise InvalidClientError(f"The client_assertion was refused. {str(error).rstrip('.')}.") from None
    if not Slot("oauth assertion", claimed, claims["jti"]).claim(MAX_LIFE + 3 * LEEWAY):
        raise InvalidClientError("That assertion has been used. Sign a new one, with a new jti, for each request.")
    return claimed


def _audiences(request: HttpRequest, keys: ClientKeys) -> list[str]:
    """Return what may be an assertion's audience. OAuth 2.1 allows only the issuer.

    Another server could give this site's token endpoint as its own, and so collect an assertion for it. That gains
    nothing where the client may also send no credentials, so such a client may name the endpoint, as RFC 7523 let it.
    """
    return [issuer(request), f"{issuer(request)}/", *([] if keys.required else [route_url(request, "token")])]


def _verified_claims(assertion: str, client_id: str, keys: ClientKeys, audiences: list[str]) -> dict[str, Any]:
    if (algorithm := jwt.get_unverified_header(assertion).get("alg")) not in ALGORITHMS:
        raise jwt.InvalidTokenError(f"Sign it with one of {', '.join(ALGORITHMS)}")
    for key in _candidates(client_id, keys):
        if key.get("alg", algorithm) != algorithm:
            continue
        try:
            claims: dict[str, Any] = jwt.decode(
                assertion,
                jwt.PyJWK(key, algorithm),
                algorithms=[algorithm],
                issuer=client_id,
                leeway=LEEWAY,
                options={"require": ["iss", "sub", "aud", "exp", "jti"], "verify_aud": False},
            )
        except KEY_ERRORS as error:
            if isinstance(error, jwt.InvalidTokenError) and not isinstance(error, jwt.InvalidSignatureError):
                raise
            continue
        # PyJWT would accept a list that also names other servers.
        if not any(claims["aud"] in (audience, [audience]) for audience in audiences):
            raise jwt.InvalidTokenError(f"Its only aud must be {audiences[0]}")
        if int(claims["exp"]) > time.time() + MAX_LIFE + LEEWAY:
            raise jwt.InvalidTokenError(f"Its exp must be within {MAX_LIFE} seconds")
        return claims
    raise jwt.InvalidTokenError("No public key of the client verifies its signature")


def _candidates(client_id: str, keys: ClientKeys) -> Iterator[dict[str, Any]]:
    """Yield the client's keys. Published ones are fetched when they are old, or when none of them has fitted."""
    if keys.jwks is not None:
        yield from keys.jwks["keys"]
        return
    kept = Slot("oauth keys", client_id, keys.url)
    known = kept.read() or {"keys": [], "fetched": 0}
    if is_fresh := time.time() < known["fetched"] + FRESH_SECONDS:
        yield from known["keys"]
    # As with a document, only a person's consent lets a client make the site fetch a URL.
    may_fetch = has_consent(client_id) and Slot("oauth fetch", client_id, keys.url).claim(FETCH_INTERVAL)
    if may_fetch and (jwks := _fetch(client_id, keys.url)):
        kept.write(jwks | {"fetched": time.time()}, KEPT_SECONDS)
        yield from jwks["keys"]
    elif not is_fresh:
        yield from known["keys"]


def _fetch(client_id: str, url: str) -> dict[str, Any] | None:
    try:
        document = oauth2_settings.CIMD_METADATA_FETCHER().fetch_json(url)
    except (CIMDError, RecursionError, ValueError) as error:
        logger.warning("The keys at %s were not fetched: %s", quoted(url, 255), quoted(str(error), 500))
        return None
    try:
        return signing_keys(document.get("jwks") if url == client_id else document)
    except ValueError as error:
        # A client withdraws its keys by publishing none, so the earlier ones must not go on working.
        logger.warning("The keys at %s were refused: %s", quoted(url, 255), error)
        return {"keys": []}
