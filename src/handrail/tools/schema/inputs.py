"""This module validates a call's arguments against its function's parameters."""

import inspect
import types
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Literal, NotRequired, Union, get_args, get_origin

from pydantic import Field, ValidationError
from pydantic.fields import FieldInfo

from handrail.exceptions import DefinitionError, InputError, Problem, ToolError
from handrail.tools.schema.json_schema import Schema
from handrail.tools.schema.problems import problems_of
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
