"""Finding the rows that a relation can take, by their names."""

import difflib
import re
from contextlib import suppress
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet

from handrail.entities.drafts.labels import links_to
from handrail.entities.drafts.relations import is_user_model, related_key
from handrail.entities.fields.form_data import offered_rows, widget_of
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.autocomplete import Autocomplete
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.related import shown_rows, viewable
from handrail.entities.policies.scans import Scan
from handrail.entities.query.search import apply_search
from handrail.entities.query.selection import Selection
from handrail.tools import InputError
from handrail.tools.wording import quoted

SHOWN_CHOICES = 50
SCANNED_CHOICES = 10_000
SUGGESTED_CHOICES = 3
_MISSPELT = 0.75
"""How alike a text and a label must be for the one to count as a misspelling of the other."""


def related_choices(
    access: Access, fields: FieldAccess, name: str, search: str, offset: int = 0
) -> tuple[list[dict[str, Any]], bool]:
    """Return the choices that match, from ``offset`` on, and whether there may be more."""
    ctx, words, end = access.ctx, search.casefold().split(), min(offset + SHOWN_CHOICES, SCANNED_CHOICES)
    # Not in the related model's usual order, which may follow a field that is hidden from this user.
    rows = shown_rows(access, fields, name, browsing=True).order_by("pk")
    scans: list[Scan] = []

    def links(among: QuerySet[Any], count: int) -> list[dict[str, Any]]:
        scans.append(scan := Scan(lambda row: next(viewable(access, [row]), None) is not None))
        found = scan.first(among, count)
        return links_to(ctx, list({row.pk: row for row in found}.values()), fields.editable[name])

    other = access_to(ctx, rows.model)
    if not rows.query.is_empty() and (view := Autocomplete.of(ctx, widget_of(fields.editable[name]))):
        key = getattr(fields.editable[name], "to_field_name", None) or rows.model._meta.pk.name
        if other is None or other.exposure.fields is None:
            listed: dict[Any, Model] = {}
            for values in view.pages(search.strip()):
                listed |= {row.pk: row for row in viewable(access, _in_order(rows, key, values))}
                if len(listed) > end:
                    break
            return links_to(ctx, list(listed.values())[offset:end], fields.editable[name]), len(listed) > end
        # The view's own search and order may go by a field that the site does not expose.
        rows = rows.filter(pk__in=[row.pk for values in view.pages("") for row in _in_order(rows, key, values)])
    matching = [] if words else links(rows, end + 1)
    if words and other and other.can("view"):
        selection = Selection(other, as_choices=True)
        apply_search(selection, search)
        if other.is_uniform:
            keys = selection.subquery()
        else:
            scans.append(scan := selection.scan())
            offered = selection.queryset.filter(pk__in=rows.order_by().values("pk")).order_by("pk")
            keys = [row.pk for row in selection.first(offered, end + 1, scan)]
        matching = links(rows.filter(pk__in=keys), end + 1)
    scanned = links(rows, SCANNED_CHOICES) if words and not matching else []
    matching += [link for link in scanned if all(word in link["label"].casefold() for word in words)]
    stopped = len(scanned) == SCANNED_CHOICES or any(scan.stopped_at is not None for scan in scans)
    return matching[offset:end], len(matching) > end or stopped


def _in_order(rows: QuerySet[Any], name: str, values: list[str]) -> list[Model]:
    """Return the rows whose field of this name has one of the values that a view has given, in the view's order."""
    field, keys = rows.model._meta.get_field(name), []
    for value in values:
        with suppress(ValidationError):  # A view may also offer a line that is no row.
            keys.append(field.to_python(value))
    found = {getattr(row, field.attname): row for row in rows.filter(**{f"{name}__in": keys})}
    return [found[key] for key in keys if key in found]


def suggestion(access: Access, fields: FieldAccess, name: str, text: str) -> str:
    """Return a sentence with the choices nearest to a name that was sent for a reference."""
    if (rows := offered_rows(fields.editable.get(name))) is None:
        return ""
    try:
        found, _ = related_choices(access, fields, name, text)
    except InputError:
        return ""
    wanted = text.casefold()

    def nearness(link: dict[str, Any]) -> float:
        return difflib.SequenceMatcher(None, wanted, link["label"].casefold()).ratio()

    if is_user_model(rows.model):
        # A name that is nearly right is another person's.
        links = [link for link in found if {*_words(wanted)} <= {*_words(link["label"].casefold())}]
    elif not (links := found) and not re.search(r"[\d@]", wanted):
        # The same holds for a code or an address, so only a word may be misspelt.
        links = [link for link in related_choices(access, fields, name, "")[0] if nearness(link) >= _MISSPELT]
    best = sorted(links, key=nearness, reverse=True)
    named = [f"{quoted(link['ref'], 300)} for {quoted(link['label'])}" for link in best[:SUGGESTED_CHOICES]]
    return f"Did you mean {' or '.join(named)}? " if named else ""


def _words(text: str) -> list[str]:
    return re.findall(r"[\w@.+-]+", text)


def refuse_if_for_other_rows(access: Access, name: str, offered: QuerySet[Any], values: list[Any]) -> None:
    """Refuse a value that ``field_choices`` lists for the type, and that one row's form has not ``offered``."""
    if not access.can("add") or offered_rows((blank := access.fields_like(None)).editable.get(name)) is None:
        return
    keys = [key for value in values if (key := related_key(access.ctx, offered.model, value)) is not None]
    others = shown_rows(access, blank, name).filter(pk__in=keys).exclude(pk__in=offered.order_by().values("pk"))
    for row in viewable(access, others.order_by("pk")):
        [link] = links_to(access.ctx, [row], blank.editable[name])
        is_tree = issubclass(access.model, offered.model) or issubclass(offered.model, access.model)
        reason = ", as when a row would be put under itself or one of its descendants" if is_tree else ""
        raise InputError(
            f"{quoted(link['ref'], 300)} ({quoted(link['label'])}) is a choice for other rows, but the admin's form "
            f"does not offer it for this one{reason}. Choose another."
        )
