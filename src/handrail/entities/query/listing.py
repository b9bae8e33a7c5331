"""The rows that a caller asks a list for: the admin's change list chooses first, and then Handrail's filters."""

from collections.abc import Iterator, Mapping
from typing import Any

from handrail.entities.fields.parsing import choose
from handrail.entities.policies.access import Access
from handrail.entities.policies.list_access import ListAccess
from handrail.entities.query.conditions import apply_filters
from handrail.entities.query.filters import Filter, parse_filter
from handrail.entities.query.search import apply_search
from handrail.entities.query.selection import Selection
from handrail.tools import InputError
from handrail.tools.wording import listed


def select(access: Access, filters: Mapping[str, Any], search: str = "") -> Selection:
    """Return the listed rows that match. It raises if the admin does not let the user open the list."""
    selection, search = Selection(access), search.strip()
    parameters = dict(_parameters(selection, filters))
    filters = {key: value for key, value in filters.items() if key not in parameters}
    page = selection.list.opened(parameters, search, list(_fields_in(parse_filter(filters))) if filters else [])
    selection.start_from(page)
    if filters:
        apply_filters(selection, filters)
    if search:
        apply_search(selection, search)
    if page is not None and page.has_default_filter and not parameters:
        _tell_of_default(selection.list)
    return selection


def _parameters(selection: Selection, filters: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the filters that are the change list's own. One that is named as a field is so only with its choices."""
    for name, value in filters.items():
        if (known := selection.list.filters.get(name)) is None:
            continue
        try:
            if not isinstance(value, str | int) or value == "" or "\0" in str(value):
                raise InputError(f"Send one value. {listed([key for key, _ in known.choices])}".strip())
            yield name, str(choose(known.choices, value) if known.choices else value)
        except InputError as error:
            if selection.names.fields_with(name) is None:
                raise error.under("filters", name) from None


def _fields_in(given: Filter) -> Iterator[str]:
    yield from (lookup.parts[0] for lookup in given.lookups)
    for inner in given.nested:
        yield from _fields_in(inner)


def _tell_of_default(of_type: ListAccess) -> None:
    hint = f"The admin's list of {of_type.access.type} has a default filter, so some rows may be left out."
    if of_type.filters:
        hint += f" entity_describe gives the choices of these filters: {listed(list(of_type.filters))}."
    if hint not in (hints := of_type.access.ctx.hints):
        hints.append(hint)
