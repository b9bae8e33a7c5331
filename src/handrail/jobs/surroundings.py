"""What Django keeps for the current thread, and a worker needs in order to make the same call."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from datetime import timezone as fixed_offset
from typing import Any
from zoneinfo import ZoneInfo

from django.urls import get_script_prefix, set_script_prefix
from django.utils import timezone, translation


def surroundings() -> dict[str, Any]:
    """Return the active language, time zone and script prefix as JSON."""
    offset = timezone.localtime(timezone.now().astimezone()).utcoffset() or timedelta()
    zone = getattr(timezone.get_current_timezone(), "key", None) or offset.total_seconds()
    return {"language": translation.get_language(), "zone": zone, "prefix": get_script_prefix()}


@contextmanager
def activated(stored: dict[str, Any]) -> Iterator[None]:
    """Activate what ``surroundings`` has returned."""
    zone, own_prefix = stored["zone"], get_script_prefix()
    zone = ZoneInfo(zone) if isinstance(zone, str) else fixed_offset(timedelta(seconds=zone))
    set_script_prefix(stored["prefix"])
    try:
        with translation.override(stored["language"]), timezone.override(zone):
            yield
    finally:
        set_script_prefix(own_prefix)
