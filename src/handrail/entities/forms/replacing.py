"""Finding and replacing a passage in a drafted field. The field's adapter says where its texts are."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

from handrail.entities.display.passages import replaced, require_passage
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of
from handrail.entities.forms.editing import set_values
from handrail.entities.forms.row_editor import RowEditor
from handrail.tools import InputError
from handrail.tools.schema.coercion import decoded

MAX_FIND = 100_000


class Replacement(NamedTuple):
    """A value that a caller has sent as ``{"find": …, "replace": …}``. To a field without texts it is just ``sent``."""

    sent: Any

    def texts(self) -> tuple[str, str]:
        """Return the passage to find, and what replaces it."""
        parts = decoded(self.sent)
        find, replace = parts.get("find"), parts.get("replace")
        if parts.keys() != {"find", "replace"} or not (isinstance(find, str) and isinstance(replace, str) and find):
            raise InputError('Send {"find": "old words", "replace": "new words"}. Only replace may be "".')
        if len(find) > MAX_FIND:
            raise InputError(f"Find at most {MAX_FIND} characters.")
        return find, replace


def with_replacements(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values, with a ``Replacement`` for each that asks for one. Some clients send it as JSON text."""

    def asks(value: Any) -> bool:
        return isinstance(value, dict) and not value.keys().isdisjoint(("find", "replace"))

    return {name: Replacement(value) if asks(decoded(value)) else value for name, value in values.items()}


def set_or_replace(bound: BoundDraft, values: Mapping[str, Any]) -> None:
    """Draft values as ``set_values`` does. A ``Replacement`` changes every passage that matches, if there is any."""
    plain = {}
    for given, value in values.items():
        if not isinstance(value, Replacement):
            plain[given] = value
            continue
        try:
            if (column := text_column(bound, bound.resolve_field_name(given))) is None:
                plain[given] = value.sent
            else:
                replace_passages(bound, column, *value.texts())
        except InputError as error:
            raise error.under(given) from None
    if plain:
        set_values(bound, plain)


def text_column(bound: BoundDraft, name: str) -> Field | None:
    """Return the field of this name, if the user can read it and it has free text."""
    column = bound.fields.readable.get(name)
    return column if column is not None and (adapter_of(column).is_text or adapter_of(column).has_texts) else None


def require_in(bound: BoundDraft, column: Field, find: str, *, once: bool) -> None:
    """Fail unless the field has the passage or, with ``once``, has it exactly once."""
    texts: list[str] = []

    def note(text: str) -> str:
        texts.append(text)
        return text

    adapter_of(column).edit_texts(_editor(bound).current(column), note)
    # No database holds a NUL, so no passage can match across two texts.
    require_passage("\0".join(texts), find, once=once)


def replace_passages(bound: BoundDraft, column: Field, find: str, replace: str) -> int:
    """Draft the field with every match replaced, and count them. Without one, the user need not be able to write."""
    editor, counts = _editor(bound), list[int]()

    def edit(text: str) -> str:
        text, count = replaced(text, find, replace)
        counts.append(count)
        return text

    data = adapter_of(column).edit_texts(editor.current(column), edit)
    if any(counts):
        bound.require_write()
        editor.set(column.name, data, exact=True)
        bound.draft.changes = editor.changes
        bound.draft.apply()
    return sum(counts)


def _editor(bound: BoundDraft) -> RowEditor:
    return RowEditor(bound.access, bound.fields, bound.draft.stored, copy.deepcopy(bound.draft.changes))
