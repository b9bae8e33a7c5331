"""A ``ChangeList`` that reads only the rows that it is given, and tells whether the site's code has handled them."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from django.contrib.admin import FieldListFilter
from django.contrib.admin.views.main import ChangeList
from django.db.models import QuerySet
from django.http import HttpRequest

from handrail.entities.fields.code_owners import is_djangos
from handrail.entities.policies.admin_views import Visit

PRETENDED_COUNT = 2
"""A view may skip its rules for an empty list, and go straight to the form of a single row."""


def spare_queries(visit: Visit, *, reads_rows: bool = False) -> None:
    """Have a change list's view count nothing, and offer no actions, since some count rows to tell.

    Its page has no rows, unless ``reads_rows`` gives it all of its queryset.
    """
    # Django 6.1 looks for this parameter's name.
    visit.admin.get_actions = lambda request, action_location=None: {}  # type: ignore[method-assign,misc]
    visit.wrap("get_changelist", lambda method, *args, **kwargs: _sparing(method(*args, **kwargs), reads_rows))


def has_handled_rows(change_list: Any) -> bool:
    """Return whether the site's code has replaced the rows of the page, or taken any that it could alter."""
    return change_list.result_list is not change_list.given or change_list.given.is_read


class _Given(ChangeList):
    """This takes the place of Django's ``get_results``, so a site's own calls it as ``super()``."""

    given: Any

    def get_results(self, request: HttpRequest) -> None:
        self.result_list = self.given
        self.result_count = self.full_result_count = PRETENDED_COUNT
        self.paginator = self.model_admin.get_paginator(request, self.queryset, self.list_per_page)
        self.can_show_all = self.multi_page = self.show_admin_actions = self.show_full_result_count = False


@lru_cache(maxsize=500)
def _sparing(change_list_class: Any, reads_rows: bool) -> type:
    """Return a subclass of a ``ChangeList`` that builds its queryset and runs no query of its own."""
    bases = (_Given,) if change_list_class is ChangeList else (change_list_class, _Given)

    class Sparing(*bases):  # type: ignore[misc]
        queryset: QuerySet[Any]

        def get_filters(self, request: HttpRequest) -> Any:
            # Django's filter on a relation loads every related row, so only those that are in use are made.
            self.list_filter: list[Any] = [
                entry
                for entry in self.list_filter
                if is_sites_entry(entry) or any(name.startswith(path_of(entry)) for name in self.params)
            ]
            return super().get_filters(request)

        def apply_select_related(self, rows: QuerySet[Any]) -> QuerySet[Any]:
            return rows

        def get_results(self, request: HttpRequest) -> None:
            whole = self.queryset
            self.queryset = whole.all() if reads_rows else whole.none()
            given: Any = self.queryset.all()
            given.__class__ = _watched(given.__class__)
            self.given = given
            try:
                super().get_results(request)
            except Exception:
                if reads_rows:
                    raise
                # The site's code may need a row. Its rules are then unknown until it is given one.
                _Given.get_results(self, request)
                given.is_read = True
            self.queryset = whole

    return Sparing


@lru_cache(maxsize=500)
def _watched(queryset_class: Any) -> type:
    class Watched(queryset_class):  # type: ignore[misc]
        is_read = False

        def __iter__(self) -> Iterator[Any]:
            self.is_read = True
            return super().__iter__()  # type: ignore[no-any-return]

        def __getitem__(self, key: Any) -> Any:
            self.is_read = True
            return super().__getitem__(key)

    return Watched


def is_sites_own(filter_class: Any) -> bool:
    """Return whether a filter may leave rows out unasked, or is more than a test of a field's value."""
    if not (isinstance(filter_class, type) and issubclass(filter_class, FieldListFilter)):
        return True
    return not all(map(is_djangos, (filter_class.__init__, filter_class.queryset)))


def is_sites_entry(entry: Any) -> bool:
    """Return the same of an entry of ``list_filter``."""
    return callable(entry) or (isinstance(entry, tuple | list) and is_sites_own(entry[1]))


def path_of(entry: Any) -> str:
    """Return the field, or the path to one, that an entry of ``list_filter`` names. A filter class names none."""
    path = entry[0] if isinstance(entry, tuple | list) else entry
    return "" if callable(path) else str(getattr(path, "name", path))
