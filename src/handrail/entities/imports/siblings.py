"""Relations that name a new row of the same import, as a category names its parent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from handrail.entities.drafts.labels import label_of
from handrail.entities.fields.registry import adapter_of
from handrail.entities.imports.columns import Column
from handrail.entities.imports.lookups import folded_label
from handrail.entities.policies.access import Access
from handrail.entities.writes.batches import BatchRow
from handrail.tools import InputError
from handrail.tools.wording import listed


class NewRows:
    """The lines that add a row, to be found as a stored row is: by a unique field or by label."""

    def __init__(self, access: Access, columns: Iterable[Column], rows: Mapping[str, Mapping[str, Any]]) -> None:
        """``rows`` has the values of each new row, by its place."""
        plain = {each.name: each.field for each in columns if each.field is not None and not each.is_relation}
        texts = {name for name, field in plain.items() if field.concrete and adapter_of(field).is_text}
        self._places: dict[tuple[str, str], set[str]] = defaultdict(set)
        """By the name of a field and its value. The name is empty for a value that identifies a row by itself."""
        for place, values in rows.items():
            given = {name: str(values[name]).strip() for name in plain if values.get(name) is not None}
            row = access.model(**{name: given[name] for name in texts & given.keys()})
            self._places["", folded_label(label_of(access.ctx, row))].add(place)
            for name, text in given.items():
                self._places[name, folded_label(text)].add(place)
                if plain[name].unique:
                    self._places["", folded_label(text)].add(place)

    def named(self, text: str, by: str) -> set[str]:
        """Return the places of the lines that a cell may mean. ``by`` is the field that its header names, if any."""
        return self._places.get((by, folded_label(text)), set())


def in_order_of_links(rows: Sequence[BatchRow]) -> list[BatchRow]:
    """Return the rows with each after those that it links to, and otherwise in their own order."""
    by_place, ordered = {row.place: row for row in rows}, dict[str, BatchRow]()
    try:
        TopologicalSorter({row.place: [link.place for link in row.links.values()] for row in rows}).prepare()
    except CycleError as error:
        raise InputError(
            f"These lead to each other in a circle: {listed(error.args[1][1:])}. Leave one link out, and set it later."
        ) from None
    waiting = list(reversed(rows))
    while waiting:
        if needed := [by_place[link.place] for link in waiting[-1].links.values() if link.place not in ordered]:
            waiting += needed
        else:
            ordered.setdefault(waiting[-1].place, waiting.pop())
    return list(ordered.values())
