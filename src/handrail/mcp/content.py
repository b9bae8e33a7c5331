"""Results and their blocks, in MCP's forms."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any

from handrail.mcp.jsonrpc import Json, present
from handrail.mcp.revisions import Revision
from handrail.tools import AudioBlock, Block, Failure, ImageBlock, LinkBlock, Outcome, ResourceBlock
from handrail.tools.client import Message
from handrail.tools.replies import reply_parts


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


def text(value: str) -> Json:
    return {"type": "text", "text": value}


def block(value: str | Block) -> Json:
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


def turn(message: Message) -> Json:
    return {"role": message.role, "content": block(message.content)}


def for_revision(sent: Json, revision: Revision) -> Json:
    return text(f"{sent['name']}: {sent['uri']}") if sent["type"] == "resource_link" and not revision.links else sent
