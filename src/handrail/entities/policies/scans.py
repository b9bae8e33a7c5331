"""Reading rows one by one to ask the site's code about each, with a limit on how many are read."""

import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

from django.db.models import Model, QuerySet

from handrail.conf import setting
from handrail.db.querysets import in_chunks
from handrail.entities.fields.rows import type_of
from handrail.tools import InputError

T = TypeVar("T")


class TooMany(InputError):
    """An exact answer would take more rows than the site allows."""


def bounded(items: Iterable[T], model: type[Model]) -> list[T]:
    """Return ``items`` as a list, or raise ``TooMany`` if there are more than ``MAX_LIST_LENGTH``."""
    limit = setting("MAX_LIST_LENGTH")
    if len(found := list(islice(items, limit + 1))) > limit:
        raise TooMany(f"More than {limit} rows of {type_of(model)} match (MAX_LIST_LENGTH). Narrow the filters.")
    return found


class Scan:
    """A search for rows that pass a test in Python. It examines ``MAX_EXAMINED_ROWS`` at most."""

    def __init__(self, admits: Callable[[Model], bool]) -> None:
        self._admits = admits
        self._last: Model | None = None
        self.stopped_at: Model | None = None
        """The last row examined, if the limit has left others unexamined. The user may not be allowed to see it."""

    @cached_property
    def _left(self) -> int:
        # Hidden rows count too. With a known limit, stopping or not would tell whether one of them matches a filter.
        most = setting("MAX_EXAMINED_ROWS")
        return max(1, int(random.SystemRandom().triangular(most / 2, most)))

    def first(self, rows: QuerySet[Any], count: int) -> list[Model]:
        """Return the first ``count`` rows that pass, or as many as were found."""
        # A small query first, since PostgreSQL computes the whole result of one that is read in chunks.
        left, likely = self._left, list(rows[: min(count + 10, self._left + 1)])
        found = list(islice(self._passing(likely), count))
        if len(found) == count or len(likely) < count + 10 or self.stopped_at is not None:
            return found
        self._left = left
        with self._chunks(rows) as chunks:
            return list(islice(self._passing(chunks), count))

    def keys(self, rows: QuerySet[Any]) -> list[Any]:
        """Return the key of every row that passes. Where there are too many to tell, raise ``TooMany``."""
        with self._chunks(rows) as chunks:
            keys = bounded((row.pk for row in self._passing(chunks)), rows.model)
        if self.stopped_at is not None:
            raise TooMany(
                f"The site decides row by row who sees a {type_of(rows.model)}, and this would ask about too many "
                "rows (MAX_EXAMINED_ROWS). Narrow the filters on that type, for example to a range of ids or dates."
            )
        return keys

    def _chunks(self, rows: QuerySet[Any]) -> AbstractContextManager[Iterator[Model]]:
        return in_chunks(rows[: self._left + 1], 500)

    def _passing(self, rows: Iterable[Model]) -> Iterator[Model]:
        for row in rows:
            if not self._left:
                self.stopped_at = self._last
                return
            self._left, self._last = self._left - 1, row
            if self._admits(row):
                yield row
