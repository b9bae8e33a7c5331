"""These subcommands issue, list and revoke tokens, delete expired rows, and erase deleted ones."""

from typing import Any

from django.apps import apps
from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.db import connections, router
from django.db.models import Q, QuerySet
from django.utils import timezone

from handrail import tokens
from handrail.connections.reach import reaches_no_tool
from handrail.entities.fields.rows import key_of, split_reference
from handrail.entities.history import forgetting
from handrail.handles import expiry
from handrail.management.base import (
    FORMAT,
    JSON,
    READ_ONLY,
    argument,
    subcommand,
    write_json,
    write_table,
    write_text,
)
from handrail.management.lookups import active_user, any_user, tools_of
from handrail.management.sessions import missing_keys, session_arguments, session_of
from handrail.models import Token
from handrail.tools.wording import nearest, quoted

_COLUMNS = ("id", "prefix", "user", "name", "status", "read_only", "tools", "last_used_at", "expires_at")
# This is enough to recognise a secret by, and too little to use it.
_SHOWN = 9


@subcommand(
    "token",
    argument("username"),
    argument("--name", default="", help="What the token is for. The history shows it beside each change."),
    argument("--days", type=int, default=tokens.DEFAULT_DAYS, help="Days until it expires (%(default)s)."),
    READ_ONLY,
    argument("--tool", action="append", dest="tools", metavar="TOOL", help="Allow only this tool. Repeat it for more."),
    session_arguments,
)
def issue_token(
    command: BaseCommand,
    *,
    username: str,
    name: str,
    days: int,
    read_only: bool,
    tools: list[str] | None,
    **options: Any,
) -> None:
    """Issue a bearer token, and print it alone on standard output.

    It is shown only this once. The token acts as the user, and can do no more than the user can.
    """
    if tools:
        known = sorted({tool.name for tool in tools_of(None)})
        for tool in tools:
            if tool not in known:
                raise CommandError(f"There is no tool {quoted(tool)}. {nearest(tool, known, 'tools')}")
    user, keys = active_user(username), session_of(options)
    if not options["no_session"] and (missing := missing_keys(user, keys)):
        raise CommandError(
            f"The site asks the session for {', '.join(missing)}, which this token would lack. Add --session KEY=VALUE "
            "for each, or --no-session if they may be absent. A token made in the admin keeps the keys of that login."
        )
    try:
        _token, secret = tokens.issue(user, name=name, days=days, read_only=read_only, tools=tools, session=keys)
    except ValidationError as error:
        problems = [f"--{field}: {' '.join(messages)}" for field, messages in error.message_dict.items()]
        raise CommandError("\n".join(problems)) from None
    command.stdout.write(secret)


@subcommand(
    "tokens",
    argument("--user", metavar="USERNAME", help="Only this user's."),
    argument("--all", action="store_true", help="The revoked and expired ones too."),
    FORMAT,
    JSON,
)
def list_tokens(command: BaseCommand, *, user: str | None, all: bool, format: str, **_: Any) -> None:
    """List the tokens that are neither revoked nor expired."""
    found = _tokens_of(user).select_related("user").order_by("pk")
    rows = [*map(_row, found if all else found.filter(revoked_at=None, expires_at__gt=timezone.now()))]
    if format == "json":
        write_json(command, rows)
    else:
        shown = [row | {"tools": "(all)" if row["tools"] is None else row["tools"] or "(none)"} for row in rows]
        write_table(command, shown, _COLUMNS, "There are no tokens.")


@subcommand(
    "revoke",
    argument("given", nargs="*", metavar="TOKEN", help="An id or a prefix from `tokens`, or a whole secret."),
    argument("--user", metavar="USERNAME", help="Alone, all of this user's tokens. Else, look only in them."),
    FORMAT,
    JSON,
)
def revoke(command: BaseCommand, *, given: list[str], user: str | None, format: str, **_: Any) -> None:
    """Revoke tokens, from their next request on."""
    if not given and user is None:
        raise CommandError("Name the tokens to revoke, or revoke all of one user's with --user USERNAME.")
    chosen = _tokens_of(user)
    if given:
        chosen = chosen.filter(pk__in=[_token_id(chosen, name.strip()) for name in given])
    count = tokens.revoke(chosen)
    if format == "json":
        write_json(command, {"revoked": count})
    else:
        earlier = chosen.count() - count
        rest = f" {earlier} had been revoked already." if earlier else ""
        write_text(command, f"Revoked {count} {'token' if count == 1 else 'tokens'}.{rest}")


@subcommand("purge", FORMAT, JSON)
def purge(command: BaseCommand, *, format: str, **_: Any) -> None:
    """Delete the handles, history and proposals that have expired, and erase rows whose delete is past undoing.

    Calls do this too, a few at a time.
    """
    count = expiry.purge()
    if format == "json":
        write_json(command, {"deleted": count})
    else:
        write_text(command, f"Deleted {count} expired {'row' if count == 1 else 'rows'}.")


@subcommand(
    "forget",
    argument("ref", metavar="REF", help="The row's type and id, such as blog.author:42."),
    argument("--database", help="The row's database, if it is not the one that its model is written to."),
    FORMAT,
    JSON,
)
def forget(command: BaseCommand, *, ref: str, database: str | None, format: str, **_: Any) -> None:
    """Erase a deleted row, and what went with it, from history, proposals, drafts and kept results.

    Its delete can then no longer be undone. A row that still exists is not deleted, but loses its history.
    """
    label, row_id = split_reference(ref) or ("", "")
    models = {model._meta.label_lower: model for model in apps.get_models()}
    if not label:
        raise CommandError("Write the row's type and its id, such as blog.author:42.")
    if label not in models:
        raise CommandError(f"There is no type {quoted(label)}. {nearest(label, sorted(models), 'types')}")
    if (key := key_of(model := models[label], row_id)) is None:
        raise CommandError(f"No {label} can have the id {quoted(row_id)}.")
    if (alias := database or router.db_for_write(model)) not in connections:
        raise CommandError(f"There is no database {quoted(alias)}. {nearest(alias, list(connections), 'databases')}")
    erased = forgetting.forget(model, key, alias)
    counts = {name: erased[name] for name in ("edits", "proposals", "drafts", "results", "downloads", "values")}
    exists = QuerySet(model, using=alias).filter(pk=key).exists()
    if format == "json":
        write_json(command, counts | {"row_exists": exists})
    else:
        rest = " The row itself is still in its table." if exists else ""
        write_text(command, f"Erased from {', '.join(f'{name}: {count}' for name, count in counts.items())}.{rest}")


def _tokens_of(username: str | None) -> QuerySet[Token]:
    """Return a user's tokens, whether or not the user is active, or everyone's for ``None``."""
    rows = Token.objects.using(router.db_for_write(Token))
    return rows if username is None else rows.filter(user=any_user(username).pk)


def _row(token: Token) -> dict[str, Any]:
    fields = {name: getattr(token, name, None) for name in (*_COLUMNS, "created_at", "revoked_at")}
    return fields | {"user": str(token.user.get_username()), "status": _status(token)}


def _status(token: Token) -> str:
    if not token.is_live:
        return "revoked" if token.revoked_at else "expired"
    if not token.user.is_active:
        return "user inactive"
    return "no tool" if reaches_no_tool(token) else "live"


def _token_id(among: QuerySet[Token], name: str) -> int:
    match = Q(pk=int(name)) if name.isdecimal() and len(name) < 19 else Q(prefix=name) | Q(digest=tokens.digest(name))
    keys: list[int] = list(among.filter(match).values_list("pk", flat=True))
    if len(keys) != 1:
        fault = "Several tokens have the prefix" if keys else "There is no token"
        raise CommandError(f"{fault} {quoted(name, _SHOWN)}, so none was revoked. `handrail tokens` lists the ids.")
    return keys[0]
