"""The models that the site has opened to the entity tools."""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from django.contrib.admin import AdminSite
from django.db.models import Model
from django.dispatch import Signal

from handrail.entities.admin_policy import AdminPolicy
from handrail.entities.policies import Policy
from handrail.tools import DefinitionError

exposed = Signal()
"""Sent with the model as its sender."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Exposure:
    """The most that any user may do with a model. The policy says what each may."""

    model: type[Model]
    write: bool
    delete: bool
    approval: bool | Callable[..., object]
    fields: frozenset[str] | None
    policy: Policy
    reveal: frozenset[str] = frozenset()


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
) -> None:
    """Let agents read ``model``, and with ``write`` or ``delete`` change it, as far as its policy lets each user.

    The default policy is the model's ``ModelAdmin`` on ``site``. ``fields`` hides all but the named fields and inlines.
    ``reveal`` shows the named columns and JSON keys although their names are those of secrets.
    """
    if not (isinstance(model, type) and issubclass(model, Model)) or model._meta.abstract:
        raise DefinitionError(f"expose() takes a model class that has a table, not {model!r}.")
    if (model._meta.concrete_model or model)._meta.app_label == "handrail":
        raise DefinitionError(f"{model._meta.label} cannot be exposed: an agent could then approve or empower itself.")
    for option, names in (("fields", fields), ("reveal", reveal)):
        if isinstance(names, str):
            raise DefinitionError(f"expose() takes a list of fields. Write {option}=[{names!r}].")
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
    )
    exposed.send(model)


def unexpose(model: type[Model]) -> None:
    """Undo ``expose``, to replace what a reusable app declared, or after a test."""
    exposures.pop(model._meta.label_lower, None)


def exposure_of(model: type[Model] | Model) -> Exposure | None:
    return exposures.get(model._meta.label_lower)


def revealed(model: type[Model] | Model) -> frozenset[str]:
    """Return the names that ``expose(reveal=...)`` has for this model."""
    return exposure.reveal if (exposure := exposure_of(model)) else frozenset()
