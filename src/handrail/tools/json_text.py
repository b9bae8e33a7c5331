"""Arguments that arrive as JSON text, from a model or from a person's file."""

import json
from collections import Counter
from dataclasses import replace
from typing import Any

from handrail.tools.base import BaseTool
from handrail.tools.context import Caller
from handrail.tools.errors import InputError
from handrail.tools.outputs import encoded
from handrail.tools.pipeline import execute
from handrail.tools.results import Failure, Outcome
from handrail.tools.wording import quoted


def parse_json(text: str | bytes) -> Any:
    """The value that ``text`` spells, or an ``InputError`` that says where it stops being JSON."""
    try:
        # A line break that is typed inside a string has only one reading.
        value = json.loads(text, strict=False, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise InputError("This is empty. Send JSON, such as {} for no arguments.") from None
        near = quoted(error.doc[error.pos :], 30) if error.doc[error.pos :].strip() else "the end"
        raise InputError(
            f"This is not JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno} ({near}). "
            "JSON has straight double quotes, no comments, and no comma before a closing bracket."
        ) from None
    except UnicodeDecodeError as error:
        raise InputError(f"This is not UTF-8, from byte {error.start} on. Save it as UTF-8.") from None
    except (RecursionError, ValueError):
        raise InputError("This JSON is nested too deeply, or has a number with too many digits.") from None
    try:
        encoded(value)
    except ValueError:
        raise InputError("JSON cannot hold NaN, an infinity, half a Unicode character or nesting so deep.") from None
    return value


def execute_json(tool: BaseTool, caller: Caller, text: str | bytes) -> Outcome:
    """As ``execute``, for arguments in JSON text."""
    try:
        arguments = parse_json(text)
    except InputError as error:
        # The pipeline refuses any text, but only after it has checked the permission and told its listeners.
        outcome = execute(tool, caller, text)  # type: ignore[arg-type]
        return replace(outcome, error=error) if isinstance(outcome, Failure) and outcome.errors else outcome
    return execute(tool, caller, arguments)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"The name {quoted(name)} occurs more than once in one JSON object. Keep one.")
    return members
