"""This module tells a form field's kind, and posts a value as a browser would."""

import base64
import copy
import datetime
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any, TypeAlias

from django import forms
from django.contrib.admin.widgets import RelatedFieldWidgetWrapper
from django.db.models import QuerySet
from django.forms.models import ModelChoiceField
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict
from django.utils.dateparse import parse_datetime

from handrail.entities.fields.parsing import NUMBER


@dataclass(frozen=True, slots=True)
class Submission:
    """The form data that a browser would post for a draft."""

    data: QueryDict
    files: "MultiValueDict[str, Any]"


FormAdapter: TypeAlias = Callable[[Any, Sequence[str]], Sequence[str]]
_form_adapters: list[FormAdapter] = []


def register_form(adapter: FormAdapter) -> None:
    """Have ``adapter(form, shown)`` alter each form that the tools use, unbound or bound, before it is validated.

    It returns the names of the fields to show, given those that the page shows. It leaves other forms alone.
    """
    _form_adapters.append(adapter)


def form_adapters() -> Sequence[FormAdapter]:
    return _form_adapters


def adapted(form: forms.BaseForm, shown: Sequence[str]) -> Sequence[str]:
    """Apply the registered adapters to a form, and return the names of the fields that it then shows."""
    for adapter in _form_adapters:
        shown = adapter(form, shown)
    return shown


def widget_of(field: forms.Field) -> Any:
    widget = field.widget
    return widget.widget if isinstance(widget, RelatedFieldWidgetWrapper) else widget


# Subclasses come before their parents.
_KINDS: dict[str, Any] = {
    "boolean": forms.BooleanField,
    "datetime": forms.DateTimeField | forms.SplitDateTimeField,
    "date": forms.DateField,
    "time": forms.TimeField,
    "duration": forms.DurationField,
    "decimal": forms.DecimalField,
    "number": forms.FloatField,
    "integer": forms.IntegerField,
    "image": forms.ImageField,
    "file": forms.FileField,
    "json": forms.JSONField,
    "uuid": forms.UUIDField,
    "email": forms.EmailField,
    "url": forms.URLField,
    "slug": forms.SlugField,
    "many_to_many": forms.ModelMultipleChoiceField,
    "relation": forms.ModelChoiceField,
    "list": forms.MultipleChoiceField,
    "parent": forms.models.InlineForeignKeyField,
    "text": forms.CharField,
}


def kind_of(field: forms.Field | None) -> str:
    """Return a form field's kind, in the words of ``FieldAdapter.kind``, or an empty text."""
    field_class: type = type(field)
    return _kind_of(field_class)


@cache
def _kind_of(field_class: type) -> str:
    return next((kind for kind, classes in _KINDS.items() if issubclass(field_class, classes)), "")


def takes_file(field: forms.Field) -> bool:
    return isinstance(field, forms.FileField)


def offered_rows(field: forms.Field | None) -> QuerySet[Any] | None:
    """Return the rows that a form field chooses among, or ``None`` if it is no such field."""
    return field.queryset if isinstance(field, ModelChoiceField) else None


def choices_of(field: forms.Field) -> list[tuple[Any, Any]] | None:
    """Return a form field's fixed choices, without groups or the blank one."""
    if not isinstance(field, forms.ChoiceField) or isinstance(field, ModelChoiceField):
        return None
    groups = [label if isinstance(label, list | tuple) else [(key, label)] for key, label in field.choices]  # type: ignore[union-attr, misc]
    return [(key, label) for group in groups for key, label in group if key not in ("", None)]


def new_submission() -> Submission:
    return Submission(QueryDict(mutable=True), MultiValueDict())


def post(data: QueryDict, name: str, field: forms.Field, value: Any) -> None:
    """Put a Python value into ``data`` under ``name``, as the field's widget would send it."""
    if isinstance(field, forms.SplitDateTimeField) and isinstance(value, str):
        value = parse_datetime(value)
    elif isinstance(value, bytes | memoryview):
        value = base64.b64encode(value).decode()
    elif isinstance(field, forms.IntegerField) and isinstance(value, str) and NUMBER.fullmatch(value):
        value = Decimal(value)  # As text, a locale could read 1.500 as fifteen hundred.
    # Forms accept these as objects. As text, a date could lose its century, and an array's item split at a comma.
    is_moment = isinstance(value, datetime.date | datetime.time) and isinstance(field, forms.fields.BaseTemporalField)
    as_object = is_moment or (isinstance(value, list) and hasattr(field, "delimiter"))
    _post(data, name, widget_of(field), value if as_object else field.prepare_value(value), as_object=as_object)


def _post(data: QueryDict, name: str, widget: Any, value: Any, *, as_object: bool) -> None:
    if isinstance(widget, forms.MultiWidget):
        parts: Any = value if isinstance(value, list | tuple) else widget.decompress(value)
        for suffix, part_widget, part in zip(widget.widgets_names, widget.widgets, parts, strict=False):  # type: ignore[attr-defined]
            _post(data, name + suffix, part_widget, part, as_object=isinstance(part, datetime.date | datetime.time))
    elif _is_split_array(widget):
        for index, item in enumerate(value or ()):
            _post(data, f"{name}_{index}", widget.widget, item, as_object=False)
    elif as_object:
        data[name] = value
    elif isinstance(widget, forms.CheckboxInput):
        if widget.check_test(value):
            data[name] = "on"
    elif getattr(widget, "allow_multiple_selected", False) or isinstance(widget, forms.MultipleHiddenInput):
        data.setlist(
            name, [str(item) for item in (value if isinstance(value, list | tuple | set) else [value] if value else [])]
        )
    elif isinstance(widget, forms.widgets.ChoiceWidget | forms.SelectDateWidget) and not isinstance(
        widget, forms.NullBooleanSelect
    ):
        data[name] = "" if value is None else str(value)
    elif not isinstance(widget, forms.FileInput):
        text = widget.format_value(value)
        data[name] = "" if text is None else text


def posts_plain_text(field: forms.Field) -> bool:
    """Return whether ``post`` and the widget hand this field a text or a number as its ``str()``, and nothing else."""
    widget = type(field.widget)
    return (
        issubclass(widget, forms.widgets.Input | forms.Textarea)
        and not (field.localize or field.widget.is_localized)
        and widget.format_value is forms.Widget.format_value
        and widget.value_from_datadict is forms.Widget.value_from_datadict
        and type(field).prepare_value is forms.Field.prepare_value
    )


def _is_split_array(widget: Any) -> bool:
    # SplitArrayWidget cannot be imported without psycopg.
    return hasattr(widget, "size") and hasattr(widget, "widget")


def keep_moment(field: forms.Field, value: Any) -> None:
    """Make a split field return this exact moment. A local time is ambiguous when the clocks go back."""
    if isinstance(field, forms.SplitDateTimeField) and isinstance(value, datetime.datetime):
        field.compress = lambda parts: value  # type: ignore[method-assign, assignment]


def messages_of(error: forms.ValidationError) -> Iterator[str]:
    """Yield an error's messages, and the errors that a subclass carries for a widget to show beside each part."""
    yield from error.messages
    for each in getattr(error, "error_list", ()):
        for name, parts in vars(each).items():
            if name.startswith("error") and name != "error_list" and isinstance(parts, dict | list) and parts:
                yield json.dumps(parts, ensure_ascii=False, default=str, skipkeys=True)


def clean_alone(field: forms.Field, value: Any, post: Callable[..., None] = post) -> Any:
    """Validate one value with its form field, apart from the rest of the form."""
    return cleaner(field, post)(value)


def cleaner(
    field: forms.Field, post: Callable[..., None] = post, shared: Submission | None = None
) -> Callable[[Any], Any]:
    """Return a function that does what ``clean_alone`` does, for one value after another.

    It posts each into ``shared``, which the cleaners of one thread can have in common.
    """
    # Cleaning alters none of Django's own fields, but ``keep_moment`` alters a split one.
    is_constant = type(field).__module__ == forms.Field.__module__ and not isinstance(field, forms.MultiValueField)
    submission, own = shared or new_submission(), field if is_constant else copy.copy(field)

    def clean(value: Any) -> Any:
        if _is_split_array(field.widget) and len(value or ()) > field.widget.size:
            raise forms.ValidationError(f"This takes at most {field.widget.size} items.")
        submission.data.clear()
        post(submission.data, "value", own, value)
        vars(own).pop("compress", None)
        keep_moment(own, value)
        return own.clean(own.widget.value_from_datadict(submission.data, submission.files, "value"))

    return clean
