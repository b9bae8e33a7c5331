"""What else a delete removes or alters."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib.admin.utils import NestedObjects
from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model


class Cascade:
    def __init__(self, rows: Sequence[Model]) -> None:
        self._collector = NestedObjects(using=rows[0]._state.db or DEFAULT_DB_ALIAS, origin=rows[0])
        self._collector.collect(list(rows))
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
        # From Django 6.1 the database may do the resetting, and the collector then knows nothing of it.
        for model, rows in self.deleted.items():
            relation: Any
            for relation in model._meta.get_fields(include_hidden=True):
                operation = getattr(getattr(relation, "on_delete", None), "operation", "")
                if operation.startswith("SET "):
                    field = relation.field
                    value = None if operation == "SET NULL" else field.db_default
                    for batch in self._collector.get_del_batches(rows, [field]):
                        found = self._collector.related_objects(field.model, [field], batch)
                        yield from ((row, field.name, value) for row in found)

    def others(self, own: Sequence[Model]) -> list[Model]:
        """The rows that it touches beyond ``own``, their parent tables and their many-to-many links."""
        keys = {(model, row.pk) for row in own for model in (row._meta.concrete_model, *row._meta.get_parent_list())}
        return [
            *(
                row
                for model, group in self.deleted.items()
                for row in group
                if (model._meta.concrete_model, row.pk) not in keys and not _is_own_link(row, keys)
            ),
            *(row for row, _, _ in self.altered() if (row._meta.concrete_model, row.pk) not in keys),
            *self.protected,
        ]


def _is_own_link(row: Model, keys: set[Any]) -> bool:
    """Whether this is a member of one of those rows' many-to-many fields, and not the other way round."""
    owner: Any = row._meta.auto_created
    for field in owner._meta.local_many_to_many if owner else ():
        if getattr(field.remote_field, "through", None) is type(row):
            sides = [field.m2m_field_name(), *[field.m2m_reverse_field_name()] * bool(field.remote_field.symmetrical)]
            return any((owner, row.serializable_value(side)) in keys for side in sides)
    return False
