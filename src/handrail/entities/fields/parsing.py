"""A caller's JSON as a model field's value. What has two readings is refused."""

import base64
import binascii
import datetime
import re
from decimal import ROUND_HALF_UP, Decimal, InvalidOperation
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import QuerySet
from django.forms.utils import from_current_timezone
from django.utils import timezone

from handrail.entities.fields.values import Field, column_of, decode, storable
from handrail.tools import InputError
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import nearest, quoted

_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_NUMBERS = (models.IntegerField, models.DecimalField, models.FloatField)
_TEXTS = (models.CharField, models.TextField)
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_EXAMPLES = (
    (models.DateTimeField, "2027-01-31T09:30:00+01:00"),
    (models.DateField, "2027-01-31"),
    (models.TimeField, "09:30:00"),
    (models.DurationField, "P1DT2H30M"),
)


def is_number(field: Field) -> bool:
    return isinstance(field, _NUMBERS) and not field.is_relation


def is_text(field: Field) -> bool:
    return isinstance(field, _TEXTS)


def parse(field: Field, value: Any) -> Any:
    """The Python value that ``value`` means for ``field``. It is not yet validated against the field's limits."""
    field = column_of(field)
    if not storable(value) and not (is_number(field) and isinstance(value, int)):
        raise InputError("A database cannot hold this: it has a NUL, a broken Unicode character or too large a number.")
    if isinstance(field, models.JSONField):
        return value
    if value is None or (value in ("", "null") and not is_text(field)):
        return "" if is_text(field) and not field.null else None
    if hasattr(field, "base_field"):
        items = decoded(value)
        return [parse(field.base_field, item) for item in (items if isinstance(items, list) else [items])]
    if isinstance(value, dict | list):
        raise InputError("Send one plain value here, not a list or an object.")
    try:
        return _scalar(field, value)
    except (ValidationError, ValueError, TypeError, ArithmeticError) as error:
        example = next((f' Write it like "{text}".' for kind, text in _EXAMPLES if isinstance(field, kind)), "")
        reason = (
            " ".join(error.messages)[:300] if isinstance(error, ValidationError) else f"{quoted(value)} does not fit."
        )
        raise InputError(reason + example) from None


def _scalar(field: Field, value: Any) -> Any:
    if isinstance(field, models.BooleanField):
        if (truth := _TRUTH.get(str(value).strip().lower())) is None:
            raise InputError(f"Send true or false, not {quoted(value)}.")
        return truth
    if is_number(field):
        return _fit(field, number(value))
    if isinstance(value, bool | float):
        raise InputError(f"Send this as text, in quotes: {quoted(str(value).lower())} could be written several ways.")
    if is_text(field):
        return field.to_python(str(value) if isinstance(value, int) else value)
    if isinstance(value, int):
        raise ValueError(value)
    if isinstance(field, models.BinaryField):
        return from_base64(value) if isinstance(value, str) else bytes(value)
    if isinstance(field, models.DurationField) and isinstance(value, str) and NUMBER.fullmatch(value.strip()):
        raise ValueError(value)
    parsed = decode(field, value.strip()) if isinstance(value, str) else field.to_python(value)
    if isinstance(parsed, datetime.timedelta) and not storable(parsed // datetime.timedelta.resolution):
        raise InputError("A database cannot hold so long a duration: the most is about 292,000 years.")
    return _in_site_time(parsed) if isinstance(parsed, datetime.datetime) else parsed


def _in_site_time(moment: datetime.datetime) -> datetime.datetime:
    if settings.USE_TZ:
        aware: datetime.datetime = from_current_timezone(moment)
        return aware.astimezone(datetime.UTC)
    return timezone.make_naive(moment) if timezone.is_aware(moment) else moment


def number(value: Any) -> Decimal:
    text = str(value).strip()
    if isinstance(value, bool) or not NUMBER.fullmatch(text):
        raise InputError(f"{quoted(value)} is not a number. Write it like 1234.5, with no unit and no thousands mark.")
    return Decimal(text)


def _fit(field: Field, amount: Decimal) -> Any:
    if isinstance(field, models.FloatField):
        if abs(float(amount)) == float("inf"):
            raise ValueError(amount)
        return float(amount)
    places = field.decimal_places if isinstance(field, models.DecimalField) else 0
    whole, _, fraction = format(amount, "f").partition(".")
    if fraction[places:].strip("0"):
        raise InputError(f"{amount:f} has too many decimal places: this field keeps {places}. Round it.")
    return (
        Decimal(f"{whole}.{fraction[:places].ljust(places, '0')}")
        if isinstance(field, models.DecimalField)
        else int(whole)
    )


def calculate(field: Field, current: Any, operation: dict[str, Any]) -> Any:
    """``{"add": n}`` or ``{"multiply": n, "round": places}``, applied to the current value. Halves round up."""
    verbs = operation.keys() - {"round"}
    if verbs not in ({"add"}, {"multiply"}):
        raise InputError('A number takes a value, {"add": n} or {"multiply": n, "round": places}.')
    if current is None:
        raise InputError("This field is empty, so there is nothing to add to or multiply. Set a value.")
    [verb] = verbs
    try:
        amount = (
            number(current) + number(operation[verb]) if verb == "add" else number(current) * number(operation[verb])
        )
        if operation.get("round") is not None:
            amount = amount.quantize(Decimal(1).scaleb(-int(number(operation["round"]))), ROUND_HALF_UP)
        return _fit(field, amount)
    except (InvalidOperation, ArithmeticError, ValueError):
        raise InputError("The result is too large for this field.") from None
    except InputError as error:
        hint = f' Add "round": {getattr(field, "decimal_places", 0)}.' if "Round it" in error.message else ""
        raise InputError(error.message.removesuffix(" Round it.") + hint) from None


def from_base64(text: str) -> bytes:
    """Standard or URL-safe base64, with or without line breaks, padding or a ``data:`` prefix."""
    letters = "".join(text.rpartition(";base64,")[2].split()).rstrip("=")
    try:
        return base64.b64decode(letters + "=" * (-len(letters) % 4), altchars=b"-_", validate=True)
    except (binascii.Error, ValueError):
        raise InputError("This is not base64.") from None


def choose(choices: list[tuple[Any, Any]], value: Any) -> Any:
    """The choice that ``value`` means: itself, or in another letter case, or by its label."""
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
    raise InputError(f"{quoted(value)} is not a choice. {nearest(value, [str(key) for key, _ in choices], 'choices')}")


def as_list(value: Any) -> list[Any]:
    value = decoded(value)
    if value is None or value in ("", "null"):
        return []
    return list(value) if isinstance(value, list | tuple | set | QuerySet) else [value]
