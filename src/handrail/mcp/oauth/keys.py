"""This module reads and stores the public keys of clients that authenticate with ``private_key_jwt``."""

from contextlib import suppress
from typing import Any

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from django.db import router
from django.db.models import QuerySet

from handrail.mcp.oauth.settings import checksum
from handrail.models import ClientKeys

ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
MAX_KEYS = 20
MIN_RSA_BITS = 2048
# PyJWT lets several kinds of exception through for a key whose members are missing or have the wrong type.
KEY_ERRORS = (jwt.PyJWTError, UnsupportedAlgorithm, LookupError, TypeError, ValueError)


def stored_keys(*client_ids: str) -> QuerySet[ClientKeys]:
    rows = ClientKeys.objects.using(router.db_for_write(ClientKeys))
    return rows.filter(client__in=list(map(checksum, client_ids)))


def store_keys(client_id: str, *, jwks: dict[str, Any] | None = None, url: str = "", required: bool = True) -> None:
    """Keep a client's keys or their address. With ``required``, the client cannot authenticate in any other way."""
    values = {"jwks": jwks, "url": url, "required": required}
    if not stored_keys(client_id).update(**values):
        ClientKeys.objects.bulk_create([ClientKeys(client=checksum(client_id), **values)], ignore_conflicts=True)


def signing_keys(jwks: Any) -> dict[str, Any]:
    """Return the part of a JWK Set that can verify an assertion. Raise ``ValueError`` if there is none."""
    listed = jwks.get("keys") if isinstance(jwks, dict) else None
    if not isinstance(listed, list) or len(listed) > MAX_KEYS or not all(isinstance(key, dict) for key in listed):
        raise ValueError(f'send an object whose "keys" is a list of up to {MAX_KEYS} keys')
    if any("d" in key or "k" in key for key in listed):
        raise ValueError("send only public keys, since a private or shared key must stay secret")
    if usable := list(filter(_can_verify, listed)):
        return {"keys": usable}
    raise ValueError(f"send a public key for signatures: RSA of at least {MIN_RSA_BITS} bits, EC or EdDSA")


def _can_verify(key: dict[str, Any]) -> bool:
    try:
        read = jwt.PyJWK(key)
    except KEY_ERRORS:
        return False
    is_strong = read.key_type != "RSA" or read.key.key_size >= MIN_RSA_BITS
    return is_strong and read.algorithm_name in ALGORITHMS and key.get("use", "sig") == "sig"


def keys_of_pem(pem: str) -> dict[str, Any]:
    """Return a public key in PEM format as a JWK Set. Raise ``ValueError`` if it is none, or is too weak."""
    keys = []
    for algorithm in map(jwt.get_algorithm_by_name, ("RS256", "ES256", "ES384", "ES512", "EdDSA")):
        with suppress(*KEY_ERRORS):
            keys = [algorithm.to_jwk(algorithm.prepare_key(pem), as_dict=True)]
    return signing_keys({"keys": keys})
