"""System checks for exposed models."""

from typing import Any

from django.core.checks import CheckMessage, Error

from handrail.entities.exposures import Exposure, exposures
from handrail.entities.policies import Policy
from handrail.tools.wording import nearest


def check_exposures(**kwargs: Any) -> list[CheckMessage]:
    messages: list[CheckMessage] = []
    for exposure in exposures.values():
        if fault := exposure.policy.check():
            messages.append(Error("This model is exposed wrongly.", hint=fault, obj=exposure.model, id="handrail.E003"))
        elif exposure.fields:
            known = _names(exposure)
            messages += [
                Error(f"expose() names {name!r}.", nearest(name, known, "fields"), exposure.model, "handrail.E004")
                for name in sorted(exposure.fields - {*known})
            ]
    return messages


def _names(exposure: Exposure) -> list[str]:
    """What ``fields`` may name: model fields, inlines and the form's own fields."""
    options = exposure.model._meta
    names = [field.name for field in options.get_fields()]
    names += [relation.get_accessor_name() or "" for relation in options.related_objects]
    model_admin = getattr(exposure.policy, "admin", None)
    for form in (getattr(model_admin, "form", None), getattr(model_admin, "add_form", None)):
        names += getattr(form, "declared_fields", ())
    # Other inlines, and a policy's own form, get their names only in a call.
    policy, named = type(exposure.policy), exposure.fields or ()
    if model_admin is None:
        return [*names, *named] if policy.form is not Policy.form or policy.inlines is not Policy.inlines else names
    return names + [name for name in named if model_admin.inlines and ("-" in name or not name.islower())]
