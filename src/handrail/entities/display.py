"""Labels and values as a caller is shown them. The number of queries does not grow with the number of rows."""

import datetime
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from functools import partial
from typing import Any

from django import forms
from django.conf import settings
from django.db import models
from django.db.models import Count, F, Model, QuerySet, prefetch_related_objects
from django.utils import timezone

from handrail.entities.access import Access, access_to
from handrail.entities.cuts import SHOWN_MEMBERS, cut, list_marker
from handrail.entities.drafts import Draft
from handrail.entities.exposures import revealed
from handrail.entities.layouts import Layout, model_fields
from handrail.entities.references import is_new, reference_to, type_of
from handrail.entities.related import shown_rows, viewable
from handrail.entities.rows import with_keys
from handrail.entities.secrets import is_json, json_columns, masked, revealed_in, secret_columns
from handrail.entities.values import Field, column_of, decode, encode, read
from handrail.tools import Context

LABEL_LENGTH = 200
LOADED_MEMBERS = 2500
"""A page's members are read in one query if they are this few. Otherwise each long list is read with its own limit."""
EXAMINED_MEMBERS = 500
"""How many of one row's members a policy that decides row by row is asked about."""
HIDDEN = {"ref": None, "label": "(hidden from you)"}
_SAFE_INTEGER = 2**53 - 1


Naming = Callable[[Model], Any]


class _Withheld(Exception):
    """A label has tried to read a column that is secret or not exposed."""


@contextmanager
def _showing(row: Model, only: Collection[str] | None) -> Iterator[None]:
    """Take secrets and the columns outside ``only`` off the row for a while. Django loads one that is read."""

    keys, reveal = row._meta.pk_fields, revealed(row)
    fields = {*(model_fields(row._meta.model) if only is None else only)} - secret_columns(row._meta.model, reveal)
    hidden = [f for f in row._meta.concrete_fields if f.name not in fields and not f.primary_key and f not in keys]
    loaded, cache = vars(row), row._state.fields_cache
    values = {field.attname: loaded.pop(field.attname) for field in hidden if field.attname in loaded}
    related = {field.name: cache.pop(field.name) for field in hidden if field.name in cache}
    for name in json_columns(row._meta.model) & loaded.keys():
        values[name], loaded[name] = loaded[name], masked(loaded[name], revealed_in(name, reveal))

    def refuse(using: str | None = None, fields: Collection[str] | None = None, **kwargs: Any) -> None:
        if fields is None or any(field.attname in fields for field in hidden):
            raise _Withheld
        row._meta.model.refresh_from_db(row, using, fields, **kwargs)

    loaded["refresh_from_db"] = refuse
    try:
        yield
    finally:
        del loaded["refresh_from_db"]
        loaded.update(values)
        cache.update(related)


def _named(row: Model, naming: Naming, only: Collection[str] | None) -> str:
    """Return a row's label, made while no secret is on that row or on the related rows that the label reads."""
    while True:
        holders = _secret_holders(row, {})
        if only is None and not holders:
            label = str(naming(row))
        else:
            with ExitStack() as stack:
                for each in ({id(row): row} | holders).values():
                    stack.enter_context(_showing(each, only if each is row else None))
                label = str(naming(row))
        # A related row that the label has just loaded still had its secrets.
        if len(_secret_holders(row, {})) <= len(holders):
            return label


def _secret_holders(row: Model, seen: dict[int, Model]) -> dict[int, Model]:
    """Return, by identity, those that may hold a secret among a row and the related rows that are loaded with it."""
    seen[id(row)], model = row, row._meta.model
    holders = {id(row): row} if secret_columns(model) or json_columns(model) else {}
    for related in row._state.fields_cache.values():
        if isinstance(related, Model) and id(related) not in seen:
            holders |= _secret_holders(related, seen)
    return holders


def label_of(ctx: Context, row: Model, naming: Naming = str) -> str:
    """``naming`` serves for a model that is not exposed."""
    access = access_to(ctx, row)
    try:
        only = access.exposure.fields if access else None
        label = _named(row, partial(access.policy.label, ctx) if access else naming, only)
    except _Withheld:
        label = ""
    except Exception:
        # A draft may lack what __str__ needs. A stored row may not.
        draft = Draft.on(row)
        stored = draft.stored if draft and draft.changes else None
        if not is_new(row) and stored is None:
            raise
        label = "" if stored is None else label_of(ctx, stored)
    label = " ".join(label[: LABEL_LENGTH * 2].split()) or reference_to(row) or f"new {type_of(row)}"
    return label[:LABEL_LENGTH] + "…" * (len(label) > LABEL_LENGTH)


def labels_of(ctx: Context, rows: Sequence[Model], naming: Naming = str) -> list[str]:
    """Each row's label. A relation that one label follows is then fetched for all the rest at once."""
    labels, followed = [], set[str]()
    for position, row in enumerate(rows):
        labels.append(label_of(ctx, row, naming))
        if row._state.fields_cache and (paths := {*_followed(row, "", 3)} - followed):
            followed |= paths
            prefetch_related_objects(list(rows[position + 1 :]), *sorted(paths))
    return labels


def _followed(row: Model, prefix: str, depth: int) -> Iterator[str]:
    for name, related in row._state.fields_cache.items():
        if related is not None and hasattr(type(row), name):
            yield prefix + name
            if depth:
                yield from _followed(related, f"{prefix}{name}__", depth - 1)


def links_to(ctx: Context, rows: Sequence[Model], field: forms.Field | None = None) -> list[dict[str, Any]]:
    """``field`` is the form's, whose drop-down may tell less about a row than its ``__str__`` does."""
    labels = labels_of(ctx, rows, getattr(field, "label_from_instance", str))
    return [{"ref": reference_to(row), "label": label} for row, label in zip(rows, labels, strict=True)]


def visible_columns(ctx: Context, draft: Draft) -> Collection[str]:
    if access := access_to(ctx, draft.model):
        layout = access.layout_like(draft.stored)
        return layout.readable.keys() | ((layout.restated | layout.secret) & layout.editable.keys())
    return model_fields(draft.model).keys() - secret_columns(draft.model)


def pending_of(ctx: Context, draft: Draft) -> list[str]:
    """The names of the drafted fields that the user may see."""
    if not draft.changes:
        return []
    columns, visible = model_fields(draft.model), visible_columns(ctx, draft)
    return [name for name in draft.changes if name in visible or name not in columns]


def plain(field: Field, data: Any, limit: int | None = None) -> Any:
    """An encoded value as it is shown: in local time, with ids as text, and long text cut at ``limit``."""
    column = column_of(field)
    if data is None:
        return None
    if isinstance(column, models.JSONField | models.BinaryField) or isinstance(data, list):
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        return data if limit is None or len(text) <= limit else cut(text, limit)
    if isinstance(data, str):
        if isinstance(column, models.DateTimeField) and settings.USE_TZ:
            return _local(decode(column, data)).isoformat()
        return data if limit is None else cut(data, limit)
    is_inexact = isinstance(data, int) and abs(data) > _SAFE_INTEGER
    return str(data) if is_inexact or field.primary_key else data


def _local(moment: datetime.datetime) -> datetime.datetime:
    try:
        return timezone.localtime(moment)
    except OverflowError:  # Some sites write "never" as the year 9999.
        return moment


def related_links(access: Access, layout: Layout, name: str, data: Collection[Any]) -> dict[Any, dict[str, Any]]:
    """``ref`` and ``label`` for each encoded value of a relation that the user may see, in the order of their keys."""
    field = layout.columns[name]
    target = field.related_model._meta.pk if field.many_to_many else field.target_field
    keys = {decode(target, item): item for item in data if item is not None}
    if not keys:
        return {}
    every = shown_rows(access, layout, name)
    named = (
        with_keys(every, keys) if target.primary_key else every.filter(**{f"{target.name}__in": keys}).order_by("pk")
    )
    rows = list(viewable(access, named))
    links = links_to(access.ctx, rows, layout.form.fields.get(name))
    return {keys[getattr(row, target.attname)]: link for row, link in zip(rows, links, strict=True)}


def shown(access: Access, layout: Layout, name: str, data: Any, limit: int | None = None) -> Any:
    """One encoded value of a readable field. A many-to-many field's is a list of ids."""
    field = layout.columns[name]
    if field.many_to_many:
        return list(related_links(access, layout, name, data).values())
    if field.is_relation and data is not None:
        return related_links(access, layout, name, [data]).get(data, HIDDEN)
    return plain(field, layout.without_secrets(name, data), limit)


def values_of(
    access: Access, layout: Layout, rows: Sequence[Model], fields: Mapping[str, Field], limit: int | None
) -> list[dict[str, Any]]:
    """The values of readable ``fields`` in rows that share a layout."""
    values: list[dict[str, Any]] = [{} for _ in rows]
    for name, field in fields.items():
        if field.many_to_many:
            column: list[Any] = _members(access, layout, field, rows)
        elif field.is_relation:
            keys = [read(field, row) for row in rows]
            links = related_links(access, layout, name, keys)
            column = [None if key is None else links.get(key, HIDDEN) for key in keys]
        elif is_json(field):
            column = [shown(access, layout, name, read(field, row), limit) for row in rows]
        else:
            column = _plain_column(field, rows, limit)
        for row_values, value in zip(values, column, strict=True):
            row_values[name] = value
    return values


def _plain_column(field: Field, rows: Sequence[Model], limit: int | None) -> list[Any]:
    """``plain`` for each row. The commonest columns take a short way, since a page has thousands of values."""
    usual, show = _SHORT_WAYS.get(type(field), (None, None))
    option = timezone.get_current_timezone() if usual is datetime.datetime else limit or sys.maxsize
    values = [getattr(row, field.attname) for row in rows]
    return [
        show(value, option)
        if show and type(value) is usual and not field.primary_key
        else plain(field, encode(field, value), limit)
        for value in values
    ]


def _moment(value: datetime.datetime, zone: datetime.tzinfo) -> Any:
    is_usual = value.tzinfo is not None and datetime.MINYEAR < value.year < datetime.MAXYEAR
    return value.astimezone(zone).isoformat() if is_usual else plain(_MOMENT, encode(_MOMENT, value))


_MOMENT: Field = models.DateTimeField()
_SHORT_WAYS: dict[type, tuple[type, Callable[[Any, Any], Any]]] = {
    **dict.fromkeys((models.CharField, models.TextField, models.SlugField, models.EmailField), (str, cut)),
    **dict.fromkeys(
        (models.IntegerField, models.PositiveIntegerField),
        (int, lambda value, _: value if abs(value) <= _SAFE_INTEGER else str(value)),
    ),
    models.BooleanField: (bool, lambda value, _: value),
    models.DecimalField: (Decimal, lambda value, _: format(value, "f")),
    models.DateTimeField: (datetime.datetime, _moment),
}


def _members(access: Access, layout: Layout, field: Field, rows: Sequence[Model]) -> list[list[Any]]:
    """Return each row's first members, with a marker where it has more. The others are not loaded."""
    keys = [row.pk for row in rows if not is_new(row)]
    back, every = field.related_query_name(), shown_rows(access, layout, field.name)

    def members_of(owners: Collection[Any]) -> QuerySet[Any]:
        # Not in the related model's usual order, which may follow a field that is hidden from this user.
        members: QuerySet[Any] = every.filter(**{f"{back}__in": owners}).annotate(handrail_owner=F(back))
        return members.order_by("pk")

    found, totals = list(members_of(keys)[: LOADED_MEMBERS + 1]) if keys else [], dict[Any, int | None]()
    if len(found) > LOADED_MEMBERS:
        related = access_to(access.ctx, every.model)
        is_asked = related is not None and related.can("view") and not related.views_all
        most = EXAMINED_MEMBERS if is_asked else SHOWN_MEMBERS
        counts = members_of(keys).order_by().values_list("handrail_owner").annotate(Count("pk", distinct=True))
        # Where the policy is asked about each row, the database's count includes hidden ones.
        totals = {owner: None if is_asked else count for owner, count in counts if count > most}
        found = list(members_of([key for key in keys if key not in totals]))
        found += [member for owner in totals for member in members_of([owner])[:most]]
    by_owner: dict[Any, dict[Any, Any]] = defaultdict(dict)
    for member in viewable(access, found):
        by_owner[member.handrail_owner][member.pk] = member  # type: ignore[attr-defined]
    firsts = [list(by_owner[row.pk].values())[:SHOWN_MEMBERS] for row in rows]
    listed = {member.pk: member for first in firsts for member in first}
    links = dict(zip(listed, links_to(access.ctx, [*listed.values()], layout.form.fields.get(field.name)), strict=True))
    lists: list[list[Any]] = [[links[member.pk] for member in first] for first in firsts]
    for row, members in zip(rows, lists, strict=True):
        if (total := totals.get(row.pk, len(by_owner[row.pk]))) != len(members):
            members.append(list_marker(total, len(members)))
    return lists
