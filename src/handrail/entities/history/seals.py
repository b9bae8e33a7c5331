"""Telling later whether a row has been edited, without keeping values that may be hidden or secret."""

import json
from collections.abc import Collection
from typing import Any

from django.db.models import Model
from django.utils.crypto import salted_hmac
from django.utils.encoding import is_protected_type

from handrail.entities.changes import member_ids
from handrail.entities.layouts import model_fields


def fingerprint(value: Any) -> str:
    """Keyed, so that a short secret cannot be found by trying."""
    return salted_hmac(__name__, json.dumps(value, sort_keys=True, default=str), algorithm="sha256").hexdigest()


def contents(row: Model) -> dict[str, Any]:
    """Every column that a person could edit, as Django would serialise it."""
    return {
        field.name: value if is_protected_type(value := field.value_from_object(row)) else field.value_to_string(row)
        for field in row._meta.concrete_fields
        if field.editable
    }


def seals(row: Model, *, but: Collection[str] = ()) -> dict[str, str]:
    """A fingerprint for each field, so that a later migration spoils none of the others."""
    fields = model_fields(type(row)).items()
    members = {name: member_ids(field, row) for name, field in fields if field.many_to_many and name not in but}
    values = contents(row) | members
    return {name: fingerprint([row.pk, name, value])[:16] for name, value in values.items() if name not in but}
