"""The relations of a type that a user may follow in a filter, a column or ``include``."""

from functools import partial
from typing import Any

from handrail.entities.fields.base import Field
from handrail.entities.fields.rows import type_of
from handrail.entities.policies.access import Access
from handrail.entities.policies.faults import unless_broken
from handrail.entities.policies.related import LEFT_OUT
from handrail.entities.query.names import is_reverse
from handrail.entities.query.selection import Selection
from handrail.tools import InputError


def described_relations(access: Access) -> list[dict[str, Any]]:
    """Return each relation's name, the type that it leads to, and whether it leads to many rows."""
    selection = Selection(access)
    forward = {name: field for name, field in selection.names.fields.readable.items() if field.is_relation}
    return [
        {"name": name, "to": type_of(field.related_model), "many": bool(field.many_to_many or field.one_to_many)}
        for name, field in (forward | selection.names.reverse).items()
        if unless_broken(access.ctx, field.related_model, partial(_can_follow, selection, name), False, LEFT_OUT)
    ]


def _can_follow(selection: Selection, name: str) -> bool:
    """Take the steps that a filter through this relation takes, and return whether none of them refuses."""
    try:
        field: Field = selection.names.target(name)
        other = selection.through(field.related_model, name)
        if is_reverse(field):
            other.linked_rows(field.field)
    except InputError:
        return False
    return True
