"""Posting a stream to Wagtail's form as its data. The editor's own inputs cannot carry a block unchanged."""

import json
from collections.abc import Sequence
from typing import Any

from django.core.exceptions import ValidationError
from wagtail.fields import StreamField

from handrail import entities
from handrail.contrib.wagtail.blocks.adapter import StreamAdapter
from handrail.contrib.wagtail.blocks.base import Edit
from handrail.contrib.wagtail.blocks.values import ExactStream, stored_data
from handrail.contrib.wagtail.rich_text import fields_of_kind


def take_blocks(form: Any, shown: Sequence[str]) -> Sequence[str]:
    """Make each of a form's streams take what ``StreamAdapter.post`` sends."""
    for column in fields_of_kind(form, StreamField):
        adapter = entities.adapter_of(column)
        if isinstance(adapter, StreamAdapter) and "value_from_datadict" not in vars(form.fields[column.name].widget):
            _StreamInput(form, adapter)
    return shown


class _StreamInput:
    """Takes over how one form reads and cleans one stream, and how it words that stream's errors."""

    def __init__(self, form: Any, adapter: StreamAdapter) -> None:
        self.form, self.adapter, self.name = form, adapter, adapter.field.name
        self.stored, self.posted = stored_data(form.instance, adapter.field), list[Any]()
        field = form.fields[self.name]
        initial = adapter.field.to_python(form.get_initial_for_field(field, self.name))
        self.initial, self.text = adapter.encode(initial), initial.raw_text
        form.initial[self.name] = self._value(self.initial)
        field.widget.value_from_datadict = self.read
        field.widget.value_omitted_from_data = lambda data, files, name: name not in data
        self._clean, field.clean = field.clean, self.clean
        self._add_error, form.add_error = form.add_error, self.add_error

    def _value(self, data: Any) -> ExactStream:
        return ExactStream(self.adapter.field, self.adapter.stream, data, self.stored, None if data else self.text)

    def read(self, data: Any, files: Any, name: str) -> ExactStream:
        self.posted = json.loads(data[name]) if name in data else self.initial
        return self._value(self.posted)

    def clean(self, value: Any) -> Any:
        """Validate every block, and keep what the site's rules have made of those that were changed."""
        if not self.form.is_bound:
            return value  # The adapter has checked it, and could say more about where.
        stream, posted = self.adapter.stream, self.adapter.encode(value)
        cleaned = self.adapter.encode(self.adapter.field.to_python(self._clean(value)))
        if [block["type"] for block in cleaned] != [block["type"] for block in posted]:
            return self._value(cleaned)  # The site's rules add, remove or reorder blocks.
        for place, (sent, made) in enumerate(zip(posted, cleaned, strict=True)):
            child = stream.children[sent["type"]]
            if sent not in self.initial and not child.is_alike(sent["value"], made["value"]):
                posted[place] = sent | {"value": child.write(made["value"], sent["value"], Edit(None))}
        return self._value(posted)

    def add_error(self, name: str | None, error: Any) -> None:
        if name == self.name and isinstance(error, ValidationError):
            error = self._with_paths([error])
        elif errors := getattr(error, "error_dict", {}).get(self.name):
            error.error_dict[self.name] = self._with_paths(errors).error_list
        self._add_error(name, error)

    def _with_paths(self, errors: list[ValidationError]) -> ValidationError:
        found = (each for error in errors for each in self.adapter.stream.problems(error, self.posted, Edit(None)))
        return ValidationError([f"At {each}" if each.path else each.message for each in found] or errors)
