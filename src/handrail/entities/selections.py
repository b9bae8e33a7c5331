"""The rows that match filters and a search. No hidden field or row has a say in which they are."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import islice
from operator import or_
from typing import Any

from django.db.models import ForeignObjectRel, Model, Q, QuerySet
from django.utils.text import smart_split, unescape_string_literal

from handrail.conf import setting
from handrail.entities.access import Access, access_to
from handrail.entities.layouts import Layout
from handrail.entities.lookups import column_condition, truth
from handrail.entities.parsing import is_text
from handrail.entities.references import key_of
from handrail.entities.related import shown_rows, viewable
from handrail.entities.relations import as_list, related_ids
from handrail.entities.values import Field
from handrail.tools import InputError, Problem
from handrail.tools.coercion import decoded
from handrail.tools.wording import quoted

MAX_RELATIONS = 3
MAX_FILTERS = 30
MAX_SEARCH_WORDS = 12
_SEARCH_PREFIXES = {"^": "istartswith", "=": "iexact", "@": "icontains"}


class Selection:
    """A query on one type, and the fields that it reads: a row that hides one of them is left out."""

    def __init__(self, access: Access, depth: int = 0) -> None:
        access.require("view")
        self.access = access
        self.depth = depth
        self.queryset = access.rows()
        self.needs: set[str] = set()

    @cached_property
    def layout(self) -> Layout:
        return self.access.layout_like(self.access.sample)

    def field(self, name: str) -> Field:
        """A field that may be filtered or ordered by."""
        pk = self.access.model._meta.pk
        if name in ("pk", pk.name) or (name == "id" and name not in self.layout.columns):
            return pk
        field = self.layout.readable.get(self.layout.spelled(name, [*self._reverse, "id"]))
        if field is None:
            raise InputError(f"{name} is not a stored field, so rows cannot be found or ordered by it.")
        self.needs.add(field.name)
        return field

    @cached_property
    def _reverse(self) -> dict[str, ForeignObjectRel]:
        """The relations that lead here from a visible field of another exposed model."""
        found = {}
        for relation in self.access.model._meta.related_objects:
            other = access_to(self.access.ctx, relation.related_model)
            if other and other.can("view") and relation.field.name in other.layout_like(other.sample).readable:
                found[relation.name] = relation
        return found

    def filter(self, filters: Mapping[str, Any]) -> None:
        if len(filters) > MAX_FILTERS:
            raise InputError(f"Send at most {MAX_FILTERS} filters.", path="filters")
        problems: list[Problem] = []
        conditions: list[Q] = []
        for key, value in filters.items():
            try:
                conditions.append(self._condition(key.strip().split("__"), value))
            except InputError as error:
                problems += error.under("filters", quoted(key)[1:-1]).problems
        if problems:
            raise InputError(problems=problems)
        self.queryset = self.queryset.filter(*conditions)

    def search(self, text: str) -> None:
        """Every word, or quoted phrase, must be in one of the searched fields."""
        words = [_unquoted(word) for word in smart_split(text)]
        if len(words) > MAX_SEARCH_WORDS:
            raise InputError(f"Search for at most {MAX_SEARCH_WORDS} words.", path="search")
        declared = [_search_path(name) for name in self.access.policy.search_fields(self.access.ctx)]
        texts = [[name, "icontains"] for name, field in self.layout.readable.items() if is_text(field)]
        paths = [path for path in declared if self._any(path, "1")] or texts
        for word in words:
            conditions = [condition for path in paths for condition in self._any(path, word)]
            self.queryset = self.queryset.filter(reduce(or_, conditions, Q(pk__in=[])))

    def _any(self, path: list[str], word: str) -> list[Q]:
        """A search field's condition, or none if the field is hidden or cannot hold the word."""
        for attempt in (path, path[:-1]):
            try:
                return [self._condition(attempt, word)]
            except InputError:
                continue
        return []

    def _condition(self, parts: Sequence[str], value: Any) -> Q:
        name, rest = parts[0], parts[1:]
        if name not in self.layout.columns and name != "pk" and name in self._reverse:
            return self._reverse_condition(self._reverse[name], rest, value)
        field = self.field(name)
        if field.primary_key and (field.is_relation or not field.concrete) and list(rest) in ([], ["exact"], ["in"]):
            return Q(pk__in=self._keys(self.access.model, value, several=list(rest) == ["in"]))
        if not field.is_relation:
            if not field.concrete:
                raise InputError("A composite key takes only an id, or __in with a list of ids.")
            return column_condition(field.name, field, rest, value)
        lookup = [part for part in rest if part not in ("pk", "id", "exact")]
        if lookup == ["isnull"] or (not lookup and value is None):
            empty = not lookup or truth(value)
            if not field.many_to_many:
                return Q(**{f"{field.name}__isnull": empty})
            has_some = self._related_to(field, self._shown(field))
            return ~has_some if empty else has_some
        if lookup in ([], ["in"]):
            keys = self._keys(field.related_model, value, several=bool(lookup))
            return self._related_to(field, self._shown(field, keys))
        other = self.through(field.related_model, name)
        other.queryset = other.queryset.filter(other._condition(rest, value))
        return self._related_to(field, shown_rows(self.access, self.layout, field.name).filter(pk__in=other.subquery()))

    def _shown(self, field: Field, keys: list[Any] | None = None) -> Any:
        rows = shown_rows(self.access, self.layout, field.name)
        rows = rows if keys is None else rows.filter(pk__in=keys)
        other = access_to(self.access.ctx, field.related_model)
        return list(viewable(self.access, rows)) if other and not other.is_uniform else rows

    def _keys(self, model: type[Model], value: Any, *, several: bool) -> list[Any]:
        ids = related_ids(self.access.ctx, model, as_list(value) if several else [decoded(value)])
        return [key_of(model, row_id) for row_id in ids]

    def _related_to(self, field: Field, rows: Any) -> Q:
        condition = Q(**{f"{field.name}__in": rows.order_by() if isinstance(rows, QuerySet) else rows})
        # A join to many rows would repeat ours.
        return Q(pk__in=QuerySet(self.access.model).filter(condition).values("pk")) if field.many_to_many else condition

    def _reverse_condition(self, relation: ForeignObjectRel, rest: Sequence[str], value: Any) -> Q:
        other = self.through(relation.related_model, relation.name)
        other.needs.add(relation.field.name)
        asks_if_empty = list(rest) == ["isnull"]
        if not asks_if_empty:
            path = ["pk", *rest] if list(rest) in ([], ["exact"], ["in"]) else rest
            other.queryset = other.queryset.filter(other._condition(path, value))
        owners: QuerySet[Any] = QuerySet(self.access.model).filter(**{f"{relation.name}__pk__in": other.subquery()})
        return ~Q(pk__in=owners.values("pk")) if asks_if_empty and truth(value) else Q(pk__in=owners.values("pk"))

    def through(self, model: type[Model], name: str) -> "Selection":
        other = access_to(self.access.ctx, model)
        if other is None or not other.can("view"):
            raise InputError(f"You cannot look inside {name}. Filter by {name} itself, with an id from field_choices.")
        if self.depth >= MAX_RELATIONS:
            raise InputError(f"Follow at most {MAX_RELATIONS} relations in a row.")
        return Selection(other, self.depth + 1)

    def subquery(self) -> Any:
        """The matching keys, for ``pk__in``."""
        return self.queryset.order_by().values("pk") if self.access.is_uniform else self.matching_keys()

    def matching_keys(self) -> list[Any]:
        limit = setting("MAX_LIST_LENGTH")
        rows = self.queryset.order_by("pk")
        if self.access.is_uniform:
            keys = list(rows.values_list("pk", flat=True)[: limit + 1])
        else:
            keys = [row.pk for row in self.first(rows, limit + 1)]
        if len(keys) > limit:
            raise InputError(
                f"More than {limit} rows of {self.access.type} match (MAX_LIST_LENGTH). Narrow the filters."
            )
        return list(dict.fromkeys(keys))

    def first(self, rows: QuerySet[Any], count: int) -> list[Model]:
        """The first of ``rows`` that the user may see."""
        return list(rows[:count] if self.access.is_uniform else islice(self._admitted(rows, count), count))

    def _admitted(self, rows: QuerySet[Any], count: int) -> Iterator[Model]:
        for row in rows.iterator(chunk_size=max(count, 100)):
            if self.access.can("view", row) and (
                not self.needs or self.needs <= self.access.layout_like(row).readable.keys()
            ):
                yield row


def _search_path(name: str) -> list[str]:
    """An entry of ``search_fields`` as a filter's parts. One that has a lookup already works without the last."""
    lookup = _SEARCH_PREFIXES.get(name[:1])
    return [*name[1:].split("__"), lookup] if lookup else [*name.split("__"), "icontains"]


def _unquoted(word: str) -> str:
    return unescape_string_literal(word) if len(word) > 1 and word[0] in "\"'" and word[0] == word[-1] else word
