"""Revoke tokens, from their next request on."""

from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db.models import Q, QuerySet

from handrail import tokens
from handrail.management.lookups import tokens_of
from handrail.management.output import add_format, write_json, write_text
from handrail.models import Token
from handrail.tokens.issuing import digest
from handrail.tools.wording import quoted

# Enough to recognise a secret by, and too little to use it.
_SHOWN = 9


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("given", nargs="*", metavar="TOKEN", help="An id or a prefix from `tokens`, or a whole secret.")
    parser.add_argument("--user", metavar="USERNAME", help="Alone, all of this user's tokens. Else, look only in them.")
    add_format(parser)


def run(command: BaseCommand, *, given: list[str], user: str | None, format: str, **_: Any) -> None:
    if not given and user is None:
        raise CommandError("Name the tokens to revoke, or revoke all of one user's with --user USERNAME.")
    chosen = tokens_of(user)
    if given:
        chosen = chosen.filter(pk__in=[_key(chosen, name.strip()) for name in given])
    count = tokens.revoke(chosen)
    if format == "json":
        write_json(command, {"revoked": count})
    else:
        earlier = chosen.count() - count
        rest = f" {earlier} had been revoked already." if earlier else ""
        write_text(command, f"Revoked {count} {'token' if count == 1 else 'tokens'}.{rest}")


def _key(among: QuerySet[Token], name: str) -> int:
    match = Q(pk=int(name)) if name.isdecimal() and len(name) < 19 else Q(prefix=name) | Q(digest=digest(name))
    keys: list[int] = list(among.filter(match).values_list("pk", flat=True))
    if len(keys) != 1:
        fault = "Several tokens have the prefix" if keys else "There is no token"
        raise CommandError(f"{fault} {quoted(name, _SHOWN)}, so none was revoked. `handrail tokens` lists the ids.")
    return keys[0]
