"""A call returns a ``Result`` or a ``Failure``, and a model reads either as a reply."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from django.utils.functional import Promise
from pydantic_core import to_json

from handrail.db.transactions import HOOKS_RAN
from handrail.exceptions import CallError, Category, InputError, Problem
from handrail.tools.json_text import encoded

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True, slots=True)
class ImageBlock:
    """This sends an image."""

    data: bytes
    mime_type: str


@dataclass(frozen=True, slots=True)
class AudioBlock:
    """This sends a sound."""

    data: bytes
    mime_type: str


@dataclass(frozen=True, slots=True)
class ResourceBlock:
    """This sends a whole document, as text or bytes."""

    uri: str
    data: str | bytes
    mime_type: str | None = None


@dataclass(frozen=True, slots=True)
class LinkBlock:
    """This names a document that the caller can fetch."""

    uri: str
    name: str
    mime_type: str | None = None
    description: str | None = None


Block: TypeAlias = ImageBlock | AudioBlock | ResourceBlock | LinkBlock


@dataclass(frozen=True)
class Result(Generic[T_co]):
    """A result holds outputs, text for the model (``message``), data for the interface (``meta``) and media.

    A tool may return one. The pipeline always does, with the outputs as a dictionary and with ``hints`` on its handles.
    """

    outputs: T_co
    message: str | Promise = ""
    meta: Mapping[str, Any] | None = None
    content: Sequence[Block] = ()
    _: KW_ONLY
    hints: Sequence[str] = ()

    @property
    def ok(self) -> Literal[True]:
        return True


@dataclass(frozen=True, slots=True)
class Failure:
    """The call changed nothing. ``raise failure.error`` passes it on from inside another tool."""

    error: CallError
    input_schema: Mapping[str, Any] | None = None
    hooks_ran: bool = False
    """Whether the site's hooks had run before the call failed. Their effects outside the database remain."""

    @property
    def ok(self) -> Literal[False]:
        return False

    @property
    def category(self) -> Category:
        return self.error.category

    @property
    def message(self) -> str:
        return f"{self.error.message}\n{HOOKS_RAN}" if self.hooks_ran else self.error.message

    @property
    def meta(self) -> Mapping[str, Any] | None:
        return self.error.meta

    @property
    def errors(self) -> tuple[Problem, ...]:
        return self.error.problems if isinstance(self.error, InputError) else ()

    def details(self) -> dict[str, Any]:
        """Return the failure's category and, where other arguments would help, the problems and the schema."""
        details = {"category": self.category} | ({"hooks_ran": True} if self.hooks_ran else dict[str, Any]())
        if self.category != "input":
            return details
        errors = [{"path": problem.location, "message": problem.message, **problem.data} for problem in self.errors]
        return details | {"errors": errors, "input_schema": self.input_schema}


Outcome: TypeAlias = Result[dict[str, Any]] | Failure


def reply_parts(outcome: Outcome) -> list[str | Block]:
    """Return the message, the hints and the media, then one line of JSON: the outputs, or the failure's details."""
    if isinstance(outcome, Failure):
        return [outcome.message, encoded(outcome.details()).decode()]
    parts: list[str | Block] = [str(outcome.message)] if outcome.message else []
    if outcome.hints:
        parts.append("\n".join(outcome.hints))
    return [*parts, *outcome.content, to_json(outcome.outputs).decode()]


def as_text(parts: Sequence[str | Block]) -> str:
    """Join the parts as text. Media is named, so that nobody takes it as seen."""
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
