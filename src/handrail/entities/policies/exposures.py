"""The models that the site has opened to the entity tools."""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from django.contrib.admin import AdminSite
from django.core.checks import CheckMessage, Error
from django.db.models import Model
from django.dispatch import Signal
from django.utils.functional import Promise

from handrail.entities.fields.registry import model_fields
from handrail.entities.fields.secrets import is_json, is_secret_name
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.base import Policy
from handrail.entities.policies.computed import name_of
from handrail.tools import DefinitionError
from handrail.tools.wording import nearest

exposed = Signal()
"""Sent with the model as its sender."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Exposure:
    """A model's ``expose`` options: the most that any user may do with it."""

    model: type[Model]
    write: bool
    delete: bool
    approval: bool | Callable[..., object]
    fields: frozenset[str] | None
    policy: Policy
    reveal: frozenset[str] = frozenset()
    guidance: str | Promise = ""


exposures: dict[str, Exposure] = {}


def expose(
    model: type[Model],
    write: bool = False,
    delete: bool = False,
    approval: bool | Callable[..., object] = False,
    fields: Collection[str] | None = None,
    policy: Policy | type[Policy] | None = None,
    site: AdminSite | None = None,
    reveal: Collection[str] = (),
    guidance: str | Promise = "",
) -> None:
    """Let agents read ``model``, and with ``write`` or ``delete`` change it, as far as its policy lets each user.

    The default policy is the model's ``ModelAdmin`` on ``site``. ``fields`` hides all but the named fields and inlines.
    ``reveal`` shows the named columns and JSON keys although their names are those of secrets.
    ``guidance`` is advice about this type, which ``entity_types`` and ``entity_describe`` pass on to agents.
    """
    if not (isinstance(model, type) and issubclass(model, Model)) or model._meta.abstract:
        raise DefinitionError(f"expose() takes a model class that has a table, not {model!r}.")
    if (model._meta.concrete_model or model)._meta.app_label == "handrail":
        raise DefinitionError(f"{model._meta.label} cannot be exposed: an agent could then approve or empower itself.")
    for option, names in (("fields", fields), ("reveal", reveal)):
        if isinstance(names, str):
            raise DefinitionError(f"expose() takes a list of fields. Write {option}=[{names!r}].")
    if not isinstance(guidance, str | Promise):
        raise DefinitionError(f"expose() takes one text as guidance, not {guidance!r}.")
    chosen: Any = AdminPolicy(site) if policy is None else policy() if isinstance(policy, type) else copy.copy(policy)
    if not isinstance(chosen, Policy):
        raise DefinitionError(f"{policy!r} is not a policy. Subclass handrail.entities.Policy.")
    if model._meta.label_lower in exposures:
        raise DefinitionError(f"{model._meta.label} is exposed already. Keep one expose() call for each model.")
    chosen.model = model
    exposures[model._meta.label_lower] = Exposure(
        model=model,
        write=write,
        delete=delete,
        approval=approval,
        fields=None if fields is None else frozenset(fields),
        policy=chosen,
        reveal=frozenset(reveal),
        guidance=guidance,
    )
    exposed.send(model)


def unexpose(model: type[Model]) -> None:
    """Undo ``expose``, to replace what a reusable app declared, or after a test."""
    exposures.pop(model._meta.label_lower, None)


def exposure_of(model: type[Model] | Model) -> Exposure | None:
    return exposures.get(model._meta.label_lower)


def is_exposed(model: type[Model]) -> bool:
    """Return whether ``expose`` has been called for this very model."""
    return exposure_of(model) is not None


def revealed(model: type[Model] | Model) -> frozenset[str]:
    """Return the names that ``expose(reveal=...)`` has for this model."""
    return exposure.reveal if (exposure := exposure_of(model)) else frozenset()


def check_exposures(**kwargs: Any) -> list[CheckMessage]:
    messages: list[CheckMessage] = []
    for exposure in exposures.values():
        if fault := exposure.policy.check():
            messages.append(Error("This model is exposed wrongly.", hint=fault, obj=exposure.model, id="handrail.E003"))
        elif exposure.fields:
            known = declared_names(exposure, exposure.fields)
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
    column, known = model_fields(exposure.model).get(name), declared_names(exposure, [name] if inner else [])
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


def declared_names(exposure: Exposure, named: Collection[str]) -> list[str]:
    """Return what ``fields`` may name: model fields, inlines, the form's own fields, methods and list filters."""
    options = exposure.model._meta
    names = [*dict.fromkeys([*(field.name for field in options.get_fields()), *model_fields(exposure.model)])]
    names += [relation.get_accessor_name() or "" for relation in options.related_objects]
    model_admin = None if exposure.policy.check() else getattr(exposure.policy, "admin", None)
    for form in (getattr(model_admin, "form", None), getattr(model_admin, "add_form", None)):
        names += getattr(form, "declared_fields", ())
    if model_admin is not None:
        names += map(name_of, [*model_admin.list_display, *model_admin.readonly_fields])
        names += [each.parameter_name for each in model_admin.list_filter if getattr(each, "parameter_name", None)]
    # Other inlines, and a policy's own form, get their names only in a call.
    policy = type(exposure.policy)
    if model_admin is None:
        return [*names, *named] if policy.form is not Policy.form or policy.inlines is not Policy.inlines else names
    return names + [name for name in named if model_admin.inlines and ("-" in name or not name.islower())]
