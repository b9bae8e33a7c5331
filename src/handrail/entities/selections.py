"""The rows that match filters and a search. No hidden field or row has a say in which they are."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, reduce
from operator import or_
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, ForeignObjectRel, Model, Q, QuerySet
from django.utils.text import smart_split, unescape_string_literal

from handrail.conf import setting
from handrail.entities.access import Access, access_to
from handrail.entities.layouts import Layout
from handrail.entities.lookups import COMPARISONS, TEXT_LOOKUPS, column_condition, require_one, several_values, truth
from handrail.entities.parsing import is_text
from handrail.entities.references import key_of
from handrail.entities.related import accepted_rows, unhidden, varies_by_row, viewable_rows
from handrail.entities.relations import related_ids
from handrail.entities.rows import keyed
from handrail.entities.scans import Scan, TooMany, bounded
from handrail.entities.values import Field
from handrail.prepared import first_rows
from handrail.tools import InputError, Problem
from handrail.tools.wording import quoted

MAX_RELATIONS = 3
MAX_FILTERS = 30
MAX_SEARCH_WORDS = 12
_SEARCH_PREFIXES = {"^": "istartswith", "=": "iexact", "@": "icontains"}
_BY_KEY: tuple[list[str], ...] = ([], ["exact"], ["in"])


class Selection:
    """A query on one type, and the fields that it reads: a row that hides one of them is left out."""

    def __init__(self, access: Access, depth: int = 0) -> None:
        access.require("view")
        self.access = access
        self.depth = depth
        self.queryset = access.rows()
        self.needs: set[str] = set()
        self._hits: list[dict[str, set[str]]] = []
        """For each searched word, the annotations that say where a row has it, and the fields that each reads."""

    @cached_property
    def layout(self) -> Layout:
        return self.access.layout_like(self.access.sample)

    def layout_with(self, name: str) -> Layout | None:
        """The layout of a row that shows this field."""
        if name in self.layout.readable:
            return self.layout
        return next((layout for layout in self.access.layouts if name in layout.readable), None)

    def spelled(self, name: str, others: Collection[str]) -> str:
        """The field that ``name`` means, among those that any row shows."""
        if name in self.layout.readable or name in others:
            return name
        elsewhere = [known for layout in self.access.layouts for known in layout.readable]
        try:
            return self.layout.spelled(name, [*elsewhere, *others])
        except InputError:
            row = self.access.sample
            inline = self.access.inlines(row, self.access.layout(row).form.instance).get(name)
            if inline is None or not inline.visible:
                raise
        raise InputError(f"{name} is an inline, which a list does not reach. Read it for each row with entity_load.")

    def _target(self, name: str) -> Field:
        """The visible field, or the relation from another type, that ``name`` means."""
        pk, columns = self.access.model._meta.pk, self.layout.columns
        keys = [pk.name, *(["id"] if "id" not in columns or columns["id"].primary_key else [])]
        if name not in (*keys, "pk", *self.layout.readable):
            name = self.spelled(name, [*dict.fromkeys(keys), *self._reverse])
        if name in (*keys, "pk"):
            return pk
        if layout := self.layout_with(name):
            self.needs.add(name)
            return layout.readable[name]
        if name not in self._reverse:
            raise InputError(f"{name} belongs to the form, not to the list, so rows cannot be found or ordered by it.")
        return self._reverse[name]

    def field(self, name: str) -> Field:
        """A field that may be ordered by."""
        if isinstance(field := self._target(name), ForeignObjectRel):
            raise InputError(f"Rows cannot be ordered by {field.name}.")
        return field

    @cached_property
    def _reverse(self) -> dict[str, ForeignObjectRel]:
        """The relations that lead here from a visible field of another exposed model."""
        found = {}
        for relation in self.access.model._meta.related_objects:
            other = access_to(self.access.ctx, relation.related_model)
            if other and other.can("view") and Selection(other).layout_with(relation.field.name):
                found[relation.name] = relation
        return found

    def filter(self, filters: Mapping[str, Any]) -> None:
        if len(filters) > MAX_FILTERS:
            raise InputError(f"Send at most {MAX_FILTERS} filters.", path="filters")
        problems: list[Problem] = []
        conditions: list[Q] = []
        for key, value in filters.items():
            try:
                conditions.append(self._condition(key.strip().replace(".", "__").split("__"), value))
            except InputError as error:
                problems += error.under("filters", quoted(key)[1:-1]).problems
        if problems:
            raise InputError(problems=problems)
        self.queryset = self.queryset.filter(*conditions)

    def search(self, text: str) -> None:
        """Every word, or quoted phrase, must be in one of the searched fields that the row shows."""
        words = [_unquoted(word) for word in smart_split(text)]
        if len(words) > MAX_SEARCH_WORDS:
            raise InputError(f"Search for at most {MAX_SEARCH_WORDS} words.", path="search")
        paths = self._search_paths() if words else []
        for word in words:
            hits = [hit for path in paths if (hit := self._hit(path, word))]
            self.queryset = self.queryset.filter(reduce(or_, (condition for condition, _ in hits), Q(pk__in=[])))
            if not self.access.is_uniform:
                named = {f"handrail_hit_{len(self._hits)}_{position}": hit for position, hit in enumerate(hits)}
                flags = {name: ExpressionWrapper(condition, BooleanField()) for name, (condition, _) in named.items()}
                self.queryset = self.queryset.annotate(**flags)
                self._hits.append({name: fields for name, (_, fields) in named.items()})

    def _search_paths(self) -> list[list[str]]:
        declared = [_search_path(name) for name in self.access.policy.search_fields(self.access.ctx)]
        if paths := [path for path in declared if Selection(self.access, self.depth)._reaches(path)]:
            return paths
        readable = {name: field for layout in self.access.layouts for name, field in layout.readable.items()}
        return [[name, "icontains"] for name, field in readable.items() if is_text(field)]

    def _reaches(self, path: Sequence[str]) -> bool:
        try:
            field = self._target(path[0])
            inside = field.is_relation and len(path) > len(("relation", "lookup"))
            return not inside or self.through(field.related_model, field.name)._reaches(path[1:])
        except InputError:
            return False

    def _hit(self, path: list[str], word: str) -> tuple[Q, set[str]] | None:
        """A search field's condition and the fields that it reads, or ``None`` if it cannot hold the word."""
        for attempt in (path, path[:-1]):
            apart = Selection(self.access, self.depth)
            try:
                return apart._condition(attempt, word), apart.needs
            except TooMany as error:
                raise error.under("search") from None
            except InputError:
                continue
        return None

    def _condition(self, parts: Sequence[str], value: Any) -> Q:
        field, rest = self._target(parts[0]), list(parts[1:])
        if isinstance(field, ForeignObjectRel):
            return self._reverse_condition(field, rest, value)
        is_key = field is self.access.model._meta.pk
        if is_key and rest in _BY_KEY:
            return self._key_condition(self.access.model, rest, value)
        if not field.concrete and not field.is_relation:
            raise InputError("A composite key takes only an id, or __in with a list of ids.")
        if not field.is_relation or (is_key and rest[0] in COMPARISONS):
            return column_condition(field.name, field, rest, value)
        lookup = rest[1:] if rest[:1] in (["pk"], ["id"]) else rest
        if lookup == ["isnull"] or (lookup in ([], ["exact"]) and value is None):
            empty = lookup != ["isnull"] or truth(value)
            if not field.many_to_many:
                return Q(**{f"{field.name}__isnull": empty})
            has_some = self._linked(field, Q())
            return ~has_some if empty else has_some
        if lookup in _BY_KEY:
            if lookup != ["in"] and not field.related_model._meta.is_composite_pk and isinstance(value, list):
                require_one(field.name, value)
            return self._linked(field, self._key_condition(field.related_model, lookup, value))
        other = self.through(field.related_model, field.name)
        if len(rest) == 1 and rest[0] in TEXT_LOOKUPS and rest[0] not in other.layout.readable:
            texts = [name for name, column in other.layout.readable.items() if is_text(column)] or ["FIELD"]
            raise InputError(
                f'Name the field of {other.access.type} to look in: "{field.name}__{texts[0]}__{rest[0]}".'
            )
        other.queryset = other.queryset.filter(other._condition(rest, value))
        return self._linked(field, Q(pk__in=other.subquery()))

    def _key_condition(self, model: type[Model], lookup: list[str], value: Any) -> Q:
        ids = related_ids(self.access.ctx, model, several_values(value) if lookup == ["in"] else [value])
        return keyed(model, [key_of(model, row_id) for row_id in ids])

    def linked_rows(self, field: Field) -> QuerySet[Any]:
        """The rows that a relation shows, where they are the same for all of ours."""
        layout = self.layout_with(field.name) or self.layout
        if varies_by_row(self.access, layout, field.name):
            raise InputError(
                f"Each {self.access.type} has its own choices for {field.name}, so it serves only as a filter there."
            )
        return viewable_rows(self.access, unhidden(self.access, accepted_rows(self.access, layout, field.name)))

    def _linked(self, field: Field, wanted: Q) -> Q:
        """Our rows that show a link to a wanted row."""
        access, layout = self.access, self.layout_with(field.name) or self.layout
        varies = varies_by_row(access, layout, field.name)
        offered = accepted_rows(access, layout, field.name)
        offered = QuerySet(offered.model, using=offered.db) if varies else offered
        targets = viewable_rows(access, unhidden(access, offered.filter(wanted)))
        if not varies:
            return self._related_to(field, targets)

        def shows(row: Model) -> bool:
            own = accepted_rows(access, access.layout(row), field.name).filter(pk__in=targets.values("pk"))
            return self._every_row.filter(self._related_to(field, own), pk=row.pk).exists()

        candidates = access.rows().filter(self._related_to(field, targets)).order_by()
        return keyed(access.model, Scan(lambda row: access.can("view", row) and shows(row)).keys(candidates))

    @property
    def _every_row(self) -> QuerySet[Any]:
        return QuerySet(self.access.model, using=self.queryset.db)

    def _related_to(self, field: Field, rows: QuerySet[Any]) -> Q:
        condition = Q(**{f"{field.name}__in": rows.order_by()})
        # A join to many rows would repeat ours.
        return Q(pk__in=self._every_row.filter(condition).values("pk")) if field.many_to_many else condition

    def _reverse_condition(self, relation: ForeignObjectRel, rest: list[str], value: Any) -> Q:
        other = self.through(relation.related_model, relation.name)
        other.needs.add(relation.field.name)
        if rest in ([], ["exact"]) and value is None:
            rest, value = ["isnull"], True
        if rest != ["isnull"]:
            other.queryset = other.queryset.filter(other._condition(["pk", *rest] if rest in _BY_KEY else rest, value))
        owners = other.linked_rows(relation.field).filter(**{f"{relation.name}__pk__in": other.subquery()})
        has_some = Q(pk__in=owners.values("pk"))
        return ~has_some if rest == ["isnull"] and truth(value) else has_some

    def through(self, model: type[Model], name: str) -> "Selection":
        other = access_to(self.access.ctx, model)
        if other is None or not other.can("view"):
            raise InputError(f"You cannot look inside {name}. Use {name} itself; field_choices finds its ids.")
        if self.depth >= MAX_RELATIONS:
            raise InputError(f"Follow at most {MAX_RELATIONS} relations in a row.")
        return Selection(other, self.depth + 1)

    def subquery(self) -> Any:
        """The matching keys, for ``pk__in``."""
        rows = self.queryset
        if not self.access.is_uniform:
            rows = self._every_row.filter(keyed(self.access.model, self.matching_keys()))
        return rows.order_by().values("pk")

    def matching_keys(self) -> list[Any]:
        """Return the key of every matching row, in order, or raise ``TooMany``. The answer is never partial."""
        rows = self.queryset.order_by("pk")
        if self.admits_all:
            keys = bounded(rows.values_list("pk", flat=True)[: setting("MAX_LIST_LENGTH") + 1], self.access.model)
        else:
            keys = self.scan().keys(self.access.ready_for_forms(rows))
        return list(dict.fromkeys(keys))

    def scan(self) -> Scan:
        """Return a new scan for the rows of ``queryset`` that match as far as the user may see."""
        return Scan(self._admits)

    def first(self, rows: QuerySet[Any], count: int, scan: Scan) -> list[Model]:
        """Return the first of ``rows`` that match. ``scan`` then tells whether it stopped early."""
        if self.access.is_uniform:
            return first_rows(rows, count)
        return scan.first(self.access.ready_for_forms(rows), count)

    @property
    def admits_all(self) -> bool:
        """Whether the database alone can say which rows match."""
        return self.access.is_uniform or (self.access.views_all and not self.needs and not self._hits)

    def _admits(self, row: Model) -> bool:
        if not self.access.can("view", row):
            return False
        shown = self.access.layout_like(row).readable.keys() if self.needs or self._hits else {}.keys()
        return self.needs <= shown and all(
            any(getattr(row, flag) and fields <= shown for flag, fields in hits.items()) for hits in self._hits
        )


def _search_path(name: str) -> list[str]:
    """An entry of ``search_fields`` as a filter's parts. One that has a lookup already works without the last."""
    lookup = _SEARCH_PREFIXES.get(name[:1])
    return [*name[1:].split("__"), lookup] if lookup else [*name.split("__"), "icontains"]


def _unquoted(word: str) -> str:
    return unescape_string_literal(word) if len(word) > 1 and word[0] in "\"'" and word[0] == word[-1] else word
