"""An outcome as a provider's tool result can carry it."""

from base64 import b64encode
from collections.abc import Callable
from typing import TypeVar

from handrail.tools import Failure, ImageBlock, Outcome
from handrail.tools.results import as_text, reply_parts

T = TypeVar("T")

TRY_AGAIN = "Correct the arguments and call again."
# A provider refuses the whole conversation over an image of another type.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def text_of(outcome: Outcome) -> str:
    parts = reply_parts(outcome)
    if isinstance(outcome, Failure) and outcome.category == "input":
        parts.insert(-1, TRY_AGAIN)
    return as_text(parts)


def content_of(outcome: Outcome, text: Callable[[str], T], image: Callable[[ImageBlock], T]) -> str | list[T]:
    """Plain text or, where there are images, a list of blocks that these two functions make."""
    if isinstance(outcome, Failure) or not any(map(_is_shown, outcome.content)):
        return text_of(outcome)
    return [
        image(part) if isinstance(part, ImageBlock) and _is_shown(part) else text(as_text([part]))
        for part in reply_parts(outcome)
    ]


def base64_of(image: ImageBlock) -> str:
    return b64encode(image.data).decode()


def _is_shown(part: object) -> bool:
    return isinstance(part, ImageBlock) and part.mime_type in _IMAGE_TYPES
