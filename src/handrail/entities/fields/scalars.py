"""The adapters of Django's fields that hold one plain value."""

import base64
import datetime
import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q
from django.forms.utils import from_current_timezone
from django.utils import formats, timezone
from django.utils.translation import gettext

from handrail.entities.fields.base import COMPARISONS, Field, FieldAdapter
from handrail.entities.fields.lists import ChoiceListAdapter
from handrail.entities.fields.parsing import NUMBER, from_base64, number, pattern, several_values, storable, truth
from handrail.entities.fields.registry import adapter_of, register_field
from handrail.exceptions import InputError
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import quoted

# There is no regex, since a pattern can keep a database busy for as long as it likes.
TEXT_LOOKUPS = ("iexact", "contains", "icontains", "startswith", "istartswith", "endswith", "iendswith")
_DATE_PARTS = "year iso_year quarter month week day week_day iso_week_day hour minute second"
_LAST_YEAR = 9998
_BOUND_ROUNDING = {"gt": ROUND_FLOOR, "lte": ROUND_FLOOR, "gte": ROUND_CEILING, "lt": ROUND_CEILING}
_DAY = re.compile(r"\s*\d{4}-\d\d?-\d\d?\s*")


class TextAdapter(FieldAdapter):
    is_text = True
    lookups = (*COMPARISONS, *TEXT_LOOKUPS)

    @classmethod
    def for_field(cls, field: Field) -> FieldAdapter:
        return ChoiceListAdapter(field) if ChoiceListAdapter.fits(field) else cls(field)

    def complete(self, sent: Any, current: Any) -> Any:
        if isinstance(sent, dict):
            raise InputError("Send the whole text, or change a part of it with field_edit_text.")
        return sent

    def as_posted(self, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        return with_plain_line_ends(data).strip() or (None if self.column.null else "")

    def is_unedited(self, before: Any, now: Any) -> bool:
        if not now:
            return not self.as_posted(before)
        return super().is_unedited(with_plain_line_ends(before), with_plain_line_ends(now))

    def parse_operand(self, lookup: str, sent: Any) -> Any:
        value = super().parse_operand(lookup, sent)
        return pattern(value) if lookup in TEXT_LOOKUPS else value


def with_plain_line_ends(value: Any) -> Any:
    """Return a text with a line feed for each line end, and any other value as it is."""
    return re.sub(r"\r\n?", "\n", value) if isinstance(value, str) else value


class BooleanAdapter(FieldAdapter):
    kind = "boolean"

    def parse_plain(self, sent: Any) -> Any:
        return truth(sent)

    def diff_text(self, shown: Any) -> str:
        if self.column.choices or not isinstance(shown, bool):
            return super().diff_text(shown)
        return gettext("Yes") if shown else gettext("No")


class NumberAdapter(FieldAdapter):
    """Serves integers, and is the base for decimals and floats. A number also takes ``add`` and ``multiply``."""

    kind = "integer"

    @property
    def places(self) -> int | None:
        """The decimal places that the field keeps. Django 6.1 lets a decimal field have no limit."""
        return getattr(self.column, "decimal_places", 0)

    def require_storable(self, sent: Any) -> None:
        if not isinstance(sent, int):  # The form's own message names the limit.
            super().require_storable(sent)

    def parse_plain(self, sent: Any) -> Any:
        if self.kind == "integer" and type(sent) is str and sent.isascii() and sent.isdigit():
            return int(sent)
        return self.fit(number(sent), "Round it.")

    def fit(self, amount: Decimal, advice: str) -> Any:
        """Return a number as this field's type. It is never rounded unasked."""
        if self.places is None:
            return amount
        whole, _, fraction = format(amount, "f").partition(".")
        if fraction[self.places :].strip("0"):
            raise InputError(f"{amount:f} has too many decimal places: this field keeps {self.places}. {advice}")
        if self.kind == "integer":
            return int(whole)
        return Decimal(f"{whole}.{fraction[: self.places].ljust(self.places, '0')}")

    def compare(self, name: str, parts: Sequence[str], sent: Any, others: Collection[str] = ()) -> Q:
        if (lookup := "__".join(parts)) in _BOUND_ROUNDING:
            sent = self._bound(lookup, sent)
        elif lookup == "range" and len(ends := several_values(sent)) == 2:
            sent = [self._bound("gte", ends[0]), self._bound("lte", ends[1])]
        return super().compare(name, parts, sent, others)

    def _bound(self, lookup: str, sent: Any) -> Any:
        """Return a bound that fits the field and matches the same rows: above 4.585 is above 4.58 for a price."""
        if self.kind == "number" or self.places is None or not NUMBER.fullmatch(text := str(sent).strip()):
            return sent
        if len(f"{(amount := Decimal(text)):f}".partition(".")[2]) <= self.places:
            return sent
        step = Decimal(1).scaleb(-self.places)
        return f"{amount.quantize(step, _BOUND_ROUNDING[lookup], Context(prec=len(text))):f}"

    def is_relative(self, sent: Any) -> bool:
        return isinstance(decoded(sent), dict)

    def complete(self, sent: Any, current: Any) -> Any:
        if not self.is_relative(sent):
            return sent
        operation = decoded(sent)
        if operation.keys() - {"round"} not in ({"add"}, {"multiply"}):
            raise InputError('A number takes a value, {"add": n} or {"multiply": n, "round": places}.')
        if current is None:
            raise InputError("This field is empty, so there is nothing to add to or multiply. Set a value.")
        try:
            amount = number(current)
            amount = amount + number(operation["add"]) if "add" in operation else amount * number(operation["multiply"])
            if operation.get("round") is not None:
                amount = amount.quantize(Decimal(1).scaleb(-int(number(operation["round"]))), ROUND_HALF_UP)
            return self.fit(amount, f'Add "round": {self.places}.')
        except (ArithmeticError, ValueError):
            raise InputError("The result is too large for this field.") from None


class DecimalAdapter(NumberAdapter):
    kind = "decimal"

    def same(self, left: Any, right: Any) -> bool:
        return bool(left == right or (None not in (left, right) and Decimal(left) == Decimal(right)))


class FloatAdapter(NumberAdapter):
    kind = "number"

    def fit(self, amount: Decimal, advice: str) -> Any:
        if math.isinf(value := float(amount)):
            raise ValueError(amount)
        return value


class _YearAdapter(NumberAdapter):
    def parse_operand(self, lookup: str, sent: Any) -> Any:
        if not 1 < (year := super().parse_operand(lookup, sent)) <= _LAST_YEAR:
            raise InputError(f"A year is a number from 2 to {_LAST_YEAR}.")
        return year


class DateAdapter(FieldAdapter):
    """Serves dates, and is the base for times. A filter may first name a part, such as ``__year``."""

    kind, example = "date", "2027-01-31"

    def diff_text(self, shown: Any) -> str:
        # A masked value is no date, and the year 9999 may have no local time.
        with suppress(ValidationError, OverflowError):
            if shown and not self.column.choices:
                value = timezone.template_localtime(self.decode(shown))  # type: ignore[attr-defined]
                return f"{formats.localize(value)} {value.strftime('%Z')}".strip()
        return super().diff_text(shown)

    def compare(self, name: str, parts: Sequence[str], sent: Any, others: Collection[str] = ()) -> Q:
        offered = [part for part in ("date", "time", *_DATE_PARTS.split()) if self.column.get_transform(part)]
        if not parts or parts[0] not in offered:
            return super().compare(name, parts, sent, offered)
        field = _PART_FIELDS.get(parts[0], _PART_FIELDS["day"])
        adapter = _YearAdapter(field) if parts[0].endswith("year") else adapter_of(field)
        return adapter.compare(f"{name}__{parts[0]}", parts[1:], sent)


_PART_FIELDS: dict[str, Any] = {"date": models.DateField(), "time": models.TimeField(), "day": models.IntegerField()}


class TimeAdapter(DateAdapter):
    kind, example = "time", "09:30:00"

    def as_posted(self, data: Any) -> Any:
        return None if data is None else re.sub(r"\.\d+", "", str(data))


class DateTimeAdapter(TimeAdapter):
    kind, example = "datetime", "2027-01-31T09:30:00+01:00"

    def show(self, data: Any) -> Any:
        if data is None or not settings.USE_TZ:
            return data
        try:
            return timezone.localtime(self.decode(data)).isoformat()
        except OverflowError:  # Some sites write "never" as the year 9999.
            return data

    def parse_plain(self, sent: Any) -> Any:
        moment = super().parse_plain(sent)
        if settings.USE_TZ:
            return from_current_timezone(moment).astimezone(datetime.UTC)
        return timezone.make_naive(moment) if timezone.is_aware(moment) else moment

    def compare(self, name: str, parts: Sequence[str], sent: Any, others: Collection[str] = ()) -> Q:
        if (lookup := "__".join(parts) or "exact") in ("exact", "in", "range", "gt", "lte"):
            given = several_values(sent) if lookup in ("in", "range") else [sent]
            # Read as midnight, "up to 31 January" would leave that day out.
            if all(isinstance(item, str) and _DAY.fullmatch(item) for item in given):
                parts = ["date", lookup]
        return super().compare(name, parts, sent)


class DurationAdapter(FieldAdapter):
    kind, example = "duration", "P1DT2H30M"

    def parse_plain(self, sent: Any) -> Any:
        if isinstance(sent, str) and NUMBER.fullmatch(sent.strip()):
            raise ValueError(sent)
        if not storable((duration := super().parse_plain(sent)) // datetime.timedelta.resolution):
            raise InputError("A database cannot hold so long a duration: the most is about 292,000 years.")
        return duration


class UUIDAdapter(FieldAdapter):
    def describe(self) -> dict[str, Any]:
        return {"type": "uuid", "max_length": None}


class IPAddressAdapter(FieldAdapter):
    def parse_operand(self, lookup: str, sent: Any) -> Any:
        try:
            self.column.run_validators(value := super().parse_operand(lookup, sent))
        except ValidationError:
            raise InputError(f"{quoted(sent)} is not an IP address.") from None
        return value


class BinaryAdapter(FieldAdapter):
    kind, has_order = "base64", False

    def decode(self, data: Any) -> Any:
        return None if data is None else base64.b64decode(data)

    def parse_plain(self, sent: Any) -> Any:
        if isinstance(sent, int | float):
            return super().parse_plain(sent)
        return from_base64(sent) if isinstance(sent, str) else bytes(sent)


class FileAdapter(FieldAdapter):
    """Serves files, whose data is their name in storage."""

    kind, is_file, lookups = "file", True, TextAdapter.lookups

    def encode(self, value: Any) -> Any:
        return None if value is None else str(getattr(value, "name", value) or "")

    def decode(self, data: Any) -> Any:
        return data

    def parse_operand(self, lookup: str, sent: Any) -> Any:
        return adapter_of(_ANY_TEXT).parse_operand(lookup, sent)


_ANY_TEXT: Any = models.TextField()


def _like(base: type[FieldAdapter], **attributes: Any) -> type[FieldAdapter]:
    return type(base.__name__, (base,), attributes)


register_field(models.CharField, TextAdapter)
register_field(models.TextField, _like(TextAdapter, is_long=True))
register_field(models.EmailField, _like(TextAdapter, kind="email"))
register_field(models.URLField, _like(TextAdapter, kind="url"))
register_field(models.SlugField, _like(TextAdapter, kind="slug"))
register_field(models.BooleanField, BooleanAdapter)
register_field(models.IntegerField, NumberAdapter)
register_field(models.DecimalField, DecimalAdapter)
register_field(models.FloatField, FloatAdapter)
register_field(models.DateField, DateAdapter)
register_field(models.TimeField, TimeAdapter)
register_field(models.DateTimeField, DateTimeAdapter)
register_field(models.DurationField, DurationAdapter)
register_field(models.UUIDField, UUIDAdapter)
register_field(models.GenericIPAddressField, IPAddressAdapter)
register_field(models.BinaryField, BinaryAdapter)
register_field(models.FileField, FileAdapter)
register_field(models.ImageField, _like(FileAdapter, kind="image"))
