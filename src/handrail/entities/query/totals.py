"""Groups and totals of a selection: what a caller's names mean, and how the results read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple

from django.db import models
from django.db.models import Case, F, QuerySet, Value, When

from handrail.db.grouping import EXACT, Column, Total, grouped, places_of
from handrail.db.periods import PERIODS, period_name, period_start
from handrail.db.querysets import with_keys
from handrail.entities.display.values import HIDDEN, LONG_TEXT, plain
from handrail.entities.drafts.labels import links_to
from handrail.entities.fields.base import Field, FieldAdapter
from handrail.entities.fields.lists import ListAdapter
from handrail.entities.fields.registry import adapter_of
from handrail.entities.policies.list_access import fields_on
from handrail.entities.policies.related import shows_every_row
from handrail.entities.policies.routing import primary_of, routed
from handrail.entities.query.columns import names_in
from handrail.entities.query.filters import collecting
from handrail.entities.query.joins import Source
from handrail.entities.query.names import is_reverse
from handrail.entities.query.paging import signed
from handrail.entities.query.selection import Selection
from handrail.tools import InputError, Problem
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import listed, nearest, quoted

FUNCTIONS = ("count", "sum", "avg", "median", "min", "max", "count_distinct")
AVERAGE_PLACES = 4
"""An average has up to this many more decimal places than its field."""
_NUMBERS = ("serial", "integer", "decimal", "float", "duration")
_DATES = ("date", "datetime")
_ORDERED = (*_NUMBERS, *_DATES, "time", "text")
_INTEGER: Any = models.BigIntegerField()
Show = Callable[[list[tuple[Any, ...]]], list[Any]]


class Target(NamedTuple):
    """The field that a path leads to, in ``source``. ``part`` is what follows it, such as ``month``."""

    path: str
    source: Source
    field: Field
    part: str = ""
    prefix: str = ""
    """The way to the field, where it is a related row's that the list itself shows."""

    @property
    def name(self) -> str:
        return f"{self.prefix}{self.field.name}"

    @property
    def parts(self) -> dict[str, str]:
        """The field's other columns, such as a price's currency, by the name that follows the field's in a path."""
        return {name.removeprefix(f"{self.field.name}_"): name for name in adapter_of(self.field).other_columns}

    def column(self, value: Any = None, field: Field = None) -> Column:
        """Return the field's column, or one that is computed from it."""
        reads = set() if self.prefix else self.source.selection.names.reads(self.field)
        if value is None:
            value, field = F(self.name), self.field
        return self.source.column(value, field, reads)


class Key(NamedTuple):
    """One name in ``group_by``. ``show`` turns the values of its columns, for all groups, into what a caller reads."""

    columns: list[Column]
    show: Show


def totals_of(
    selection: Selection, group_by: Sequence[str], totals: Mapping[str, Any], order: Sequence[str], limit: int
) -> tuple[list[dict[str, Any]], int]:
    """Return the first ``limit`` groups, and the number of all groups."""
    source, problems = Source.of(selection), list[Problem]()
    keys: dict[str, Key] = {}
    wanted: dict[str, Total] = {}
    read: list[Target] = []
    for name in names_in(group_by, "group_by"):
        with collecting(problems, ("group_by",)):
            keys[name] = _key(target := _follow(source, name))
            read.append(target)
    for name, given in totals.items():
        with collecting(problems, ("totals", quoted(name)[1:-1])):
            function, path = _function(given)
            target = _follow(source, path)
            wanted[name] = Total(function, _totalled(function, target))
            read += [] if function == "count" else [target]
    if problems:
        raise InputError(problems=problems)
    # Amounts in different currencies, or in other units, are never in one group.
    keys |= {unit.path: _key(unit) for target in read for unit in _units(target) if unit.path not in keys}
    if shared := keys.keys() & wanted.keys():
        raise InputError(f"{listed(sorted(shared))} also names a group. Give the total another name.", path="totals")
    columns = [column for key in keys.values() for column in key.columns]
    places = {name: columns.index(key.columns[0]) for name, key in keys.items()}
    places |= {name: place for place, name in enumerate(wanted, len(columns))}
    terms = list(_order(order, places))
    source.load()
    rows, count = grouped(source.table, columns, list(wanted.values()), terms, limit)
    shown = {
        name: key.show([tuple(row[places[name] : places[name] + len(key.columns)]) for row in rows])
        for name, key in keys.items()
    }
    shown |= {name: [_shown_total(total, row[places[name]]) for row in rows] for name, total in wanted.items()}
    return [dict(zip(shown, values, strict=True)) for values in zip(*shown.values(), strict=True)], count


def _function(given: Any) -> tuple[str, str]:
    """Return the function and the path of one entry of ``totals``."""
    if (given := decoded(given)) in ("count", {"count": "*"}):
        return "count", "pk"
    if not isinstance(given, dict) or len(given) != 1 or not isinstance(next(iter(given.values())), str):
        raise InputError('Send "count", or one function and its field, as {"sum": "price"}.')
    [(function, path)] = given.items()
    if function not in FUNCTIONS:
        raise InputError(f"There is no function {quoted(function)}. {nearest(function, FUNCTIONS, 'functions')}")
    return function, path


def _order(order: Sequence[str], places: Mapping[str, int]) -> Iterator[tuple[int, bool]]:
    terms = (term for entry in order for term in ([entry] if entry.lstrip("-") in places else entry.split(",")))
    for term in dict.fromkeys(signed(term) for term in terms if term.strip()):
        if (name := term.removeprefix("-")) not in places:
            raise InputError(f"{quoted(name)} is not in group_by or totals. {nearest(name, places)}", path="order")
        yield places[name], term.startswith("-")


def _follow(source: Source, path: str) -> Target:
    """Return what a path leads to. ``author__id`` is ``author``."""
    names = path.strip().replace(".", "__").split("__")
    if target := _list_column(source, path, names):
        return target
    while (field := source.selection.names.target(names.pop(0))).is_relation and names:
        if names in (["id"], ["pk"]):
            return Target(path, source, field)
        source = source.through(field)
    return Target(path, source, field, "__".join(names))


def _list_column(source: Source, path: str, names: list[str]) -> Target | None:
    """Return a related row's field that the list shows for each row, where the user may not follow the relation."""
    selection = source.selection
    for name, field in selection.list.related_columns.items():
        length = len(steps := name.split("__"))
        if names[:length] != steps or field.is_relation or selection.reaches([*steps, "exact"]):
            continue
        if not any(step.many_to_many or step.one_to_many for step in fields_on(source.model, name)):
            return Target(path, source, field, "__".join(names[length:]), name.removesuffix(field.name))
    return None


def _units(target: Target) -> Iterator[Target]:
    if target.part not in target.parts:
        path = target.path.strip().replace(".", "__").removesuffix(f"__{target.part}")
        yield from (target._replace(path=f"{path}__{part}", part=part) for part in target.parts)


def _own_column(target: Target) -> Column:
    """Return the column of a field that is no relation, or refuse one that the database cannot compare."""
    field, adapter = target.field, adapter_of(target.field)
    if isinstance(adapter, ListAdapter) and (path := adapter.item_path()) and target.part in ("", "name"):
        return target.source.items(path, target.source.selection.names.reads(field))
    if target.part in target.parts:
        other = field.model._meta.get_field(target.parts[target.part])
        return target.column(F(f"{target.prefix}{other.name}"), other)
    if target.part and not (target.parts and target.part == "amount"):
        offered = PERIODS if adapter.stored_as in _DATES else target.parts
        advice = nearest(target.part, offered, "parts") if offered else "Name the field alone."
        raise InputError(f"{field.name} has no part {quoted(target.part)}. {advice}")
    if not field.concrete or not (adapter.has_order or target.parts):
        raise InputError(f"{field.name} is not one plain value, so it has no groups or totals. Use another field.")
    return target.column()


def _period(target: Target) -> tuple[Column, str] | None:
    """Return the column and the name of the period that a path ends in, if it does."""
    period, stored_as = "day" if target.part == "date" else target.part, adapter_of(target.field).stored_as
    if period not in PERIODS or stored_as not in _DATES:
        return None
    has_time = stored_as == "datetime"
    return target.column(period_start(target.source.table.rows, target.name, period, has_time=has_time)), period


def _totalled(function: str, target: Target) -> Column:
    """Return the column that a function takes."""
    field, is_count = target.field, function.startswith("count")
    if field.is_relation or (field is target.source.model._meta.pk and not target.part and is_count):
        if not is_count:
            raise InputError(f'{function} takes a field of the related rows: "{field.name}__FIELD". Or use count.')
        is_own = field is target.source.model._meta.pk
        keys = (target.source if is_own else target.source.through(field)).table.keys
        if function == "count" or len(keys) == 1:
            return keys[0]
        raise InputError(f"{field.name} has a composite key, so it takes only count.")
    if target.part in PERIODS:
        raise InputError(f'Put "{target.path}" in group_by. A total takes the field itself.')
    column = _own_column(target)
    adapter = adapter_of(column.field)
    if function in ("min", "max") and adapter.stored_as not in _ORDERED:
        raise InputError(f"{function} takes a number, a date, a time or a text. To count each value, use group_by.")
    # A field that converts what it stores may do so in any way, so a sum of the stored values means nothing.
    is_number = adapter.stored_as in _NUMBERS and not hasattr(adapter.column, "from_db_value")
    if function in ("sum", "avg", "median") and not is_number:
        raise InputError(f"{function} takes a number or a duration, which {field.name} does not store. Use count.")
    return column


def _key(target: Target) -> Key:
    field = target.field
    if field is target.source.model._meta.pk and not target.part:
        return _row_key(target.source, target.source.table.keys)
    if field.is_relation:
        return _relation_key(target)
    if found := _period(target):
        column, period = found
        return Key([column], lambda values: [start and period_name(start, period) for (start,) in values])
    column = _own_column(target)
    labels = {} if target.parts else dict(adapter_of(field).column.flatchoices)

    def show(value: Any) -> Any:
        shown = _shown(column.field, value)
        return {"value": shown, "label": str(labels.get(value, shown))} if labels and value is not None else shown

    return Key([column], lambda values: [show(value) for (value,) in values])


def _relation_key(target: Target) -> Key:
    field, selection = target.field, target.source.selection
    if is_reverse(field):
        return _row_key(related := target.source.through(field), related.table.keys)
    fields = selection.names.fields_with(field.name) or selection.names.fields
    form_field = fields.form_field(field.name)
    is_key = adapter_of(field).stored_as == "foreign_key" and field.target_field.primary_key
    if is_key and shows_every_row(selection.access, fields, field.name):
        return _row_key(target.source, [target.column()], field.related_model, form_field)
    columns = target.source.through(field).table.keys
    if not field.many_to_many:
        # As in a list, a link to a hidden row differs from no link.
        columns = [*columns, target.column(Case(When(**{f"{field.name}__isnull": False}, then=Value(1))))]
    return _row_key(target.source, columns, field.related_model, form_field)


def _row_key(source: Source, columns: list[Column], model: Any = None, form_field: Any = None) -> Key:
    """Return a key that reads as a row's ``ref`` and ``label``. Its columns are the key and, maybe, a link's flag."""
    model = model or source.model
    if model._meta.is_composite_pk:
        raise InputError("These rows have a composite key. Group by its fields.")
    ctx = source.selection.access.ctx

    def show(values: list[tuple[Any, ...]]) -> list[Any]:
        alias = source.table.rows.db
        # The total may have joined a table on the replica that the router reads only on the primary.
        every = QuerySet(model, using=alias) if primary_of(ctx, alias) == alias else routed(ctx, QuerySet(model))
        rows = with_keys(every, {key for key, *_ in values} - {None})
        links = dict(zip((row.pk for row in rows), links_to(ctx, rows, form_field), strict=True))
        return [links.get(key, HIDDEN) if key is not None or any(linked) else None for key, *linked in values]

    return Key(columns, show)


def _shown(field: Field, value: Any) -> Any:
    """Return the value of one column as a caller reads it."""
    if adapter_of(field).other_columns:
        return FieldAdapter(field).encode(value)
    return plain(field, adapter_of(field).encode(value), LONG_TEXT)


def _shown_total(total: Total, value: Any) -> Any:
    field = total.column.field
    if value is None or total.function.startswith("count"):
        return value
    if not isinstance(value, Decimal) or total.function in ("min", "max"):
        return _shown(field, value)
    if (places := places_of(column := adapter_of(field).column)) is None:
        return float(value) if total.function != "sum" else adapter_of(_INTEGER).show(int(value))
    rounded = value.quantize(Decimal(1).scaleb(-places - AVERAGE_PLACES), ROUND_HALF_UP, EXACT)
    short = value.quantize(Decimal(1).scaleb(-(column.decimal_places or 0)), ROUND_HALF_UP, EXACT)
    return f"{short if short == rounded else rounded.normalize(EXACT):f}"
