"""Checking locked inputs before any call."""

from contextlib import suppress

from pydantic import ValidationError

from handrail.tools.coercion import coerce
from handrail.tools.context import Caller, Context
from handrail.tools.errors import Problem
from handrail.tools.inputs import problems_of
from handrail.tools.records import NUMERAL
from handrail.tools.tool import Tool


def lock_problems(tool: Tool) -> list[Problem]:
    """What is wrong with the locked values whoever calls. Handles and custom validators wait for a real call."""
    if not tool.locked:
        return []
    ctx = Context(Caller(user=None), tool)
    shapes = tool.inputs.shape.properties
    values = {name: value for name, value in tool.locked.items() if shapes[name].all_marks <= {NUMERAL}}
    arguments = coerce(tool.inputs.shape, values, ctx.problems)
    with suppress(Exception):  # A validator may need the user or the other inputs.
        try:
            tool.inputs.adapter.validator.validate_python(arguments, context=ctx)
        except ValidationError as error:
            custom = {tuple(found["loc"][:1]) for found in error.errors() if found["type"] == "value_error"}
            ctx.problems += [p for p in problems_of(error, arguments, custom) if p.path and p.path[0] in values]
    return ctx.problems
