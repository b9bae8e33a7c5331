"""Pages of a selection. A cursor holds the last row's place in the order, so a late page costs what the first does."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from django.core import signing
from django.db.models import F, Model, OuterRef, Q, Subquery
from django.db.models.fields.files import FieldFile
from django.db.models.functions import Left

from handrail.entities.fields.base import Field, FieldAdapter
from handrail.entities.fields.encryption import is_encrypted
from handrail.entities.fields.registry import adapter_of
from handrail.entities.policies.related import shows_every_row, viewable_rows
from handrail.entities.policies.scans import Scan
from handrail.entities.query.selection import Selection, unordered
from handrail.handles.storage import Entry, HandleStorage, new_handle
from handrail.tools import InputError

COUNTED_ONE_BY_ONE = 1000
COUNTED_PAGE_BY_PAGE = 50
COMPRESSED_PLACE = 80
"""A place with more characters than this is worth compressing."""
MAX_ORDER = 5
ORDERED_CHARACTERS = 200
PLACE_KIND = "place"
_ENCODER = json.JSONEncoder(default=str, sort_keys=True)


class Term(NamedTuple):
    """One column or annotation of an order."""

    name: str
    field: Field
    descending: bool
    nullable: bool
    is_shown: bool = True


class Page(NamedTuple):
    """Some rows of a selection. With a ``cursor`` there may be more, even if this page is short or empty."""

    rows: list[Model]
    total: int | None
    cursor: str | None
    cursor_after: Callable[[Model], str]
    """Returns the cursor that goes on after one of ``rows``, for a reply that ends there."""


def page(selection: Selection, order: Sequence[str], limit: int, cursor: str | None, query: Any) -> Page:
    """Return one page. Its cursor serves only the same user, order and ``query``."""
    terms = _terms(selection, order)
    about = _ENCODER.encode([selection.access.ctx.user.pk, query, [(t.name, t.descending) for t in terms]])
    signer = signing.Signer(salt="handrail.cursor." + hashlib.sha256(about.encode()).hexdigest())
    rows = selection.queryset.order_by(*map(_ordering, terms))
    storage = HandleStorage(selection.access.ctx.user)
    total, stretches = None, [Q()]
    if cursor is not None:
        total, last = _opened(cursor, signer, storage)
        stretches = _after(
            terms, [_column_adapter(term.field).decode(value) for term, value in zip(terms, last, strict=True)]
        )
    scan, found = selection.scan(), list[Model]()
    for stretch in stretches:
        if len(found) <= limit and scan.stopped_at is None:
            found += selection.first(rows.filter(stretch) if stretch else rows, limit + 1 - len(found), scan)
    if cursor is None and scan.stopped_at is None:
        total = len(found) if len(found) <= limit else _count(selection, found)

    def cursor_after(row: Model) -> str:
        if not all(term.is_shown for term in terms):
            return stored_cursor(row)
        place = [_place(term, row) for term in terms]
        return signer.sign_object([total, place], compress=len(str(place)) > COMPRESSED_PLACE)

    def stored_cursor(row: Model) -> str:
        # Anyone can read a signed value, so a hidden place stays on the server.
        handle, place = new_handle(), [_place(term, row) for term in terms]
        storage.add({handle: Entry(PLACE_KIND, json.dumps(place).encode())})
        return signer.sign_object([total, handle])

    if len(found) > limit:
        return Page(found[:limit], total, cursor_after(found[limit - 1]), cursor_after)
    if scan.stopped_at is None:
        return Page(found, total, None, cursor_after)
    return Page(found, total, stored_cursor(scan.stopped_at), cursor_after)


def _opened(cursor: str, signer: signing.Signer, storage: HandleStorage) -> tuple[int | None, list[Any]]:
    """Return the count and the place that a cursor holds."""
    try:
        total, place = signer.unsign_object(cursor.strip())
    except (signing.BadSignature, UnicodeError):
        raise InputError(
            "This cursor is not from this query. Send it with the same type, search, filters and order as the "
            "call that gave it, or leave it out to start again.",
            path="cursor",
        ) from None
    if isinstance(place, list):
        return total, place
    if (entry := storage.read([place]).get(place)) is None:
        raise InputError("This cursor has expired. Leave it out to start again.", path="cursor")
    return total, json.loads(entry.data)


def _place(term: Term, row: Model) -> Any:
    value = getattr(row, term.name)
    return _column_adapter(term.field).encode(value.name if isinstance(value, FieldFile) else value)


def _count(selection: Selection, found: Sequence[Model]) -> int | None:
    """Count the matching rows, among which are those ``found``. It is ``None`` if too many must be asked about."""
    if selection.admits_all:
        return selection.queryset.count()
    known = {row.pk for row in found}
    scan = Scan(lambda row: row.pk in known or selection.admits(row))
    most = COUNTED_PAGE_BY_PAGE if selection.opens_each_page else COUNTED_ONE_BY_ONE
    count = len(selection.first(selection.queryset.order_by(), most + 1, scan))
    return count if count <= most and scan.stopped_at is None else None


def _terms(selection: Selection, order: Sequence[str]) -> list[Term]:
    names = [signed(name) for entry in order for name in entry.split(",") if name.strip()]
    if len(names) > MAX_ORDER:
        raise InputError(f"Order by at most {MAX_ORDER} fields.", path="order")
    try:
        terms = [term for name in names for term in _terms_of(selection, name)] or _usual_terms(selection)
    except InputError as error:
        raise error.under("order") from None
    if any(term.field is selection.access.model._meta.pk and term.name == term.field.attname for term in terms):
        return terms
    descending = bool(terms) and terms[-1].descending
    keys = _terms_of(selection, "-pk" if descending else "pk")
    return [*terms, *(key for key in keys if key.name not in {term.name for term in terms})]


def signed(name: str) -> str:
    """Turn SQL's "price desc" into "-price"."""
    field, _, direction = name.strip().partition(" ")
    sign = {"asc": "", "desc": "-"}.get(direction.strip().lower())
    return name.strip() if sign is None or field.startswith("-") else sign + field


def _usual_terms(selection: Selection) -> list[Term]:
    """Return the list's own order, as far as it follows plain columns that every row shows or that it sorts by."""
    access, fields = selection.access, selection.names.fields
    sorted_by = {field.name: column for column, field in selection.list.sortable.items()}
    terms: dict[str, Term] = {}
    for name in selection.list.ordering(selection.page):
        if (bare := name.removeprefix("-") if isinstance(name, str) else "") in terms:
            continue
        field = fields.readable.get(bare) if access.is_uniform or bare in selection.list.columns else None
        if bare in ("pk", access.model._meta.pk.name) or (field and _is_plain(selection, field)):
            found = _terms_of(selection, name)
        elif bare in sorted_by:
            found = _terms_of(selection, name.removesuffix(bare) + sorted_by[bare])
        else:
            break
        terms |= {term.name: term for term in found if term.name not in terms}
    return list(terms.values())


def _column_adapter(field: Field) -> FieldAdapter:
    """Return the adapter of a field's own column, which alone orders the rows even if the field has others."""
    return FieldAdapter(field) if adapter_of(field).other_columns else adapter_of(field)


def _has_order(field: Field) -> bool:
    return adapter_of(field).has_order and not is_encrypted(field)


def _is_plain(selection: Selection, field: Field) -> bool:
    """Whether the column itself may give the order. That of a relation can hold the key of a hidden row."""
    if field.primary_key or not field.is_relation or not _has_order(field):
        return _has_order(field)
    fields = selection.names.fields_with(field.name) or selection.names.fields
    return field.target_field.primary_key and shows_every_row(selection.access, fields, field.name)


def _terms_of(selection: Selection, name: str) -> list[Term]:
    descending = name.startswith("-")
    first, _, rest = name.removeprefix("-").replace(".", "__").partition("__")
    if not rest and (field := selection.list.sortable.get(first)):
        return [Term(field.attname, field, descending, field.null or field.generated, is_shown=False)]
    field = selection.field(first)
    if rest and not field.is_relation:
        raise InputError(f'{field.name} has no parts. Write "{field.name}", or "-{field.name}" for the reverse.')
    if field.primary_key and field.model._meta.is_composite_pk:
        parts: Sequence[Field] = field.fields
        return [Term(part.attname, part, descending, nullable=False) for part in parts]
    if not _has_order(field):
        raise unordered(field)
    if rest or not _is_plain(selection, field):
        return [_related_term(selection, field, rest, descending)]
    term = Term(field.attname, field, descending, field.null or field.generated)
    if adapter_of(field).is_long and not field.unique and not field.db_index:
        # The cursor holds the value, and a caller must be able to send it back.
        return [_annotated(selection, term, Left(field.name, ORDERED_CHARACTERS))]
    return [term]


def _related_term(selection: Selection, field: Field, rest: str, descending: bool) -> Term:
    """Return the term for a related row's field or key. A hidden row counts as empty."""
    linked = Q(**{f"{field.target_field.name}__in": selection.queryset.order_by().values(field.attname)})
    related = viewable_rows(selection.access, selection.linked_rows(field), linked)
    inner = Term("pk", field.related_model._meta.pk, descending, nullable=True)
    if rest not in ("", "pk", "id"):
        other = selection.through(field.related_model, field.name)
        [inner] = _terms_of(other, rest.removeprefix("-"))
        other.queryset = related = other.queryset.filter(pk__in=related.values("pk"))
        related = related if other.is_uniform else related.filter(pk__in=other.matching_keys())
    value = related.filter(**{field.target_field.name: OuterRef(field.attname)}).order_by().values(inner.name)[:1]
    term = Term(f"{field.name}_{inner.name}", inner.field, descending, nullable=True)
    return _annotated(selection, term, Subquery(value))


def _annotated(selection: Selection, term: Term, value: Any) -> Term:
    alias = f"handrail_{term.name}"
    selection.queryset = selection.queryset.annotate(**{alias: value})
    return term._replace(name=alias)


def _ordering(term: Term) -> Any:
    # Databases differ in where they put nulls, and the cursor must know.
    return (F(term.name).desc if term.descending else F(term.name).asc)(nulls_last=term.nullable or None)


def _after(terms: Sequence[Term], values: Sequence[Any]) -> list[Q]:
    """Return the conditions for the rows after a place, in order. Joined by OR, they could use no index."""
    term, value = terms[0], values[0]
    later = reduce(or_, _after(terms[1:], values[1:])) if len(terms) > 1 else Q(pk__in=[])
    is_null = Q(**{f"{term.name}__isnull": True})
    if value is None:
        return [is_null & later]
    beyond = "lt" if term.descending else "gt"
    # The first test is implied by the second, but lets the database use an index.
    condition = Q(**{f"{term.name}__{beyond}e": value}) & (Q(**{f"{term.name}__{beyond}": value}) | later)
    return [condition, is_null] if term.nullable else [condition]
