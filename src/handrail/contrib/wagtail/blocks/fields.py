"""The adapters of blocks that hold one value: those with a form field, and static blocks."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Model
from django.utils.dateparse import parse_date, parse_datetime, parse_time
from django.utils.html import strip_tags
from wagtail import blocks

from handrail import InputError
from handrail.contrib.wagtail import markup
from handrail.contrib.wagtail.blocks.base import (
    MISFITS,
    NEW,
    BlockAdapter,
    Edit,
    EditText,
    as_json,
    decoded,
    is_sites_own,
)
from handrail.contrib.wagtail.choosers import chosen_key
from handrail.contrib.wagtail.features import Features

SHOWN_CHOICES = 50
# Subclasses come before their parents.
_KINDS: dict[str, Any] = {
    "boolean": forms.BooleanField,
    "datetime": forms.DateTimeField,
    "date": forms.DateField,
    "time": forms.TimeField,
    "decimal": forms.DecimalField,
    "number": forms.FloatField,
    "integer": forms.IntegerField,
    "email": forms.EmailField,
    "url": forms.URLField,
    "json": forms.JSONField | forms.MultiValueField | forms.ModelMultipleChoiceField,
    "choices": forms.MultipleChoiceField,
    "choice": forms.ChoiceField,
}
_ISO: dict[str, Callable[[str], Any]] = {"date": parse_date, "time": parse_time, "datetime": parse_datetime}
_LIMITS = ("max_length", "min_length", "min_value", "max_value", "decimal_places")


class StaticAdapter(BlockAdapter):
    kind = "static"

    def parse(self, sent: Any, old: Any, edit: Edit) -> Any:
        if sent:
            raise InputError("This block has no value. Send null.")


class FormFieldAdapter(BlockAdapter):
    """Serves any ``FieldBlock``, through its form field."""

    kind = ""

    def __init__(self, block: Any, adapter_for: Any) -> None:
        super().__init__(block, adapter_for)
        self.kind = self.kind or next((k for k, classes in _KINDS.items() if isinstance(block.field, classes)), "text")
        self.converts = is_sites_own(block, "get_prep_value", "value_for_form")
        """Whether the data may differ from what a person types."""

    def _choices(self) -> Iterator[tuple[str, str]]:
        if self.kind in ("choice", "choices") and not isinstance(self.block.field, forms.ModelChoiceField):
            for value, label in self.block.field.choices:
                group = label if isinstance(label, list | tuple) else [(value, label)]
                yield from ((str(key), str(text)) for key, text in group if key not in ("", None))

    def describe(self, shape_of: Any) -> dict[str, Any]:
        field, choices = self.block.field, list(self._choices())
        return super().describe(shape_of) | {
            "required": field.required,
            "help": strip_tags(str(field.help_text or ""))[:200],
            "default": self.show(self.default()) if isinstance(self.block.meta.default, str | int | float) else None,
            "choices": dict(choices[:SHOWN_CHOICES]),
            "more_choices": len(choices) > SHOWN_CHOICES,
            "pattern": getattr(getattr(field, "regex", None), "pattern", None),
            **{name: as_json(limit) for name in _LIMITS if not callable(limit := getattr(field, name, None))},
        }

    def show(self, data: Any) -> Any:
        if self.converts and data is not None:
            with suppress(ValidationError, *MISFITS):
                value = self.block.value_for_form(self.block.to_python(data))
                return as_json(value.pk if isinstance(value, Model) else value)
        return data

    def parse(self, sent: Any, old: Any, edit: Edit) -> Any:
        if edit.ctx is None:
            return sent
        block, typed = self.block, self._typed(sent)
        try:
            value = block.value_from_form(typed)
            # Whether a value is required is for the blocks around it to say.
            return as_json(block.get_prep_value(value if typed in block.field.empty_values else block.clean(value)))
        except ValidationError as error:
            names = ", ".join(key for key, _ in list(self._choices())[:SHOWN_CHOICES])
            raise InputError(" ".join(error.messages) + (f" The choices are: {names}." if names else "")) from None
        except MISFITS:
            raise InputError("This value does not fit the block. entity_describe gives its shape.") from None

    def _typed(self, sent: Any) -> Any:
        """Return a value as the block's widget would give it."""
        if self.kind == "json":
            return json.dumps(sent) if isinstance(self.block.field, forms.JSONField) else decoded(sent)
        if self.kind == "choices":
            sent = decoded(sent) or []
            return [self._choice(each) for each in (sent if isinstance(sent, list) else [sent])]
        if self.kind == "boolean":
            if str(sent).lower() not in ("true", "false", "none"):
                raise InputError("Send true or false.")
            return str(sent).lower() == "true"
        if sent in (None, ""):
            return "" if isinstance(self.block.field, forms.CharField | forms.ChoiceField) else None
        if isinstance(sent, bool) or not isinstance(sent, str | int | float):
            raise InputError(f"Send one plain value here, of the type {self.kind}.")
        if self.kind in _ISO:
            with suppress(ValueError):
                if moment := _ISO[self.kind](str(sent).strip()):
                    return moment
            raise InputError(f"Write the {self.kind} as ISO 8601 does, as in 2027-01-31, 09:30 or 2027-01-31T09:30.")
        return self._choice(sent)

    def _choice(self, sent: Any) -> str:
        """Return the key of the choice that has this key or label. Anything else is left for the form field."""
        choices, text = dict(self._choices()), str(sent)
        named = [key for key, label in choices.items() if label.casefold() == text.casefold()]
        return named[0] if text not in choices and len(named) == 1 else text

    def edit_texts(self, data: Any, edit: EditText) -> Any:
        return edit(data) if self.kind == "text" and not self.converts and data and isinstance(data, str) else data

    def meaning(self, data: Any) -> Any:
        data = self.show(data)
        if self.kind == "boolean":
            return bool(data)
        if self.kind == "datetime" and isinstance(data, str):
            with suppress(ValueError):
                return parse_datetime(data) or data
        if self.kind == "choice" and data is not None:
            data = str(data)
        return super().meaning(data.replace("\r\n", "\n").strip() if isinstance(data, str) else data)

    def text(self, data: Any) -> str:
        if self.kind == "boolean":
            return "yes" if data else "no"
        shown, labels = self.show(data), dict(self._choices())
        values = shown if isinstance(shown, list) else [] if shown is None else [shown]
        return ", ".join(labels.get(str(value), str(value)) for value in values).replace("\r\n", "\n").strip()


class HTMLAdapter(FormFieldAdapter):
    """Serves ``RawHTMLBlock``, which takes any markup, as it does in the editor."""

    kind = "html"

    def edit_texts(self, data: Any, edit: EditText) -> Any:
        return markup.edit_texts(data, edit) if isinstance(data, str) else data


class RichTextAdapter(HTMLAdapter):
    kind = "rich_text"

    def _features(self) -> Features:
        return Features(self.block.field.widget, self.block.features)

    def describe(self, shape_of: Any) -> dict[str, Any]:
        return super().describe(shape_of) | {"tags": str(self._features()), "max_length": self.block.max_length}

    def show(self, data: Any) -> Any:
        return markup.without_keys(data) if isinstance(data, str) else data

    def parse(self, sent: Any, old: Any, edit: Edit) -> Any:
        if not isinstance(sent, str | None):
            raise InputError('Send rich text as HTML, such as "<p>Hello</p>".')
        stored = old if isinstance(old, str) else ""
        return self._features().accept(edit.ctx, sent, stored) if edit.ctx and sent else sent or ""

    def meaning(self, data: Any) -> Any:
        return markup.normalised(str(data or ""))

    def text(self, data: Any) -> str:
        return markup.readable(str(data or ""))


class ChooserAdapter(FormFieldAdapter):
    """Serves the blocks that choose a row. Their data is its key, and a caller reads its reference."""

    kind = "relation"

    def _types(self) -> list[Any]:
        return getattr(self.block, "target_models", None) or [self.block.model_class]

    def describe(self, shape_of: Any) -> dict[str, Any]:
        return super().describe(shape_of) | {"to": ", ".join(model._meta.label_lower for model in self._types())}

    def show(self, data: Any) -> Any:
        return None if data is None else f"{self.block.model_class._meta.label_lower}:{data}"

    def parse(self, sent: Any, old: Any, edit: Edit) -> Any:
        if sent in (None, ""):
            return None
        if edit.ctx is None:
            return sent.partition(":")[2] or sent if isinstance(sent, str) else sent
        if old is not NEW and str(sent) == str(old):
            return old
        rows = self.block.field.queryset
        if isinstance(self.block, blocks.PageChooserBlock):
            # Only the chooser's own window keeps to these two limits.
            rows = rows.type(*self._types()) if len(self._types()) > 1 else rows
            rows = rows if self.block.can_choose_root else rows.filter(depth__gt=1)
        return as_json(chosen_key(edit.ctx, rows, decoded(sent)))

    def meaning(self, data: Any) -> Any:
        return None if data is None else str(data)
