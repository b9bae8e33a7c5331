"""These helpers parse what a caller has sent. They refuse whatever has two readings."""

import base64
import binascii
import datetime
import math
import re
from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.duration import duration_iso_string

from handrail.exceptions import InputError
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import nearest, quoted

MAX_VALUES = 1000
MAX_PATTERN = 5000
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_JSON_AS_IT_IS = frozenset({str, int, bool, type(None)})
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def truth(value: Any) -> bool:
    if (answer := _TRUTH.get(str(value).strip().lower())) is None:
        raise InputError(f"Send true or false, not {quoted(value)}.")
    return answer


def number(value: Any) -> Decimal:
    text = str(value).strip()
    if isinstance(value, bool) or not NUMBER.fullmatch(text):
        raise InputError(f"{quoted(value)} is not a number. Write it like 1234.5, with no unit and no thousands mark.")
    return Decimal(text)


def from_base64(text: str) -> bytes:
    """Decode standard or URL-safe base64, with or without line breaks, padding or a ``data:`` prefix."""
    letters = "".join(text.rpartition(";base64,")[2].split()).rstrip("=")
    try:
        return base64.b64decode(letters + "=" * (-len(letters) % 4), altchars=b"-_", validate=True)
    except (binascii.Error, ValueError):
        raise InputError("This is not base64.") from None


def choose(choices: list[tuple[Any, Any]], value: Any) -> Any:
    """Return the choice that ``value`` names, in any letter case or by its label."""
    if value is None or value == "":
        return value
    wanted = str(value).strip().casefold()
    for matches in (
        [key for key, _ in choices if str(key) == str(value)],
        [key for key, _ in choices if str(key).casefold() == wanted],
        [key for key, label in choices if str(label).casefold() == wanted],
    ):
        if len({*map(str, matches)}) == 1:
            return getattr(matches[0], "value", matches[0])
    labels = {str(key): str(label) for key, label in choices if str(key).casefold() != str(label).casefold()}
    advice = nearest(value, [str(key) for key, _ in choices], "choices", labels)
    raise InputError(f"{quoted(value)} is not a choice. {advice}")


def as_list(value: Any) -> list[Any]:
    value = decoded(value)
    if value is None or value in ("", "null"):
        return []
    return list(value) if isinstance(value, list | tuple | set | QuerySet) else [value]


def several_values(value: Any) -> list[Any]:
    if len(values := as_list(value)) > MAX_VALUES:
        raise InputError(f"Send at most {MAX_VALUES} values in one filter.")
    return values


def require_one(name: str, value: Any) -> None:
    """Refuse a list or an operator as a filter's value. Django has the lookup in the key."""
    if isinstance(value, list):
        raise InputError(f'To match any of several values, use the key "{name}__in".')
    if isinstance(value, dict):
        raise InputError(f'The lookup goes in the key, with a plain value: {{"{name}__gte": …}}.')


def pattern(text: Any) -> Any:
    """Return a text that a filter looks for, unless it is too long."""
    if len(str(text)) > MAX_PATTERN:
        raise InputError(f"Look for at most {MAX_PATTERN} characters.")
    return text


def storable(value: Any) -> bool:
    """Return whether every database can take this value without an error."""
    if isinstance(value, str):
        return "\x00" not in value and (value.isascii() or value.encode(errors="ignore").decode() == value)
    if isinstance(value, list | tuple):
        return all(map(storable, value))
    if isinstance(value, dict):
        return storable([*value, *value.values()])
    return not isinstance(value, int) or -(2**63) <= value < 2**63


def as_json(value: Any, otherwise: Callable[[], Any]) -> Any:
    """Return a common Python value as JSON, without loss. ``otherwise`` gives that of any other value."""
    if type(value) in _JSON_AS_IT_IS:
        return value
    if isinstance(value, Enum):
        return as_json(value.value, otherwise)
    if isinstance(value, Decimal):
        return format(value, "f") if abs(value.adjusted()) < 1000 else str(value)
    if isinstance(value, datetime.datetime):
        if settings.USE_TZ:
            value = (value if timezone.is_aware(value) else timezone.make_aware(value)).astimezone(datetime.UTC)
        return value.isoformat()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return duration_iso_string(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, str | UUID):
        return "".join(str(value))
    return otherwise()
