"""Building a row's form without loading its many-to-many members, as Django's ``ModelForm`` would."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

from django.db.models import ManyToManyField, Model, QuerySet
from django.forms import ModelForm

from handrail.entities.fields.rows import CACHE, copy_of


def without_members(maker: Any, row: Model) -> Any:
    """Return a row's form without loading its many-to-many members, unless the site's code might read them."""
    twin = copy_of(row)
    vars(twin)[CACHE] = dict(vars(row).get(CACHE, {}))
    with hiding_members(twin, row._meta.many_to_many if _is_stock(maker) else ()):
        form = maker(instance=twin)
    vars(twin).pop(CACHE, None)
    return form


def _is_stock(maker: Any) -> bool:
    return maker.__init__ is ModelForm.__init__ and maker.__new__ is ModelForm.__new__


@contextmanager
def hiding_members(row: Model, fields: Iterable[Any]) -> Iterator[None]:
    """Have a row's many-to-many fields read as empty in the block, with no query."""
    earlier = vars(row).get(CACHE)
    vars(row)[CACHE] = (earlier or {}) | {each.name: _no_rows(each.related_model) for each in fields}
    try:
        yield
    finally:
        del vars(row)[CACHE]
        vars(row).update({} if earlier is None else {CACHE: earlier})


@cache
def _no_rows(model: type[Model]) -> QuerySet[Any]:
    """Return an empty queryset that has been read. Django would write its SQL just to find that it is empty."""
    list(rows := QuerySet[Any](model).none())
    return rows


class UnreadMembers:
    """The initial value of a many-to-many field. It reads the members when it is first iterated."""

    def __init__(self, row: Model, name: str) -> None:
        self._row, self._name = row, name

    def queryset(self) -> QuerySet[Any]:
        return getattr(copy_of(self._row), self._name).using(self._row._state.db)  # type: ignore[no-any-return]

    @cached_property
    def _members(self) -> list[Model]:
        return list(self.queryset())

    def __iter__(self) -> Iterator[Model]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


def with_unread_members(maker: Any, row: Model) -> Any:
    """Return a row's form, which reads its members only if they are needed, unless the site's code makes it."""
    fields = [each for each in row._meta.many_to_many if type(each) is ManyToManyField]
    if not fields or not _is_stock(maker) or row._state.adding:
        return maker(instance=copy_of(row))
    with hiding_members(twin := copy_of(row), fields):
        form = maker(instance=twin)
    form.initial |= {each.name: UnreadMembers(row, each.name) for each in fields if each.name in form.initial}
    return form
