"""The day, week, month, quarter or year of a date column, in the current time zone, on every database."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import connections
from django.db.models import DateField, DateTimeField, F, Func, IntegerField, QuerySet
from django.db.models.functions import Trunc
from django.utils import timezone

PERIODS = ("day", "week", "month", "quarter", "year")
_DAY = 24 * 60 * 60
_START = datetime(1, 1, 1)  # noqa: DTZ001 - MySQL stores times without a zone.
_YEAR_ZERO = 366 * _DAY
"""MySQL's ``TO_SECONDS`` starts this much earlier than ``_START``."""


def period_start(rows: QuerySet[Any], name: str, period: str, *, has_time: bool) -> Any:
    """Return an expression for the first day of the period in which the column ``name`` of one of ``rows`` lies."""
    connection = connections[rows.db]
    if not (has_time and settings.USE_TZ and connection.vendor == "mysql"):
        return Trunc(name, period, output_field=DateField())
    # A server without time zone tables converts every time to null, so the offsets come from Python's tables.
    year = Func(F(name), function="YEAR", output_field=IntegerField())
    years = rows.order_by().values_list(year, flat=True).distinct()
    changes = dict(_offsets(sorted(filter(None, years)), connection.timezone)) or {0: 0}
    starts, offsets = (", ".join(map(str, numbers)) for numbers in (changes, changes.values()))
    template = f"CAST(ELT(INTERVAL(TO_SECONDS(%(expressions)s), {starts}), {offsets}) AS SIGNED)"
    offset = Func(F(name), template=template, output_field=IntegerField())
    local = Func(offset, F(name), template="TIMESTAMPADD(SECOND, %(expressions)s)", output_field=DateTimeField())
    return Trunc(Func(local, function="DATE", output_field=DateField()), period)


def _offsets(years: list[int], stored_in: Any) -> Iterator[tuple[int, int]]:
    """Yield each second of these years from which stored times differ from local ones by another offset."""
    zone = timezone.get_current_timezone()

    def offset(second: int) -> int:
        # The first and last days of the calendar cannot be converted.
        moment = _START + timedelta(seconds=min(max(second, _DAY), (date.max.toordinal() - 2) * _DAY))
        local = moment.replace(tzinfo=stored_in).astimezone(zone)
        return int((local.replace(tzinfo=None) - moment).total_seconds())

    for year in years:
        first, end = (date(year, 1, 1).toordinal() - 1) * _DAY, date(year, 12, 31).toordinal() * _DAY
        yield first + _YEAR_ZERO, (known := offset(first))
        for day in range(first, end, _DAY):
            if (later := offset(day + _DAY)) != known:
                second = day + bisect_left(range(day, day + _DAY), True, key=lambda s: offset(s) == later)
                yield second + _YEAR_ZERO, (known := later)


def period_name(start: Any, period: str) -> str:
    """Return the name of the period that ``period_start`` gave, such as ``2027-01`` or ``2027-W04``."""
    day = date.fromisoformat(str(start)[:10])
    week = day.isocalendar()
    return {
        "day": day.isoformat(),
        "week": f"{week.year:04}-W{week.week:02}",
        "month": day.isoformat()[:7],
        "quarter": f"{day.year:04}-Q{(day.month + 2) // 3}",
        "year": f"{day.year:04}",
    }[period]
