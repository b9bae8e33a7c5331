"""These functions read and write JSON text."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from django.utils.functional import Promise
from pydantic_core import from_json, to_json

from handrail.exceptions import InputError
from handrail.tools.wording import quoted


def lazy_text(value: object) -> str:
    """Resolve Django's lazy text and refuse anything else, as a fallback for pydantic's serializer."""
    if isinstance(value, Promise):
        return str(value)
    raise ValueError(f"{type(value).__name__} cannot be sent as JSON")


def encoded(value: Any, fallback: Callable[[Any], Any] = lazy_text) -> bytes:
    """Return ``value`` as JSON. Raise ``ValueError`` for what JSON cannot hold, such as NaN."""
    data = to_json(value, fallback=fallback, bytes_mode="base64")
    if b"NaN" in data or b"Infinity" in data:
        try:
            from_json(data, allow_inf_nan=False)
        except ValueError:
            raise ValueError("JSON has no NaN or infinity") from None
    return data


def parse_json(text: str | bytes) -> Any:
    """Parse ``text``, or raise an ``InputError`` that says where it stops being JSON."""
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


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"The name {quoted(name)} occurs more than once in one JSON object. Keep one.")
    return members
