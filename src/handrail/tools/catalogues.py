"""The tools that one caller is given."""

from collections.abc import Iterable

from handrail.tools.errors import DefinitionError
from handrail.tools.tool import Tool


def by_name(tools: Iterable[Tool], owner: str) -> dict[str, Tool]:
    """Read a ``tools=`` argument. ``owner`` names whose it is, for the error."""
    if not isinstance(tools, Iterable):
        raise DefinitionError(f"{owner} takes a list of tools. Put even a single one in brackets.")
    named: dict[str, Tool] = {}
    for tool in tools:
        if not isinstance(tool, Tool):
            raise DefinitionError(f"{tool!r} is not a tool. Put @tool on the function, and unpack a list with *.")
        if named.setdefault(tool.name, tool) is not tool:
            raise DefinitionError(f"{owner} has two tools named {tool.name!r}. Rename one with .using(name=...).")
    return named
