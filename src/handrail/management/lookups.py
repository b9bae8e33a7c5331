"""From the names on a command line to the things that they name."""

from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.core.management.base import CommandError

from handrail.mcp import Server, servers
from handrail.tools.wording import listed, nearest, quoted


def active_user(username: str) -> Any:
    """The user who signs in with this name, read afresh."""
    model = get_user_model()
    try:
        user = model._default_manager.get_by_natural_key(username)
    except (ObjectDoesNotExist, ValidationError, ValueError):
        raise CommandError(f"There is no user whose {model.USERNAME_FIELD} is {quoted(username)}.") from None
    if not user.is_active:
        raise CommandError(f"The user {quoted(username)} is not active.")
    return user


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
