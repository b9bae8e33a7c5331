"""django-admin-sortable2: the order of an inline's rows is a number, which dragging writes into a hidden input."""

from collections.abc import Sequence
from typing import Any

from django import forms

from handrail import entities


def _adapt(form: Any, shown: Sequence[str]) -> Sequence[str]:
    for field in form.fields.values():
        if field.widget.is_hidden and field.widget.attrs.get("class") == "_reorder_":
            field.widget = forms.NumberInput()
    return shown


entities.register_form(_adapt)
