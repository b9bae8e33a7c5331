"""Conditions on rows, in which a field that a row hides from the user has no say."""

from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any

from django.db.models import BooleanField, Exists, ExpressionWrapper, Model, OuterRef, Q, QuerySet


@dataclass(frozen=True, slots=True, eq=False)
class Condition:
    """A test that the database makes. It never holds for a row that hides one of ``fields``, even when negated."""

    query: Q
    fields: Set[str] = frozenset()
    holds_for_nulls: bool = False
    """Whether it asks only for empty values. As in Django, it then also holds where there is no related row."""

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
