"""These functions read a user from the primary database."""

from contextlib import suppress
from typing import Any

from django.core.exceptions import ValidationError
from django.db import router

from handrail.exceptions import DefinitionError


def user_named(username: str) -> Any:
    """Return the user who signs in with this name, active or not, or ``None``."""
    from django.contrib.auth import get_user_model

    model = get_user_model()
    # The name as typed comes first, since its normal form may be someone else's.
    for spelling in dict.fromkeys([username, model.normalize_username(username.strip())]):
        with suppress(model.DoesNotExist, ValidationError, ValueError):
            return _primary_manager(model).get_by_natural_key(spelling)
    return None


def read_afresh(user: Any) -> Any:
    """Return a new instance of the user, without cached permissions. A deleted user is anonymous."""
    from django.contrib.auth.models import AnonymousUser

    if not hasattr(user, "is_anonymous"):
        raise DefinitionError(f"Tools act as a user, such as request.user, and not as a {type(user).__name__}.")
    if user.is_anonymous:
        return user
    model = user._meta.model
    try:
        return _primary_manager(model, instance=user).get(pk=user.pk)
    except model.DoesNotExist:
        return AnonymousUser()


def _primary_manager(model: Any, **hints: Any) -> Any:
    # A replica may not have heard yet that the user was deactivated.
    return model._default_manager.db_manager(router.db_for_write(model, **hints))
