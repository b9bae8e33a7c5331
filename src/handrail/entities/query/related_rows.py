"""The rows that a batch of rows is related to, as far as the user may see both those rows and the links."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django.db.models import F, ForeignObjectRel, Model, Window
from django.db.models.functions import RowNumber

from handrail.db.querysets import keyed, with_keys
from handrail.entities.display.cuts import SHOWN_MEMBERS
from handrail.entities.display.values import column_of, shown
from handrail.entities.fields.base import Field
from handrail.entities.fields.rows import key_of, member_ids
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.related import shown_rows, varies_by_row
from handrail.entities.policies.scans import TooMany
from handrail.entities.query.names import is_reverse
from handrail.entities.query.selection import Selection

MAX_RELATED_ROWS = 10_000
"""How many rows one relation may lead to from one batch."""

Layouts = Mapping[FieldAccess, Sequence[Model]]
"""A batch of rows, grouped by the fields that they show."""
RelatedRows = dict[Any, list[Model | None]]
"""Each row's related rows, by the row's key. A list that has been cut ends with ``None``."""


def related_rows(selection: Selection, relation: Field, layouts: Layouts, *, whole: bool) -> RelatedRows:
    """Return what ``relation`` leads to. A row that hides the relation is left out. Unless ``whole``, lists are cut."""
    other = selection.through(relation.related_model, relation.name)
    if not is_reverse(relation):
        return _referred(selection, relation, other, layouts, whole=whole)
    return _referring(relation, other, [row.pk for rows in layouts.values() for row in rows], whole=whole)


def by_layout(selection: Selection, rows: Sequence[Model]) -> Layouts:
    """Group rows by the fields that they show in a list."""
    if rows and selection.access.is_uniform:
        return {selection.names.fields: rows}
    groups: dict[FieldAccess, list[Model]] = defaultdict(list)
    with selection.access.pages.looking_at(rows):
        for row in rows:
            groups[selection.list.fields_like(row)].append(row)
    return groups


def _by_choices(selection: Selection, name: str, layouts: Layouts) -> Iterator[tuple[FieldAccess, Sequence[Model]]]:
    """Yield the rows that show a relation, in groups whose forms have the same choices for it."""
    access = selection.access
    for fields, alike in layouts.items():
        if name in fields.readable and varies_by_row(access, fields, name):
            yield from ((access.fields(row, with_members=False), [row]) for row in alike)
        elif name in fields.readable:
            yield fields, alike


def links_of(selection: Selection, field: Field, layouts: Layouts, *, whole: bool) -> list[Any]:
    """Return the value of one of the type's own relations, for each row that shows it, in the order of ``layouts``."""
    access, found = selection.access, list[Any]()
    for fields, alike in _by_choices(selection, field.name, layouts):
        column = column_of(access, fields, alike, field.name, None)
        for position, links in enumerate(column) if whole and field.many_to_many else ():
            if links and isinstance(links[-1], str):
                column[position] = shown(access, fields, field.name, member_ids(field, alike[position]))
        found += column
    return found


def _referred(selection: Selection, field: Field, other: Selection, layouts: Layouts, *, whole: bool) -> RelatedRows:
    def key_in(link: Any) -> Any:
        return None if isinstance(link, str) else key_of(field.related_model, link["ref"].partition(":")[2])

    owners = [row.pk for fields, alike in layouts.items() if field.name in fields.readable for row in alike]
    keys = {
        owner: [key_in(link) for link in links] if field.many_to_many else [key_in(links)] if _is_seen(links) else []
        for owner, links in zip(owners, links_of(selection, field, layouts, whole=whole), strict=True)
    }
    found = _fetched(other, {key for each in keys.values() for key in each if key is not None})
    found = found if other.admits_all else {key: row for key, row in found.items() if other.admits(row)}
    return {owner: [found.get(key) for key in each if key is None or key in found] for owner, each in keys.items()}


def _is_seen(link: Any) -> bool:
    return bool(link and link["ref"])


def _referring(relation: ForeignObjectRel, other: Selection, owners: Sequence[Any], *, whole: bool) -> RelatedRows:
    access, name = other.access, relation.field.name
    other.needs |= other.names.reads(relation.field)
    links = other.every_row.filter(**{f"{name}__pk__in": owners}).annotate(handrail_owner=F(f"{name}__pk"))
    columns = [key.attname for key in access.model._meta.pk_fields]

    def pairs_in(links: Any) -> list[tuple[Any, Any]]:
        pairs = links.order_by(*columns).values_list("handrail_owner", *columns)
        return [(owner, key[0] if len(key) == 1 else tuple(key)) for owner, *key in pairs]

    is_cut = not whole and not relation.one_to_one
    if other.admits_all and is_cut and not varies_by_row(access, other.names.fields, name):
        position = Window(RowNumber(), partition_by=F("handrail_owner"), order_by=columns)
        numbered = links.filter(pk__in=other.queryset.order_by().values("pk")).annotate(handrail_position=position)
        pairs = pairs_in(numbered.filter(handrail_position__lte=SHOWN_MEMBERS + 1))
        found = _fetched(other, {key for _, key in pairs})
    else:
        scan, candidates = other.scan(), other.queryset.filter(pk__in=links.values("pk")).order_by("pk")
        found = {row.pk: row for row in other.first(candidates, MAX_RELATED_ROWS + 1, scan)}
        if len(found) > MAX_RELATED_ROWS or scan.stopped_at is not None:
            raise _too_many(other)
        pairs = pairs_in(links.filter(keyed(access.model, found)))
    # A row does not show a link that its own form would not offer.
    offered: dict[Any, set[Any]] = {}
    for fields, alike in _by_choices(other, name, by_layout(other, list(found.values()))):
        keys = set(shown_rows(access, fields, name).filter(pk__in=owners).values_list("pk", flat=True))
        offered |= {row.pk: keys for row in alike}
    related: RelatedRows = {owner: [] for owner in owners}
    for owner, key in dict.fromkeys(pairs):
        if owner in offered.get(key, ()):
            related[owner].append(found[key])
    return {
        owner: each if whole or len(each) <= SHOWN_MEMBERS else [*each[:SHOWN_MEMBERS], None]
        for owner, each in related.items()
    }


def _fetched(other: Selection, keys: set[Any]) -> dict[Any, Model]:
    """Return the rows with these keys, which are known to be visible, as their own list reads them."""
    if len(keys) > MAX_RELATED_ROWS:
        raise _too_many(other)
    rows = other.queryset if other.access.is_uniform else other.access.ready_for_forms(other.queryset)
    return {row.pk: row for row in with_keys(rows, keys)} if keys else {}


def _too_many(other: Selection) -> TooMany:
    return TooMany(f"These rows lead to too many rows of {other.access.type}. Ask for fewer rows.")
