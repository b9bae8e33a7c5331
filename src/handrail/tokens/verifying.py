"""From a secret to its user, read afresh in one query."""

import logging
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

from django.db import DatabaseError, router
from django.db.models import Q
from django.utils import timezone

from handrail.db.user_query import UserQuery
from handrail.models import Token
from handrail.tokens.issuing import digest

logger = logging.getLogger("handrail")

USE_INTERVAL = timedelta(minutes=1)
_COLUMNS = ("id", "name", "prefix", "read_only", "tools", "expires_at", "revoked_at", "last_used_at")


class InvalidToken(Exception):
    """The message says why, and is meant for whoever sent the token."""


class Verified(NamedTuple):
    user: Any
    name: str
    read_only: bool
    tools: list[str] | None


@cache
def _query() -> UserQuery:
    return UserQuery("handrail_tokens__digest", [f"handrail_tokens__{column}" for column in _COLUMNS])


def verify(secret: str) -> Verified:
    """Whose token this is, and what it allows. Raises ``InvalidToken``."""
    # A replica may not have heard of a revocation yet.
    found = _query().find(digest(secret), router.db_for_write(Token))
    if found is None:
        raise InvalidToken("This token is unknown. Check that all of it was copied, or ask for a new one.")
    user, (pk, name, prefix, read_only, tools, expires_at, revoked_at, last_used_at) = found
    now = timezone.now()
    if revoked_at is not None:
        raise InvalidToken("This token has been revoked. Ask for a new one.")
    if expires_at <= now:
        raise InvalidToken("This token has expired. Ask for a new one.")
    if not user.is_active:
        raise InvalidToken("The user of this token is not active.")
    if last_used_at is None or now - last_used_at >= USE_INTERVAL:
        _record_use(pk, now)
    return Verified(user, name or prefix, read_only, tools)


def _record_use(pk: int, now: datetime) -> None:
    stale = Q(last_used_at=None) | Q(last_used_at__lte=now - USE_INTERVAL)
    try:
        Token.objects.filter(stale, pk=pk).update(last_used_at=now)
    except DatabaseError:
        # A locked or read-only database can still serve the call.
        logger.warning("The last use of token %s was not recorded", pk, exc_info=True)
