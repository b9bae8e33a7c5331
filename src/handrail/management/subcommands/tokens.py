"""List the tokens that are neither revoked nor expired."""

from typing import Any

from django.core.management.base import BaseCommand, CommandParser
from django.utils import timezone

from handrail.management.lookups import tokens_of
from handrail.management.output import add_format, write_json, write_table
from handrail.models import Token

_COLUMNS = ("id", "prefix", "user", "name", "status", "read_only", "tools", "last_used_at", "expires_at")


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("--user", metavar="USERNAME", help="Only this user's.")
    parser.add_argument("--all", action="store_true", help="The revoked and expired ones too.")
    add_format(parser)


def run(command: BaseCommand, *, user: str | None, all: bool, format: str, **_: Any) -> None:
    tokens = tokens_of(user).select_related("user").order_by("pk")
    rows = [*map(_row, tokens if all else tokens.filter(revoked_at=None, expires_at__gt=timezone.now()))]
    if format == "json":
        write_json(command, rows)
    else:
        shown = [row | {"tools": "(all)" if row["tools"] is None else row["tools"] or "(none)"} for row in rows]
        write_table(command, shown, _COLUMNS, "There are no tokens.")


def _row(token: Token) -> dict[str, Any]:
    live = "live" if token.user.is_active else "user inactive"
    status = "revoked" if token.revoked_at else live if token.is_live else "expired"
    fields = {name: getattr(token, name, None) for name in (*_COLUMNS, "created_at", "revoked_at")}
    return fields | {"user": str(token.user.get_username()), "status": status}
