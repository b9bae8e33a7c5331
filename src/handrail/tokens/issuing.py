"""Making and revoking tokens."""

import hashlib
import secrets
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils import timezone

from handrail.models import Token

PREFIX = "hr_"
DEFAULT_DAYS = 90
MAX_DAYS = 3650


def digest(secret: str) -> str:
    # A secret of 256 random bits cannot be guessed, so it needs no salt and no slow hash.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue(
    user: Any, *, name: str = "", days: int = DEFAULT_DAYS, read_only: bool = False, tools: Iterable[str] | None = None
) -> tuple[Token, str]:
    """Make a token for ``user``, and return it with its secret, which cannot be read again.

    ``tools`` names the only tools that it reaches. Raises ``ValidationError`` for a token that could not work.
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
        expires_at=timezone.now() + timedelta(days=days),
    )
    token.clean_fields(exclude=["user", "last_used_at", "revoked_at"])
    token.save()
    return token, secret


def revoke(tokens: Token | QuerySet[Token]) -> int:
    """End one token or many, from their next request, and count those that were not revoked already."""
    rows = Token.objects.filter(pk=tokens.pk) if isinstance(tokens, Token) else tokens
    return rows.filter(revoked_at=None).update(revoked_at=timezone.now())
