"""Validating the forms of many stored inline rows with a few queries, where Django makes several for each row.

Every form is still built and cleaned, so the site's code sees what it would in the admin. Anything that the shared
answers do not settle is left to Django's own query.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from django.core.exceptions import ValidationError
from django.db import router
from django.db.models import ForeignKey, Model, QuerySet
from django.forms import ModelChoiceField

from handrail.db.querysets import sql_of
from handrail.entities.fields.base import Field
from handrail.entities.fields.form_data import kind_of
from handrail.entities.fields.rows import copy_of
from handrail.entities.forms.columns import database_keeps_rules
from handrail.entities.forms.row_form import RowForm
from handrail.entities.policies.overrides import replaces_methods

SHARED_QUERYSETS = 5
"""For how many different querysets of one field the rows are read together."""
_VALIDATION = {"full_clean", "clean_fields", "validate_unique", "validate_constraints", "get_constraints"}
_UNIQUE_CHECKS = {"_get_unique_checks", "_perform_unique_checks", "_perform_date_checks"}


def share_queries(rows: Sequence[RowForm], model: type[Model], alias: str) -> None:
    """Prepare the bound forms of one inline's stored rows, before they are validated."""
    for name in {name for row in rows for name in row.form.fields}:
        sharing = [row.form for row in rows if _is_stock_choice(row.form.fields.get(name)) and name not in row.changes]
        choices = _Choices([form[name].data for form in sharing])
        for field in (form.fields[name] for form in sharing):
            field.to_python = partial(choices.find, field, field.to_python)  # type: ignore[method-assign]
    # Django 5.2 checks constraints with what the model's clean() has made of the values.
    is_constrained = any(each._meta.constraints for each in (model, *model._meta.get_parent_list()))
    own = _VALIDATION | _UNIQUE_CHECKS | ({"clean"} if is_constrained else set())
    if database_keeps_rules(model, alias) and not replaces_methods(model, Model, {*dir(Model)} - own):
        untouched = [row for row in rows if not row.changes and type(row.stored) is type(row.form.instance) is model]
        stored_rows = _StoredRows(untouched)
        for row in untouched:
            form: Any = row.form
            form._get_validation_exclusions = partial(stored_rows.exclusions, row, form._get_validation_exclusions)


def _is_stock_choice(field: Any) -> bool:
    return getattr(getattr(field, "to_python", None), "__func__", None) is ModelChoiceField.to_python


class _Choices:
    """The related rows that many forms have posted for one field."""

    def __init__(self, posted: Sequence[Any]) -> None:
        self.posted = {value for value in posted if isinstance(value, str) and value and "\x00" not in value}
        self._asked: set[str] = set()
        self._found: dict[str, dict[str, Model]] = {}

    def find(self, field: Any, to_python: Callable[[Any], Any], value: Any) -> Any:
        """Do what the field's ``to_python`` does. Each form gets an instance of its own."""
        rows, key = field.queryset, field.to_field_name or "pk"
        if not isinstance(value, str) or value not in self.posted or type(rows).get is not QuerySet.get:
            return to_python(value)
        # A form may have its own queryset, so one is read whole only when a second form has it too.
        query = repr((rows.model, rows.db, key, sql_of(rows)))
        if query in self._asked and query not in self._found and len(self._found) < SHARED_QUERYSETS:
            self._found[query] = self._read(rows, key)
        self._asked.add(query)
        row = self._found.get(query, {}).get(value)
        return to_python(value) if row is None else copy_of(row)

    def _read(self, rows: QuerySet[Any], key: str) -> dict[str, Model]:
        found: list[Any] = []
        with suppress(ValueError, TypeError, ValidationError):
            # The results of a prefetch belong to one instance.
            found = [] if rows._prefetch_related_lookups else list(rows.filter(**{f"{key}__in": self.posted}))  # type: ignore[attr-defined]
        texts = [str(row.serializable_value(key)) for row in found]
        counts = Counter(texts)
        return {text: row for text, row in zip(texts, found, strict=True) if counts[text] == 1}


class _StoredRows:
    """Spares the model's validation its queries for rows that stay as they are. The database keeps them unique."""

    def __init__(self, rows: Sequence[RowForm]) -> None:
        self.rows = rows
        self._targets: dict[Field, set[Any]] = {}
        self._is_valid: dict[RowForm, bool] = {}

    def exclusions(self, row: RowForm, usual: Callable[[], set[str]]) -> set[str]:
        """Return the fields that the model need not validate: all, if they hold their stored values and pass alone."""
        form, excluded = row.form, usual()
        columns = [
            column
            for column in form.instance._meta.fields
            if column.name not in excluded and kind_of(form.fields.get(column.name)) != "parent"
        ]
        if form.errors or not all(_is_as_stored(row, column) for column in columns):
            return excluded
        if row not in self._is_valid:
            self._is_valid[row] = all(self._passes(column, form.instance) for column in columns)
        return {*excluded, *form.fields} if self._is_valid[row] else excluded

    def _passes(self, column: Field, instance: Model) -> bool:
        value = getattr(instance, column.attname)
        if column.blank and value in column.empty_values:
            return True
        if column.is_relation:
            is_stock = type(column).validate is ForeignKey.validate and not (column.choices or column.validators)
            return is_stock and value in self._valid_targets(column, instance)
        try:
            return bool(column.clean(value, instance) == value)
        except ValidationError:
            return False

    def _valid_targets(self, key: Field, instance: Model) -> set[Any]:
        """Return those of the rows' values that the foreign key's own ``validate`` would find."""
        if key not in self._targets:
            model, name = key.related_model, key.remote_field.field_name
            rows = model._base_manager.using(router.db_for_read(model, instance=instance))
            rows = rows.filter(**{f"{name}__in": {getattr(row.stored, key.attname) for row in self.rows} - {None}})
            self._targets[key] = {*rows.complex_filter(key.get_limit_choices_to()).values_list(name, flat=True)}
        return self._targets[key]


def _is_as_stored(row: RowForm, column: Field) -> bool:
    """Return whether both the form's cleaned data and its instance have a column's stored value."""
    if column.name not in row.form.cleaned_data:
        return False
    cleaned, stored = row.form.cleaned_data[column.name], getattr(row.stored, column.attname)
    if column.is_relation and isinstance(cleaned, Model):
        cleaned = getattr(cleaned, column.target_field.attname)
    return bool(cleaned == stored == getattr(row.form.instance, column.attname))
