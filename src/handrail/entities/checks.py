"""System checks for exposed models."""

from collections.abc import Collection
from typing import Any

from django.core.checks import CheckMessage, Error

from handrail.entities.exposures import Exposure, exposures
from handrail.entities.layouts import model_fields
from handrail.entities.policies import Policy
from handrail.entities.secrets import is_json, is_secret_name
from handrail.tools.wording import nearest


def check_exposures(**kwargs: Any) -> list[CheckMessage]:
    messages: list[CheckMessage] = []
    for exposure in exposures.values():
        if fault := exposure.policy.check():
            messages.append(Error("This model is exposed wrongly.", hint=fault, obj=exposure.model, id="handrail.E003"))
        elif exposure.fields:
            known = _names(exposure, exposure.fields)
            messages += [
                Error(f"expose() names {name!r}.", nearest(name, known, "fields"), exposure.model, "handrail.E004")
                for name in sorted(exposure.fields - {*known})
            ]
        messages += [
            Error(f"expose() reveals {name!r}.", hint, exposure.model, "handrail.E004")
            for name in sorted(exposure.reveal)
            if (hint := _fault_in_revealing(exposure, name))
        ]
    return messages


def _fault_in_revealing(exposure: Exposure, entry: str) -> str | None:
    """Return what is wrong with one name in ``reveal``. JSON keys and some inlines are known only in a call."""
    name, _, inner = entry.partition(".")
    column, known = model_fields(exposure.model).get(name), _names(exposure, [name] if inner else [])
    if name not in known:
        return nearest(name, known, "fields")
    if column is not None and inner and not is_json(column):
        return f"{name} is not a JSON field or an inline, so it has nothing inside."
    if column is None and inner:
        for relation in exposure.model._meta.related_objects:
            columns = model_fields(relation.related_model)
            if name == relation.get_accessor_name() and (first := inner.partition(".")[0]) not in columns:
                return nearest(first, list(columns), "fields")
    elif not is_secret_name(inner or name) and (inner or column is None or not is_json(column)):
        return "This is not the name of a secret, so there is nothing to reveal."
    return None


def _names(exposure: Exposure, named: Collection[str]) -> list[str]:
    """What ``fields`` may name: model fields, inlines and the form's own fields."""
    options = exposure.model._meta
    names = [field.name for field in options.get_fields()]
    names += [relation.get_accessor_name() or "" for relation in options.related_objects]
    model_admin = getattr(exposure.policy, "admin", None)
    for form in (getattr(model_admin, "form", None), getattr(model_admin, "add_form", None)):
        names += getattr(form, "declared_fields", ())
    # Other inlines, and a policy's own form, get their names only in a call.
    policy = type(exposure.policy)
    if model_admin is None:
        return [*names, *named] if policy.form is not Policy.form or policy.inlines is not Policy.inlines else names
    return names + [name for name in named if model_admin.inlines and ("-" in name or not name.islower())]
