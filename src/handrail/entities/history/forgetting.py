"""Erasing one named row from history, proposals and drafts at once, as a request to be forgotten asks."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from django.apps import apps
from django.db.models import Model

from handrail.entities.drafts.remains import Remains
from handrail.entities.fields.rows import id_of, type_of
from handrail.entities.history.copies import erase_copies
from handrail.entities.history.erasure import Erasure, Place, in_batches, recent_remains, tables_to_erase


class Forgetting(Erasure):
    """Erases one row, even if it is still there, and the rows that may have been deleted with it."""

    def __init__(self, model: type[Model], key: Any, db: str) -> None:
        super().__init__()
        concrete: Any = model._meta.concrete_model
        children = [each for each in apps.get_models() if issubclass(each, concrete)]
        family = [*concrete._meta.get_parent_list(), *children]
        self.named = {Place.of(type_of(each), id_of(model, key), db) for each in family}
        self.db, self.own_types = db, {place.type for place in self.named}
        self.dependent = {type_of(each) for each in _dependent_models(concrete)}
        self.taken = {
            Place(*place, alias)
            for remains, alias in recent_remains()
            if any(Place.of(*root, alias) in self.named for root in remains.roots)  # type: ignore[call-arg]
            for place in remains.places()
        }

    def covers(self, place: Place, parent: str | None = None) -> bool:
        if place in self.named or place in self.taken:
            return True
        # Which rows went with one that the site deleted is not known, so all of their types that are gone count.
        is_of_other_parent = parent is not None and Place.of(parent, "", None).type in self.own_types
        return place.db == self.db and place.type in self.dependent and not is_of_other_parent

    def keeps(self, remains: Remains, db: str | None) -> bool:
        return self.named.isdisjoint(Place(*place, db) for place in (*remains.places(), *remains.places(altered=True)))

    def gone(self, places: Iterable[Place], replaced: Collection[Place] = ()) -> set[Place]:
        return super().gone(places, replaced) | self.named

    def _drops_label(self, place: Place) -> bool:
        return place.type in self.dependent


def forget(model: type[Model], key: Any, db: str) -> Counter[str]:
    """Erase a row from every record now, and count the records of each kind that have lost values."""
    erasure = Forgetting(model, key, db)
    for rows, erase in tables_to_erase(erasure):
        for batch in in_batches(rows):
            erase(batch)
    return erasure.counts + erase_copies(f"{place.type}:{place.id}" for place in erasure.named | erasure.taken)


def _dependent_models(model: Any) -> list[Any]:
    """Return the models whose rows can point to this one's, however indirectly."""
    reached: list[Any] = []
    waiting = [model]
    while waiting:
        fields = waiting.pop()._meta.get_fields(include_hidden=True)
        related = {
            f.related_model._meta.concrete_model
            for f in fields
            if not f.concrete and f.related_model and not f.many_to_many
        }
        waiting += related - {*reached}
        reached += related - {*reached}
    return reached
