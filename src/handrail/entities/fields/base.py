"""A ``FieldAdapter`` holds all that Handrail knows about a kind of model field.

A field's value has three forms. The *value* is the Python object on the model instance. The *data* is that value as
JSON, which drafts and history store. What a caller has *sent* may be the data, or any other clear spelling of it.
"""

import json
from collections.abc import Callable, Collection, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

from django import forms
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Model, Q
from django.http import QueryDict
from django.utils.functional import Promise

from handrail.entities.fields.code_owners import is_djangos
from handrail.entities.fields.form_data import post
from handrail.entities.fields.parsing import as_json, choose, require_one, several_values, storable, truth
from handrail.entities.fields.paths import part_at, replaced_at
from handrail.exceptions import InputError
from handrail.tools import Context
from handrail.tools.wording import nearest, quoted

Field: TypeAlias = Any
"""Any model field. Django's stubs split fields, relations and generated columns into types that share too little."""

COMPARISONS = ("exact", "in", "gt", "gte", "lt", "lte", "range", "isnull")
_NEGATIONS = ("ne", "neq", "not", "not_in", "notin", "nin", "not__in", "exclude")
_MISFITS = (ValueError, TypeError, ArithmeticError, LookupError, AttributeError)
"""What a field's own code may raise for a value that it was not written for."""
_SAFE_INTEGER = 2**53 - 1
_COLUMN_TYPES: dict[str, Any] = {
    "serial": models.AutoField,
    "integer": models.IntegerField,
    "decimal": models.DecimalField,
    "float": models.FloatField,
    "duration": models.DurationField,
    "datetime": models.DateTimeField,
    "date": models.DateField,
    "time": models.TimeField,
    "text": (models.CharField, models.TextField),
    "foreign_key": models.ForeignKey,
}
"""A class comes before the one that it derives from."""


class RowTest(NamedTuple):
    """The part of a filter that Python decides, for each row that meets ``candidates``."""

    candidates: Q
    passes: Callable[[Model], bool]
    advice: str
    """The error for when there are too many candidates."""


class Merged(NamedTuple):
    """Data with two sides' changes, and the paths of the parts that both changed. In those, ``data`` has ours."""

    data: Any
    conflicts: Sequence[str]


class ChangedPart(NamedTuple):
    """One line of a diff: a part's path, a person's name for it, and its texts. ``None`` is an absent or empty one."""

    path: str
    label: str
    old: str | None
    new: str | None


class FieldAdapter:
    """Describes, reads, parses, posts, compares, diffs and filters the values of one model field.

    This class serves a field that has no adapter, through the field's own ``to_python`` and ``value_to_string``.
    Subclass it, override what differs, and pass the subclass to ``register_field``.
    """

    kind = "text"
    """The field's ``type`` in ``entity_describe``."""
    example = ""
    """A well-written value, for the message about a wrong one."""
    lookups: Sequence[str] = COMPARISONS
    """The Django lookups that a filter may use, where the field has them."""
    other_columns: Sequence[str] = ()
    """The names of further model fields that hold a part of this one's value. Callers never see them apart."""
    form_fields: Sequence[str] = ()
    """The names of fields that only the form has, and whose values are a part of this one's."""
    tables: Sequence[type[Model]] = ()
    """The models whose rows hold nothing but this field's value."""
    has_order = True
    """Whether rows can be ordered by the field's own column."""
    is_text = False
    """Whether the value is free text, which is searched, edited by passage and compared word by word."""
    has_texts = False
    """Whether the value has free texts inside it, which ``edit_texts`` reaches."""
    has_parts = False
    """Whether conflicts, diffs and undos go by the value's parts, through ``merge`` and ``changed_parts``."""
    is_long = False
    """Whether the column has no limit on its length."""
    is_file = False
    """Whether the value is a file in storage."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.column: Field = field.output_field if getattr(field, "generated", False) else field
        """The field that says what type of value this is. It differs from ``field`` for a ``GeneratedField``."""

    @property
    def stored_as(self) -> str:
        """What the database holds, whatever ``kind`` a caller sees: a price is stored as a ``decimal``."""
        return next((name for name, classes in _COLUMN_TYPES.items() if isinstance(self.column, classes)), "other")

    @classmethod
    def for_field(cls, field: Field) -> "FieldAdapter":
        """Return the adapter of one field. Override it where a field's options decide what kind it is."""
        return cls(field)

    def describe(self) -> dict[str, Any]:
        """Return what ``entity_describe`` says of the field's type, beside its label, help and choices."""
        return {"type": self.kind}

    def get(self, row: Model) -> Any:
        """Return a row's value."""
        return getattr(row, self.field.attname)

    def set(self, row: Model, value: Any) -> None:
        """Put a value on a row, without saving it."""
        setattr(row, self.field.attname, value)

    def read(self, row: Model) -> Any:
        """Return a row's data."""
        return self.encode(self.get(row))

    def read_many(self, rows: Sequence[Model]) -> list[Any]:
        """Return the data of each row. Override it where ``read`` makes a query."""
        return [self.read(row) for row in rows]

    def encode(self, value: Any) -> Any:
        """Return a value's data. Equal values must give data that ``same`` takes as equal."""
        if value is None:
            return None
        try:
            value = self.column.to_python(str(value) if isinstance(value, Promise) else value)
        except ValidationError:
            if value != "":  # Django starts a new row with this, whether the field takes it or not.
                raise
        return as_json(value, lambda: self._as_text(value))

    def _as_text(self, value: Any) -> Any:
        """Return a value as the field serialises it. Where that is only its address in memory, as it is stored."""
        text = self.column.value_to_string(SimpleNamespace(**{getattr(self.column, "attname", "value"): value}))
        return str(self.column.get_prep_value(value)) if text == object.__repr__(value) else text

    def decode(self, data: Any) -> Any:
        """Return the value that ``encode`` made this data from. The two must share no list or dictionary."""
        return None if data is None else self.column.to_python(data)

    def copy(self, value: Any) -> Any:
        """Return a copy of a value that code can change in place. Lists, sets and dictionaries need none from here."""
        return value

    def show(self, data: Any) -> Any:
        """Return data as a caller reads it. An id is text, and so is a number that JavaScript would round."""
        if data is None or isinstance(data, str):
            return data
        return str(data) if self.field.primary_key or (type(data) is int and abs(data) > _SAFE_INTEGER) else data

    def shorten(self, shown: Any, limit: int) -> Any:
        """Return a short form of what ``show`` gave, or ``None`` to have it cut after ``limit`` characters."""
        return None

    def diff_text(self, shown: Any) -> str:
        """Return what ``show`` gave as a person reads it in a diff. A choice reads as its label."""
        if self.column.choices and shown not in (None, ""):
            for value, label in self.column.flatchoices:
                if str(value) == str(shown):
                    return str(label)
        return "" if shown is None else shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)

    def parse(self, sent: Any) -> Any:
        """Return the value that a caller means, or raise ``InputError``. The site's form validates it afterwards."""
        self.require_storable(sent)
        if sent is None or (sent in ("", "null") and not self.is_text):
            return "" if self.is_text and not self.column.null else None
        if isinstance(sent, dict | list):
            raise InputError("Send one plain value here, not a list or an object.")
        try:
            return self.parse_plain(sent)
        except ValidationError as error:
            reason = " ".join(error.messages)[:300]
        except _MISFITS:
            reason = f"{quoted(sent)} does not fit."
        raise InputError(f'{reason} Write it like "{self.example}".' if self.example else reason)

    def parse_plain(self, sent: Any) -> Any:
        """Do the work of ``parse`` for a value that is not empty, a list or an object. It may raise ``ValueError``."""
        if isinstance(sent, bool | float):
            raise InputError(
                f"Send this as text, in quotes: {quoted(str(sent).lower())} could be written several ways."
            )
        if self.is_text:
            return self.column.to_python(str(sent) if isinstance(sent, int) else sent)
        if isinstance(sent, int):
            raise ValueError(sent)
        return self.decode(sent.strip()) if isinstance(sent, str) else self.column.to_python(sent)

    def require_storable(self, sent: Any) -> None:
        if not storable(sent):
            raise InputError(
                "A database cannot hold this: it has a NUL, a broken Unicode character or too large a number."
            )

    def is_relative(self, sent: Any) -> bool:
        """Return whether a caller has sent a change to the present value, such as ``{"add": 1}``."""
        return False

    def complete(self, sent: Any, current: Any) -> Any:
        """Return the whole value that ``sent`` stands for while the field's data is ``current``, for ``parse``."""
        return sent

    def resolve(self, ctx: Context, form_field: forms.Field, sent: Any, current: Any) -> Any:
        """Do as ``complete`` does. Override this instead where the answer depends on the user or on the form."""
        return self.complete(sent, current)

    def edit_texts(self, data: Any, edit: Callable[[str], str]) -> Any:
        """Return new data, with each free text put through ``edit``, for find and replace."""
        return edit(data) if self.is_text and data else data

    def part(self, shown: Any, path: Sequence[str]) -> Any:
        """Return the part of what ``show`` gave that a path's steps lead to, or raise ``InputError``."""
        return part_at(shown, path)

    def with_part(self, shown: Any, path: Sequence[str], sent: Any) -> Any:
        """Return what a caller would send to change only that part of what ``show`` gave, or raise ``InputError``."""
        return replaced_at({} if shown is None and self.kind == "json" else shown, path, sent)

    def post(self, data: QueryDict, name: str, form_field: forms.Field, value: Any) -> None:
        """Put a value into form data, as the form field's widget would send it."""
        post(data, name, form_field, value)

    def same(self, left: Any, right: Any) -> bool:
        """Return whether two pieces of data mean the same value."""
        return bool(left == right)

    def as_posted(self, data: Any) -> Any:
        """Return data less what a browser drops when it saves another field of the form, such as microseconds."""
        return data

    def is_unedited(self, before: Any, now: Any) -> bool:
        """Return whether nobody has edited the field between two readings of its data."""
        return self.same(before, now) or self.same(self.as_posted(before), now)

    def merge(self, base: Any, ours: Any, theirs: Any) -> Merged:
        """Return data with both sides' changes to ``base``. Only an adapter that ``has_parts`` is asked."""
        raise NotImplementedError

    def changed_parts(self, old: Any, new: Any) -> Sequence[ChangedPart]:
        """Return the parts in which two pieces of data differ. With none, a diff shows both whole."""
        return ()

    def filter(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> Q:
        """Return the condition for the filter ``{"name__parts": sent}``. ``reveal`` names revealed secret keys."""
        return self.compare(self.field.name, parts, sent)

    def filter_by_row(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> RowTest | None:
        """Return a test for the rows that ``filter`` leaves out because the database cannot decide them."""
        return None

    def compare(self, name: str, parts: Sequence[str], sent: Any, others: Collection[str] = ()) -> Q:
        """Return the condition for one of ``lookups`` on the column ``name``. ``others`` are suggested beside them."""
        lookup = "__".join(parts) or "exact"
        if sent is None and lookup == "exact":
            lookup, sent = "isnull", True
        if lookup not in (offered := [each for each in self.lookups if self.column.get_lookup(each)]):
            advice = (
                'Put the filter in {"not": {…}}, or name the wanted values with in. ' if lookup in _NEGATIONS else ""
            )
            suggestion = nearest(lookup, [*offered, *others], "lookups")
            raise InputError(f"{name.partition('__')[0]} has no lookup {quoted(lookup)}. {advice}{suggestion}")
        if lookup == "isnull":
            value: Any = truth(sent)
        elif lookup in ("in", "range"):
            if len(given := several_values(sent)) != 2 and lookup == "range":
                raise InputError("A range is a list of two values: the lowest and the highest.")
            value = [self.parse_operand(lookup, item) for item in given]
        else:
            if isinstance(sent, dict | list) and self.kind != "list" and not self._is_value(sent):
                require_one(name, sent)
            value = self.parse_operand(lookup, sent)
        return Q(**{f"{name}__{lookup}": value})

    def _is_value(self, sent: Any) -> bool:
        """Return whether an object or a list is one value of this field, and so no mistake for a lookup."""
        try:
            self.parse(sent)
        except InputError:
            return False
        return True

    def parse_operand(self, lookup: str, sent: Any) -> Any:
        """Return one value that a filter compares the column with."""
        if not (self.is_text or self.column.choices) and isinstance(sent, str) and sent.lstrip().startswith(("<", ">")):
            raise InputError(
                "The comparison goes at the end of the key, as __gt, __gte, __lt or __lte, not in the value."
            )
        if self.column.choices and lookup in ("exact", "in"):
            # A typing error would otherwise read as "no rows match".
            sent = choose(list(self.column.flatchoices), sent)
        if sent is None or (value := self.parse(sent)) is None or not storable(value):
            raise InputError(f"{quoted(sent)} cannot be compared with this field. To find empty values, use __isnull.")
        if lookup in COMPARISONS and not is_djangos(type(self.column)):
            try:
                self.column.get_prep_value(value)
            except (ValidationError, *_MISFITS):
                raise InputError(f"{quoted(sent)} does not fit this field.") from None
        return value


class PickleAdapter(FieldAdapter):
    """Serves a field that pickles its value. It is read-only, since unpickling a caller's text would run their code."""

    has_order = False
    _REASON = "This field holds a pickled Python object, which no tool can set or compare."

    def describe(self) -> dict[str, Any]:
        return {"type": self.kind, "help": self._REASON}

    def encode(self, value: Any) -> Any:
        return None if value is None else self._as_text(value)

    def show(self, data: Any) -> Any:
        return None if data is None else str(self.decode(data))

    def parse(self, sent: Any) -> Any:
        raise InputError(self._REASON)
