"""This module identifies and ends OAuth connections. One is a consent, with every token that renews it."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, cast

from django.db import router, transaction
from django.db.models import OuterRef, Q, Subquery
from django.utils import timezone
from oauth2_provider import models

from handrail import tokens
from handrail.mcp.oauth.addresses import canonical
from handrail.mcp.oauth.settings import READ, WRITE

AccessToken = models.get_access_token_model()
Code = models.get_grant_model()
RefreshToken = models.get_refresh_token_model()


def with_family(rows: Any) -> Any:
    """Give each of these access tokens the ``family`` that the toolkit hands on at every refresh."""
    renewing = RefreshToken.objects.filter(access_token=OuterRef("pk"), revoked=None)
    return rows.annotate(family=Subquery(renewing.values("token_family")))


def access_tokens() -> Any:
    """Return the access tokens, each with its user, its client and its family."""
    # A replica may not have heard of a revocation yet.
    return with_family(_on_primary(AccessToken).select_related("user", "application"))


def connection_of(token: Any) -> str:
    """Return the ``Caller.connection`` of one of ``access_tokens()``. A token that cannot be renewed has no family."""
    return f"oauth:{token.family or token.pk}"


def live_access_tokens() -> Any:
    """Return the newest access token of each connection that works. An idle one's has expired, and can be renewed."""
    now, renewable = timezone.now(), Q(family__isnull=False)
    if idle := models.refresh_token_expire_timedelta():
        renewable &= Q(expires__gt=now - idle)
    for_mcp = Q(scope__contains=READ) | Q(scope__contains=WRITE)
    return access_tokens().filter(
        for_mcp, Q(expires__gt=now) | renewable, user__isnull=False, application__isnull=False
    )


def present_token(key: str) -> Any:
    """Return the newest access token of the connection ``oauth:key``, or ``None`` if that has ended."""
    with suppress(ValueError):
        if key.isdecimal() and len(key) < 19:
            return live_access_tokens().filter(pk=int(key)).first()
        renewing = RefreshToken.objects.filter(token_family=uuid.UUID(key), revoked=None)
        return live_access_tokens().filter(pk__in=renewing.values("access_token")).first()
    return None


def works_until(token: Any) -> datetime | None:
    """Return when one of ``access_tokens()`` can no longer be used or renewed, or ``None`` for never."""
    idle = models.refresh_token_expire_timedelta()
    if token.family is None:
        return cast("datetime", token.expires)
    return token.expires + idle if idle else None


def has_consent(client_id: str) -> bool:
    """Return whether this client holds a code or a token, which a person must have allowed."""
    return any(_on_primary(model).filter(application__client_id=client_id).exists() for model in (Code, AccessToken))


def record_use(token: Any) -> None:
    """Keep an access token's last use in its column ``updated``. The token of each refresh starts with that time."""
    if tokens.is_due(token.updated):
        tokens.record_use(AccessToken.objects.filter(pk=token.pk), "updated")


def end(row: Any) -> None:
    """Revoke a token or a code, together with every token that could renew it or has replaced it."""
    if isinstance(row, models.AbstractAccessToken):
        renewing = _on_primary(RefreshToken).filter(access_token=row)
        # One of access_tokens() knows its family even if a refresh has deleted it since it was read.
        _end_family(getattr(row, "family", None) or renewing.values_list("token_family", flat=True).first())
        with locked(renewing):
            models.revoke_access_token(row)
    elif isinstance(row, models.AbstractRefreshToken):
        _end_family(row.token_family)
        with locked(RefreshToken.objects.filter(pk=row.pk)):
            row.revoke()
    elif isinstance(row, models.AbstractIDToken):
        for token in _on_primary(AccessToken).filter(id_token=row):
            end(token)
        row.revoke()
    else:
        row.delete()


def _end_family(family: uuid.UUID | None) -> None:
    unspent = _on_primary(RefreshToken).filter(token_family=family, revoked=None)
    # A parallel refresh may replace a token between the query and its end, so ask until none is left.
    while family and (row := unspent.first()):
        with locked(RefreshToken.objects.filter(pk=row.pk)):
            row.revoke()


def end_write_access(user: Any, client: Any, resource: str) -> None:
    """End each of the user's codes and tokens with which this client could write to the server at ``resource``."""
    for model in (Code, AccessToken):
        writing = _on_primary(model).filter(user=user, application=client, scope__contains=WRITE)
        seen: list[Any] = []
        # A parallel refresh may replace a token between the query and its end, so ask until nothing is new.
        while rows := list(writing.exclude(pk__in=seen)):
            for row in rows:
                seen.append(row.pk)
                if canonical(resource) in map(canonical, row.resource or ()):
                    end(row)


def _on_primary(model: Any) -> Any:
    return model.objects.using(router.db_for_write(model))


@contextmanager
def locked(rows: Any) -> Iterator[int]:
    """Open a transaction that begins with a write, so that parallel requests wait, on SQLite too."""
    alias = router.db_for_write(rows.model)
    # By key, since MariaDB would lock the index that finds the row first, and deadlock with a request that alters it.
    keys = list(rows.using(alias).values_list("pk", flat=True))
    with transaction.atomic(using=alias):
        yield rows.filter(pk__in=keys).update(updated=timezone.now())
