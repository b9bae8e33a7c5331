"""What a change list adds to a type, as a caller is shown it: its columns and its filters."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from django.db.models import Model

from handrail.entities.display.cuts import cut
from handrail.entities.display.descriptions import SHOWN_CHOICES, described_computed, described_field
from handrail.entities.drafts.labels import for_each, without_secrets
from handrail.entities.fields.registry import adapter_of
from handrail.entities.policies.access import Access
from handrail.entities.policies.computed import Computed
from handrail.entities.policies.faults import unless_broken
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.list_access import ListAccess

FAILED = "A computed value is null because the site's code for it failed. It is in the site's log."


def computed_values(
    access: Access, rows: Sequence[Model], computed: Mapping[str, Computed], limit: int | None
) -> list[dict[str, Any]]:
    """Return each row's computed values. Past ``limit`` characters one is cut, as JSON text if need be."""
    values: list[dict[str, Any]] = [{} for _ in rows]
    for name, column in computed.items():
        compute = partial(_value, access, column)
        for row_values, value in zip(values, for_each(rows, compute), strict=True):
            text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
            row_values[name] = cut(text, limit) if limit and isinstance(text, str) and len(text) > limit else value
    return values


def _value(access: Access, column: Computed, row: Model) -> Any:
    return unless_broken(access.ctx, access.model, partial(without_secrets, row, column.value), None, FAILED)


def described_list(access: Access, fields: FieldAccess) -> Any:
    """Return ``columns`` and ``filters`` for ``entity_describe``, where the list has more than the form's fields."""
    of_type = ListAccess.of(access)
    listed = of_type.with_columns(fields)
    columns = [described_field(listed, name) for name in listed.readable if name not in fields.readable]
    filters: list[dict[str, Any]] = []
    for name, field in of_type.related_columns.items():
        about = {"name": name, **adapter_of(field).describe()}
        (columns if name in of_type.computed else filters).append(about)
    columns += [
        described_computed(name, column)
        for name, column in of_type.computed.items()
        if name not in of_type.related_columns and name not in fields.computed
    ]
    for name, each in of_type.filters.items():
        filters.append(about := {"name": name, "type": "choice" if each.choices else "text", "label": each.label})
        if each.choices:
            about["choices"] = [{"value": value, "label": label} for value, label in each.choices[:SHOWN_CHOICES]]
        if len(each.choices) > SHOWN_CHOICES:
            about["more_choices"] = True
    return {key: found for key, found in (("columns", columns), ("filters", filters)) if found}
