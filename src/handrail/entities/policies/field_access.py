"""The fields of one row, as one user may read and write them."""

import copy
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from django import forms
from django.db import models

from handrail.entities.fields.base import Field
from handrail.entities.fields.form_data import adapted, kind_of, widget_of
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.secrets import is_json, is_secret_key, masked, revealed_in, secret_columns, secrets_in
from handrail.entities.policies.computed import Computed, name_of
from handrail.entities.policies.pages import Page
from handrail.tools import InputError
from handrail.tools.wording import nearest, quoted


def lock_fields(form: "forms.ModelForm[Any]", names: Collection[str]) -> None:
    """Disable these fields. A form keeps a field that it declares or adds itself, even a read-only one."""
    for name in names:
        if name in form.fields:
            form.fields[name].disabled, form.fields[name].required = True, False


def overrides_init(form: "forms.ModelForm[Any]") -> bool:
    """Whether the site's code runs when the form is made."""
    return type(form).__init__ is not forms.ModelForm.__init__


def masked_fields(page: Page) -> set[str]:
    """The columns whose stored value the page does not show: it has a mask there, or the value in other units."""
    form, readonly, row, names = page.form, page.readonly, page.form.instance, set[str]()
    if (overrides_init(form) or page.admin is not None) and not row._state.adding:
        for column in row._meta.concrete_fields:
            field = None if column.name in readonly else form.fields.get(column.name)
            if field is None or column.is_relation or adapter_of(column).is_file:
                continue
            if _is_masked(widget_of(field)):
                continue
            stored, initial = column.value_from_object(row), form.initial.get(column.name, field.initial)
            if initial is not stored and initial != stored and stored not in column.empty_values:
                names.add(column.name)
    return names


def _is_masked(widget: Any) -> bool:
    return isinstance(widget, forms.PasswordInput) or widget is forms.PasswordInput


def _draws_a_digest(widget: Any) -> bool:
    """Whether the page has this widget's summary in place of the value, as it has for a password's hash."""
    # Django 5.2's admin lets a widget that is marked read_only draw even a read-only field.
    kind = widget if isinstance(widget, type) else type(widget)
    return issubclass(kind, _hash_widget()) or getattr(widget, "read_only", False) is True


@cache
def _hash_widget() -> type[forms.Widget]:
    from django.contrib.auth.forms import ReadOnlyPasswordHashWidget

    return ReadOnlyPasswordHashWidget


class FieldAccess:
    """The fields of a page, sorted into those that can be read, those that can be written, and the secret ones."""

    def __init__(
        self,
        page: Page,
        model: type[models.Model],
        *,
        only: Collection[str] | None,
        writable: bool,
        reveal: frozenset[str] = frozenset(),
    ) -> None:
        self.page, self.form, self.readonly, self.reveal = page, page.form, page.readonly, reveal
        lock_fields(self.form, self.readonly)
        self.shown = adapted(self.form, [name for name in page.fields if isinstance(name, str)])
        self.model = model
        """The form may be that of a subclass. The subclass's own columns then count as the form's own fields."""
        self._secret_columns = secret_columns(self.model, self.reveal)
        masks = masked_fields(page) | page.masked
        self.masked_fields = masks.intersection(self.shown) - self._secret_columns
        """These count as the form's own fields, so that they are read as the page shows them and as they are typed."""
        self.columns = {name: f for name, f in model_fields(self.model).items() if name not in self.masked_fields}
        self.readable: dict[str, Field] = {}
        self.editable: dict[str, forms.Field] = {}
        self.secret: set[str] = set()
        """Fields whose values are never shown."""
        self.passwords: set[str] = set()
        """The secret fields that have a password input. They are never drafted, so only a save takes them."""
        for name in self.shown:
            if only is None or name in only:
                self._place(name, writable=writable)
        self.computed = {
            name: Computed(page.computer, entry, reveal)
            for entry in (page.fields if page.computer else ())
            if entry in page.readonly or not isinstance(entry, str)
            if (name := name_of(entry)).isidentifier() and name not in self.columns and name not in self.form.fields
            if (only is None or name in only) and name not in self.secret and not is_secret_key(name, reveal)
        }
        """The read-only values that are not columns, such as the admin's methods."""

    def _place(self, name: str, *, writable: bool) -> None:
        column, field = self.columns.get(name), self.form.fields.get(name)
        widget = widget_of(field) if field else (self.form._meta.widgets or {}).get(name)
        # A user's password column holds a hash, which typing into it would destroy.
        is_hash = column is not None and (
            _draws_a_digest(widget) or (name == "password" and hasattr(self.model, "set_password"))
        )
        if _is_masked(widget):
            self.passwords.add(name)
            self.secret.add(name)
        elif is_hash:
            self.secret.add(name)
            return
        elif getattr(widget, "is_hidden", False) is True:
            return
        elif name in self._secret_columns or (column is None and self._is_own_secret(name, field)):
            self.secret.add(name)
        elif column is not None:
            self.readable[name] = column
        # A new key in a change form would make a second row.
        is_key = column is not None and (column.primary_key or column in self.model._meta.pk_fields)
        locked = field is None or field.disabled or any(map(field.widget.attrs.get, ("readonly", "disabled")))
        locked = locked or (is_key and not self.form.instance._state.adding)
        if writable and field is not None and not locked:
            self.editable[name] = field

    def _is_own_secret(self, name: str, field: forms.Field | None) -> bool:
        """Return whether a field that only the form has is named as a secret, or starts with secret keys."""
        if field is not None and kind_of(field) == "json":
            initial = self.form.get_initial_for_field(field, name)
            if any(secrets_in(initial, revealed_in(name, self.reveal))):
                return True
        return kind_of(field) in ("text", "email", "url", "slug", "json") and is_secret_key(name, self.reveal)

    @property
    def write_only(self) -> Collection[str]:
        """The names of the editable fields that are not ``readable``: secrets, and those that only the form has."""
        return [name for name in self.editable if name not in self.readable]

    @property
    def database(self) -> str | None:
        """The database of the form's row."""
        return self.form.instance._state.db  # type: ignore[no-any-return]

    @property
    def has_own_init(self) -> bool:
        """Whether the site's code runs when the form is made."""
        return overrides_init(self.form)

    @property
    def is_of_new_row(self) -> bool:
        return self.form.instance._state.adding  # type: ignore[no-any-return]

    @property
    def is_of_inline(self) -> bool:
        return self.form.prefix is not None

    @property
    def form_fields(self) -> Mapping[str, forms.Field]:
        """The form's fields. Do not alter them: other calls may share them."""
        return self.form.fields

    def form_field(self, name: str) -> forms.Field | None:
        return self.form_fields.get(name)

    def is_editable(self, name: str) -> bool:
        return name in self.editable

    def also_reading(self, columns: dict[str, Field]) -> "FieldAccess":
        """Return a copy in which these columns can be read too."""
        twin = copy.copy(self)
        twin.readable, twin.columns = self.readable | columns, self.columns | columns
        return twin

    def without_secrets(self, name: str, data: Any) -> Any:
        """Return the encoded value of a column, with its secret JSON keys masked."""
        return masked(data, revealed_in(name, self.reveal)) if is_json(self.columns[name]) else data

    def is_preset(self, name: str) -> bool:
        """Whether a new row's form starts this column at something other than the model's default."""
        field = self.form.fields.get(name)
        initial = field and self.form.initial.get(name, field.initial)
        return initial is not None and self.form.instance._state.adding and initial != self.columns[name].default

    def start(self, column: Field, row: models.Model) -> Any:
        """The encoded value of a column that no draft has changed."""
        if not row._state.adding or not self.is_preset(column.name):
            return adapter_of(column).read(row)
        initial = self.form[column.name].initial
        return (
            adapter_of(column.target_field).read(initial)
            if isinstance(initial, models.Model)
            else adapter_of(column).encode(initial)
        )

    def resolve_field_name(self, name: str, others: Collection[str] = ()) -> str:
        """The visible field that ``name`` means. A hidden field reads exactly as one that does not exist."""
        names = list(dict.fromkeys([*self.readable, *self.write_only, *others]))
        if name in names:
            return name
        wanted = name.strip().casefold()
        for known in names:
            if wanted in (known.casefold(), getattr(self.columns.get(known), "attname", None)):
                return known
        raise InputError(
            f"{self.model._meta.label_lower} has no field {quoted(name)}. {nearest(name, names, 'fields')}"
        )
