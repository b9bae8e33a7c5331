"""This module lists MCP's revisions, and converts results and content blocks to each one's JSON."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_json

from handrail.mcp.protocol.jsonrpc import INVALID_PARAMS, Json, present
from handrail.mcp.protocol.old_forms import from_old_answer, old_schema
from handrail.tools import AudioBlock, Block, Failure, Icon, ImageBlock, LinkBlock, Outcome, ResourceBlock
from handrail.tools.client import Ability, Message
from handrail.tools.provider_limits import fitted
from handrail.tools.results import reply_parts

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
TASKS = "io.modelcontextprotocol/tasks"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
# The SDK has these too, but an App is defined with the URLs, and importing the SDK would slow every command.
APPS_EXTENSION = "io.modelcontextprotocol/ui"
APP_MIME_TYPE = "text/html;profile=mcp-app"
_CAPABILITIES: dict[Ability, str] = {"sample": "sampling", "roots": "roots"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Revision:
    """A revision holds all that differs between versions of the protocol."""

    name: str
    stateless: bool = False
    """Each request describes its client, a question is a result, and to hang up is to cancel. There is no handshake."""
    questions: frozenset[Ability]
    old_forms: bool = False
    """A form has no lists of choices, and names its choices with ``enumNames``."""
    links: bool = True
    batches: bool = False
    missing_resource: int = -32002
    complete: bytes = b""
    """These members begin a finished result."""
    cacheable: bytes = b""
    """These members begin a list or a resource. They forbid caching, since permissions may change."""

    def abilities(self, capabilities: Mapping[str, Any]) -> frozenset[Ability]:
        """Return the kinds of question that a client with these capabilities can take."""
        found: set[Ability] = {one for one, name in _CAPABILITIES.items() if capabilities.get(name) is not None}
        if isinstance(modes := capabilities.get("elicitation"), Mapping):
            if "url" in modes:
                found.add("url")
            if "form" in modes or "url" not in modes:
                found.add("form")
        return self.questions & found

    def form_schema(self, schema: Json) -> Json:
        return old_schema(schema) if self.old_forms else schema

    def form_answer(self, schema: Json, content: Json) -> Json:
        return from_old_answer(schema, content) if self.old_forms else content

    def url_params(self, message: str, url: str, key: str) -> Json:
        return {"mode": "url", "message": message, "url": url} | ({} if self.stateless else {"elicitationId": key})


LATEST_HANDSHAKE = Revision(name="2025-11-25", questions=frozenset({"sample", "roots", "form", "url"}))
LATEST = replace(
    LATEST_HANDSHAKE,
    name="2026-07-28",
    stateless=True,
    missing_resource=INVALID_PARAMS,
    complete=b'"resultType":"complete",',
    cacheable=b'"resultType":"complete","ttlMs":0,"cacheScope":"private",',
)
_JUNE_2025 = Revision(name="2025-06-18", questions=frozenset({"sample", "roots", "form"}), old_forms=True)
OLDEST = replace(_JUNE_2025, name="2025-03-26", questions=frozenset({"sample", "roots"}), links=False, batches=True)

REVISIONS = {revision.name: revision for revision in (LATEST, LATEST_HANDSHAKE, _JUNE_2025, OLDEST)}
HANDSHAKES = {name: revision for name, revision in REVISIONS.items() if not revision.stateless}


def tool_result(outcome: Outcome, revision: Revision) -> Json:
    parts = reply_parts(outcome)
    content = [text(part) if isinstance(part, str) else for_revision(block(part), revision) for part in parts]
    result: Json
    if isinstance(outcome, Failure):
        # No structuredContent: some clients would validate it against the output schema.
        result = {"content": content, "isError": True}
    else:
        result = {"content": content, "structuredContent": outcome.outputs, "isError": False}
    if outcome.meta:
        result["_meta"] = outcome.meta
    return result


def encode_outputs(outputs: Json, members: bytes) -> bytes:
    """Encode the ``tool_result`` of nothing but outputs, after these encoded members. It serializes them only once."""
    data = to_json(outputs)
    form = b'{%b"content":[{"type":"text","text":%b}],"structuredContent":%b,"isError":false}'
    return form % (members, to_json(data.decode()), data)


def text(value: str) -> Json:
    return {"type": "text", "text": value}


def block(value: str | Block) -> Json:
    if isinstance(value, ImageBlock):
        value = fitted(value)
    match value:
        case ImageBlock() | AudioBlock():
            kind = "image" if isinstance(value, ImageBlock) else "audio"
            return {"type": kind, "data": b64encode(value.data).decode(), "mimeType": value.mime_type}
        case ResourceBlock():
            return {"type": "resource", "resource": contents(value)}
        case LinkBlock():
            details = present(mimeType=value.mime_type, description=value.description and str(value.description))
            return {"type": "resource_link", "uri": value.uri, "name": str(value.name), **details}
    return text(str(value))


def contents(document: ResourceBlock, meta: Mapping[str, Any] | None = None) -> Json:
    data = document.data
    body = {"blob": b64encode(data).decode()} if isinstance(data, bytes) else {"text": str(data)}
    return present(uri=document.uri, mimeType=document.mime_type, **body, _meta=meta)


def icon_list(icons: Iterable[Icon]) -> list[Json] | None:
    sent = [present(src=one.src, mimeType=one.mime_type, sizes=[*one.sizes] or None, theme=one.theme) for one in icons]
    return sent or None


def chat_message(message: Message) -> Json:
    return {"role": message.role, "content": block(message.content)}


def for_revision(sent: Json, revision: Revision) -> Json:
    """Replace a link with text if the revision has no links."""
    return text(f"{sent['name']}: {sent['uri']}") if sent["type"] == "resource_link" and not revision.links else sent
