"""A ``BlockAdapter`` holds what Handrail knows about one block of a ``StreamField``'s definition."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from django.core.exceptions import ValidationError
from django.core.serializers.json import DjangoJSONEncoder
from django.utils.html import strip_tags

from handrail import Context, InputError, Problem, entities

NEW: Any = object()
"""Stands for the earlier data of a block that did not exist."""
MISFITS = (ValueError, TypeError, ArithmeticError, LookupError, AttributeError)
"""What a block's own code may raise for a value that it was not written for."""
Path: TypeAlias = tuple[str, ...]
EditText: TypeAlias = Callable[[str], str]


@dataclass
class Edit:
    """One call's change to a field. Without ``ctx``, the values are only converted, and nothing is checked."""

    ctx: Context | None
    added: dict[str, tuple[str | int, ...]] = field(default_factory=dict)
    """Where the caller sent each new block, by its id, for the paths of errors."""


class Line(NamedTuple):
    """One plain value inside a block, for a diff. ``key`` finds it again after blocks have moved."""

    key: Path
    path: Path
    labels: Path
    text: str


def as_json(value: Any) -> Any:
    """Return a copy of a value as it is after it has been stored."""
    return json.loads(json.dumps(value, cls=DjangoJSONEncoder))


def decoded(sent: Any) -> Any:
    """Return the list or the object that some clients send as JSON text."""
    if isinstance(sent, str) and sent.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(sent)
    return sent


@contextmanager
def under(*path: str | int) -> Iterator[None]:
    """Put ``path`` before that of an ``InputError`` that the block raises."""
    try:
        yield
    except InputError as error:
        raise error.under(*path) from None


def is_sites_own(block: Any, *methods: str) -> bool:
    """Return whether a block's class has replaced one of these methods of Wagtail's."""
    return any(not getattr(block, name).__module__.startswith("wagtail.") for name in methods)


class BlockAdapter:
    """Describes, shows, writes, merges and diffs the data of one block. This class leaves it as it is."""

    kind = "read_only"
    reason = "The site's own code stores this block in a way that only its editor knows. You can move or remove it."

    def __init__(self, block: Any, adapter_for: Callable[[Any], "BlockAdapter"]) -> None:
        self.block = block

    def describe(self, shape_of: Callable[["BlockAdapter"], Any]) -> dict[str, Any]:
        """Return the block's shape. Empty facts are dropped afterwards."""
        label, help_text = str(self.block.label), getattr(self.block.meta, "help_text", None)
        return {
            "type": self.kind,
            "label": label if label.casefold() != self.block.name.replace("_", " ").casefold() else None,
            "help": self.reason if self.kind == "read_only" else strip_tags(str(help_text or ""))[:200],
        }

    def default(self) -> Any:
        """Return the data that the editor starts a new block with."""
        with suppress(*MISFITS):
            data = self.block.get_prep_value(self.block.get_default())
            return json.loads(json.dumps(data, cls=DjangoJSONEncoder), object_hook=_without_id)
        return None

    def show(self, data: Any) -> Any:
        """Return data as a caller reads it."""
        return data

    def write(self, sent: Any, old: Any, edit: Edit) -> Any:
        """Return the data that a caller means. It is ``old`` itself if they have sent that back."""
        if old is not NEW and (sent == old or sent == self.show(old)):
            return old
        if old is not NEW and isinstance(sent, dict) and sent.keys() == {"find", "replace"}:
            sent = self._replaced(old, sent["find"], sent["replace"])
        return self.parse(sent, old, edit)

    def _replaced(self, data: Any, find: Any, replace: Any) -> Any:
        if not (isinstance(find, str) and find and isinstance(replace, str)):
            raise InputError('Send {"find": "old words", "replace": "new words"}.')
        counts = []

        def edit(text: str) -> str:
            counts.append(text.count(find))
            return text.replace(find, replace)

        data = self.edit_texts(data, edit)
        if sum(counts) != 1:
            raise InputError(f"This block has that text {sum(counts)} times. Send words that it has once, with no tag.")
        return data

    def parse(self, sent: Any, old: Any, edit: Edit) -> Any:
        """Do the work of ``write`` for a value that differs from ``old``."""
        if edit.ctx is None:
            return sent
        raise InputError(self.reason)

    def whole(self, sent: Any) -> Any:
        """Return what to send so that nothing of the earlier value stays."""
        return sent

    def edit_texts(self, data: Any, edit: EditText) -> Any:
        """Return new data, with each free text put through ``edit``."""
        return data

    def meaning(self, data: Any) -> Any:
        """Return what stays of the data when the editor saves it unchanged."""
        return None if data in ("", []) else data

    def is_alike(self, left: Any, right: Any) -> bool:
        return bool(left == right or self.meaning(left) == self.meaning(right))

    def merge(self, base: Any, ours: Any, theirs: Any) -> entities.Merged:
        """Return the data with both sides' changes to ``base``."""
        if ours == base:
            return entities.Merged(theirs, [])
        if theirs == base:
            return entities.Merged(ours, [])
        return self.merge_edits(base, ours, theirs)

    def merge_edits(self, base: Any, ours: Any, theirs: Any) -> entities.Merged:
        """Do the work of ``merge`` where both sides differ from ``base``."""
        if self.is_alike(ours, base) or self.is_alike(ours, theirs):
            return entities.Merged(theirs, [])
        return entities.Merged(ours, [] if self.is_alike(theirs, base) else [""])

    def text(self, data: Any) -> str:
        """Return data as a person reads it."""
        shown = self.meaning(self.show(data))
        return "" if shown is None else shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)

    def lines(self, data: Any, other: Any) -> Iterator[Line]:
        """Yield the plain values in the data. ``other`` is what a diff compares it with, or ``NEW``."""
        yield Line((), (), (), self.text(data))

    def problems(self, error: ValidationError, data: Any, edit: Edit) -> Iterator[Problem]:
        """Yield what an error of the block's ``clean`` says, with the path of each value at fault."""
        parts = getattr(error, "block_errors", None) or getattr(error, "cell_errors", None)
        own = getattr(error, "non_block_errors", None)
        for message in error.messages if parts is None and own is None else own or ():
            yield Problem((), str(message))
        for key, inner in (parts or {}).items():
            yield from self.problems_in(key, inner, data, edit)

    def problems_in(self, key: Any, error: Any, data: Any, edit: Edit) -> Iterator[Problem]:
        """Yield the problems of the part that Wagtail's error names by ``key``."""
        for problem in BlockAdapter.problems(self, error, None, edit):
            yield Problem((key, *problem.path), problem.message)

    def step(self, shown: Any, step: str) -> "tuple[BlockAdapter, Any] | None":
        """Return the block and the value at one step of a path, or ``None`` if the value is plain JSON."""
        return None

    def change_at(self, step: str, sent: Any) -> Any:
        """Return what a caller sends to change only the block at one step of a path."""
        return {step: sent}


def _without_id(item: dict[str, Any]) -> Any:
    """Return a stored child without the id that Wagtail makes anew for each default."""
    if item.keys() != {"type", "value", "id"}:
        return item
    return item["value"] if item["type"] == "item" else {"type": item["type"], "value": item["value"]}


def inside(step: str, clashes: Sequence[str]) -> list[str]:
    """Return the paths of a child's conflicts, as seen from its parent."""
    return [f"{step}.{path}".removesuffix(".") for path in clashes]


def problems_under(path: Sequence[str | int], problems: Iterator[Problem]) -> Iterator[Problem]:
    return (Problem((*path, *problem.path), problem.message) for problem in problems)
