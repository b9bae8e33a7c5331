"""From the names on a command line to the things that they name."""

from typing import Any

from django.contrib.auth import get_user_model
from django.core.management.base import CommandError
from django.db import router
from django.db.models import QuerySet

from handrail.db.users import user_named
from handrail.mcp import Server, servers
from handrail.models import Token
from handrail.tools.wording import listed, nearest, quoted


def any_user(username: str) -> Any:
    if (user := user_named(username)) is None:
        raise CommandError(f"There is no user whose {get_user_model().USERNAME_FIELD} is {quoted(username)}.")
    return user


def active_user(username: str) -> Any:
    user = any_user(username)
    if not user.is_active:
        raise CommandError(f"The user {quoted(username)} is not active.")
    return user


def tokens_of(username: str | None) -> QuerySet[Token]:
    """A user's tokens, whether or not the user is still active. For ``None``, everyone's."""
    tokens = Token.objects.using(router.db_for_write(Token))
    return tokens if username is None else tokens.filter(user=any_user(username).pk)


def server_named(name: str | None) -> Server:
    """The server of this name or, without a name, the site's only server."""
    known = servers()
    if not known:
        raise CommandError('The site has no server. Define one in urls.py: Server("name", tools=[...]).')
    if name is None and len(known) > 1:
        raise CommandError(f"The site has several servers. Choose one with --server: {listed(known)}.")
    if name is not None and name not in known:
        raise CommandError(f"There is no server {quoted(name)}. {nearest(name, known, 'servers')}")
    return known[name or next(iter(known))]
