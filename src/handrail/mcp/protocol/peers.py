"""This module reads a client's details from a request's ``_meta`` (its envelope), a handshake or a session id."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.core import signing
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request, validate_mcp_param_headers
from mcp_types import CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY

from handrail.mcp.protocol.formats import (
    APP_MIME_TYPE,
    APPS_EXTENSION,
    HANDSHAKES,
    LATEST,
    LATEST_HANDSHAKE,
    LOG_LEVEL_KEY,
    REVISIONS,
    TASKS,
    VERSION_KEY,
    Revision,
)
from handrail.mcp.protocol.jsonrpc import INVALID_PARAMS, Json, ProtocolError, invalid_request
from handrail.tools.client import LEVELS, Ability

_SALT = "handrail.mcp.session"
_HEADERS = ("mcp-protocol-version", "mcp-method", "mcp-name")


@dataclass(slots=True)
class Peer:
    """A peer is the client, as it has described itself."""

    revision: Revision
    abilities: frozenset[Ability] = frozenset()
    name: str = ""
    session: str = ""
    log_level: str | None = None
    shows_apps: bool = False
    takes_tasks: bool = False
    tools_version: str = ""
    """This is the version that the server's tools had at the handshake."""

    def session_id(self) -> str:
        """Sign the whole handshake, so that any worker can read it. The id grants nothing."""
        more = {"shows_apps": self.shows_apps, "tools_version": self.tools_version}
        return signing.dumps([self.revision.name, sorted(self.abilities), self.name, self.session, more], salt=_SALT)


def has_envelope(params: Mapping[str, Any]) -> bool:
    meta = params.get("_meta")
    return isinstance(meta, dict) and VERSION_KEY in meta


def from_envelope(message: Json, headers: tuple[Any, Any, Any] | None = None) -> Peer:
    """Read the envelope. Over HTTP, ``headers`` has the values of the version, method and name headers."""
    if not _is_usual_call(message, headers):
        named = headers and dict(zip(_HEADERS, headers, strict=True))
        named_by = "taskId" if message["method"] in ("tasks/get", "tasks/update", "tasks/cancel") else None
        route = classify_inbound_request(message, headers=named, name_param=named_by)
        if isinstance(route, InboundLadderRejection):
            raise ProtocolError(route.code, route.message, route.data, status=400)
    meta = message["params"]["_meta"]
    capabilities, level = meta[CLIENT_CAPABILITIES_META_KEY], meta.get(LOG_LEVEL_KEY)
    if not isinstance(capabilities, dict):
        raise ProtocolError(INVALID_PARAMS, "The clientCapabilities in params._meta must be an object.", status=400)
    if level is not None and level not in LEVELS:
        raise ProtocolError(INVALID_PARAMS, f"The logLevel must be one of: {', '.join(LEVELS)}.", status=400)
    revision = REVISIONS[meta[VERSION_KEY]]
    peer = Peer(revision, frozenset(), _name(meta.get(CLIENT_INFO_META_KEY)), "", level)
    if capabilities:
        peer.abilities, peer.shows_apps = revision.abilities(capabilities), _shows_apps(capabilities)
        peer.takes_tasks = isinstance(extensions := capabilities.get("extensions"), dict) and TASKS in extensions
    return peer


def _is_usual_call(message: Json, headers: tuple[Any, Any, Any] | None) -> bool:
    """Say whether this is a call of a tool whose headers repeat its body to the letter, which the SDK accepts."""
    try:
        name, meta = message["params"]["name"], message["params"]["_meta"]
        return (
            headers == (meta[VERSION_KEY], message["method"], name) == (LATEST.name, "tools/call", name)
            and CLIENT_CAPABILITIES_META_KEY in meta
            and type(name) is str
            and "=?" not in name  # That would begin an encoded header.
        )
    except (KeyError, TypeError):
        return False


def check_param_headers(schema: Json, arguments: Mapping[str, Any], headers: Mapping[str, str]) -> None:
    if mismatch := validate_mcp_param_headers(schema, arguments, headers):
        raise ProtocolError(mismatch.code, mismatch.message, status=400)


def from_handshake(params: Json) -> Peer:
    revision = HANDSHAKES.get(str(params.get("protocolVersion")), LATEST_HANDSHAKE)
    capabilities = params.get("capabilities")
    abilities = revision.abilities(capabilities) if isinstance(capabilities, dict) else frozenset()
    name = _name(params.get("clientInfo"))
    return Peer(revision, abilities, name, secrets.token_urlsafe(16), shows_apps=_shows_apps(capabilities))


def from_session_id(session_id: str) -> Peer:
    try:
        revision, abilities, name, session, *rest = signing.loads(session_id, salt=_SALT)
        # A session of release 0.1.0 has no more than that, and was shown every tool.
        more: Json = rest[0] if rest else {"shows_apps": True}
        return Peer(HANDSHAKES[revision], frozenset(abilities), name, session, **more)
    except (signing.BadSignature, KeyError):
        # A 404 is what makes a client start a new session.
        raise invalid_request("This session is unknown. Send initialize again.", 404) from None


def _shows_apps(capabilities: Any) -> bool:
    match capabilities:
        case {"extensions": dict(extensions)} if isinstance(offer := extensions.get(APPS_EXTENSION), dict):
            return isinstance(types := offer.get("mimeTypes"), list) and APP_MIME_TYPE in types
    return False


def _name(info: Any) -> str:
    name = info.get("name") if isinstance(info, dict) else None
    if not isinstance(name, str):
        return ""
    # The client chooses this text, and it ends up in logs and in the history.
    name = name[:100]
    return name if name.isprintable() else "".join(filter(str.isprintable, name))
