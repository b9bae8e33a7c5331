"""Pages of a selection. A cursor holds the last row's place in the order, so a late page costs what the first does."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from django.core import signing
from django.db import models
from django.db.models import F, Model, OuterRef, Q, Subquery

from handrail.entities.selections import Selection
from handrail.entities.values import Field, column_of, decode, encode
from handrail.tools import InputError

COUNTED_ONE_BY_ONE = 1000
MAX_ORDER = 5


class Term(NamedTuple):
    name: str
    field: Field
    descending: bool
    nullable: bool


class Page(NamedTuple):
    rows: list[Model]
    total: int | None
    cursor: str | None


def page(selection: Selection, order: Sequence[str], limit: int, cursor: str | None, query: Any) -> Page:
    """``query`` is whatever else decides the rows. A cursor serves only the same query and user."""
    terms = _terms(selection, order)
    about = json.dumps(
        [selection.access.ctx.user.pk, query, [(t.name, t.descending) for t in terms]], default=str, sort_keys=True
    )
    salt = "handrail.cursor." + hashlib.sha256(about.encode()).hexdigest()
    rows = selection.queryset.order_by(*map(_ordering, terms))
    if cursor is None:
        total = _count(selection)
    else:
        try:
            total, last = signing.loads(cursor.strip(), salt=salt)
        except (signing.BadSignature, UnicodeError):
            raise InputError(
                "This cursor is not from this query. Send it with the same type, search, filters and order as the "
                "call that gave it, or leave it out to start again.",
                path="cursor",
            ) from None
        rows = rows.filter(_after(terms, [decode(term.field, value) for term, value in zip(terms, last, strict=True)]))
    found = selection.first(rows, limit + 1)
    if len(found) <= limit:
        return Page(found, total, None)
    last = [encode(term.field, getattr(found[limit - 1], term.name)) for term in terms]
    return Page(found[:limit], total, signing.dumps([total, last], salt=salt, compress=True))


def _count(selection: Selection) -> int | None:
    if selection.access.is_uniform:
        return selection.queryset.order_by().count()
    count = len(selection.first(selection.queryset.order_by(), COUNTED_ONE_BY_ONE + 1))
    return count if count <= COUNTED_ONE_BY_ONE else None


def _terms(selection: Selection, order: Sequence[str]) -> list[Term]:
    names = [name.strip() for entry in order for name in entry.split(",") if name.strip()]
    if len(names) > MAX_ORDER:
        raise InputError(f"Order by at most {MAX_ORDER} fields.", path="order")
    try:
        terms = [term for name in names for term in _terms_of(selection, name)] or _usual_terms(selection)
    except InputError as error:
        raise error.under("order") from None
    descending = bool(terms) and terms[-1].descending
    keys = _terms_of(selection, "-pk" if descending else "pk")
    return [*terms, *(key for key in keys if key.name not in {term.name for term in terms})]


def _usual_terms(selection: Selection) -> list[Term]:
    """The policy's own order, unless it would tell of a hidden field."""
    access = selection.access
    usual = access.policy.ordering(access.ctx) if access.is_uniform else ()
    try:
        plain = all(isinstance(name, str) and "__" not in name for name in usual)
        return [term for name in usual for term in _terms_of(selection, name)] if plain else []
    except InputError:
        return []


def _terms_of(selection: Selection, name: str) -> list[Term]:
    descending = name.startswith("-")
    first, _, rest = name.removeprefix("-").partition("__")
    field = selection.field(first)
    if isinstance(field, models.CompositePrimaryKey):
        parts: Sequence[Field] = field.fields
        return [Term(part.attname, part, descending, nullable=False) for part in parts]
    if field.many_to_many or isinstance(column_of(field), models.JSONField | models.BinaryField):
        raise InputError(f"Rows cannot be ordered by {field.name}.")
    if not rest:
        return [Term(field.attname, field, descending, field.null or field.generated)]
    if not field.is_relation:
        raise InputError(f'{field.name} has no parts. Write "{field.name}", or "-{field.name}" for the reverse.')
    other = selection.through(field.related_model, field.name)
    [inner] = _terms_of(other, rest)
    related = other.queryset if other.access.is_uniform else other.queryset.filter(pk__in=other.matching_keys())
    value = related.filter(**{field.target_field.name: OuterRef(field.attname)}).order_by().values(inner.name)[:1]
    alias = f"handrail_{field.name}_{inner.name}"
    selection.queryset = selection.queryset.annotate(**{alias: Subquery(value)})
    return [Term(alias, inner.field, descending, nullable=True)]


def _ordering(term: Term) -> Any:
    # Databases differ in where they put nulls, and the cursor must know.
    return (F(term.name).desc if term.descending else F(term.name).asc)(nulls_last=term.nullable or None)


def _after(terms: Sequence[Term], values: Sequence[Any]) -> Q:
    term, value = terms[0], values[0]
    later = _after(terms[1:], values[1:]) if len(terms) > 1 else Q(pk__in=[])
    is_null = Q(**{f"{term.name}__isnull": True})
    if value is None:
        return is_null & later
    beyond = "lt" if term.descending else "gt"
    # The first test is implied by the second, but lets the database use an index.
    condition = Q(**{f"{term.name}__{beyond}e": value}) & (Q(**{f"{term.name}__{beyond}": value}) | later)
    return condition | is_null if term.nullable else condition
