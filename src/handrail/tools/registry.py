"""The registry holds every tool that the site has defined, by name."""

from collections.abc import Iterator, Mapping
from typing import Any

from handrail.exceptions import ToolError
from handrail.tools.base import BaseTool


class Registry(Mapping[str, Any]):
    """This is the default catalogue. A name that two functions claim reaches neither."""

    __hash__ = object.__hash__

    def __init__(self) -> None:
        self._claims: dict[str, dict[str, BaseTool]] = {}

    def add(self, tool: BaseTool) -> None:
        self._claims.setdefault(tool.name, {})[tool.origin] = tool

    def every(self) -> list[Any]:
        """Return all tools, those with a disputed name included."""
        return [tool for claims in self._claims.values() for tool in claims.values()]

    def disputes(self) -> dict[str, list[str]]:
        """Return the functions that claim each disputed name."""
        return {name: list(claims) for name, claims in self._claims.items() if len(claims) > 1}

    def __getitem__(self, name: str) -> Any:
        claims = self._claims[name]
        if len(claims) > 1:
            raise ToolError(f"The site has {len(claims)} tools named {name}. Its developers must rename one.")
        return next(iter(claims.values()))

    def __contains__(self, name: object) -> bool:
        return name in self._claims

    def __iter__(self) -> Iterator[str]:
        return (name for name, claims in self._claims.items() if len(claims) == 1)

    def __len__(self) -> int:
        return sum(1 for _ in self)


registry = Registry()
