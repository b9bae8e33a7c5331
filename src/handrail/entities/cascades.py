"""What else a delete removes or alters."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib.admin.utils import NestedObjects
from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model


class Cascade:
    def __init__(self, rows: Sequence[Model]) -> None:
        self._collector = NestedObjects(using=rows[0]._state.db or DEFAULT_DB_ALIAS, origin=rows[0])
        self._collector.collect(list(rows))  # type: ignore[arg-type]
        found: dict[Any, Any] = self._collector.model_objs
        self.deleted: dict[type[Model], list[Model]] = {model: list(group) for model, group in found.items() if group}
        """By model, the rows' own first."""
        self.protected: list[Model] = list(self._collector.protected)

    def altered(self) -> Iterator[tuple[Model, str, Any]]:
        """Each row that stays but has a relation reset, with the field's name and its new value."""
        updates: dict[Any, Any] = self._collector.field_updates
        for (field, value), groups in updates.items():
            for group in groups:
                yield from ((row, field.name, value) for row in group)

    def others(self, own: Sequence[Model]) -> list[Model]:
        """The rows that it touches beyond ``own``, their parent tables and their many-to-many links."""
        keys = {(model, row.pk) for row in own for model in (row._meta.concrete_model, *row._meta.get_parent_list())}
        owners = {model for model, _ in keys}
        return [
            *(
                row
                for model, group in self.deleted.items()
                for row in group
                if (model._meta.concrete_model, row.pk) not in keys and model._meta.auto_created not in owners
            ),
            *(row for row, _, _ in self.altered() if (row._meta.concrete_model, row.pk) not in keys),
            *self.protected,
        ]
