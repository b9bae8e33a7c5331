"""A user's tokens, whether or not the user is still active."""

from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.core.management.base import CommandError
from django.db import router
from django.db.models import QuerySet

from handrail.models import Token
from handrail.tools.wording import quoted


def tokens_of(username: str | None) -> QuerySet[Token]:
    """Everyone's, for ``None``."""
    tokens = Token.objects.using(router.db_for_write(Token))
    if username is None:
        return tokens
    model = get_user_model()
    try:
        return tokens.filter(user=model._default_manager.get_by_natural_key(username).pk)
    except (ObjectDoesNotExist, ValidationError, ValueError):
        raise CommandError(f"There is no user whose {model.USERNAME_FIELD} is {quoted(username)}.") from None
