"""Reading the rows of an export in batches, so that memory does not grow with their number."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Any

from django.db.models import Model

from handrail.conf import setting
from handrail.entities.display.export_files import WRITERS, XLSX_ROWS, Format
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import id_of
from handrail.entities.policies.list_access import fields_on
from handrail.entities.policies.lookups import access_by_type
from handrail.entities.policies.replicas import use_replicas
from handrail.entities.policies.scans import TooMany
from handrail.entities.query.columns import Columns
from handrail.entities.query.export_rights import note_batch
from handrail.entities.query.listing import select
from handrail.entities.query.paging import Page, page
from handrail.tools import Caller, Context, InputError

BATCH_ROWS = 1000


@dataclass(frozen=True, slots=True)
class ExportQuery:
    """The arguments of one export."""

    type: str
    search: str
    filters: dict[str, Any]
    order: list[str]
    fields: list[str]
    limit: int | None
    format: Format


def count_of(ctx: Context, query: ExportQuery) -> int:
    """Return how many rows the export has now. Fail if an argument is wrong, or if they are too many."""
    columns, first = _batch(ctx, query, 1, None)
    return _checked_count(query, columns, first)


def export_file(caller: Caller, query: ExportQuery, record: IO[bytes] | None = None) -> IO[bytes]:
    """Return a temporary file with the whole export. A failure comes before any of it is sent.

    ``record`` is given what ``is_still_visible`` needs.
    """
    kinds: dict[str, str] = {}
    # The header comes first in the file, and any row may show a field that the others hide.
    with TemporaryFile("w+") as spool, ExitStack() as on_failure:
        spool.writelines(json.dumps(rows) + "\n" for rows in _rows(caller, query, kinds, record))
        spool.seek(0)
        file = on_failure.enter_context(TemporaryFile())
        WRITERS[query.format].write(file, kinds, map(json.loads, spool))
        on_failure.pop_all()
    file.seek(0)
    return file


def _batch(ctx: Context, query: ExportQuery, size: int, cursor: str | None) -> tuple[Columns, Page]:
    selection = select(access_by_type(ctx, query.type), query.filters, query.search)
    return Columns(selection, query.fields), page(selection, query.order, size, cursor, query.type)


def _checked_count(query: ExportQuery, columns: Columns, first: Page) -> int:
    count = len(columns.selection.matching_keys()) if first.total is None else first.total
    count = min(count, query.limit or count)
    if count > (most := setting("MAX_EXPORT_ROWS")):
        raise InputError(f"{count:,} rows match, and an export has at most {most:,}. Narrow the filters.")
    if query.format == "xlsx" and count > XLSX_ROWS:
        raise InputError(f"{count:,} rows match, and a spreadsheet has at most {XLSX_ROWS:,}. Use csv.", path="format")
    return count


def _rows(
    caller: Caller, query: ExportQuery, kinds: dict[str, str], record: IO[bytes] | None
) -> Iterator[list[dict[str, Any]]]:
    """Yield batches of rows' values, each starting with its id. The columns that they have go into ``kinds``."""
    most = query.limit or setting("MAX_EXPORT_ROWS")
    left, total, cursor = most, 0, None
    while left:
        # A context keeps what it has learnt of each row, so every batch has its own.
        use_replicas(ctx := Context(caller))
        columns, found = _batch(ctx, query, min(left, BATCH_ROWS), cursor)
        if cursor is None:
            total = _checked_count(query, columns, found)
        caller.client.progress(most - left, total)
        key = "id" if _is_id_free(columns) else "pk"
        rows = [
            {key: id_of(row, row.pk)} | own for row, own in zip(found.rows, _values(columns, found.rows), strict=True)
        ]
        if record is not None:
            note_batch(record, columns, found.rows)
        ctx.check_session()
        names = dict.fromkeys(chain([key], columns.names, *dict.fromkeys(map(tuple, rows))))
        kinds |= {name: _kind(columns, name) for name in names if name not in kinds}
        yield rows
        left, cursor = left - len(rows), found.cursor
        if cursor is None:
            return


def _values(columns: Columns, rows: list[Model]) -> list[dict[str, Any]]:
    """Return the rows' values. Where the rows have too many related rows for one reading, take half at a time."""
    try:
        return columns.values(rows)
    except TooMany:
        if not (half := len(rows) // 2):
            raise
    return _values(columns, rows[:half]) + _values(columns, rows[half:])


def _is_id_free(columns: Columns) -> bool:
    """Return whether ``id`` means the primary key. A model may have another field of that name."""
    field = columns.selection.names.fields.columns.get("id")
    return field is None or bool(field.primary_key)


def _kind(columns: Columns, name: str) -> str:
    selection = columns.selection
    if fields := selection.names.fields_with(name):
        field = fields.readable[name]
    else:
        field = next(reversed(fields_on(selection.access.model, name)), None) if "__" in name else None
    return "" if field is None or field.is_relation or field.primary_key else adapter_of(field).kind
