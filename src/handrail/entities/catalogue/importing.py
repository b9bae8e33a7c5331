"""The tool that saves the rows of a table."""

from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import Annotated, Any, NotRequired

from handrail.entities.catalogue.common import WRITERS, DryRun, Type, Written, written
from handrail.entities.drafts.uploads import open_upload
from handrail.entities.imports.headers import Headings, find_header
from handrail.entities.imports.keys import Key
from handrail.entities.imports.plan import LINES_AT_ONCE, Plan
from handrail.entities.imports.spools import SpooledRows
from handrail.entities.imports.tables import Table, table_of_objects, tables_of_csv
from handrail.entities.imports.workbooks import is_workbook, tables_of_workbook
from handrail.entities.policies.lookups import access_by_type
from handrail.entities.writes.batches import BatchRows, save_batch
from handrail.tools import Context, InputError, Problem, Result, tool
from handrail.tools.schema.late_field import Field
from handrail.tools.wording import listed, quoted

MAX_PROBLEMS = 200
"""More than a reply of the usual size holds."""


class Imported(Written):
    created: int
    updated: int
    unchanged: int
    sample: list[dict[str, Any]]
    ignored: NotRequired[list[str]]
    dropped_keys: NotRequired[dict[str, Any]]


@tool(permission=WRITERS, operation="write", background="when_long")
def entity_import(
    ctx: Context,
    type: Type,
    rows: list[dict[str, Any]] | None = None,
    text: str = "",
    file: str = "",
    key: Annotated[list[str] | None, Field(max_length=5)] = None,
    columns: dict[str, str] | None = None,
    create: bool = False,
    day_first: bool | None = None,
    decimal_comma: bool | None = None,
    dry_run: DryRun = False,
) -> Result[Imported]:
    """Add or change rows, all or none, from one of rows, text (CSV) and file (an upload's handle: CSV or XLSX).

    Rows are matched by the fields in key; create adds the rest. columns maps odd headers to fields.
    A relation may be a label. An empty cell clears.
    """
    access = access_by_type(ctx, type)
    if not access.offers("change", "add"):
        access.require("change")
    argument = _only_source(rows=rows, text=text, file=file)
    headings = Headings(access)
    with ExitStack() as files:
        try:
            header = find_header(headings, _tables(ctx, rows, text, file), columns or {})
            plan = Plan(headings, header, Key(headings, header, key or [], create=create), create=create)
            plan.survey(day_first=day_first, decimal_comma=decimal_comma)
            changing = _changing_rows(plan, files)
        except InputError as error:
            raise InputError(problems=[Problem(p.path or (argument,), p.message) for p in error.problems]) from None
        batch = save_batch(access, changing, dry_run=dry_run, max_problems=MAX_PROBLEMS)
    unchanged = batch.unchanged + plan.count - len(changing)
    outputs = Imported(
        created=batch.created,
        updated=batch.updated,
        unchanged=unchanged,
        sample=batch.sample,
        **written(ctx),  # type: ignore[typeddict-item]
    )
    verbs = ("added", "changed") if outputs["saved"] or not changing else ("would add", "change")
    message = f"This {verbs[0]} {batch.created} and {verbs[1]} {batch.updated} of the {plan.count} rows."
    if batch.dropped_keys:
        outputs["dropped_keys"] = batch.dropped_keys
    if ignored := plan.ignored:
        outputs["ignored"] = ignored
        message += f" These columns set no field, and were left out: {listed(map(quoted, ignored))}."
    return Result(outputs, message=message)


def _changing_rows(plan: Plan, files: ExitStack) -> BatchRows:
    rows = (row for row in plan.rows() if row.stored is None or row.values or row.links or row.problems)
    if plan.access.ctx.client.has_time and plan.count > LINES_AT_ONCE and not plan.may_link_lines:
        return SpooledRows(plan.access, rows, files.enter_context(TemporaryFile()))
    return list(rows)


def _only_source(**sources: Any) -> str:
    if len(given := [name for name, value in sources.items() if value]) != 1:
        raise InputError("Send the rows in exactly one of rows, text and file.")
    return given[0]


def _tables(ctx: Context, rows: list[dict[str, Any]] | None, text: str, file: str) -> list[Table]:
    if rows:
        return [table_of_objects(rows)]
    if text:
        return tables_of_csv(text.encode(errors="surrogatepass"), "text")
    content = open_upload(ctx.user, file.strip(), "table").read()
    return tables_of_workbook(content) if is_workbook(content) else tables_of_csv(content, "file")
