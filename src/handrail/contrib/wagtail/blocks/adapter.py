"""The adapter of ``StreamField``."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Model, Q, TextField
from django.db.models.functions import Cast
from django.db.models.lookups import IContains
from django.http import QueryDict
from django.utils.html import strip_tags

from handrail import Context, InputError, Problem, entities
from handrail.contrib.wagtail.blocks.base import MISFITS, NEW, BlockAdapter, Edit, Line, as_json, decoded
from handrail.contrib.wagtail.blocks.definitions import adapter_for, described
from handrail.contrib.wagtail.blocks.sequences import StreamBlockAdapter
from handrail.contrib.wagtail.blocks.values import ExactStream, data_of

OUTLINED_FROM = 2000
"""With at least this much room for a value, as a load has, every block is listed."""
TEXTS_IN_A_STREAM = 3
"""A stream gets the room of this many long texts."""
PREVIEW = 60
_TAKES = (
    '{"add": [{"type", "value", "after": id, or null for first}], "change": {id: value, or {"find", "replace"}}, '
    '"move": {id: {"after"}}, "remove": [id]}'
)


class _Data(list[Any]):
    """A stream's data that ``resolve`` has made, and that ``parse`` therefore takes as it is."""


class StreamAdapter(entities.FieldAdapter):
    """Serves a ``StreamField``, whose data is the list of blocks that Wagtail stores."""

    kind = "blocks"
    lookups = ("icontains",)
    has_order = False
    has_texts = has_parts = is_long = True

    @cached_property
    def stream(self) -> StreamBlockAdapter:
        return StreamBlockAdapter(self.field.stream_block, adapter_for)

    def describe(self) -> dict[str, Any]:
        return described(self.stream) | {"takes": _TAKES}

    def encode(self, value: Any) -> Any:
        return data_of(self.stream, self.field.to_python(value))

    def decode(self, data: Any) -> Any:
        known = [item for item in data or () if item["type"] in self.stream.children]
        return ExactStream(self.field, self.stream, known)

    def copy(self, value: Any) -> Any:
        return ExactStream(self.field, self.stream, self.encode(value), text=value.raw_text)

    def show(self, data: Any) -> Any:
        return self.stream.show(data)

    def shorten(self, shown: Any, limit: int) -> Any:
        """Return every block. Those that do not fit have only their first words, so no block is ever half shown."""
        if limit < OUTLINED_FROM:
            return None
        room, blocks = limit * TEXTS_IN_A_STREAM, []
        for block in shown:
            text = block["value"] if isinstance(block["value"], str) else json.dumps(block["value"], ensure_ascii=False)
            if len(text) > max(room, 3 * PREVIEW):
                marker = f"… [cut: {len(text)} characters in all; read it with field_get_value, its id as path]"
                blocks.append(block | {"value": strip_tags(text[: 5 * PREVIEW])[:PREVIEW] + marker})
            else:
                blocks.append(block)
                room -= len(text)
        return blocks

    def is_relative(self, sent: Any) -> bool:
        return isinstance(decoded(sent), dict)

    def resolve(self, ctx: Context, form_field: forms.Field, sent: Any, current: Any) -> Any:
        edit = Edit(ctx)
        self.require_storable(decoded(sent))  # An embed block stores its address as it is written.
        data = self.stream.write(decoded(sent), current, edit)
        self.require_storable(data)
        if data == current:
            return _Data(data)
        try:
            problems = self._problems(data, edit)
        except MISFITS:
            # Wagtail loads all blocks of one type together, and cannot when some are in an older format.
            types = {item["type"] for item in data if item not in current}
            data = [self._stored_anew(item) if item["type"] in types else item for item in data]
            problems = self._problems(data, edit)
        if problems and current:
            # A draft may be incomplete. Whether it can be saved as it was is for the whole form to say.
            with suppress(*MISFITS):
                earlier = self._problems(current, Edit(None))
                problems = [problem for problem in problems if problem not in earlier]
        if problems:
            raise InputError(problems=problems)
        return _Data(data)

    def _problems(self, data: Any, edit: Edit) -> list[Problem]:
        try:
            self.field.stream_block.clean(self.decode(data))
        except ValidationError as error:
            return list(self.stream.problems(error, data, edit))
        return []

    def _stored_anew(self, item: dict[str, Any]) -> dict[str, Any]:
        block = self.stream.children[item["type"]].block
        return item | {"value": as_json(block.get_prep_value(block.to_python(as_json(item["value"]))))}

    def parse(self, sent: Any) -> Any:
        return self.decode(sent if isinstance(sent, _Data) else self.stream.write(sent, NEW, Edit(None)))

    def edit_texts(self, data: Any, edit: Callable[[str], str]) -> Any:
        return self.stream.edit_texts(data, edit)

    def _follow(self, shown: Any, path: Sequence[str]) -> tuple[list[BlockAdapter], Any]:
        """Return the blocks that a path's first steps lead through, and the value after them."""
        adapter: BlockAdapter = self.stream
        passed: list[BlockAdapter] = []
        while len(passed) < len(path) and (found := adapter.step(shown, path[len(passed)])):
            passed.append(adapter)
            adapter, shown = found
        return passed, shown

    def part(self, shown: Any, path: Sequence[str]) -> Any:
        passed, value = self._follow(shown, path)
        return super().part(value, path[len(passed) :])

    def with_part(self, shown: Any, path: Sequence[str], sent: Any) -> Any:
        passed, value = self._follow(shown, path)
        sent = super().with_part(value, path[len(passed) :], sent)
        for adapter, step in reversed(list(zip(passed, path, strict=False))):
            sent = adapter.change_at(step, sent)
        return sent

    def post(self, data: QueryDict, name: str, form_field: forms.Field, value: Any) -> None:
        data[name] = json.dumps(self.encode(value))

    def is_unedited(self, before: Any, now: Any) -> bool:
        return self.stream.is_alike(before, now)

    def merge(self, base: Any, ours: Any, theirs: Any) -> entities.Merged:
        return self.stream.merge(base, ours, theirs)

    def changed_parts(self, old: Any, new: Any) -> list[entities.ChangedPart]:
        before, after = ({line.key: line for line in self.stream.lines(*sides)} for sides in ((old, new), (new, old)))
        absent, parts = Line((), (), (), ""), []
        for key, line in (after | {key: line for key, line in before.items() if key not in after}).items():
            was, now = before.get(key, absent).text, after.get(key, absent).text
            if was != now or line.labels[-1] == "moved":
                parts.append(
                    entities.ChangedPart(".".join(line.path), ", ".join(line.labels), was or None, now or None)
                )
        return parts

    def filter(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> Q:
        if list(parts) != ["icontains"] or not isinstance(sent, str):
            raise InputError(f'Blocks take only {{"{self.field.name}__icontains": text}}, which looks in their texts.')
        self.require_storable(sent)
        return Q(pk__in=[])

    def filter_by_row(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> Any:
        """Look in the texts here, since the database would also look in the blocks' types, keys and markup."""
        # JSON and HTML may each escape any other character.
        plain = max(re.findall(r"[a-zA-Z0-9]+", sent), key=len, default="")

        def has_text(row: Model) -> bool:
            texts: list[str] = []

            def collect(text: str) -> str:
                texts.append(text.casefold())
                return text

            self.edit_texts(self.read(row), collect)
            return any(sent.casefold() in text for text in texts)

        advice = f"Too many rows may have this text in {self.field.name}. Send a rarer one."
        return Q(IContains(Cast(self.field.name, TextField()), plain)), has_text, advice
