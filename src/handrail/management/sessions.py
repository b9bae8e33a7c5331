"""This module reads the ``--session`` options, and finds the keys that a new token would lack."""

import json
from contextlib import suppress
from typing import Any

from django.core.management.base import CommandError, CommandParser

from handrail.entities.policies.admin_guards import admin_sites
from handrail.entities.policies.faults import unless_broken
from handrail.entities.policies.lookups import accesses
from handrail.tools import Caller, Context
from handrail.tools.middleware import inside_middleware
from handrail.tools.sessions import SomeKeys, noting_missing_keys
from handrail.tools.wording import quoted


def session_arguments(parser: CommandParser) -> None:
    parser.add_argument(
        "--session",
        action="append",
        metavar="KEY=VALUE",
        help="Set a session key, such as a tenant. The value is JSON, or else text. Repeat it for more.",
    )
    parser.add_argument("--no-session", action="store_true", help="Say that no other session key is needed.")


def session_of(options: dict[str, Any]) -> dict[str, Any]:
    """Return the session keys that a subcommand's options give."""
    keys: dict[str, Any] = {} if options.get("no_session") else SomeKeys()
    for pair in options.get("session") or ():
        key, equals, text = pair.partition("=")
        if not (key and equals):
            raise CommandError(f"--session takes KEY=VALUE, such as tenant_id=3, and not {quoted(pair)}.")
        keys[key] = text
        with suppress(ValueError):
            keys[key] = json.loads(text, parse_constant=str)
    return keys


def missing_keys(user: Any, keys: dict[str, Any]) -> list[str]:
    """Return the other keys that the middleware and the policies ask for when this user lists each type."""

    def list_types(caller: Caller) -> None:
        for access in accesses(ctx := Context(caller)):
            if access.offers("view"):
                unless_broken(ctx, access.model, access.rows, None)

    with noting_missing_keys() as missing:
        for page in [None, *(f"{site.name}:index" for site in admin_sites())]:
            # A missing key may be why this fails. Any other cause shows in the token's calls, which have a request.
            with suppress(Exception):
                inside_middleware(Caller(user=user, session=dict(keys)), list_types, [page].copy)
    return list(dict.fromkeys(missing))
