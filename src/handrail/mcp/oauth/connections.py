"""This module identifies and ends OAuth connections. One is a consent, with every token that renews it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import router, transaction
from django.db.models import OuterRef, Subquery
from django.utils import timezone
from oauth2_provider import models

from handrail.mcp.oauth.addresses import canonical
from handrail.mcp.oauth.settings import WRITE

AccessToken = models.get_access_token_model()
Code = models.get_grant_model()
RefreshToken = models.get_refresh_token_model()


def access_tokens() -> Any:
    """Return the access tokens, each with the ``family`` that the toolkit hands on at every refresh."""
    family = RefreshToken.objects.filter(access_token=OuterRef("pk")).values("token_family")
    # A replica may not have heard of a revocation yet.
    return _on_primary(AccessToken).select_related("user", "application").annotate(family=Subquery(family))


def connection_of(token: Any) -> str:
    """Return the ``Caller.connection`` of one of ``access_tokens()``. A token that cannot be renewed has no family."""
    return f"oauth:{token.family or token.pk}"


def end(row: Any) -> None:
    """Revoke a token or a code, together with every token that could renew it."""
    if isinstance(row, models.AbstractAccessToken):
        with locked(RefreshToken.objects.filter(access_token=row)):
            models.revoke_access_token(row)
    elif isinstance(row, models.AbstractRefreshToken):
        with locked(RefreshToken.objects.filter(pk=row.pk)):
            row.revoke()
    elif isinstance(row, models.AbstractIDToken):
        for token in _on_primary(AccessToken).filter(id_token=row):
            end(token)
        row.revoke()
    else:
        row.delete()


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
