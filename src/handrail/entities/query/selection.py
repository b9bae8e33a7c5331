"""The rows that match filters and a search. No hidden field or row has a say in which they are."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from django.core.exceptions import FieldError, ValidationError
from django.db.models import ForeignObjectRel, Model, Q, QuerySet
from django.utils.text import smart_split, unescape_string_literal

from handrail.conf import setting
from handrail.db.querysets import keyed
from handrail.entities.drafts.relations import related_ids
from handrail.entities.fields.base import COMPARISONS, Field, adapter_of
from handrail.entities.fields.encryption import is_encrypted
from handrail.entities.fields.parsing import require_one, several_values, truth
from handrail.entities.fields.rows import key_of
from handrail.entities.fields.scalars import TEXT_LOOKUPS
from handrail.entities.fields.secrets import EVERY_KEY, is_json, revealed_in
from handrail.entities.fields.structures import JSONAdapter
from handrail.entities.policies.access import Access, access_to, unless_broken
from handrail.entities.policies.admin_lists import ListPage
from handrail.entities.policies.admin_search import found_by_admin
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.list_access import ListAccess, fields_on
from handrail.entities.policies.related import LEFT_OUT, accepted_rows, unhidden, varies_by_row, viewable_rows
from handrail.entities.policies.scans import Scan, TooMany, bounded
from handrail.entities.query.filters import Condition, Filter, Group, Lookup, collecting, parse_filter
from handrail.tools import InputError, Problem

MAX_RELATIONS = 3
MAX_SEARCH_WORDS = 12
_SEARCH_PREFIXES = {"^": "istartswith", "=": "iexact", "@": "icontains"}
_BY_KEY: tuple[list[str], ...] = ([], ["exact"], ["in"])


class Selection:
    """A query on one type. A field that a row hides from the user has no say in whether that row matches."""

    def __init__(self, access: Access, depth: int = 0) -> None:
        access.require("view")
        self.access = access
        self.depth = depth
        self.needs: set[str] = set()
        """The fields that every row must show, such as those of the order."""
        self._conditions: list[Condition | Group] = []

        self.list = ListAccess.of(access)
        self.page = self.list.page
        self.queryset = self.list.every

    def start_from(self, page: ListPage | None) -> None:
        """Keep to the rows of a change list. Call it before any filter."""
        self.page, self.queryset = page, self.list.rows_of(page)

    @cached_property
    def fields(self) -> FieldAccess:
        return self.list.fields_like(self.access.sample)

    @property
    def _sampled_fields(self) -> Iterator[FieldAccess]:
        return map(self.list.with_columns, self.access.sampled_fields)

    def fields_with(self, name: str) -> FieldAccess | None:
        """Return the fields of a row that shows this one."""
        if name in self.fields.readable:
            return self.fields
        return next((fields for fields in self._sampled_fields if name in fields.readable), None)

    def resolve_field_name(self, name: str, others: Collection[str]) -> str:
        """Return the field that ``name`` means, among those that any row shows."""
        if name in self.fields.readable or name in others:
            return name
        elsewhere = [known for fields in self._sampled_fields for known in fields.readable]
        try:
            return self.fields.resolve_field_name(name, [*elsewhere, *others])
        except InputError:
            if self.fields.page is self.access.closed_fields.page:
                raise
            row = self.access.sample
            inline = self.access.inlines(row, self.access.fields(row).page).get(name)
            if inline is None or not inline.visible:
                raise
        raise InputError(f"{name} is an inline, which a list does not reach. Read it for each row with entity_load.")

    def _target(self, name: str) -> Field:
        """Return the visible field or reverse relation that ``name`` means."""
        pk, columns = self.access.model._meta.pk, self.fields.columns
        keys = [pk.name, *(["id"] if "id" not in columns or columns["id"].primary_key else [])]
        if name not in (*keys, "pk", *self.fields.readable):
            listed = [*self.list.computed, *self.list.filters]
            name = self.resolve_field_name(name, [*dict.fromkeys(keys), *self._reverse, *listed])
        if name in (*keys, "pk"):
            return pk
        if fields := self.fields_with(name):
            if is_encrypted(fields.readable[name]):
                raise InputError(
                    f"{name} is encrypted, so the database cannot find or order rows by it. Use another field."
                )
            if fields.readable[name].is_relation and fields.readable[name] not in self.access.model._meta.get_fields():
                raise InputError(f"{name} has no column, so rows cannot be found or ordered by it. Use another field.")
            return fields.readable[name]
        if name in self.fields.secret:
            raise InputError(f"{name} is a secret, so rows cannot be found or ordered by it. Use another field.")
        if name not in self._reverse and name in self.list.filters:
            raise InputError(
                f'{name} is a filter of the admin\'s list. Send it as {{"{name}": choice}}, outside and, or and not.'
            )
        if name not in self._reverse and name in self.list.computed:
            raise InputError(f"{name} is computed for each row, so rows cannot be found or ordered by it.")
        if name not in self._reverse:
            raise InputError(f"{name} belongs to the form, not to the list, so rows cannot be found or ordered by it.")
        return self._reverse[name]

    def field(self, name: str) -> Field:
        """Return a field to order by."""
        if _is_reverse(field := self._target(name)):
            raise InputError(f"Rows cannot be ordered by {field.name}.")
        self.needs |= self._reads(field)
        return field

    def _reads(self, field: Field) -> set[str]:
        """Return what a row must show for a test of ``field``. Every row shows its key and the list's columns."""
        is_shown = field is self.access.model._meta.pk or _is_reverse(field) or field.name in self.list.columns
        return set() if is_shown else {field.name}

    @cached_property
    def _reverse(self) -> dict[str, ForeignObjectRel]:
        """The relations that lead here from a visible field of another exposed model."""
        found = {}
        for relation in self.access.model._meta.related_objects:
            other = access_to(self.access.ctx, relation.related_model)
            if other and unless_broken(other.ctx, other.model, partial(_shows, other, relation.field.name), False):
                found[relation.name] = relation
        return found

    def filter(self, filters: Mapping[str, Any]) -> None:
        """Keep the rows that match the argument ``filters``."""
        self._keep(self._group(parse_filter(filters)))

    def _keep(self, group: Group) -> None:
        if group.parts or group.any_holds:
            self._conditions.append(group)
            self.queryset = self.queryset.filter(group.query)
            if not self.access.is_uniform:
                self.queryset = self.queryset.annotate(**dict(group.flags()))

    def _group(self, given: Filter) -> Group:
        problems: list[Problem] = []
        parts: list[Condition | Group] = []
        with collecting(problems):
            parts += (c.negated(self._every_row) if given.negated else c for c in self._conditions_of(given.lookups))
        for inner in given.nested:
            with collecting(problems):
                parts.append(self._group(inner))
        if problems:
            raise InputError(problems=problems)
        return Group(parts, given.any_holds)

    def search(self, text: str) -> None:
        """Keep the rows that show every word, or quoted phrase, in a searched field."""
        words = [_unquoted(word) for word in smart_split(text)]
        if not words:
            return
        declared = {str(name): _search_path(str(name)) for name in self.access.policy.search_fields(self.access.ctx)}
        reached = {name: path for name, path in declared.items() if self._reaches(path)}
        beyond = {
            name: among
            for name, path in declared.items()
            if name not in reached and (among := self._searched_beyond(path)) is not None
        }
        allowed, is_long = [*reached, *beyond], len(words) > MAX_SEARCH_WORDS
        # Each word costs a test of each search field. A query language has no such fields, and needs more words.
        if not (allowed and is_long) and (found := found_by_admin(self.access, self.page, text, allowed)) is not None:
            self._keep(Group([Condition(Q(pk__in=found))]))
            return
        if is_long:
            raise InputError(f"Search for at most {MAX_SEARCH_WORDS} words.", path="search")
        paths = list(reached.values()) if allowed else self._text_paths()
        for word in words:
            hits = [self._hit(path, word) for path in paths]
            hits += [self._hit_beyond(declared[name], among, word) for name, among in beyond.items()]
            self._keep(Group([hit for hit in hits if hit], any_holds=True))

    def _searched_beyond(self, path: list[str]) -> QuerySet[Any] | None:
        """Return the related rows that a search field may look in, where no filter could, such as translations."""
        route = fields_on(self.access.model, "__".join(path[:-1])) or fields_on(self.access.model, "__".join(path[:-2]))
        if len(route) < len(("relation", "field")) or not (relation := route[0]).related_model:
            return None
        if "__".join(field.name for field in route) in self.list.related_columns:
            return unhidden(self.access, QuerySet(relation.related_model, using=self.queryset.db))
        if relation.concrete and self.fields_with(relation.name) is None:
            return None
        return self.list.searched_rows(route)

    def _hit_beyond(self, path: list[str], among: QuerySet[Any], word: str) -> Condition | None:
        relation = self.access.model._meta.get_field(path[0])
        for attempt in (path[1:], path[1:-1]):
            with suppress(FieldError, ValidationError, ValueError, TypeError):
                rows = among.using(self.queryset.db).filter(**{"__".join(attempt): word}).order_by().values("pk")
                owners = self._every_row.filter(**{f"{relation.name}__pk__in": rows})
                reads = self._reads(relation) if self.fields_with(relation.name) else set()
                return Condition(Q(pk__in=owners.values("pk")), reads)
        return None

    def _text_paths(self) -> list[list[str]]:
        readable = {name: field for fields in self._sampled_fields for name, field in fields.readable.items()}
        return [[name, "icontains"] for name, field in readable.items() if adapter_of(field).is_text]

    def _reaches(self, path: Sequence[str]) -> bool:
        try:
            field = self._target(path[0])
            inside = field.is_relation and len(path) > 2
        except InputError:
            return False

        def reaches_inside() -> bool:
            try:
                other = self.through(field.related_model, field.name)
            except InputError:
                return False
            return other._reaches(path[1:])

        return not inside or unless_broken(self.access.ctx, field.related_model, reaches_inside, False, LEFT_OUT)

    def _hit(self, path: list[str], word: str) -> Condition | None:
        """Return a search field's condition, or ``None`` if the field cannot hold the word."""
        for attempt in (path, path[:-1]):
            try:
                return self._conditions_of([Lookup(attempt, word, ("search",))])[0]
            except TooMany as error:
                if not is_json(self._target(path[0])):
                    raise
                if (hint := f"The search left out {path[0]}. {error.problems[0].message}") not in self.access.ctx.hints:
                    self.access.ctx.hints.append(hint)
                break
            except InputError:
                continue
        return None

    def _conditions_of(self, lookups: Sequence[Lookup]) -> list[Condition]:
        """Return the conditions of one filter object. The lookups through one relation make a single condition."""
        problems: list[Problem] = []
        conditions: list[Condition] = []
        followed: dict[Field, list[Lookup]] = defaultdict(list)
        for lookup in lookups:
            with collecting(problems, lookup.path):
                if condition := self._column_condition(lookup):
                    conditions.append(condition)
                    continue
                field = self._target(lookup.parts[0])
                if condition := self._own_condition(field, lookup.parts[1:], lookup.value):
                    conditions.append(condition)
                else:
                    followed[field].append(lookup.inside())
        for field, inside in followed.items():
            with collecting(problems, inside[0].path):
                conditions.append(self._related_condition(field, inside))
        if problems:
            raise InputError(problems=problems)
        return conditions

    def _column_condition(self, lookup: Lookup) -> Condition | None:
        """Return the condition on a related row's field that the list shows, where no other filter reaches it."""
        for path, field in self.list.related_columns.items():
            length = len(parts := path.split("__"))
            if lookup.parts[:length] != parts or self._reaches([*parts, "exact"]):
                continue
            rest = lookup.parts[length:]
            if field.is_relation and _without_key(rest) in _BY_KEY:
                keys = self._key_condition(field.related_model, _without_key(rest), lookup.value)
                query = Q(**{f"{path}__in": QuerySet(field.related_model, using=self.queryset.db).filter(keys)})
            else:
                query = adapter_of(field).compare(path, rest, lookup.value)
            return Condition(Q(pk__in=self._every_row.filter(query).values("pk")))
        return None

    def _own_condition(self, field: Field, rest: list[str], value: Any) -> Condition | None:
        """Return the condition of a lookup, or ``None`` if it tests a related row."""
        is_key = field is self.access.model._meta.pk
        if is_key and rest in _BY_KEY:
            return Condition(self._key_condition(self.access.model, rest, value))
        if is_key and not field.concrete:
            raise InputError("A composite key takes only an id, or __in with a list of ids.")
        if not field.is_relation or (is_key and rest[0] in COMPARISONS):
            adapter, reveal = adapter_of(field), revealed_in(field.name, self.fields.reveal)
            query = adapter.filter(rest, value, reveal)
            if isinstance(adapter, JSONAdapter) and rest[-1:] == ["icontains"] and EVERY_KEY not in reveal:
                query |= self._objects_with(adapter, rest[:-1], str(value), reveal)
            return Condition(query, self._reads(field), holds_for_nulls=_asks_for_null(query))
        lookup = _without_key(rest)
        if lookup != ["isnull"] and not (lookup in ([], ["exact"]) and value is None):
            return None
        empty = lookup != ["isnull"] or truth(value)
        return Condition(self._is_empty(field) if empty else ~self._is_empty(field), self._reads(field), empty)

    def _objects_with(self, adapter: JSONAdapter, keys: list[str], text: str, reveal: Collection[str]) -> Q:
        """Return the condition that a JSON object has a text. The database would also look in its secrets."""
        scan = Scan(lambda row: adapter.contains(row, keys, text, reveal) and self.access.can("view", row))
        try:
            return keyed(self.access.model, scan.keys(self.queryset.filter(adapter.has_object(keys))))
        except TooMany:
            path = "__".join([adapter.field.name, *keys])
            raise TooMany(f'Too many rows have an object in {path}. Filter by "{path}__KEY__icontains".') from None

    def _is_empty(self, field: Field) -> Q:
        if _is_reverse(field):
            return ~self._owning(field, self.through(field.related_model, field.name))
        return ~self._linked(field, Q()) if field.many_to_many else Q(**{f"{field.name}__isnull": True})

    def _related_condition(self, field: Field, lookups: Sequence[Lookup]) -> Condition:
        """Return the condition that one and the same related row meets all of ``lookups``."""
        problems: list[Problem] = []
        wanted, inside = Q(), list[Lookup]()
        for lookup in lookups:
            with collecting(problems, lookup.path):
                if (by_key := _without_key(lookup.parts)) not in _BY_KEY:
                    self._require_field(field, lookup.parts)
                    inside.append(lookup)
                    continue
                is_composite = field.related_model._meta.is_composite_pk
                if by_key != ["in"] and not is_composite and isinstance(lookup.value, list):
                    require_one(field.name, lookup.value)
                wanted &= self._key_condition(field.related_model, by_key, lookup.value)
        if problems:
            raise InputError(problems=problems)
        if not inside and not _is_reverse(field):
            return Condition(self._linked(field, wanted), self._reads(field))
        other = self.through(field.related_model, field.name)
        conditions = [*other._conditions_of(inside), *([Condition(wanted)] if wanted else [])]
        other._keep(Group(conditions))
        query = self._owning(field, other) if _is_reverse(field) else self._linked(field, Q(pk__in=other.subquery()))
        if all(condition.holds_for_nulls for condition in conditions):
            return Condition(query | self._is_empty(field), self._reads(field), holds_for_nulls=True)
        return Condition(query, self._reads(field))

    def _require_field(self, relation: Field, rest: list[str]) -> None:
        """Refuse ``author__icontains``, which names no field of the related row."""
        other = self.through(relation.related_model, relation.name)
        if len(rest) == 1 and rest[0] in TEXT_LOOKUPS and rest[0] not in other.fields.readable:
            texts = [name for name, column in other.fields.readable.items() if adapter_of(column).is_text] or ["FIELD"]
            raise InputError(
                f'Name the field of {other.access.type} to look in: "{relation.name}__{texts[0]}__{rest[0]}".'
            )

    def _key_condition(self, model: type[Model], lookup: list[str], value: Any) -> Q:
        ids = related_ids(self.access.ctx, model, several_values(value) if lookup == ["in"] else [value])
        return keyed(model, [key_of(model, row_id) for row_id in ids])

    def linked_rows(self, field: Field) -> QuerySet[Any]:
        """Return the rows that a relation may show, before their policy is asked about each."""
        fields = self.fields_with(field.name) or self.fields
        if varies_by_row(self.access, fields, field.name):
            raise InputError(
                f"Each {self.access.type} has its own choices for {field.name}, so it serves only as a filter there."
            )
        return unhidden(self.access, accepted_rows(self.access, fields, field.name))

    def _linked(self, field: Field, wanted: Q) -> Q:
        """Return the condition that a row shows a link to a wanted row."""
        access, fields = self.access, self.fields_with(field.name) or self.fields
        varies = varies_by_row(access, fields, field.name)
        offered = accepted_rows(access, fields, field.name)
        offered = QuerySet(offered.model, using=offered.db) if varies else offered
        targets = viewable_rows(access, unhidden(access, offered.filter(wanted)))
        if not varies:
            return self._related_to(field, targets)

        def shows(row: Model) -> bool:
            own = accepted_rows(access, access.fields(row, with_members=False), field.name).filter(
                pk__in=targets.values("pk")
            )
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

    def _owning(self, relation: ForeignObjectRel, other: "Selection") -> Q:
        """Return the condition that one of ``other``'s rows shows a link to a row."""
        other.needs.add(relation.field.name)
        owners = other.linked_rows(relation.field).filter(**{f"{relation.name}__pk__in": other.subquery()})
        # Rows of this model are asked about later, once every filter has narrowed them.
        owners = owners.order_by() if owners.model is self.access.model else viewable_rows(other.access, owners)
        return Q(pk__in=owners.values("pk"))

    def through(self, model: type[Model], name: str) -> "Selection":
        other = access_to(self.access.ctx, model)
        if other is None or not other.can("view"):
            raise InputError(f"You cannot look inside {name}. Use {name} itself; field_choices finds its ids.")
        if self.depth >= MAX_RELATIONS:
            raise InputError(f"Follow at most {MAX_RELATIONS} relations in a row.")
        return Selection(other, self.depth + 1)

    def subquery(self) -> Any:
        """Return the matching keys, for ``pk__in``."""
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
        """Return a new scan for the matching rows that the user may see."""
        return Scan(self._admits)

    def first(self, rows: QuerySet[Any], count: int, scan: Scan) -> list[Model]:
        """Return the first of ``rows`` that match. ``scan`` then tells whether it stopped early."""
        if self.access.is_uniform:
            return list(rows[:count])
        return scan.first(self.access.ready_for_forms(rows), count)

    @property
    def admits_all(self) -> bool:
        """Whether the database alone can say which rows match."""
        return self.access.is_uniform or (self.access.views_all and not self._reads_fields)

    @property
    def opens_each_page(self) -> bool:
        """Whether a row's page must be opened to tell if the row matches."""
        return self._reads_fields and self.access.opens_each_page

    @property
    def _reads_fields(self) -> bool:
        return bool(self.needs) or any(condition.fields for condition in self._conditions)

    def _admits(self, row: Model) -> bool:
        if not self.access.can("view", row):
            return False
        if not self._reads_fields:
            return True
        shown = self.list.fields_like(row).readable.keys()
        return self.needs <= shown and all(condition.holds(row, shown) for condition in self._conditions)


def _is_reverse(field: Field) -> bool:
    return bool(field.auto_created and not field.concrete)


def _shows(access: Access, name: str) -> bool:
    return access.can("view") and Selection(access).fields_with(name) is not None


def _asks_for_null(condition: Q) -> bool:
    """Return whether an adapter's condition is ``__isnull=True``."""
    first = condition.children[0]
    return isinstance(first, tuple) and str(first[0]).endswith("__isnull") and first[1] is True


def _without_key(parts: list[str]) -> list[str]:
    """Return what follows a relation's name, less ``pk`` or ``id``: ``author__id__in`` is ``author__in``."""
    return parts[1:] if parts[:1] in (["pk"], ["id"]) else parts


def _search_path(name: str) -> list[str]:
    """Split an entry of ``search_fields``, and add a lookup. ``_hit`` drops it if the entry has its own."""
    lookup = _SEARCH_PREFIXES.get(name[:1])
    return [*name[1:].split("__"), lookup] if lookup else [*name.split("__"), "icontains"]


def _unquoted(word: str) -> str:
    return unescape_string_literal(word) if len(word) > 1 and word[0] in "\"'" and word[0] == word[-1] else word
