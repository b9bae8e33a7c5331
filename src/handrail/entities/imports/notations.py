"""Numbers and dates as people write them. Where a text has two readings, the rest of its column must choose one."""

import datetime
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from typing import Any

from django.utils import timezone, translation
from django.utils.dates import MONTHS, MONTHS_3, MONTHS_ALT, MONTHS_AP

from handrail.entities.fields.parsing import NUMBER
from handrail.tools import InputError
from handrail.tools.wording import quoted

_LONGEST = 100
_MARKED = {
    is_comma: re.compile(
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<gap>[{thousands} '\u2019])(?:\d{{2,3}}(?P=gap))*\d{{3}})"
        rf"(?:[{mark}](?P<fraction>\d+))?(?P<exponent>[eE][-+]?\d{{1,3}})?"
    )
    for is_comma, mark, thousands in ((False, ".", ","), (True, ",", "."))
}
_PLAIN = re.compile(r"-?[0-9]+(?:\.(?![0-9]{3}$)([0-9]+))?")
"""A number in standard notation whose point, if it has one, cannot be a mark between thousands."""
_NEGATIVE = re.compile(r"-\s*(.+)|(.+)-|\((.+)\)")
_CLOCK = (
    r"(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:(?P<half>[ap])\.?m\.?)?(?P<zone> ?(?:Z|[-+][\d:]{2,5}))?"
)
_TIME = re.compile(_CLOCK, re.IGNORECASE)
_MOMENT = re.compile(rf"(?P<day>.+?)(?:(?:,? |T){_CLOCK})?", re.IGNORECASE)
_DAY = re.compile(r"(\w+)(\.|[-/ ]) ?(\w+)[-/., ]{1,2}(\w+)\.?")
_YEARS_BACK, _YEARS_AHEAD = 50, 5
"""The span around today in which a year of two digits is taken to lie."""


class Notation:
    """The way in which one column writes its values, where there are two ways: ``False`` and ``True``."""

    question = ""
    """How to say which way it is, for the message about a value with two readings."""

    def __init__(self, stated: bool | None) -> None:
        self._stated = stated
        self._seen: set[bool] = set()

    def readings(self, text: str) -> dict[bool, str]:
        """Return the text in standard notation, for each way in which it makes sense."""
        raise NotImplementedError

    def note(self, text: str) -> None:
        """Learn from one of the column's cells. Call it for all of them before ``read``."""
        try:
            readings = self._readings(text)
        except InputError:
            return
        if len(readings) == 1:
            self._seen.update(readings)

    def read(self, text: str) -> str:
        """Return the text in standard notation. One that makes no sense is left for the field to refuse."""
        readings = self._readings(text)
        if len({*readings.values()}) < 2:
            return next(iter(readings.values()), text)
        if self._stated is not None:
            return readings[self._stated]
        if len(ways := self._seen or self.usual_ways(text)) == 1:
            return readings[min(ways)]
        raise InputError(
            f"{quoted(text)} is ambiguous: it may be {readings[True]} or {readings[False]}, and the rest of its column "
            f"does not settle that. {self.question}"
        )

    def usual_ways(self, text: str) -> set[bool]:
        """Return the ways to read a text whose column shows nothing."""
        return {False, True}

    def _readings(self, text: str) -> dict[bool, str]:
        if len(text) > _LONGEST:
            return {}
        return self.readings(" ".join(unicodedata.normalize("NFKC", text).split()))


class Numbers(Notation):
    """A column of numbers, with a decimal comma (``True``) or a decimal point."""

    question = "Send decimal_comma: true if a comma marks the decimals, and false if a point does."

    def __init__(self, stated: bool | None, *, is_whole: bool, has_decimal_point: bool) -> None:
        super().__init__(stated)
        self._is_whole, self._has_decimal_point = is_whole, has_decimal_point

    def read(self, text: str) -> str:
        return text if _PLAIN.fullmatch(text) else super().read(text)

    def readings(self, text: str) -> dict[bool, str]:
        if plain := _PLAIN.fullmatch(text):
            return {False: text} if plain[1] else {False: text, True: text}
        text, sign, found = text.replace("\u2212", "-").removeprefix("+"), "", {}
        if negative := _NEGATIVE.fullmatch(text):
            text, sign = next(filter(None, negative.groups())), "-"
        for is_comma, pattern in _MARKED.items():
            if (match := pattern.fullmatch(text)) and (match["whole"] or match["fraction"]):
                whole, fraction = re.sub(r"\D", "", match["whole"]), match["fraction"]
                found[is_comma] = f"{sign}{whole}{f'.{fraction}' if fraction else ''}{match['exponent'] or ''}"
        if self._is_whole and self._stated is None and not self._is_standard(text):
            fitting = {way: each for way, each in found.items() if Decimal(each) == Decimal(each).to_integral_value()}
            return fitting or found
        return found

    def usual_ways(self, text: str) -> set[bool]:
        return {False} if self._is_standard(text) and not self._is_whole else {False, True}

    def _is_standard(self, text: str) -> bool:
        return self._has_decimal_point and NUMBER.fullmatch(text.strip()) is not None


class Dates(Notation):
    """A column of dates, with the day first (``True``) or the month. A time may follow each."""

    question = "Send day_first: true if the day comes before the month, and false if it comes after."

    def __init__(self, stated: bool | None, *, has_time: bool) -> None:
        super().__init__(stated)
        self._has_time = has_time
        self._months: dict[str, int] = {}
        for language in (translation.get_language(), "en"):
            with translation.override(language):
                names = [*MONTHS.items(), *MONTHS_3.items(), *MONTHS_ALT.items(), *MONTHS_AP.items()]
                self._months |= {str(name).casefold().rstrip("."): number for number, name in names}

    def readings(self, text: str) -> dict[bool, str]:
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):
            raise InputError(
                f"{quoted(text)} is a spreadsheet's serial number, which stands for different days in different "
                "programs. Format the column as dates, or write it like 2027-01-31."
            )
        if not (moment := _MOMENT.fullmatch(text)) or not (parts := _DAY.fullmatch(moment["day"])):
            return {}
        clock = _clock(moment) if moment["hour"] else ""
        if not self._has_time and re.fullmatch(r"[0:.]*", clock):
            clock = ""
        found = {}
        for way, (year, month, day) in self._orders(parts[1], parts[3], parts[4]).items():
            with suppress(ValueError, OverflowError):
                date = datetime.date(_full_year(year, text), self._months.get(month.casefold()) or int(month), int(day))
                found[way] = f"{date.isoformat()} {clock}".strip()
        return found

    def _orders(self, first: str, second: str, third: str) -> dict[bool, tuple[str, str, str]]:
        """Return which part is the year, the month and the day. Most dates are the same in both ways."""
        if first.isdecimal() and len(first) == len("2027"):
            return dict.fromkeys((False, True), (first, second, third))
        if not second.isdecimal():
            return dict.fromkeys((False, True), (third, second, first))
        if not first.isdecimal():
            return dict.fromkeys((False, True), (third, first, second))
        return {True: (third, second, first), False: (third, first, second)}

    def usual_ways(self, text: str) -> set[bool]:
        # No country that writes points in a date puts the month first.
        return {True} if re.match(r"\s*\d+\.", text) else {False, True}


class Times(Notation):
    """A column of times of day, which have one reading."""

    def readings(self, text: str) -> dict[bool, str]:
        return {False: _clock(match)} if (match := _TIME.fullmatch(text)) else {}


def _clock(match: "re.Match[Any]") -> str:
    """Return a time on the 24-hour clock."""
    hour, half = int(match["hour"]), (match["half"] or "").lower()
    if half and hour <= 12:
        hour = hour % 12 + (12 if half == "p" else 0)
    return f"{hour:02}{match['rest']}{(match['zone'] or '').strip().upper()}"


def _full_year(digits: str, text: str) -> int:
    if len(digits) == len("2027"):
        return int(digits)
    if len(digits) != len("27"):
        raise ValueError(digits)
    now = timezone.now().year
    for year in range(now - _YEARS_BACK, now + _YEARS_AHEAD + 1):
        if year % 100 == int(digits):
            return year
    raise InputError(f"{quoted(text)} does not say its century. Write the year with four digits, like 2027-01-31.")
