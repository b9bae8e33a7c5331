"""Transforms change arguments, outputs and definitions, depending on who calls."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from handrail.exceptions import DefinitionError
from handrail.tools.base import ENTITIES_AS_HANDLES, BaseTool, Invoker
from handrail.tools.context import Context
from handrail.tools.results import Outcome
from handrail.tools.schema.coercion import coerce
from handrail.tools.schema.json_schema import plain_optionals, publish
from handrail.tools.schema.signatures import Definition

Hook: TypeAlias = Callable[[Context, dict[str, Any]], dict[str, Any]]


class Transform:
    """Subclass this, override any of the hooks, and pass it to ``register_transform``.

    A lower ``order`` is nearer the caller: first to see the arguments, last to see the outputs and the definition.
    Coercion is 100, stored values 200 and entities 300.
    """

    order: int = 0

    def applies(self, invoker: Invoker, tool: Any) -> bool:
        """Return whether to transform this ``Tool``'s calls by this invoker. It is asked once for each pair."""
        return True

    def definition(self, definition: Definition, invoker: Invoker) -> Definition:
        return definition

    def arguments(self, ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments

    def outputs(self, ctx: Context, outputs: dict[str, Any]) -> dict[str, Any]:
        return outputs

    def outcome(self, ctx: Context, outcome: Outcome) -> Outcome:
        """Change the whole result, after every ``outputs`` hook, or the failure. Return the same kind."""
        return outcome


class Coercion(Transform):
    """This transform reads arguments as models really send them. Pydantic then reads "5" as a number."""

    order = 100

    def arguments(self, ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        assert ctx.tool is not None
        return coerce(ctx.tool.inputs.shape, arguments, ctx.problems, ctx.tool.locked)


_transforms: list[Transform] = []
_generation = 0
TransformT = TypeVar("TransformT", bound=Transform | type[Transform])


def register_transform(transform: TransformT) -> TransformT:
    """Apply a transform to every call that it ``applies`` to. Takes an instance, or decorates a class."""
    if any(transform in (known, type(known)) for known in _transforms):
        # An app's ready() runs again whenever a test overrides INSTALLED_APPS.
        return transform
    instance = transform() if isinstance(transform, type) else transform
    if not isinstance(instance, Transform):
        raise DefinitionError(f"{transform!r} is not a transform. Subclass handrail.Transform.")
    _set_transforms([*_transforms, instance])
    return transform


def unregister_transform(transform: Transform | type[Transform]) -> None:
    _set_transforms([known for known in _transforms if transform not in (known, type(known))])


def _set_transforms(transforms: list[Transform]) -> None:
    _transforms[:] = sorted(transforms, key=lambda transform: transform.order)
    forget_plans()


def forget_plans() -> None:
    global _generation  # noqa: PLW0603 - tells every cached plan that it is out of date
    _generation += 1


class Plan:
    """A plan holds the transforms and the definition for one tool and one invoker."""

    def __init__(self, tool: BaseTool, invoker: Invoker) -> None:
        self._generation = _generation
        self.as_json = ENTITIES_AS_HANDLES in invoker.capabilities
        inward = [transform for transform in _transforms if transform.applies(invoker, tool)]
        self.arguments: list[Hook] = [t.arguments for t in inward if type(t).arguments is not Transform.arguments]
        self.outputs: list[Hook] = [t.outputs for t in inward[::-1] if type(t).outputs is not Transform.outputs]
        self.outcome = [t.outcome for t in inward[::-1] if type(t).outcome is not Transform.outcome]
        definition = Definition(
            name=tool.name,
            title=tool.title,
            description=tool.description,
            input_schema=plain_optionals(tool.inputs.schema_without(tool.locked)),
            output_schema=tool.outputs.schema,
        )
        for transform in reversed(inward):
            definition = transform.definition(definition, invoker)
        self.definition = replace(
            definition,
            input_schema=publish(definition.input_schema, output=False),
            output_schema=publish(definition.output_schema, output=True),
        )

    @property
    def is_current(self) -> bool:
        return self._generation == _generation


def plan_for(tool: BaseTool, invoker: Invoker) -> Plan:
    """Return the tool's plan for this invoker. It is made again after a transform is registered or removed."""
    plan: Plan | None = tool.plans.get(invoker)
    if plan is None or not plan.is_current:
        plan = tool.plans[invoker] = Plan(tool, invoker)
    return plan
