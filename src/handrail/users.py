"""The user of a caller that outlives one call."""

from typing import Any

from django.db import router


def read_afresh(user: Any) -> Any:
    """A new instance of the user, since Django caches permissions on the old one. A deleted user is anonymous."""
    from django.contrib.auth.models import AnonymousUser

    if user.is_anonymous:
        return user
    model = user._meta.model
    # A replica may not have heard yet that the user was deactivated.
    stored = model._default_manager.db_manager(router.db_for_write(model, instance=user))
    try:
        return stored.get(pk=user.pk)
    except model.DoesNotExist:
        return AnonymousUser()
