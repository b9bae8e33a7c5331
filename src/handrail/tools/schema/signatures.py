"""This module compiles a function's signature into validated inputs and outputs."""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from asgiref.sync import async_to_sync

from handrail.exceptions import DefinitionError
from handrail.tools.schema.json_schema import Schema

if TYPE_CHECKING:
    from handrail.tools.schema.inputs import Inputs
    from handrail.tools.schema.outputs import Outputs


def synchronous(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap ``function`` so that a coroutine is awaited. Otherwise it would read as a true value."""

    def call(*args: Any, **kwargs: Any) -> Any:
        value = function(*args, **kwargs)
        return async_to_sync(_wait)(value) if isinstance(value, CoroutineType) else value

    return call


async def _wait(coroutine: Any) -> Any:
    return await coroutine


@dataclass(frozen=True, slots=True, kw_only=True)
class Definition:
    """A definition is a tool as one kind of caller sees it."""

    name: str
    title: str
    description: str
    input_schema: Schema
    output_schema: Schema


class Signature:
    """This holds a tool's function, inputs and outputs. A parameter of ``context_type`` is not an input."""

    def __init__(self, function: Callable[..., Any], context_type: type) -> None:
        if not inspect.isroutine(function):
            raise DefinitionError(f"{function!r} is not a function. Put @tool on a `def` or an `async def`.")
        self.function = function
        self.context_type = context_type
        self.call = synchronous(function)
        self.origin = f"{function.__module__}.{function.__qualname__}"

    @cached_property
    def compiled(self) -> "tuple[Inputs, Outputs]":
        # These import pydantic, which a command that compiles no tool need not wait for.
        from handrail.tools.schema.inputs import Inputs
        from handrail.tools.schema.outputs import Outputs

        try:
            if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
                raise DefinitionError("It is a generator. Return a list, and report progress with ctx.client.progress.")
            hints = typing.get_type_hints(self.function, include_extras=True)
            return Inputs(self.function, hints, self.context_type), Outputs(hints)
        except NameError as error:
            raise DefinitionError(
                f"Tool {self.origin}: {error}. Define or import each type at module level, above the tool, "
                "and not under TYPE_CHECKING."
            ) from error
        except DefinitionError as error:
            raise DefinitionError(f"Tool {self.origin}: {error}") from error.__cause__
