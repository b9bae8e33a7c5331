"""This module compiles a function's signature into validated inputs and outputs."""

import inspect
import types
import typing
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NotRequired, Union, get_args, get_origin

from asgiref.sync import async_to_sync
from pydantic import Field, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from handrail.exceptions import DefinitionError, InputError, Path, Problem, ToolError
from handrail.tools.schema.json_schema import Schema
from handrail.tools.schema.outputs import Outputs
from handrail.tools.schema.records import Record, record_of

SHOWN_PROBLEMS = 50


class Inputs(Record):
    """This holds a function's inputs, and the names of its ``Context`` parameters."""

    def __init__(self, function: Callable[..., Any], hints: Mapping[str, Any], context_type: type) -> None:
        fields: dict[str, Any] = {}
        self.context_names: list[str] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise DefinitionError(f"Inputs are passed by name. Replace `{parameter}` with named parameters.")
            if name not in hints:
                raise DefinitionError(f"`{name}` has no type. Annotate it, such as `{name}: str` or `{name}: Context`.")
            if _is_of_type(hints[name], context_type):
                self.context_names.append(name)
            else:
                fields[name] = _with_default(hints[name], parameter.default)
        super().__init__(record_of(fields), "validation")
        # Pydantic would take a union's member that fits only because it ignores some of the arguments.
        takes_extras = any(shape.properties and shape.others for shape in self.shape.reach)
        self._extra: Literal["forbid"] | None = (
            "forbid" if self.shape.has_ambiguous_union and not takes_extras else None
        )

    def schema_without(self, names: Collection[str]) -> Schema:
        properties = {name: child for name, child in self.schema["properties"].items() if name not in names}
        schema = {
            **self.schema,
            "properties": properties,
            "required": [n for n in properties if n in self.shape.required],
        }
        return {key: value for key, value in schema.items() if value != []}

    def validate(
        self, arguments: dict[str, Any], problems: list[Problem], locked: Collection[str], context: object
    ) -> dict[str, Any]:
        """Return the function's keyword arguments, or raise the transforms' ``problems`` together with pydantic's."""
        try:
            inputs: dict[str, Any] = self.adapter.validator.validate_python(
                arguments, context=context, extra=self._extra
            )
        except ValidationError as error:
            problems = problems + problems_of(error, arguments, known={problem.path for problem in problems})
        except Exception:
            # A validator that reads another input may trip over one that a transform has already refused.
            if not problems:
                raise
        if not problems:
            return inputs
        theirs = [problem for problem in problems if not problem.path or problem.path[0] not in locked]
        if not theirs:
            names = ", ".join(dict.fromkeys(str(problem.path[0]) for problem in problems))
            raise ToolError(f"The site has locked {names} to a value that cannot be used for this call.")
        if (more := len(theirs) - SHOWN_PROBLEMS) > 0:
            theirs[SHOWN_PROBLEMS:] = [Problem((), f"And {more} more problems.")]
        raise InputError(problems=theirs)


def problems_of(error: ValidationError, arguments: Any, known: Collection[Path] = ()) -> list[Problem]:
    """Return one problem for each place in ``arguments``, less those at or under a ``known`` path."""
    messages: dict[Path, dict[str, None]] = {}
    found = error.errors(include_url=False, include_context=False)
    # A name that one member of a union lacks is no fault where another member says what is wrong.
    for details in [details for details in found if details["type"] != "extra_forbidden"] or found:
        path = _path(details, arguments)
        if not any(path[:length] in known for length in range(1, len(path) + 1)):
            messages.setdefault(path, {})[details["msg"].removeprefix("Value error, ")] = None
    return [Problem(path, "; or ".join(texts)) for path, texts in messages.items()]


def _path(details: ErrorDetails, value: Any) -> Path:
    """Return an error's location, without the names that pydantic gives to the members of a union."""
    path: list[str | int] = []
    for position, step in enumerate(details["loc"], 1):
        in_list = isinstance(value, list | tuple) and isinstance(step, int) and step < len(value)
        if in_list or (isinstance(value, Mapping) and step in value):
            value = value[step]
        elif position < len(details["loc"]) or details["type"] != "missing":
            continue
        path.append(step)
    return tuple(path)


def _is_of_type(hint: Any, wanted: type) -> bool:
    origin = get_origin(hint)
    if origin is Annotated:
        return _is_of_type(get_args(hint)[0], wanted)
    return hint is wanted or (origin in (Union, types.UnionType) and wanted in get_args(hint))


def _with_default(hint: Any, default: Any) -> Any:
    if isinstance(default, FieldInfo):
        hint = Annotated[hint, default]
    elif default is not inspect.Parameter.empty:
        hint = Annotated[hint, Field(default=default)]
    field = FieldInfo.from_annotation(hint)
    return hint if field.is_required() else NotRequired[hint]


def synchronous(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap ``function`` so that a coroutine is awaited. Otherwise it would read as a true value."""

    def call(*args: Any, **kwargs: Any) -> Any:
        value = function(*args, **kwargs)
        return async_to_sync(_wait)(value) if inspect.iscoroutine(value) else value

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
    def compiled(self) -> tuple[Inputs, Outputs]:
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
