"""The adapters of ``TableBlock`` and ``TypedTableBlock``. A table is changed, merged and diffed as one value."""

from collections.abc import Callable, Iterator
from typing import Any

from handrail import InputError, Problem
from handrail.contrib.wagtail import markup
from handrail.contrib.wagtail.blocks.base import NEW, BlockAdapter, Edit, EditText, decoded, problems_under, under

_HEADERS = ("row", "column", "both", "neither")
_FLAGS = {"first_row_is_table_header": ("row", "both"), "first_col_is_header": ("column", "both")}
_TABLE = '{"data": [["cell", "cell"]], "table_header_choice": "row", "table_caption": ""}'
_TYPED_TABLE = '{"columns": [{"type", "heading"}], "rows": [[value for each column]], "caption": ""}'


def _object(data: Any) -> dict[str, Any]:
    return data if isinstance(data, dict) else {}


def _is_list_of(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _header(table: dict[str, Any]) -> Any:
    """Return a table's choice of header. Older tables have only the two flags that follow from it."""
    has_row, has_column = (bool(table.get(flag)) for flag in _FLAGS)
    return table.get("table_header_choice") or ("neither", "column", "row", "both")[2 * has_row + has_column]


class TableAdapter(BlockAdapter):
    kind = "table"

    def describe(self, shape_of: Any) -> dict[str, Any]:
        return super().describe(shape_of) | {"value": _TABLE, "table_header_choice": list(_HEADERS)}

    def show(self, data: Any) -> Any:
        if not _object(data):
            return None
        own = {key: value for key, value in data.items() if key not in _FLAGS and (value or key == "data")}
        return own | {"table_header_choice": _header(data)}

    def parse(self, sent: Any, old: Any, edit: Edit) -> Any:
        if (sent := decoded(sent)) is None:
            return None
        sent = {"data": sent} if isinstance(sent, list) else sent
        keys = {"data", "table_header_choice", "table_caption", "cell", "mergeCells", *_FLAGS, *_object(old)}
        if not isinstance(sent, dict) or not sent.keys() <= keys:
            raise InputError(f"Send a table as {_TABLE}.")
        table = {"table_caption": "", "cell": [], "mergeCells": []} | _object(old) | sent
        rows = table.get("data")
        if not (_is_list_of(rows, list) and all(_is_list_of(row, str | int | float | None) for row in rows or ())):
            raise InputError("Send a list of rows, each a list of texts.", path="data")
        if len({len(row) for row in rows or ()}) > 1:
            raise InputError("Every row needs the same number of cells.", path="data")
        if (header := _header(table)) not in _HEADERS:
            raise InputError(f"Send one of: {', '.join(_HEADERS)}.", path="table_header_choice")
        if not isinstance(table["table_caption"], str | None):
            raise InputError("Send text.", path="table_caption")
        for name, needed in (("cell", ("row", "col")), ("mergeCells", ("row", "col", "rowspan", "colspan"))):
            if name in sent and not (
                _is_list_of(sent[name], dict) and all(type(c.get(key)) is int for c in sent[name] for key in needed)
            ):
                raise InputError(f"Send a list of objects, each with the numbers {', '.join(needed)}.", path=name)
        table["data"] = [[cell if cell is None else str(cell) for cell in row] for row in rows or ()]
        return table | {"table_header_choice": header} | {flag: header in when for flag, when in _FLAGS.items()}

    def edit_texts(self, data: Any, edit: EditText) -> Any:
        def edited(cell: Any) -> Any:
            if not cell or not isinstance(cell, str):
                return cell
            return markup.edit_texts(cell, edit) if self.block.is_html_renderer() else edit(cell)

        if not _object(data).get("data"):
            return data
        caption = {"table_caption": edit(data["table_caption"])} if data.get("table_caption") else {}
        return data | caption | {"data": [list(map(edited, row)) for row in data["data"]]}

    def meaning(self, data: Any) -> Any:
        return self.text(data)

    def text(self, data: Any) -> str:
        table = self.show(data) or {}
        rows = [" | ".join(str(cell or "") for cell in row) for row in table.pop("data", None) or ()]
        return "\n".join([*rows, *(f"{key}: {value}" for key, value in sorted(table.items()))])


class TypedTableAdapter(BlockAdapter):
    kind = "typed_table"

    def __init__(self, block: Any, adapter_for: Any) -> None:
        super().__init__(block, adapter_for)
        self.children: dict[str, BlockAdapter] = {name: adapter_for(each) for name, each in block.child_blocks.items()}
        self.unknown = BlockAdapter(block, adapter_for)

    def describe(self, shape_of: Any) -> dict[str, Any]:
        columns = {name: shape_of(child) for name, child in self.children.items()}
        return super().describe(shape_of) | {"value": _TYPED_TABLE, "columns": columns}

    def _cells(self, data: Any, convert: Callable[[BlockAdapter, Any], Any]) -> list[list[Any]]:
        columns = [self.children.get(column["type"], self.unknown) for column in _object(data).get("columns", ())]
        return [list(map(convert, columns, row["values"])) for row in _object(data).get("rows", ())]

    def show(self, data: Any) -> Any:
        return data | {"rows": self._cells(data, lambda child, cell: child.show(cell))} if _object(data) else None

    def parse(self, sent: Any, old: Any, edit: Edit) -> Any:
        if not isinstance(sent := decoded(sent), dict) or not sent.keys() <= {"columns", "rows", "caption"}:
            raise InputError(f"Send a table as {_TYPED_TABLE}.")
        table: Any = {"columns": [], "rows": [], "caption": ""} | _object(old) | sent
        columns, rows, caption = table["columns"], table["rows"], table["caption"] or ""
        if not _is_list_of(columns, dict) or not all(
            str(column.get("type")) in self.children and isinstance(column.get("heading"), str) for column in columns
        ):
            raise InputError(f"Each column has a heading, and a type of: {', '.join(self.children)}.", path="columns")
        if not isinstance(caption, str):
            raise InputError("Send text.", path="caption")
        if not _is_list_of(rows, list | dict):
            raise InputError("Send a list of rows, each a list of values.", path="rows")
        children = [self.children[str(column["type"])] for column in columns]
        earlier = self._cells(old, lambda child, cell: (child, cell))
        written = []
        for place, row in enumerate(rows):
            cells = row.get("values") if isinstance(row, dict) else row
            if not isinstance(cells, list) or len(cells) != len(children):
                raise InputError(f"Send {len(children)} values, one for each column.", path=("rows", place))
            before, values = dict(enumerate(earlier[place] if place < len(earlier) else ())), []
            for column, (child, cell) in enumerate(zip(children, cells, strict=True)):
                owner, data = before.get(column, (None, NEW))
                with under("rows", place, column):
                    values.append(child.write(child.whole(cell), data if owner is child else NEW, edit))
            written.append({"values": values})
        columns = [{"type": column["type"], "heading": column["heading"]} for column in columns]
        return {"columns": columns, "rows": written, "caption": caption}

    def edit_texts(self, data: Any, edit: EditText) -> Any:
        if not _object(data):
            return data
        rows = self._cells(data, lambda child, cell: child.edit_texts(cell, edit))
        columns = [column | {"heading": edit(column["heading"])} for column in data["columns"]]
        caption = {"caption": edit(data["caption"])} if data.get("caption") else {}
        return data | caption | {"columns": columns, "rows": [{"values": row} for row in rows]}

    def meaning(self, data: Any) -> Any:
        return self.text(data)

    def text(self, data: Any) -> str:
        table = _object(data)
        headings = [f"{column['heading']} ({column['type']})" for column in table.get("columns", ())]
        rows = [headings, *self._cells(data, lambda child, cell: child.text(cell))]
        return "\n".join([*map(" | ".join, rows), table.get("caption") or ""]).strip()

    def problems_in(self, key: Any, error: Any, data: Any, edit: Edit) -> Iterator[Problem]:
        for column, inner in error.items():
            child, cell = self._cells(data, lambda child, cell: (child, cell))[key][column]
            yield from problems_under(("rows", key, column), child.problems(inner, cell, edit))
