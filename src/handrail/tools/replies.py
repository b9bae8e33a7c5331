"""What a model reads of an outcome, in the same order for every caller. Metadata is never part of it."""

from collections.abc import Sequence

from pydantic_core import to_json

from handrail.tools.content import Block, ImageBlock, LinkBlock, ResourceBlock
from handrail.tools.outputs import encoded
from handrail.tools.results import Failure, Outcome


def reply_parts(outcome: Outcome) -> list[str | Block]:
    """The message, the hints and the media, then one line of JSON: the outputs, or the failure's details."""
    if isinstance(outcome, Failure):
        return [outcome.message, encoded(outcome.details()).decode()]
    parts: list[str | Block] = [str(outcome.message)] if outcome.message else []
    if outcome.hints:
        parts.append("\n".join(outcome.hints))
    return [*parts, *outcome.content, to_json(outcome.outputs).decode()]


def as_text(parts: Sequence[str | Block]) -> str:
    """For a caller that carries only text. What cannot be text is named, so that nobody takes it as seen."""
    return "\n".join(map(_text, parts))


def _text(part: str | Block) -> str:
    if isinstance(part, str):
        return part
    if isinstance(part, LinkBlock):
        return f"{part.name}: {part.uri}" + (f" ({part.description})" if part.description else "")
    if isinstance(part, ResourceBlock) and not isinstance(part.data, bytes):
        return f"{part.uri}:\n{part.data}"
    name = part.uri if isinstance(part, ResourceBlock) else "an image" if isinstance(part, ImageBlock) else "audio"
    return f"[Not shown here: {name}, {part.mime_type or 'of unknown type'}, {len(part.data)} bytes.]"
