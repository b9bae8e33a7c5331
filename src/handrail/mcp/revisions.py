"""All that differs between revisions of the protocol."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from handrail.mcp.jsonrpc import INVALID_PARAMS, Json
from handrail.tools.client import Ability

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"


@dataclass(frozen=True, slots=True, kw_only=True)
class Revision:
    name: str
    stateless: bool = False
    """Each request describes its client, a question is a result, and to hang up is to cancel. There is no handshake."""
    questions: frozenset[Ability]
    titled_choices: bool = True
    """A form's choices are ``oneOf`` titled constants, where they used to be ``enum`` and ``enumNames``."""
    links: bool = True
    batches: bool = False
    missing_resource: int = -32002
    complete: bytes = b""
    """The members that open a finished result."""
    cacheable: bytes = b""
    """The members that open a list or a resource. It depends on the user's permissions, which may change at once."""

    def abilities(self, capabilities: Mapping[str, Any]) -> frozenset[Ability]:
        """The questions that a client with these capabilities can take."""
        found: set[Ability] = set()
        if capabilities.get("sampling") is not None:
            found.add("sample")
        if capabilities.get("roots") is not None:
            found.add("roots")
        if isinstance(modes := capabilities.get("elicitation"), Mapping):
            if "url" in modes:
                found.add("url")
            if "form" in modes or "url" not in modes:
                found.add("form")
        return self.questions & found

    def form(self, schema: Json) -> Json:
        if self.titled_choices:
            return schema
        return schema | {"properties": {name: _named_choices(field) for name, field in schema["properties"].items()}}

    def visit(self, message: str, url: str, key: str) -> Json:
        return {"mode": "url", "message": message, "url": url} | ({} if self.stateless else {"elicitationId": key})


def _named_choices(field: Json) -> Json:
    rest = dict(field)
    if options := rest.pop("oneOf", None):
        rest |= {"enum": [option["const"] for option in options], "enumNames": [option["title"] for option in options]}
    return rest


LATEST_HANDSHAKE = Revision(name="2025-11-25", questions=frozenset({"sample", "roots", "form", "url"}))
LATEST = replace(
    LATEST_HANDSHAKE,
    name="2026-07-28",
    stateless=True,
    missing_resource=INVALID_PARAMS,
    complete=b'"resultType":"complete",',
    cacheable=b'"resultType":"complete","ttlMs":0,"cacheScope":"private",',
)
_JUNE_2025 = Revision(name="2025-06-18", questions=frozenset({"sample", "roots", "form"}), titled_choices=False)
OLDEST = replace(_JUNE_2025, name="2025-03-26", questions=frozenset({"sample", "roots"}), links=False, batches=True)

REVISIONS = {revision.name: revision for revision in (LATEST, LATEST_HANDSHAKE, _JUNE_2025, OLDEST)}
HANDSHAKES = {name: revision for name, revision in REVISIONS.items() if not revision.stateless}
