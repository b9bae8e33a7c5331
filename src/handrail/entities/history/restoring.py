"""Holding an undo's forms to the very values that were there before."""

from django.core.exceptions import ValidationError
from django.db.models import FileField

from handrail.entities.binding import clean_alone
from handrail.entities.changes import Changes
from handrail.entities.layouts import model_fields
from handrail.entities.policies import Form
from handrail.entities.values import decode, encode, read, same
from handrail.tools import InputError
from handrail.tools.errors import Path


def restore_exactly(form: Form, changes: Changes, path: Path) -> None:
    """Django's fields turn "" into null and back, and tidy addresses. The site's own code is never overruled."""
    for name in [name for name, change in changes.items() if change.get("restores")]:
        column, wanted = model_fields(type(form.instance))[name], changes[name]["new"]
        if isinstance(column, FileField) or same(column, cleaned := read(column, form.instance), wanted):
            continue
        field, value = form.fields[name], decode(column, wanted)
        is_tidying = type(field).__module__.startswith("django.") or value in field.empty_values
        try:
            is_tidying = is_tidying and same(column, cleaned, encode(column, clean_alone(field, value)))
        except ValidationError:
            is_tidying = False
        if is_tidying and not column.is_relation:
            setattr(form.instance, name, value)
            form.cleaned_data[name] = value
        elif not changes[name].get("derived"):
            raise InputError(
                "The site's form would alter the earlier value, so it cannot be put back. Set the field yourself.",
                path=(*path, name),
            )
