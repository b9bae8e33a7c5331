"""Finding the rows that many cells name, with a few queries for all of them. Hidden rows and fields have no say."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

from django.apps import apps
from django.db.models import Model, Q, QuerySet

from handrail.db.querysets import keyed, with_keys
from handrail.entities.display.cells import reference_in
from handrail.entities.drafts.labels import links_to
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import id_of, key_of, split_reference, type_of
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.related import shown_rows, viewable
from handrail.entities.policies.scans import Scan
from handrail.entities.query.choices import SCANNED_CHOICES, SUGGESTED_CHOICES
from handrail.entities.query.filters import Condition, Group
from handrail.entities.query.selection import Selection
from handrail.handles import is_handle
from handrail.tools import InputError
from handrail.tools.wording import listed, quoted


def keys_with(access: Access, wanted: Mapping[Field, Collection[Any]]) -> list[Any]:
    """Return the keys of the rows that show one of the wanted values in each of these fields."""
    selection = Selection(access)
    for field, values in wanted.items():
        spellings = {*values, *(unicodedata.normalize("NFD", each) for each in values if isinstance(each, str))}
        query = Q(**{f"{field.attname}__in": spellings})
        selection.keep(Group([Condition(query, selection.names.reads(field))]))
    return selection.matching_keys()


def comparable(field: Field, value: Any) -> str:
    """Return a field's value as a text that is the same for equal values."""
    data = adapter_of(field).encode(value)
    if adapter_of(field).kind == "decimal" and "." in str(data) and "E" not in data:
        data = data.rstrip("0").rstrip(".")
    return unicodedata.normalize("NFC", str(data))


def parsed(field: Field, sent: Any) -> Any:
    """Return the value by which to look for a row."""
    return adapter_of(field).parse_operand("exact", sent.strip() if isinstance(sent, str) else sent)


def is_spelling_of(field: Field, sent: Any, value: Any) -> bool:
    """Return whether what was sent means this value of a field. Nothing spells an empty one."""
    if value is None:
        return False
    try:
        meant = parsed(field, sent)
        if type(meant) is type(value) and type(value) in (int, Decimal):
            return bool(meant == value)
        return comparable(field, meant) == comparable(field, value)
    except InputError:
        return False


def is_explicit(item: Any) -> bool:
    """Return whether an item of a relation is an id, a reference or a handle, and so needs no search."""
    if not isinstance(item, str) or is_handle(item.strip()):
        return True
    # A label such as "example.org: home" only looks like a reference.
    with suppress(LookupError):
        return bool((reference := split_reference(reference_in(item) or item)) and apps.get_model(reference[0]))
    return False


def folded_label(label: str) -> str:
    """Return a label without its letter case and spare spaces."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


class RelatedRows:
    """The rows that a relation's form field offers, to be found by id, by a unique field or by label."""

    def __init__(self, access: Access, fields: FieldAccess, name: str, by: str) -> None:
        self.access, self.name, self.by = access, name, by
        self.form_field = fields.form.fields.get(name)
        # Not in the related model's usual order, which may follow a field that is hidden from this user.
        self.rows: QuerySet[Any] = shown_rows(access, fields, name).order_by("pk")
        self.model: type[Model] = self.rows.model
        self._found: dict[str, set[Any]] = {}

    def reference(self, key: Any) -> str:
        return f"{type_of(self.model)}:{id_of(self.model, key)}"

    @cached_property
    def _identifiers(self) -> list[Field]:
        """The related model's fields that a cell may hold."""
        if self.by in ("id", "pk", self.model._meta.pk.name):
            return []
        if (other := access_to(self.access.ctx, self.model)) is None or not other.can("view"):
            if self.by:
                raise InputError(f"You cannot look inside {self.name}. Give its rows by label or by id.")
            return []
        selection, found = Selection(other), []
        for name in [self.by] if self.by else [name for name, f in model_fields(self.model).items() if f.unique]:
            try:
                field = selection.field(name)
            except InputError:
                if self.by:
                    raise
            else:
                found += [field] if can_identify(field) and not field.is_relation and not field.primary_key else []
        if self.by and not found:
            raise InputError(f"{self.by} cannot tell the rows of {self.name} apart. Use a field with a plain value.")
        return found

    def prepare(self, texts: Iterable[str]) -> None:
        """Look these texts up together, and forget the earlier ones."""
        self._found = {text.strip(): set() for text in texts}
        if not self._found:
            return
        if not self.by or not self._identifiers:
            keys = {text: key for text in self._found if (key := key_of(self.model, text)) is not None}
            shown = {row.pk for row in viewable(self.access, with_keys(self.rows, {*keys.values()}))}
            for text, key in keys.items():
                # "007" is a code, and not the id 7.
                if key in shown and not (isinstance(key, int) and text.startswith("0") and key):
                    self._found[text].add(key)
        for field in self._identifiers:
            self._look_in(field)

    def _look_in(self, field: Field) -> None:
        values = {}
        for text in self._found:
            with suppress(InputError):
                values[text] = parsed(field, text)
        other = access_to(self.access.ctx, self.model)
        if values and other:
            keys = defaultdict(set)
            for row in self.rows.filter(keyed(self.model, keys_with(other, {field: [*values.values()]}))):
                keys[comparable(field, adapter_of(field).get(row))].add(row.pk)
            for text, value in values.items():
                self._found[text] |= keys[comparable(field, value)]

    @cached_property
    def _labels(self) -> dict[str, dict[Any, str]] | None:
        """The key and label of each row, by its folded label. It is ``None`` where there are too many to read."""
        scan = Scan(lambda row: next(viewable(self.access, [row]), None) is not None)
        rows = scan.first(self.rows, SCANNED_CHOICES + 1)
        if len(rows) > SCANNED_CHOICES or scan.stopped_at is not None:
            return None
        labels: dict[str, dict[Any, str]] = defaultdict(dict)
        for row, link in zip(rows, links_to(self.access.ctx, rows, self.form_field), strict=True):
            labels[folded_label(link["label"])][row.pk] = link["label"]
        return labels

    def candidates(self, text: str) -> set[Any]:
        """Return the key of each row that a text may mean. An exact match comes before one in another letter case."""
        if (text := text.strip()) not in self._found:
            earlier = self._found
            self.prepare([text])
            self._found |= earlier
        alike = {} if self.by or self._labels is None else self._labels.get(folded_label(text), {})
        return self._found[text] | {key for key, label in alike.items() if label == text} or {*alike}

    def refusal(self, text: str) -> InputError:
        """Return the error for a text that means no row, or several."""
        if references := sorted(map(self.reference, self.candidates(text))):
            return InputError(f"{quoted(text)} is ambiguous: it may mean {listed(references)}. Send one of those.")
        if self.by:
            return InputError(f"No choice has the {self.by} {quoted(text)}. field_choices finds them.")
        ways = " or ".join(["id", *(field.name for field in self._identifiers)])
        if self._labels is None:
            return InputError(
                f"No choice has the {ways} {quoted(text)}, and there are too many to find one by its label. In "
                f'columns, name the field that the cells hold, as "{self.name}__FIELD".'
            )
        wanted = folded_label(text)
        near = [label for each, rows in self._labels.items() if wanted in each for label in rows.values()]
        guess = f"Did you mean {' or '.join(map(quoted, near[:SUGGESTED_CHOICES]))}? " if near else ""
        return InputError(f"No choice has the label or {ways} {quoted(text)}. {guess}field_choices finds them.")

    def keys_by_target(self, field: Field, keys: Collection[Any]) -> dict[Any, Any]:
        """Return those of these keys whose rows the user is shown, by the value that a foreign key to each holds."""
        rows = viewable(self.access, with_keys(self.rows, keys))
        return {getattr(row, field.target_field.attname): row.pk for row in rows}


def can_identify(field: Field) -> bool:
    """Return whether a field holds one plain value, which a cell can be compared with."""
    adapter = adapter_of(field)
    return bool(field.concrete and adapter.has_order and not adapter.other_columns and adapter.kind != "list")
