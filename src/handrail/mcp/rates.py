"""The limit on calls per minute, across workers.

A worker counts in memory, and adds its count to the user's shared total once in every fiftieth of the limit. So
ordinary use writes nothing, nobody is refused early, and each worker lets at most that fiftieth past the limit.
"""

import logging
import threading
import time
from dataclasses import dataclass

from django.db import DatabaseError

from handrail.conf import setting
from handrail.mcp.jsonrpc import TOO_MANY_CALLS, ProtocolError
from handrail.mcp.notes import Slot

logger = logging.getLogger("handrail")

REPORTS = 50


@dataclass(slots=True)
class _Tally:
    total: int = 0
    """The shared total as last seen, and this worker's calls since."""
    unreported: int = 0


_lock = threading.Lock()
_minutes: dict[int, dict[object, _Tally]] = {}


def count_call(who: object) -> None:
    """Count one call by a user or an address, or refuse it."""
    limit = setting("MAX_CALLS_PER_MINUTE")
    if limit is None:
        return
    with _lock:
        minute, second = divmod(int(time.time()), 60)
        if minute not in _minutes:
            _minutes.clear()
            _minutes[minute] = {}
        tally = _minutes[minute].get(who) or _minutes[minute].setdefault(who, _Tally())
        tally.total += 1
        report = 0
        if tally.total <= limit:
            tally.unreported += 1
            if tally.unreported >= limit // REPORTS:
                report, tally.unreported = tally.unreported, 0
        total = tally.total
    if report:
        try:
            total = max(total, Slot("calls", str(who), minute).add(report, 120))
        except DatabaseError:
            # This worker's own count still holds, and a busy database should not fail a call that is within it.
            logger.warning("The count of calls was not shared", exc_info=True)
        with _lock:
            tally.total = max(tally.total, total)
    if total > limit:
        wait = 60 - second
        raise ProtocolError(
            TOO_MANY_CALLS,
            f"A user may make {limit} calls a minute (MAX_CALLS_PER_MINUTE). Try again in {wait} seconds.",
            status=429,
            headers={"Retry-After": str(wait)},
        )
