"""Which tools report progress or log.

A response must begin before such a tool runs, and every other call should stay on the request's thread. So this is
known beforehand: from the names in the tool's code or, where those do not show it, from the tool's first report.
"""

from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

from handrail.tools import Tool

_DEPTH = 3
_known: WeakKeyDictionary[Tool, bool] = WeakKeyDictionary()


def reports(tool: Tool) -> bool:
    known = _known.get(tool)
    if known is None:
        known = _known[tool] = bool(tool.inputs.context_names) and _mentions_reports(tool.function)
    return known


def remember(tool: Tool) -> None:
    _known[tool] = True


def _mentions_reports(start: Callable[..., Any]) -> bool:
    """Whether the function, or one that it names, uses ``client`` with ``progress`` or ``log``."""
    level: set[Any] = {start}
    seen: set[Any] = set()
    for _ in range(_DEPTH + 1):
        seen |= level
        reached: list[Any] = []
        for function in level:
            names = _names(function.__code__) if hasattr(function, "__code__") else set()
            if "client" in names and names & {"progress", "log"}:
                return True
            reached.append(getattr(function, "__wrapped__", None))
            reached += [function.__globals__.get(name) for name in names]
        functions = [one.function if type(one) is Tool else one for one in reached]
        level = {one for one in functions if type(one) in (FunctionType, MethodType)} - seen
    return False


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
