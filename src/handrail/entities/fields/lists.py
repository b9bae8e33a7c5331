"""The adapters of fields that hold a set of texts, such as tags or several choices."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from django import forms
from django.db.models import F, Q, TextField, Value
from django.db.models.functions import Concat, StrIndex
from django.db.models.lookups import Exact, GreaterThan
from django.http import QueryDict
from django.utils.choices import flatten_choices

from handrail.entities.fields.base import Field, FieldAdapter
from handrail.entities.fields.form_data import choices_of
from handrail.entities.fields.parsing import as_list, choose, require_one, several_values, truth
from handrail.exceptions import InputError
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import nearest, quoted


class ListAdapter(FieldAdapter):
    """The base for a field whose data is a sorted list of distinct texts. It also takes ``add`` and ``remove``.

    A subclass writes ``has_any`` and ``is_empty``, from which the filters are made.
    """

    kind, has_order = "list", False
    lookups: Sequence[str] = ("exact", "in", "isnull")

    def item_path(self) -> str | None:
        """Return the ORM path from a row to each of its items, if they have a table. Totals can then group by them."""
        return None

    def has_any(self, items: Sequence[str]) -> Q:
        """Return the condition that a row has one of these items. It must not repeat a row."""
        raise NotImplementedError

    def is_empty(self) -> Q:
        """Return the condition that a row has no item."""
        raise NotImplementedError

    def encode(self, value: Any) -> Any:
        return sorted({*map(str, self.decode(value))})

    def decode(self, data: Any) -> Any:
        return list(data or ())

    def same(self, left: Any, right: Any) -> bool:
        return bool(self.encode(left) == self.encode(right))

    def diff_text(self, shown: Any) -> str:
        return ", ".join(map(super().diff_text, shown if isinstance(shown, list) else [shown]))

    def parse(self, sent: Any) -> Any:
        return [self.parse_item(item) for item in as_list(sent)]

    def parse_item(self, sent: Any) -> str:
        """Return the one item that a caller means, or raise ``InputError``."""
        self.require_storable(sent)
        if isinstance(sent, bool) or not isinstance(sent, str | int) or not str(sent).strip():
            raise InputError(f"Each item of this list is a text that is not empty, and {quoted(sent)} is not.")
        return str(sent).strip()

    def is_relative(self, sent: Any) -> bool:
        return isinstance(decoded(sent), dict)

    def complete(self, sent: Any, current: Any) -> Any:
        if not self.is_relative(sent):
            return sent
        change, items = decoded(sent), self.encode(current)
        if unknown := change.keys() - {"add", "remove"}:
            raise InputError(f'Send a list, or {{"add": [], "remove": []}}. There is no {quoted(min(unknown))}.')
        added = self.parse(change.get("add"))
        # A stored item can be removed even if it could not be added now.
        removed = {item if item in items else self.parse_item(item) for item in as_list(change.get("remove"))}
        if both := removed.intersection(added):
            raise InputError(f"{quoted(min(both))} is in both add and remove. Send it in one.")
        return [item for item in (*items, *added) if item not in removed]

    def filter(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> Q:
        name, lookup = self.field.name, "__".join(parts) or "exact"
        if lookup == "isnull" or (lookup == "exact" and sent is None):
            return self.is_empty() if lookup == "exact" or truth(sent) else ~self.is_empty()
        if lookup == "in":
            return self.has_any(self.parse(several_values(sent)))
        if lookup != "exact":
            raise InputError(f"{name} has no lookup {quoted(lookup)}. {nearest(lookup, self.lookups, 'lookups')}")
        require_one(name, sent)
        return self.has_any([self.parse_item(sent)])


class ChoiceListAdapter(ListAdapter):
    """Serves a text column that keeps several choices between commas, as django-countries and others do."""

    @staticmethod
    def fits(field: Field) -> bool:
        """Return whether a field is of this kind, going by what it would send to the database."""
        if field.choices is not None:
            # Any other field may refuse a list in any way.
            with suppress(Exception):
                return bool(field.get_prep_value(["a", "b"]) == "a,b")
        return False

    def decode(self, data: Any) -> Any:
        return [item for item in data.split(",") if item] if isinstance(data, str) else super().decode(data)

    def parse(self, sent: Any) -> Any:
        return super().parse(self.decode(sent) if isinstance(sent := decoded(sent), str) and sent != "null" else sent)

    def parse_item(self, sent: Any) -> str:
        return str(choose(list(flatten_choices(self.column.choices)), super().parse_item(sent)))

    def post(self, data: QueryDict, name: str, form_field: forms.Field, value: Any) -> None:
        # A browser posts them in the order of the page.
        places = {str(key): place for place, (key, _) in enumerate(choices_of(form_field) or ())}
        super().post(data, name, form_field, sorted(self.encode(value), key=lambda item: places.get(item, 0)))

    def has_any(self, items: Sequence[str]) -> Q:
        found = (GreaterThan(StrIndex(self._between_commas(), Value(f",{item},")), 0) for item in items)
        return Q(Q(pk__in=[]), *found, _connector=Q.OR)

    def is_empty(self) -> Q:
        return Q(Exact(self._between_commas(), ",,"))

    def _between_commas(self) -> Concat:
        return Concat(Value(","), F(self.field.name), Value(","), output_field=TextField())
