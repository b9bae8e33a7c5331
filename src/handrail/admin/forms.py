"""A model form that keeps what colleagues saved while its page was open."""

from typing import Any

from django import forms
from django.utils.translation import gettext


class MergingForm(forms.ModelForm):  # type: ignore[type-arg]
    """Takes only the fields that the person changed, and refuses one that a colleague has changed otherwise.

    The page carries the values that it first showed in hidden inputs, so ``changed_data`` compares with those.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.instance._state.adding:
            for name, field in self.fields.items():
                field.show_hidden_initial = not self.is_bound or self.add_initial_prefix(name) in self.data

    def clean(self) -> None:
        super().clean()
        if self.instance._state.adding:
            return
        for name in self.cleaned_data.keys() & self.initial.keys():
            field, stored = self.fields[name], self.initial[name]
            if not field.show_hidden_initial:
                continue
            if name not in self.changed_data:
                self.cleaned_data[name] = stored
                continue
            shown, typed = self.data[self.add_initial_prefix(name)], self[name].data
            if all(field.has_changed(stored, _with_unix_line_ends(value)) for value in (shown, typed)):
                message = gettext("Someone else has changed this since you opened the page. Open it again to see how.")
                self.add_error(name, message)


def _with_unix_line_ends(value: Any) -> Any:
    """A browser posts every line end as CRLF."""
    return value.replace("\r\n", "\n") if isinstance(value, str) else value
