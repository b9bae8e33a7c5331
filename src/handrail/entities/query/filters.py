"""Filters: the lookups that a caller sends, joined by and, or and not, and the conditions that they become."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db.models import BooleanField, Exists, ExpressionWrapper, Model, OuterRef, Q, QuerySet

from handrail.entities.fields.parsing import as_list
from handrail.entities.policies.scans import TooMany
from handrail.exceptions import Path
from handrail.tools import InputError, Problem
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import quoted

MAX_LOOKUPS = 30
MAX_DEPTH = 5
_EMPTY: tuple[Any, ...] = (None, "", "null", [])
_OPERATORS = ("and", "or", "not")
_ALWAYS_WITH_EMPTY = re.compile(r"i?(contains|startswith|endswith|regex)|gte")
_NEVER_WITH_EMPTY = re.compile(r"in|lt")


class Lookup(NamedTuple):
    """One key of a filter, split at each ``__``, with its value and its place in the arguments."""

    parts: list[str]
    value: Any
    path: Path
    followed: tuple[str, ...] = ()
    """The relations that came before ``parts`` in the key."""

    def inside(self) -> "Lookup":
        """Return the same lookup without its first part, as the related model sees it."""
        return self._replace(parts=self.parts[1:], followed=(*self.followed, self.parts[0]))


@dataclass(slots=True)
class Filter:
    """The lookups of one filter object, and the filters inside it. Every ``not`` has been moved onto the lookups.

    The lookups are then ``negated``, and De Morgan's laws have turned "all hold" into "any holds", or back.
    """

    any_holds: bool
    negated: bool = False
    lookups: list[Lookup] = field(default_factory=list)
    nested: "list[Filter]" = field(default_factory=list)

    def size(self) -> int:
        return len(self.lookups) + sum(inner.size() for inner in self.nested)


def parse_filter(given: Mapping[str, Any]) -> Filter:
    """Read the argument ``filters``. Only ``{}`` holds no lookup, since an empty filter inside it is refused."""
    parsed = _object(given, ("filters",), 0, negated=False) if given else Filter(any_holds=False)
    if parsed.size() > MAX_LOOKUPS:
        raise InputError(f"Send at most {MAX_LOOKUPS} filters in all. One __in takes many values.", path="filters")
    return parsed


def has_condition(filters: Any, *, negated: bool = False) -> bool:
    """Return whether a filter says anything about a row. Clients send empty values for inputs that they leave unset."""
    if not isinstance(filters := decoded(filters), dict):
        return filters not in _EMPTY
    for key, value in filters.items():
        if (name := key.strip().lower()) in _OPERATORS:
            inverted = negated != (name == "not")
            parts = listed if isinstance(listed := decoded(value), list) else [listed]
            found = [has_condition(part, negated=inverted) for part in parts]
            # One empty alternative lets every row through.
            if any(found) and (all(found) or (name == "or") == inverted):
                return True
        elif value not in _EMPTY or not _passes_every_row_if_empty(name, negated=negated):
            return True
    return False


def _passes_every_row_if_empty(key: str, *, negated: bool) -> bool:
    *fields, lookup = key.replace(".", "__").split("__")
    return bool(fields and (_NEVER_WITH_EMPTY if negated else _ALWAYS_WITH_EMPTY).fullmatch(lookup))


def _object(given: Any, path: Path, depth: int, *, negated: bool) -> Filter:
    if not isinstance(given, Mapping) or not given:
        raise InputError('Send a filter with at least one lookup, as {"price__gte": 5}, or leave this out.', path=path)
    if depth > MAX_DEPTH:
        raise InputError(f"Nest and, or and not at most {MAX_DEPTH} deep.", path=path)
    parsed = Filter(any_holds=negated, negated=negated)
    for key, value in given.items():
        name, place = str(key).strip(), (*path, quoted(str(key))[1:-1])
        if name.lower() in _OPERATORS:
            parsed.nested.append(_operator(name.lower(), decoded(value), place, depth + 1, negated=negated))
        elif negated and name.endswith(("__in", ".in")) and not as_list(value):
            raise InputError(
                "Under not, an empty list would match every row. Send values, or leave it out.", path=place
            )
        else:
            parsed.lookups.append(Lookup(name.replace(".", "__").split("__"), value, place))
    return parsed


def _operator(name: str, value: Any, path: Path, depth: int, *, negated: bool) -> Filter:
    if name == "not":
        if isinstance(value, list):
            raise InputError('not takes one filter. For none of several, send {"not": {"or": [...]}}.', path=path)
        return _object(value, path, depth, negated=not negated)
    if not isinstance(value, list) or not value:
        raise InputError(
            f'{name} takes a list of one or more filters, as [{{"price": 5}}, {{"id": 7}}]. Or leave it out.', path=path
        )
    nested = [_object(item, (*path, position), depth, negated=negated) for position, item in enumerate(value)]
    return Filter(any_holds=(name == "or") != negated, nested=nested)


@contextmanager
def collecting(problems: list[Problem], path: Path = ()) -> Iterator[None]:
    """Add the block's input error to ``problems``, so that one reply names every bad lookup.

    A problem that has no place in the arguments yet is put at ``path``. ``TooMany`` ends the work at once.
    """
    try:
        yield
    except InputError as error:
        placed = error if error.problems[0].path[:1] == path[:1] else error.under(*path)
        if isinstance(error, TooMany):
            raise TooMany(problems=placed.problems) from None
        problems += placed.problems


class Match(NamedTuple):
    """What one filter object asks of a relation's rows: their ``keys``, and a ``Selection`` if it looks inside them."""

    relation: Any
    keys: Q
    selection: Any = None


@dataclass(frozen=True, slots=True, eq=False)
class Condition:
    """A test that the database makes. It never holds for a row that hides one of ``fields``, even when negated."""

    query: Q
    fields: Set[str] = frozenset()
    holds_for_nulls: bool = False
    """Whether it asks only for empty values. As in Django, it then also holds where there is no related row."""
    match: Match | None = None

    def negated(self, rows: QuerySet[Any]) -> "Condition":
        """Return the condition that holds for the rest of ``rows``. SQL's own NOT would lose those with a null."""
        same_row = {key.attname: OuterRef(key.attname) for key in rows.model._meta.pk_fields}
        return Condition(Q(~Exists(rows.filter(self.query, **same_row))), self.fields)

    @property
    def _flag(self) -> str:
        return f"handrail_holds_{id(self)}"

    def flags(self, *, is_certain: bool = True) -> Iterator[tuple[str, Any]]:
        """Yield the annotations that ``holds`` reads. None is needed where every row of the query passes this test."""
        if not is_certain:
            yield self._flag, ExpressionWrapper(self.query, BooleanField())

    def holds(self, row: Model, shown: Collection[str]) -> bool:
        """Whether this holds for a row that the query has found, and that shows these fields."""
        return bool(getattr(row, self._flag, True)) and all(name in shown for name in self.fields)


@dataclass(frozen=True, slots=True)
class Group:
    """Conditions of which all must hold, or any one. It has the same members as ``Condition``."""

    parts: "Sequence[Condition | Group]"
    any_holds: bool = False

    @property
    def query(self) -> Q:
        queries = (part.query for part in self.parts)
        return Q(Q(pk__in=[]), *queries, _connector=Q.OR) if self.any_holds else Q(*queries)

    @property
    def fields(self) -> Set[str]:
        return {name for part in self.parts for name in part.fields}

    def flags(self, *, is_certain: bool = True) -> Iterator[tuple[str, Any]]:
        for part in self.parts:
            yield from part.flags(is_certain=is_certain and not (self.any_holds and len(self.parts) > 1))

    def holds(self, row: Model, shown: Collection[str]) -> bool:
        return (any if self.any_holds else all)(part.holds(row, shown) for part in self.parts)
