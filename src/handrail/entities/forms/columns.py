"""Validating many rows a column at a time, with the fields of the form that they share.

That is all that Django's own ``ModelForm`` does. This only ever says yes: at any doubt it raises ``NeedsView``, and the
row's own form has the last word, so every error has one source.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError
from django.db import connections
from django.db.models import CheckConstraint, Model, QuerySet

from handrail.db.querysets import may_exclude_rows, on_primary
from handrail.entities.drafts.changes import Changes, ValueChange
from handrail.entities.fields.base import Field, FieldAdapter
from handrail.entities.fields.form_data import Submission, cleaner, new_submission, offered_rows, posts_plain_text
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import detached
from handrail.entities.forms.row_form import is_same_text
from handrail.entities.policies.field_access import FieldAccess

_SETTABLE = frozenset(
    {
        "text",
        "email",
        "url",
        "slug",
        "integer",
        "decimal",
        "number",
        "boolean",
        "uuid",
        "relation",
        "date",
        "time",
        "datetime",
        "duration",
    }
)
_REFUSED = object()
_TYPED = frozenset({str, int, Decimal})


class NeedsView(Exception):
    """One of these rows is not known to be valid, or not known to be saved as the admin's view would save it."""


@dataclass(slots=True)
class RowChange:
    """A stored row, or ``None`` for a new one, and its changes."""

    stored: Model | None
    changes: Changes
    values: dict[str, Any] = field(default_factory=dict)
    """What validation has made of it: the value of each column to write, by attribute name."""
    given: Collection[str] = ()
    """The fields that the caller has sent, also those that had the value already."""


def exact_key(value: Any) -> object:
    """Return a key that tells apart values that are equal but need not be alike to a form, such as 1.5 and 1.500."""
    return value if type(value) is str or type(value) is int or value is None else (repr(value),)


def unique_sets(model: type[Model]) -> list[tuple[str, ...]]:
    """Return the names of each set of fields in which no two rows may agree."""
    options = model._meta
    sets = [*options.unique_together, *(constraint.fields for constraint in options.total_unique_constraints)]
    # A constraint may name a relation by its column, as in "author_id".
    named = {tuple(options.get_field(name).name for name in names) for names in sets}
    return sorted(named | {(column.name,) for column in options.concrete_fields if column.unique})


def database_keeps_rules(model: type[Model], alias: str) -> bool:
    """Return whether the database itself holds a model's rows to all its unique fields and constraints."""
    has_checks = connections[alias].features.supports_table_check_constraints
    columns: Any = model._meta.concrete_fields
    return not any(each.unique_for_date or each.unique_for_month or each.unique_for_year for each in columns) and all(
        options.managed
        and all(
            (has_checks and isinstance(each, CheckConstraint))
            or (each in options.total_unique_constraints and getattr(each, "nulls_distinct", None) is None)
            for each in options.constraints
        )
        for options in (each._meta for each in (model, *model._meta.get_parent_list()))
    )


class ColumnChecks:
    """The checks of one form, for stored rows or for new ones. No code of the site's may have a part in that form."""

    def __init__(self, fields: FieldAccess, alias: str) -> None:
        self.fields, self.model, self.alias = fields, fields.model, alias
        self.is_adding = fields.is_of_new_row

    @cached_property
    def are_complete(self) -> bool:
        """Whether these checks and the database's own constraints cover all that the form checks."""
        fields = self.fields
        return (
            database_keeps_rules(self.model, self.alias)
            and not (fields.passwords or fields.masked_fields or fields.page.in_list)
            and all(map(self._is_covered, fields.form_fields))
        )

    def _is_covered(self, name: str) -> bool:
        column, form_field = self.fields.columns.get(name), self.fields.form_fields[name]
        if column is None or name not in self.fields.shown or form_field.disabled:
            return False
        if column.is_relation:
            rows = offered_rows(form_field)
            return rows is not None and on_primary(rows).db == self.alias and not column.remote_field.limit_choices_to
        return adapter_of(column).is_file or adapter_of(column).kind in (*_SETTABLE, "json")

    def takes(self, name: str) -> bool:
        """Return whether a change to this field can be checked here."""
        is_open = self.fields.is_editable(name) and name in self.fields.readable
        return is_open and adapter_of(self.fields.readable[name]).kind in _SETTABLE

    def validate(self, rows: Sequence[RowChange]) -> None:
        """Fill in each row's ``values``. The fields that a row leaves alone must be valid too."""
        if not all(map(self.takes, {name for row in rows for name in row.changes})):
            raise NeedsView
        columns = [self.fields.columns[name] for name in self.fields.form_fields]
        for column in columns:
            if adapter_of(column).is_file:
                self._check_files(column, rows)
            elif not column.many_to_many:
                self._clean_column(column, rows)
        # The queries come last, since most doubts show without one.
        for column in columns:
            if column.is_relation:
                (self._check_members if column.many_to_many else self._check_keys)(column, rows)
        for names in unique_sets(self.model):
            self._check_unique([self.fields.columns[name] for name in names], rows)

    def cleaned(self, name: str, value: Any) -> Any:
        """Return what the form's field and then the model's make of one value."""
        if (cleaned := self._cleaners[name](value)) is _REFUSED:
            raise NeedsView
        return cleaned

    def accepts(self, name: str, data: Any) -> bool:
        """Return whether a field takes this data, as an undo would give it back. A related row is not looked for."""
        column = self.fields.columns[name]
        return self._cleaners[name](adapter_of(column).decode(data)) is not _REFUSED

    @cached_property
    def _cleaners(self) -> dict[str, Callable[[Any], Any]]:
        submission = new_submission()
        return {name: self._cleaner(self.fields.columns[name], submission) for name in self.fields.form_fields}

    def _cleaner(self, column: Field, submission: Submission) -> Callable[[Any], Any]:
        """Return a function that gives what the form's field and then the model's make of a value."""
        form_field, adapter, known = self.fields.form_fields[column.name], adapter_of(column), dict[object, Any]()
        clean_posted = cleaner(form_field, adapter.post, submission)
        typed = _TYPED if type(adapter).post is FieldAdapter.post and posts_plain_text(form_field) else ()
        # The form's field is mostly made with the model's validators, which then need not run again.
        is_form_enough = (
            typed and not column.choices and all(map(form_field.validators.__contains__, column.validators))
        )

        def clean(value: Any) -> Any:
            if column.is_relation:
                if value is None and (form_field.required or not column.null):
                    return _REFUSED
                column.run_validators(value)
                return value
            cleaned = form_field.clean(str(value)) if type(value) in typed else clean_posted(value)
            if is_form_enough and type(value) in typed and cleaned == value != "":
                return cleaned
            if column.blank and cleaned in column.empty_values:
                return cleaned
            return cleaned if column.clean(cleaned, None) == cleaned else _REFUSED

        def clean_once(value: Any) -> Any:
            if (key := exact_key(value)) not in known:
                try:
                    known[key] = clean(value)
                except ValidationError:
                    known[key] = _REFUSED
            return known[key]

        return clean_once

    def _clean_column(self, column: Field, rows: Sequence[RowChange]) -> None:
        name, adapter, clean = column.name, adapter_of(column), self._cleaners[column.name]
        # The form puts back what it has only tidied, but it checks constraints before that.
        is_constrained = bool(self.model._meta.constraints) or any(name in each for each in unique_sets(self.model))
        is_prepopulated = self.is_adding and name in self.fields.page.prepopulated
        for row in rows:
            change: Any = row.changes.get(name)
            if change is not None:
                value = adapter.decode(change.new)
            else:
                value = self._initial(column) if row.stored is None else adapter.get(row.stored)
            if (cleaned := clean(value)) is _REFUSED or (is_prepopulated and not cleaned):
                raise NeedsView
            if change is not None:
                if cleaned != value and (is_constrained or not _keeps_spaces(column, change, value, cleaned)):
                    raise NeedsView
                row.values[column.attname] = cleaned if cleaned == value else value
            elif row.stored is None:
                row.values[column.attname] = detached(cleaned)
            elif is_constrained and cleaned != value:
                raise NeedsView

    def _initial(self, column: Field) -> Any:
        form = self.fields.form
        value = form.get_initial_for_field(form.fields[column.name], column.name)
        if hasattr(value, "resolve_expression") or isinstance(value, Model):
            raise NeedsView
        return value

    def _values(self, column: Field, rows: Iterable[RowChange]) -> list[Any]:
        name, blank = column.attname, self.fields.form.instance if self.is_adding else None
        return [
            row.values[name] if name in row.values else getattr(blank if row.stored is None else row.stored, name)
            for row in rows
        ]

    def _check_keys(self, column: Field, rows: Sequence[RowChange]) -> None:
        offered: Any = offered_rows(self.fields.form_fields[column.name])
        has_constraint = column.db_constraint and connections[self.alias].features.supports_foreign_keys
        if has_constraint and not may_exclude_rows(offered.query):
            # The form offers every row, and the database has seen to it that a stored key leads to one.
            rows = [row for row in rows if row.stored is None or column.attname in row.values]
        if keys := {*self._values(column, rows)} - {None}:
            target = column.target_field.attname
            found = offered.using(self.alias).filter(**{f"{target}__in": keys}).order_by()
            if {*found.values_list(target, flat=True)} != keys:
                raise NeedsView

    def _check_members(self, column: Field, rows: Sequence[RowChange]) -> None:
        """Check a many-to-many field that stays as it is. Its form field offers every row, so any member will do."""
        form_field = self.fields.form_fields[column.name]
        if column.validators or (self.is_adding and (form_field.required or form_field.initial)):
            raise NeedsView
        if form_field.required:
            keys = [row.stored.pk for row in rows if row.stored is not None]
            if self._table.filter(pk__in=keys, **{f"{column.name}__isnull": True}).exists():
                raise NeedsView

    def _check_files(self, column: Field, rows: Sequence[RowChange]) -> None:
        """Check a file that stays as it is."""
        for file in self._values(column, rows):
            if not file and column.blank:
                continue
            try:
                column.clean(file or None, None)
            except ValidationError:
                raise NeedsView from None

    def _check_unique(self, columns: Sequence[Field], rows: Sequence[RowChange]) -> None:
        """Raise ``NeedsView`` if a row takes values that any row has now, even one that is about to give them up."""
        names = [column.attname for column in columns]
        changing = [row for row in rows if not row.values.keys().isdisjoint(names)]
        taken = [each for each in zip(*(self._values(c, changing) for c in columns), strict=True) if None not in each]
        if not taken:
            return
        if any(adapter_of(column).kind not in _SETTABLE for column in columns):
            raise NeedsView
        if len(folded := {*map(_folded, taken)}) < len(taken):
            raise NeedsView
        near = self._table.filter(**{f"{name}__in": {each[n] for each in taken} for n, name in enumerate(names)})
        if any(len(names) == 1 or _folded(each) in folded for each in near.order_by().values_list(*names)):
            raise NeedsView

    @property
    def _table(self) -> QuerySet[Any]:
        return QuerySet(self.model, using=self.alias)


def _keeps_spaces(column: Field, change: ValueChange, value: Any, cleaned: Any) -> bool:
    """Return whether a text is saved as it was drafted, though the form has stripped it."""
    return bool(change.exact and cleaned and is_same_text(column, value, cleaned))


def _folded(values: Sequence[Any]) -> tuple[Any, ...]:
    """Return values as a database may compare them, whatever its collation."""
    return tuple(value.casefold().rstrip() if isinstance(value, str) else value for value in values)
