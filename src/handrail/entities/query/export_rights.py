"""The record of what an export shows, by which a file that was made earlier is checked against today's rights."""

import json
from collections.abc import Sequence
from typing import IO

from django.db.models import Model, QuerySet

from handrail.db.querysets import keyed, with_keys
from handrail.entities.fields.rows import id_of, key_of
from handrail.entities.policies.lookups import access_by_type
from handrail.entities.query.columns import Columns
from handrail.entities.query.selection import Selection
from handrail.tools import Caller, Context, InputError


def note_batch(record: IO[bytes], columns: Columns, rows: Sequence[Model]) -> None:
    """Add a line with a batch's ids and columns, and the permissions that it was read with."""
    permissions = sorted(_permissions(columns.selection.access.ctx))
    record.write(json.dumps([[id_of(row, row.pk) for row in rows], columns.names, permissions]).encode() + b"\n")


def is_still_visible(record: IO[bytes], caller: Caller, type: str, fields: Sequence[str]) -> bool:
    """Return whether the caller has all that they had: the permissions, the columns, and each row that still exists."""
    for ids, names, permissions in map(json.loads, record):
        # A context keeps what it has learnt of each row, so every batch has its own.
        selection = Selection(access_by_type(ctx := Context(caller), type))
        try:
            readable = Columns(selection, fields).names
        except InputError:
            return False
        if not ({*names} <= {*readable} and {*permissions} <= _permissions(ctx) and _shows_rows(selection, ids)):
            return False
    return True


def _permissions(ctx: Context) -> set[str]:
    """Return the user's permissions, which also decide what related rows and computed columns show."""
    return set(getattr(ctx.user, "get_all_permissions", set)())


def _shows_rows(selection: Selection, ids: Sequence[str]) -> bool:
    model = selection.access.model
    keys = [key_of(model, row_id) for row_id in ids]
    if selection.admits_all:
        visible = set(selection.queryset.filter(keyed(model, keys)).order_by().values_list("pk", flat=True))
    else:
        visible = {row.pk for row in with_keys(selection.queryset, keys) if selection.admits(row)}
    others: QuerySet[Model] = selection.every_row.filter(keyed(model, [key for key in keys if key not in visible]))
    return not others.exists()
