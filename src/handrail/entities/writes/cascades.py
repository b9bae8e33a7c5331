"""A cascade is all that a delete removes or alters."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from django.contrib.admin.utils import NestedObjects
from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes, InlineChange
from handrail.entities.drafts.states import states_of_rows
from handrail.entities.fields.registry import LinkedValue, adapter_of, model_fields
from handrail.entities.fields.rows import type_of
from handrail.entities.writes.change_set import Write


class Cascade:
    def __init__(self, rows: Sequence[Model]) -> None:
        self._collector = NestedObjects(using=rows[0]._state.db or DEFAULT_DB_ALIAS, origin=rows[0])
        self._collector.collect(list(rows))
        found: dict[Any, Any] = self._collector.model_objs
        self.deleted: dict[type[Model], list[Model]] = {model: list(group) for model, group in found.items() if group}
        """The rows by model, starting with the given ones."""
        self.protected: list[Model] = list(self._collector.protected)

    def altered(self) -> Iterator[tuple[Model, str, Any]]:
        """Yield each row that stays but has a relation reset, with the field's name and its new value."""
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
        """Return the rows that it touches beyond ``own``, their parent tables and their many-to-many links."""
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
    """Return whether this is a link of a many-to-many field that one of those rows owns."""
    fields = (field for model in {model for model, _ in keys} for field in model_fields(model).values())
    if any(type(row) in ([f.through] if isinstance(f, LinkedValue) else adapter_of(f).tables) for f in fields):
        return True
    owner: Any = row._meta.auto_created
    for field in owner._meta.local_many_to_many if owner else ():
        if getattr(field.remote_field, "through", None) is type(row):
            sides = [field.m2m_field_name()]
            if field.remote_field.symmetrical:
                sides.append(field.m2m_reverse_field_name())
            return any((owner, row.serializable_value(side)) in keys for side in sides)
    return False


def writes_of_deletion(cascade: Cascade) -> Iterator[Write]:
    for model, rows in cascade.deleted.items():
        yield from (Write("delete", model, row) for row in rows)
    for row, name, value in cascade.altered():
        yield Write("change", type(row), row, {name: value})


def removals(bound: BoundDraft, changes: Changes) -> Iterator[tuple[list[Model], Cascade]]:
    """Yield the rows that these changes remove from each inline, and all that goes with them."""
    for name, change in InlineChange.among(changes).items():
        inline = bound.inlines.get(name)
        if (
            inline
            and not inline.inline.in_revision
            and (rows := [inline.rows[key] for key in change.remove if key in inline.rows])
        ):
            yield rows, Cascade(rows)


def in_words(counts: Iterable[dict[str, Any]]) -> str:
    return "; ".join(
        f"{entry['count']} of {entry['type']}" + (f" ({', '.join(entry['labels'])})" if entry["labels"] else "")
        for entry in counts
    )


def touched_by(cascades: Sequence[Cascade]) -> tuple[list[Model], list[Model]]:
    """Return the rows that would go, and those that would have a relation reset."""
    deleted = [row for found in cascades for rows in found.deleted.values() for row in rows]
    return deleted, [row for found in cascades for row, _, _ in found.altered()]


def states_of(cascades: Sequence[Cascade]) -> list[str]:
    """Return fingerprints that change with an edit to a row that would go, or with a new dependent row."""
    return states_of_rows(*touched_by(cascades))


def extent_of(found: Cascade) -> str:
    counts = [{"type": type_of(model), "count": len(rows), "labels": []} for model, rows in found.deleted.items()]
    altered = sum(1 for _ in found.altered())
    return f"Deletes {in_words(counts)}." + (f" Clears a relation in {altered} more." if altered else "")
