"""The shape of a filter: lookups, joined by ``and``, ``or`` and ``not``. Nothing here knows a model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from handrail.entities.relations import as_list
from handrail.entities.scans import TooMany
from handrail.tools import InputError, Problem
from handrail.tools.coercion import decoded
from handrail.tools.errors import Path
from handrail.tools.wording import quoted

MAX_LOOKUPS = 30
MAX_DEPTH = 5
_OPERATORS = ("and", "or", "not")


class Lookup(NamedTuple):
    """One key of a filter, split at each ``__``, with its value and its place in the arguments."""

    parts: list[str]
    value: Any
    path: Path

    def inside(self) -> "Lookup":
        """Return the same lookup without its first part, as the related model sees it."""
        return self._replace(parts=self.parts[1:])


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
