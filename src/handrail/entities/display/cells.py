"""How a value is written in a cell of an exported file, and how an import reads that back.

The first column is ``id``, and the other headers are field names. A value is written as a caller reads it, with these
differences. Null is an empty cell. A related row is ``Label (app.model:42)``, and several are one on each line. A JSON
value, or any other list or object, is JSON text. A value that the user may not see is ``HIDDEN_CELL``.
"""

import json
import re
from collections.abc import Iterable
from typing import Any

HIDDEN_CELL = "(hidden from you)"
"""An import leaves the field of such a cell as it is."""
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
"""Text that a spreadsheet would run, after any apostrophes of its own."""
_XML_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_NOT_FOR_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
"""What XML cannot hold or would alter, and an underscore that could read as the start of an escape."""
_JSON = json.JSONEncoder(ensure_ascii=False)
_LINK = re.compile(r"(?:.* )?\((\w+\.\w+:.+)\)")


def cell_text(value: Any, *, is_json: bool = False) -> str:
    """Return the text of a cell. ``is_json`` says that the field holds JSON, where ``"1"`` is not ``1``."""
    if value is None:
        return ""
    if not is_json and isinstance(value, str):
        return value
    if type(value) is int or type(value) is bool:
        return str(value).lower()
    if not is_json and _is_link(value):
        return _link_text(value)
    if not is_json and isinstance(value, list) and all(map(_is_link, value)):
        return "\n".join(map(_link_text, value))
    return _JSON.encode(value)


def _is_link(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 2 and "ref" in value and "label" in value


def _link_text(link: dict[str, Any]) -> str:
    return " ".join([*link["label"].split(), f"({link['ref']})"]) if link["ref"] else HIDDEN_CELL


def reference_in(line: str) -> str | None:
    """Return the reference at the end of one line of a relation's cell, if it has one."""
    return match[1] if (match := _LINK.fullmatch(line.strip())) else None


def any_formula(texts: Iterable[str]) -> bool:
    """Return whether ``as_csv_text`` would alter any of these texts."""
    return any(map(_FORMULA.match, texts))


def as_csv_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_csv_text(cell: str) -> str:
    """Take off the apostrophe that ``as_csv_text`` adds. Any other apostrophe is a part of the text."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def as_xlsx_text(text: str) -> str:
    """Spell control characters as the XLSX format does: ``_x000D_`` is a carriage return."""
    return _NOT_FOR_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def from_xlsx_text(cell: str) -> str:
    """Read the escapes that ``as_xlsx_text`` and spreadsheet programs write."""
    return _XML_ESCAPE.sub(lambda match: chr(int(match[1], 16)), cell)
