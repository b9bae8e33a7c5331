"""This module reads a client's details from a request's ``_meta`` (its envelope), a handshake or a session id."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.core import signing
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request, validate_mcp_param_headers

from handrail.mcp.protocol.formats import (
    HANDSHAKES,
    LATEST_HANDSHAKE,
    LOG_LEVEL_KEY,
    REVISIONS,
    VERSION_KEY,
    Revision,
)
from handrail.mcp.protocol.jsonrpc import INVALID_PARAMS, Json, ProtocolError, invalid_request
from handrail.tools.client import LEVELS, Ability

_SALT = "handrail.mcp.session"


@dataclass(slots=True)
class Peer:
    """A peer is the client, as it has described itself."""

    revision: Revision
    abilities: frozenset[Ability] = frozenset()
    name: str = ""
    session: str = ""
    log_level: str | None = None

    def session_id(self) -> str:
        """Sign the whole handshake, so that any worker can read it. The id grants nothing."""
        return signing.dumps([self.revision.name, sorted(self.abilities), self.name, self.session], salt=_SALT)


def has_envelope(params: Mapping[str, Any]) -> bool:
    meta = params.get("_meta")
    return isinstance(meta, dict) and VERSION_KEY in meta


def from_envelope(message: Json, headers: Mapping[str, Any] | None = None) -> Peer:
    route = classify_inbound_request(message, headers=headers)
    if isinstance(route, InboundLadderRejection):
        raise ProtocolError(route.code, route.message, route.data, status=400)
    capabilities = route.client_capabilities
    level = message["params"]["_meta"].get(LOG_LEVEL_KEY)
    if not isinstance(capabilities, dict):
        raise ProtocolError(INVALID_PARAMS, "The clientCapabilities in params._meta must be an object.", status=400)
    if level is not None and level not in LEVELS:
        raise ProtocolError(INVALID_PARAMS, f"The logLevel must be one of: {', '.join(LEVELS)}.", status=400)
    revision = REVISIONS[route.protocol_version]
    abilities = revision.abilities(capabilities) if capabilities else frozenset()
    return Peer(revision, abilities, _name(route.client_info), "", level)


def check_param_headers(schema: Json, arguments: Mapping[str, Any], headers: Mapping[str, str]) -> None:
    if mismatch := validate_mcp_param_headers(schema, arguments, headers):
        raise ProtocolError(mismatch.code, mismatch.message, status=400)


def from_handshake(params: Json) -> Peer:
    revision = HANDSHAKES.get(str(params.get("protocolVersion")), LATEST_HANDSHAKE)
    capabilities = params.get("capabilities")
    abilities = revision.abilities(capabilities) if isinstance(capabilities, dict) else frozenset()
    return Peer(revision, abilities, _name(params.get("clientInfo")), secrets.token_urlsafe(16))


def from_session_id(session_id: str) -> Peer:
    try:
        revision, abilities, name, session = signing.loads(session_id, salt=_SALT)
        return Peer(HANDSHAKES[revision], frozenset(abilities), name, session)
    except (signing.BadSignature, KeyError):
        # A 404 is what makes a client start a new session.
        raise invalid_request("This session is unknown. Send initialize again.", 404) from None


def _name(info: Any) -> str:
    name = info.get("name") if isinstance(info, dict) else None
    if not isinstance(name, str):
        return ""
    # The client chooses this text, and it ends up in logs and in the history.
    name = name[:100]
    return name if name.isprintable() else "".join(filter(str.isprintable, name))
