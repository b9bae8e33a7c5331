"""Turns the argument ``filters`` into conditions for the database. No hidden field or row has a say in them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from django.db.models import F, ForeignObjectRel, Model, Q, QuerySet

from handrail.db.querysets import keyed
from handrail.entities.drafts.relations import ME, is_user_model, related_ids
from handrail.entities.fields.base import COMPARISONS, Field, RowTest
from handrail.entities.fields.parsing import require_one, several_values, truth
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import key_of
from handrail.entities.fields.scalars import TEXT_LOOKUPS
from handrail.entities.fields.secrets import revealed_in
from handrail.entities.policies.access import access_to
from handrail.entities.policies.related import accepted_rows, unhidden, varies_by_row, viewable_rows
from handrail.entities.policies.routing import as_part_of
from handrail.entities.policies.scans import Scan, TooMany
from handrail.entities.query.comparisons import comparison, other_field
from handrail.entities.query.filters import Condition, Filter, Group, Lookup, Match, collecting, parse_filter
from handrail.entities.query.names import is_reverse
from handrail.entities.query.selection import Selection
from handrail.tools import InputError, Problem

_BY_KEY: tuple[list[str], ...] = ([], ["exact"], ["in"])


def apply_filters(selection: Selection, filters: Mapping[str, Any]) -> None:
    """Keep the rows that match the argument ``filters``."""
    selection.keep(_group(selection, parse_filter(filters)))


def _group(selection: Selection, given: Filter) -> Group:
    problems: list[Problem] = []
    parts: list[Condition | Group] = []
    with collecting(problems):
        conditions = conditions_of(selection, given.lookups, all_hold=not given.negated)
        parts += (each.negated(selection.every_row) if given.negated else each for each in conditions)
    for inner in given.nested:
        with collecting(problems):
            parts.append(_group(selection, inner))
    if problems:
        raise InputError(problems=problems)
    return Group(parts, given.any_holds)


def conditions_of(selection: Selection, lookups: Sequence[Lookup], *, all_hold: bool = True) -> list[Condition]:
    """Return the conditions of one filter object. The lookups through one relation make a single condition."""
    problems: list[Problem] = []
    conditions: list[Condition] = []
    followed: dict[Field, list[Lookup]] = defaultdict(list)
    for lookup in lookups:
        with collecting(problems, lookup.path):
            if condition := _column_condition(selection, lookup):
                conditions.append(condition)
                continue
            field = selection.names.target(lookup.parts[0])
            if condition := _field_comparison(selection, field, lookup) or _own_condition(selection, field, lookup):
                conditions.append(condition)
            else:
                followed[field].append(lookup.inside())
    own = Group(conditions if all_hold else ()).query
    for field, inside in followed.items():
        with collecting(problems, inside[0].path):
            conditions.append(_related_condition(selection, field, inside, own))
    if problems:
        raise InputError(problems=problems)
    return conditions


def _column_condition(selection: Selection, lookup: Lookup) -> Condition | None:
    """Return the condition on a related row's field that the list shows, where no other filter reaches it."""
    for path, field in selection.list.related_columns.items():
        length = len(parts := path.split("__"))
        if lookup.parts[:length] != parts or selection.reaches([*parts, "exact"]):
            continue
        rest = lookup.parts[length:]
        if field.is_relation and _without_key(rest) in _BY_KEY:
            keys = _key_condition(selection, field.related_model, _without_key(rest), lookup.value)
            query = Q(**{f"{path}__in": QuerySet(field.related_model, using=selection.queryset.db).filter(keys)})
        else:
            query = adapter_of(field).compare(path, rest, lookup.value)
        return Condition(Q(pk__in=selection.every_row.filter(query).values("pk")))
    return None


def _field_comparison(selection: Selection, field: Field, lookup: Lookup) -> Condition | None:
    """Return the condition of a lookup whose value is another field, or ``None`` if it tests a related row."""
    rest = lookup.parts[1:]
    if (field.is_relation and _without_key(rest) not in _BY_KEY) or (path := other_field(field, lookup)) is None:
        return None
    if not field.is_relation:
        return comparison(selection, field, rest, path)
    pair = field, selection.names.target(path[0])
    are_keys = all(adapter_of(each).stored_as == "foreign_key" for each in pair)
    if not are_keys or _without_key(path[1:]) or "in" in rest or field.target_field != pair[1].target_field:
        raise InputError("A foreign key can only equal another of the same row that leads to the same type.")
    # Two links to a hidden row would tell that it is the same one.
    query = Q(Q(**{field.name: F(pair[1].name)}), *(_linked(selection, each, Q()) for each in pair))
    return Condition(query, selection.names.reads(field) | selection.names.reads(pair[1]))


def _own_condition(selection: Selection, field: Field, lookup: Lookup) -> Condition | None:
    """Return the condition of a lookup, or ``None`` if it tests a related row."""
    rest, value = lookup.parts[1:], lookup.value
    is_key = field is selection.access.model._meta.pk
    if is_key and rest in _BY_KEY:
        return Condition(_key_condition(selection, selection.access.model, rest, value))
    if is_key and not field.concrete:
        raise InputError("A composite key takes only an id, or __in with a list of ids.")
    if not field.is_relation or (is_key and rest[0] in COMPARISONS):
        adapter, reveal = adapter_of(field), revealed_in(field.name, selection.names.fields.reveal)
        query = adapter.filter(rest, value, reveal)
        if test := adapter.filter_by_row(rest, value, reveal):
            query |= _passing(selection, RowTest(*test))
        return Condition(query, selection.names.reads(field), holds_for_nulls=_asks_for_null(query))
    rest = _without_key(rest)
    if rest != ["isnull"] and not (rest in ([], ["exact"]) and value is None):
        return None
    empty, query = rest != ["isnull"] or truth(value), _is_empty(selection, field)
    return Condition(query if empty else ~query, selection.names.reads(field), holds_for_nulls=empty)


def _passing(selection: Selection, test: RowTest) -> Q:
    """Return the condition that a row passes a test that the database cannot make."""
    scan = Scan(lambda row: test.passes(row) and selection.access.can("view", row))
    try:
        return keyed(selection.access.model, scan.keys(selection.queryset.filter(test.candidates)))
    except TooMany:
        raise TooMany(test.advice) from None


def _is_empty(selection: Selection, field: Field) -> Q:
    if is_reverse(field):
        return ~_owning(selection, field, selection.through(field.related_model, field.name))
    return ~_linked(selection, field, Q()) if field.many_to_many else Q(**{f"{field.name}__isnull": True})


def _related_condition(selection: Selection, field: Field, lookups: Sequence[Lookup], own: Q) -> Condition:
    """Return the condition that one and the same related row meets all of ``lookups``.

    It need only be right for the rows that meet ``own``, so the site is not asked about the other rows' related rows.
    """
    problems: list[Problem] = []
    wanted, inside = Q(), list[Lookup]()
    for lookup in lookups:
        with collecting(problems, lookup.path):
            if (by_key := _without_key(lookup.parts)) not in _BY_KEY:
                _require_field(selection, field, lookup.parts)
                inside.append(lookup)
                continue
            is_composite = field.related_model._meta.is_composite_pk
            if by_key != ["in"] and not is_composite and isinstance(lookup.value, list):
                require_one(field.name, lookup.value)
            wanted &= _related_keys(selection, field, by_key, lookup.value)
    if problems:
        raise InputError(problems=problems)
    if not inside and not is_reverse(field):
        return Condition(_linked(selection, field, wanted), selection.names.reads(field), match=Match(field, wanted))
    other = selection.through(field.related_model, field.name)
    if own and field.one_to_many and not other.is_uniform:
        owners = selection.every_row.filter(own).values("pk")
        other.queryset = other.queryset.filter(**{f"{field.field.name}__pk__in": owners})
    conditions = [*conditions_of(other, inside), *([Condition(wanted)] if wanted else [])]
    other.keep(Group(conditions))
    query = (
        _owning(selection, field, other) if is_reverse(field) else _linked(selection, field, Q(pk__in=other.subquery()))
    )
    if holds_for_nulls := all(condition.holds_for_nulls for condition in conditions):
        query |= _is_empty(selection, field)
    return Condition(query, selection.names.reads(field), holds_for_nulls, Match(field, wanted, other))


def _related_keys(selection: Selection, relation: Field, lookup: list[str], value: Any) -> Q:
    """Return the condition on a related row's key. A name in its place is told of the path that takes one."""
    try:
        return _key_condition(selection, relation.related_model, lookup, value)
    except InputError as error:
        if (other := access_to(selection.access.ctx, relation.related_model)) is None or not other.can("view"):
            raise
        raise InputError(f'{error.message} To match a field of that row, write "{relation.name}__FIELD".') from None


def _require_field(selection: Selection, relation: Field, rest: list[str]) -> None:
    """Refuse ``author__icontains``, which names no field of the related row."""
    other = selection.through(relation.related_model, relation.name)
    if len(rest) == 1 and rest[0] in TEXT_LOOKUPS and rest[0] not in other.names.fields.readable:
        texts = (name for name, column in other.names.fields.readable.items() if adapter_of(column).is_text)
        example = "__".join([relation.name, next(texts, "FIELD"), rest[0]])
        raise InputError(f'Name the field of {other.access.type} to look in: "{example}".')


def _key_condition(selection: Selection, model: type[Model], lookup: list[str], value: Any) -> Q:
    given = several_values(value) if lookup == ["in"] else [value]
    mine = _own_row(selection, model) if ME in given else None
    ids = related_ids(selection.access.ctx, model, [each for each in given if mine is None or each != ME])
    return keyed(model, [key_of(model, row_id) for row_id in ids]) | (mine or Q())


def _own_row(selection: Selection, model: type[Model]) -> Q | None:
    """Return the condition for "me" on a profile, which is a model with one visible one-to-one field to the user."""
    access = access_to(selection.access.ctx, model)
    if is_user_model(model) or key_of(model, ME) is not None or access is None or not access.can("view"):
        return None
    other = Selection(access, selection.depth)
    links = [f for f in model._meta.fields if f.one_to_one and is_user_model(f.related_model)]
    if len(links := [link for link in links if other.names.fields_with(link.name)]) != 1:
        return None
    apply_filters(other, {links[0].name: ME})
    return Q(pk__in=other.subquery())


def _linked(selection: Selection, field: Field, wanted: Q) -> Q:
    """Return the condition that a row shows a link to a wanted row."""
    access, fields = selection.access, selection.names.fields_with(field.name) or selection.names.fields
    varies = varies_by_row(access, fields, field.name)
    offered = as_part_of(access.ctx, accepted_rows(access, fields, field.name), selection.queryset)
    offered = QuerySet(offered.model, using=offered.db) if varies else offered
    targets = viewable_rows(access, unhidden(access, offered.filter(wanted)))
    if not varies:
        return _related_to(selection, field, targets)

    def shows(row: Model) -> bool:
        own = accepted_rows(access, access.fields(row, with_members=False), field.name)
        own = as_part_of(access.ctx, own, targets).filter(pk__in=targets.values("pk"))
        return selection.every_row.filter(_related_to(selection, field, own), pk=row.pk).exists()

    candidates = access.rows().filter(_related_to(selection, field, targets)).order_by()
    return keyed(access.model, Scan(lambda row: access.can("view", row) and shows(row)).keys(candidates))


def _related_to(selection: Selection, field: Field, rows: QuerySet[Any]) -> Q:
    condition = Q(**{f"{field.name}__in": rows.order_by()})
    # A join to many rows would repeat ours.
    return Q(pk__in=selection.every_row.filter(condition).values("pk")) if field.many_to_many else condition


def _owning(selection: Selection, relation: ForeignObjectRel, other: Selection) -> Q:
    """Return the condition that one of ``other``'s rows shows a link to a row."""
    other.needs.add(relation.field.name)
    owners = other.linked_rows(relation.field).filter(**{f"{relation.name}__pk__in": other.subquery()})
    # Rows of this model are asked about later, once every filter has narrowed them.
    owners = owners.order_by() if owners.model is selection.access.model else viewable_rows(other.access, owners)
    return Q(pk__in=owners.values("pk"))


def _asks_for_null(condition: Q) -> bool:
    """Return whether an adapter's condition is ``__isnull=True``."""
    first = condition.children[0]
    return isinstance(first, tuple) and str(first[0]).endswith("__isnull") and first[1] is True


def _without_key(parts: list[str]) -> list[str]:
    """Return what follows a relation's name, less ``pk`` or ``id``: ``author__id__in`` is ``author__in``."""
    return parts[1:] if parts[:1] in (["pk"], ["id"]) else parts
