"""Values as form data: what a browser would post for them."""

import copy
import datetime
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict
from django.utils.dateparse import parse_datetime

from handrail.entities.layouts import widget_of
from handrail.entities.policies import Submission


def new_submission() -> Submission:
    return Submission(QueryDict(mutable=True), MultiValueDict())


def post(data: QueryDict, name: str, field: forms.Field, value: Any) -> None:
    """Put a Python value into ``data`` under ``name``, as the field's widget would send it."""
    if isinstance(field, forms.SplitDateTimeField) and isinstance(value, str):
        value = parse_datetime(value)
    # A date goes as an object, which forms accept: a locale's format could drop its century or its microseconds.
    is_moment = isinstance(value, datetime.date | datetime.time) and isinstance(field, forms.fields.BaseTemporalField)
    _post(data, name, widget_of(field), value if is_moment else field.prepare_value(value), as_object=is_moment)


def _post(data: QueryDict, name: str, widget: Any, value: Any, *, as_object: bool) -> None:
    if isinstance(widget, forms.MultiWidget):
        parts: Any = value if isinstance(value, list | tuple) else widget.decompress(value)
        for suffix, part_widget, part in zip(widget.widgets_names, widget.widgets, parts, strict=False):  # type: ignore[attr-defined]
            _post(data, name + suffix, part_widget, part, as_object=isinstance(part, datetime.date | datetime.time))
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


def keep_moment(field: forms.Field, value: Any) -> None:
    """A date and a time alone cannot say which of the two half-past-twos of an autumn night is meant. The value can."""
    if isinstance(field, forms.SplitDateTimeField) and isinstance(value, datetime.datetime):
        field.compress = lambda parts: value  # type: ignore[method-assign, assignment]


def clean_alone(field: forms.Field, value: Any) -> Any:
    """Validate one value with its form field, apart from the rest of the form."""
    submission, field = new_submission(), copy.copy(field)
    post(submission.data, "value", field, value)
    keep_moment(field, value)
    return field.clean(field.widget.value_from_datadict(submission.data, submission.files, "value"))
