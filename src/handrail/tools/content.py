"""Media that a result carries beside its outputs."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class ImageBlock:
    data: bytes
    mime_type: str


@dataclass(frozen=True, slots=True)
class AudioBlock:
    data: bytes
    mime_type: str


@dataclass(frozen=True, slots=True)
class ResourceBlock:
    """A document sent whole, as text or bytes."""

    uri: str
    data: str | bytes
    mime_type: str | None = None


@dataclass(frozen=True, slots=True)
class LinkBlock:
    """A document that the caller can fetch."""

    uri: str
    name: str
    mime_type: str | None = None
    description: str | None = None


Block: TypeAlias = ImageBlock | AudioBlock | ResourceBlock | LinkBlock
