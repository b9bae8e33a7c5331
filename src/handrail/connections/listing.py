"""This module reads the connections that still work, of both kinds, and ends them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from django.apps import apps
from django.db import router
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.translation import gettext

from handrail import tokens
from handrail.mcp.oauth.settings import WRITE
from handrail.models import Token


@dataclass(frozen=True, slots=True, kw_only=True)
class Connection:
    """This is a bearer token or an OAuth grant, as a person is shown it."""

    id: str
    """The ``Caller.connection`` of its calls, which the history records."""
    user: Any
    name: str
    origin: str
    """What kind of connection it is, and what is known of its client."""
    can_write: bool
    last_used_at: datetime | None
    active_at: datetime
    """Its last use, or else the time when it was made."""
    expires_at: datetime | None
    """When it ends by itself. Each use of a grant puts that off."""
    end: Callable[[], object]
    token: Token | None = None


def connections(whose: Q, count: int) -> list[Connection]:
    """Return up to ``count`` connections, the most recently active first. ``whose`` is a condition on ``user``."""
    by_activity = _live_tokens().filter(whose).order_by(Coalesce("last_used_at", "created_at").desc(), "-pk")
    found = [_of_token(token) for token in by_activity[:count]]
    if apps.is_installed("oauth2_provider"):
        from handrail.mcp.oauth.connections import live_access_tokens

        found += map(_of_grant, live_access_tokens().filter(whose).order_by("-updated", "-pk")[:count])
    return sorted(found, key=lambda connection: connection.active_at, reverse=True)[:count]


def is_listed_kind(connection: str) -> bool:
    """Return whether an id is that of a token or a grant. A site's own authenticator may give others."""
    return connection.startswith(("token:", "oauth:"))


def find(connection: str) -> Connection | None:
    """Return the connection with this id, unless it has ended."""
    kind, _, key = connection.partition(":")
    if kind == "token" and key.isdecimal() and len(key) < 19:
        return next(map(_of_token, _live_tokens().filter(pk=int(key))), None)
    if kind == "oauth" and apps.is_installed("oauth2_provider"):
        from handrail.mcp.oauth.connections import present_token

        return _of_grant(access) if (access := present_token(key)) else None
    return None


def _live_tokens() -> QuerySet[Token]:
    # A replica may not have heard of a revocation yet.
    rows = Token.objects.using(router.db_for_write(Token))
    return rows.filter(revoked_at=None, expires_at__gt=timezone.now()).select_related("user")


def _of_token(token: Token) -> Connection:
    if token.client_id:
        origin = gettext("Unattended agent with the client id %s") % token.client_id
    else:
        origin = gettext("Token that starts with %s") % token.prefix
    return Connection(
        id=tokens.connection_of(token.pk),
        user=token.user,
        name=token.name or gettext("Unnamed token"),
        origin=origin,
        can_write=not token.read_only,
        last_used_at=token.last_used_at,
        active_at=token.last_used_at or token.created_at,
        expires_at=token.expires_at,
        end=partial(tokens.revoke, token),
        token=token,
    )


def _of_grant(access: Any) -> Connection:
    from handrail.mcp.oauth.connections import connection_of, end, works_until

    client = access.application
    if client.registration_source == client.RegistrationSource.CIMD:
        origin = gettext("App published by %s") % urlsplit(client.client_id).hostname
    elif client.registration_source == client.RegistrationSource.DCR:
        origin = gettext("App that chose its own name")
    else:
        origin = gettext("App added by this site")
    return Connection(
        id=connection_of(access),
        user=access.user,
        name=client.name or gettext("An unnamed app"),
        origin=origin,
        can_write=WRITE in access.scope.split(),
        last_used_at=access.updated,
        active_at=access.updated,
        expires_at=works_until(access),
        end=partial(end, access),
    )
