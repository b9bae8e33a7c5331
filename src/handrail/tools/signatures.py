"""A function's inputs and outputs, compiled once and shared by its variants."""

import inspect
import typing
from collections.abc import Callable
from functools import cached_property
from typing import Any

from handrail.tools.errors import DefinitionError
from handrail.tools.inputs import Inputs
from handrail.tools.outputs import Outputs
from handrail.tools.permissions import synchronous


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not inspect.isroutine(function):
            raise DefinitionError(f"{function!r} is not a function. Put @tool on a `def` or an `async def`.")
        self.function = function
        self.call = synchronous(function)
        self.origin = f"{function.__module__}.{function.__qualname__}"

    def compile(self) -> tuple[Inputs, Outputs]:
        return self._compiled

    @property
    def inputs(self) -> Inputs:
        return self._compiled[0]

    @property
    def outputs(self) -> Outputs:
        return self._compiled[1]

    @cached_property
    def _compiled(self) -> tuple[Inputs, Outputs]:
        try:
            if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
                raise DefinitionError("It is a generator. Return a list, and report progress with ctx.client.progress.")
            hints = typing.get_type_hints(self.function, include_extras=True)
            return Inputs(self.function, hints), Outputs(hints)
        except NameError as error:
            raise DefinitionError(
                f"Tool {self.origin}: {error}. Define or import each type at module level, above the tool, "
                "and not under TYPE_CHECKING."
            ) from error
        except DefinitionError as error:
            raise DefinitionError(f"Tool {self.origin}: {error}") from error.__cause__
