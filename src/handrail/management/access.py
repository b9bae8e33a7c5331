"""The ``access`` subcommand reports what one user may do."""

from collections.abc import Iterator
from typing import Any, get_args

from django.core.management.base import BaseCommand
from django.db.models import Model

from handrail.entities.display.descriptions import described_fields
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.policies.access import Access
from handrail.entities.policies.base import Verb
from handrail.entities.policies.lookups import accesses
from handrail.management.base import (
    FORMAT,
    JSON,
    SERVER,
    argument,
    subcommand,
    write_json,
    write_table,
    write_text,
)
from handrail.management.lookups import active_user, as_caller, caller_for, summaries
from handrail.management.sessions import session_arguments, session_of
from handrail.tools import Context

SAMPLED_AT_EACH_END = 10
_STORED = {"read": "view", "change": "change"}


@subcommand("access", argument("username"), session_arguments, SERVER, FORMAT, JSON)
def access(command: BaseCommand, *, username: str, server: str | None, format: str, **options: Any) -> None:
    """Report the tools, models and fields that a user can read and write."""

    def report(ctx: Context) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        known = [access for access in sorted(accesses(ctx), key=lambda one: one.type) if access.is_known]
        return summaries(server, ctx), [*map(_model_report, known)]

    allowed, models = as_caller(caller_for(active_user(username), server, session=session_of(options)), report)
    if format == "json":
        write_json(command, {"user": username, "tools": allowed, "models": models})
        return
    write_table(command, allowed, ["name", "operation", "servers"], f"{username} may call no tool.")
    for model in models:
        write_text(command, f"\n{model['type']}: {', '.join(model['can'])}")
        for note in _notes(model):
            write_text(command, note)
        write_table(command, model["fields"], ["field", "read", "change", "add"], "No fields.")
    if not models:
        write_text(command, f"\n{username} may see no exposed model.")


def _model_report(access: Access) -> dict[str, Any]:
    can = [verb for verb in get_args(Verb) if access.can(verb)]
    rows = _sample_rows(access) if "view" in can else []
    fields: dict[str, dict[str, Any]] = {}

    def grant(name: str, **rights: bool) -> None:
        # Only a stored row has a change form, so without one there is no telling.
        blank = {right: None if verb in can and not rows else False for right, verb in _STORED.items()}
        field = fields.setdefault(name, {"field": name, **blank, "add": False})
        field.update({right: True for right, given in rights.items() if given})

    for row in rows:
        for name, readable, writable in _fields(BoundDraft.apart(access, row), "change"):
            grant(name, read=readable, change=writable)
    if "add" in can:
        for name, _, writable in _fields(BoundDraft.apart(access, None), "add"):
            grant(name, add=writable)
    return {
        "type": access.type,
        "can": can,
        "actions": list(access.policy.actions(access.ctx)) if "change" in can else [],
        "approval": bool(access.exposure.approval),
        "sampled_rows": len(rows),
        "fields": list(fields.values()),
    }


def _sample_rows(access: Access) -> list[Model]:
    """Return the oldest and newest rows, since rules often differ between them."""
    ends = [access.scan().first(access.rows().order_by(order), SAMPLED_AT_EACH_END) for order in ("pk", "-pk")]
    return list({row.pk: row for end in ends for row in end}.values())


def _fields(bound: BoundDraft, verb: str) -> Iterator[tuple[str, bool, bool]]:
    """Yield each field's name, and whether it is readable and writable. An inline's own fields follow it."""
    for field in described_fields(bound.fields, bound.inlines):
        yield field["name"], field["type"] != "password", field["writable"]
        for inner in field.get("fields", ()):
            writable = inner["writable"] and not {"add", verb}.isdisjoint(field["can"])
            yield f"{field['name']}.{inner['name']}", inner["type"] != "password", writable


def _notes(model: dict[str, Any]) -> Iterator[str]:
    if model["actions"]:
        yield f"Actions: {', '.join(model['actions'])}"
    if model["approval"]:
        yield "Changes can need approval."
    if model["sampled_rows"]:
        yield f"Rows sampled: {model['sampled_rows']}. A yes holds for at least one."
    elif "view" in model["can"]:
        yield "This user sees no row yet, so the rules for stored rows are unknown (-)."
