"""Converting between Wagtail's ``StreamValue`` and a stream's data, so that nothing is added to it or lost."""

import json
from collections.abc import Callable
from functools import cached_property
from typing import Any

from django.db.models import ExpressionWrapper, F, JSONField, Model
from wagtail.blocks import StreamValue
from wagtail.models import DraftStateMixin

from handrail.contrib.wagtail.blocks.base import Edit, as_json
from handrail.contrib.wagtail.blocks.sequences import StreamBlockAdapter


def data_of(stream: StreamBlockAdapter, value: StreamValue) -> list[Any]:
    """Return a stream's data as it was loaded, with what Python code has changed in its blocks since."""
    data = as_json(list(value.raw_data))
    # Only this list tells which blocks have been read. Reading the others would query their chosen rows.
    for place, block in enumerate(value._bound_blocks):
        if block is not None:
            # A table alters its stored item as it is read.
            item = getattr(value, "originals", {}).get(id(value.raw_data[place]), (None, data[place]))[1]
            data[place] = _as_changed(stream, as_json(item), as_json(block.get_prep_value()))
    return list(data)


def _as_changed(stream: StreamBlockAdapter, item: Any, now: Any) -> Any:
    """Return a stored item, unless the block that was made from it has become another."""
    if item["type"] != now["type"] or item.get("id") not in (None, now["id"]):
        return now
    adapter = stream.children[item["type"]]
    block = adapter.block
    if adapter.is_alike(item["value"], now["value"]):
        return item
    # Loading alone changes some values, such as the key of a deleted row.
    loaded = as_json(block.get_prep_value(block.to_python(as_json(item["value"]))))
    if adapter.is_alike(loaded, now["value"]):
        return item
    return item | {"value": adapter.write(now["value"], item["value"], Edit(None))}


class ExactStream(StreamValue):  # type: ignore[misc]
    """A ``StreamValue`` that is saved as its data stands. Wagtail's own adds ids, and rewrites each block that is read.

    ``stored`` gives the data that the row has now, whose blocks of a type that no longer exists are put back.
    """

    def __init__(
        self, field: Any, stream: StreamBlockAdapter, data: Any, stored: Callable[[], Any] = list, text: Any = None
    ) -> None:
        super().__init__(field.stream_block, as_json(data or []), is_lazy=True, raw_text=text)
        field.to_python(self)  # This ties it to its field, without which it cannot be pickled.
        self.originals = {id(item): (item, old) for item, old in zip(self.raw_data, as_json(data or []), strict=True)}
        """Each stored item and a copy from before it was read, by the item's identity."""
        self._stream, self._read_stored = stream, stored

    @cached_property
    def _stored(self) -> Any:
        return self._read_stored()

    def __bool__(self) -> bool:
        """Return whether there is anything to store. Wagtail stores a false value as an empty list."""
        return bool(len(self) or self.get_prep_value())

    def get_prep_value(self) -> list[Any]:
        return self._stream.with_unknown(self._stream.known(data_of(self._stream, self)), self._stored)


def stored_data(row: Model, field: Any) -> Callable[[], Any]:
    """Return a function that reads a field's data from where the row's draft is stored.

    Wagtail drops the blocks of unknown types as it loads a row, so the row itself does not have them.
    """
    has_draft = isinstance(row, DraftStateMixin) and row.has_unpublished_changes and row.latest_revision_id
    revision_id, key = row.latest_revision_id if has_draft else None, row.pk  # type: ignore[attr-defined]

    def read() -> Any:
        if revision_id:
            data = row.revisions.get(pk=revision_id).content.get(field.name)  # type: ignore[attr-defined]
        else:
            column = ExpressionWrapper(F(field.name), JSONField())
            rows = field.model._base_manager.using(row._state.db).filter(pk=key)
            data = rows.values_list(column, flat=True).first() if key is not None else None
        return json.loads(data) if isinstance(data, str) and data.startswith("[{") else data

    return read
