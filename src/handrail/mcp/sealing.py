"""A call's earlier answers, sealed, so that they can travel through the client and come back to any worker."""

import json
import time
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.utils.crypto import salted_hmac
from mcp.server.request_state import AESGCMRequestStateCodec, InvalidRequestState

from handrail.mcp.jsonrpc import INVALID_PARAMS, ProtocolError

STATE_SECONDS = 3600


def seal(value: Any, binding: str) -> str:
    return _codec().seal(json.dumps([binding, time.time() + STATE_SECONDS, value]).encode())


def unseal(state: str, binding: str) -> Any:
    """The value, if this site sealed it, lately, under the same ``binding``."""
    try:
        sealed_for, expiry, value = json.loads(_codec().unseal(state))
    except InvalidRequestState:
        sealed_for, expiry, value = None, 0, None
    if sealed_for != binding or expiry < time.time():
        raise ProtocolError(
            INVALID_PARAMS,
            "This requestState has expired, has been altered, or is from another user or call. Call again without it.",
        )
    return value


def _codec() -> AESGCMRequestStateCodec:
    return _codec_for(settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)


@lru_cache(maxsize=1)
def _codec_for(*secrets: str) -> AESGCMRequestStateCodec:
    # The SDK's own default key lasts for one process, so a second worker could not read it.
    keys = [salted_hmac("handrail.mcp.state", "", secret, algorithm="sha256").digest() for secret in secrets]
    return AESGCMRequestStateCodec(list(dict.fromkeys(keys)))
