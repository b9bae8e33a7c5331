"""This module issues, revokes and verifies bearer tokens. Import it once the apps are loaded."""

import hashlib
import logging
import secrets
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import DatabaseError, router
from django.db.models import Q, QuerySet
from django.utils import timezone

from handrail.db.user_query import UserQuery
from handrail.models import Token
from handrail.tools.sessions import site_keys

PREFIX = "hr_"
DEFAULT_DAYS = 90
MAX_DAYS = 3650
logger = logging.getLogger("handrail")
USE_INTERVAL = timedelta(minutes=1)
_COLUMNS = ("id", "name", "prefix", "read_only", "tools", "session", "expires_at", "revoked_at", "last_used_at")


def digest(secret: str) -> str:
    # A secret of 256 random bits cannot be guessed, so it needs no salt and no slow hash.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue(
    user: Any,
    *,
    name: str = "",
    days: int = DEFAULT_DAYS,
    read_only: bool = False,
    tools: Iterable[str] | None = None,
    session: Mapping[str, Any] | None = None,
) -> tuple[Token, str]:
    """Make a token for ``user``, and return it with its secret, which cannot be read again.

    ``tools`` names the only tools that it reaches. ``session`` holds the site's session keys: without it, a call fails
    if the site's code asks for one. Raises ``ValidationError`` for a token that could not work.
    """
    if not user.is_active:
        raise ValidationError({"user": f"{user} is not active, so a token would not work. Activate the user first."})
    if not 1 <= days <= MAX_DAYS:
        raise ValidationError({"days": f"A token lasts from 1 to {MAX_DAYS} days, not {days}."})
    secret = PREFIX + secrets.token_urlsafe(32)
    token = Token(
        user=user,
        name=name,
        digest=digest(secret),
        prefix=secret[: len(PREFIX) + 6],
        read_only=read_only,
        tools=None if tools is None else sorted({tools} if isinstance(tools, str) else set(tools)),
        session=None if session is None else site_keys(session),
        expires_at=timezone.now() + timedelta(days=days),
    )
    token.clean_fields(exclude=["user", "session", "last_used_at", "revoked_at"])
    token.save()
    return token, secret


def revoke(tokens: Token | QuerySet[Token]) -> int:
    """End one token or many, from their next request, and count those that were not revoked already."""
    rows = Token.objects.filter(pk=tokens.pk) if isinstance(tokens, Token) else tokens
    return rows.filter(revoked_at=None).update(revoked_at=timezone.now(), session=None)


class InvalidToken(Exception):
    """The token is refused. The message tells its sender why."""


class Verified(NamedTuple):
    """This is a valid token's user, name and limits."""

    user: Any
    name: str
    read_only: bool
    tools: list[str] | None
    session: dict[str, Any] | None
    connection: str


def connection_of(pk: int) -> str:
    """Return the ``Caller.connection`` of the token with this key."""
    return f"token:{pk}"


@cache
def _query() -> UserQuery:
    return UserQuery("handrail_tokens__digest", [f"handrail_tokens__{column}" for column in _COLUMNS])


def verify(secret: str) -> Verified:
    """Return the token's user and limits, read afresh in one query, or raise ``InvalidToken``."""
    return verify_digest(digest(secret))


def verify_digest(hashed: str) -> Verified:
    """Do as ``verify`` for the token whose secret has this digest."""
    # A replica may not have heard of a revocation yet.
    found = _query().find(hashed, router.db_for_write(Token))
    if found is None:
        raise InvalidToken("This token is unknown. Check that all of it was copied, or ask for a new one.")
    user, (pk, name, prefix, read_only, tools, session, expires_at, revoked_at, last_used_at) = found
    now = timezone.now()
    if revoked_at is not None:
        raise InvalidToken("This token has been revoked. Ask for a new one.")
    if expires_at <= now:
        raise InvalidToken("This token has expired. Ask for a new one.")
    if not user.is_active:
        raise InvalidToken("The user of this token is not active.")
    if is_due(last_used_at):
        record_use(Token.objects.filter(pk=pk), "last_used_at")
    return Verified(user, name or prefix, read_only, tools, session, connection_of(pk))


def is_due(last_use: datetime | None) -> bool:
    """Return whether a credential's recorded use is old enough to be written again."""
    return last_use is None or timezone.now() - last_use >= USE_INTERVAL


def record_use(row: QuerySet[Any], column: str) -> None:
    """Write the present time into a credential's column, unless a parallel request has just done so."""
    now = timezone.now()
    try:
        row.filter(Q(**{column: None}) | Q(**{f"{column}__lte": now - USE_INTERVAL})).update(**{column: now})
    except DatabaseError:
        # A locked or read-only database can still serve the call.
        logger.warning("The last use of a token was not recorded", exc_info=True)
