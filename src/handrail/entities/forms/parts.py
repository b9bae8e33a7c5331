"""Reading and drafting one part of a field's value, by a path. The field's adapter says what the path means."""

import copy
from contextlib import suppress
from typing import Any

from handrail.entities.display.cuts import OVERWRITE, is_part_of
from handrail.entities.display.values import drafted_value
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.fields.base import FieldAdapter
from handrail.entities.fields.paths import part_at, split_path
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.secrets import MASK
from handrail.entities.forms.row_editor import RowEditor
from handrail.tools import InputError
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import quoted


def drafted_part(bound: BoundDraft, name: str, path: str) -> Any:
    """Return a part of a visible field's value, with its unsaved changes and without its secrets."""
    try:
        adapter, shown, steps = _located(bound, name, path)
        return adapter.part(shown, steps)
    except InputError as error:
        raise error.under("path") from None


def set_part(bound: BoundDraft, name: str, path: str, sent: Any) -> None:
    """Draft a new part of a field's value. The rest stays as it is, secrets included."""
    editor = RowEditor(bound.access, bound.fields, bound.draft.stored, copy.deepcopy(bound.draft.changes))
    present = None
    with suppress(InputError):
        present = drafted_part(bound, name, path)
    new = _meant(sent, present, f"{name}.{path}")
    try:
        adapter, shown, steps = _located(bound, name, path)
        whole = adapter.with_part(shown, steps, new)
    except InputError as error:
        raise error.under("path") from None
    try:
        # The whole was made from the present value, so it is no part of it that a read has cut short.
        editor.set(name, {OVERWRITE: whole}, exact=True)
    except InputError as error:
        raise InputError(f"At {quoted(f'{name}.{path}', 200)}: {error.message}", path="value") from None
    bound.draft.changes = editor.changes
    bound.draft.apply()


def _located(bound: BoundDraft, name: str, path: str) -> tuple[FieldAdapter, Any, list[str]]:
    """Return a field's adapter, its value as the user reads it, and the steps of a path into that."""
    column, steps = bound.fields.readable.get(name), split_path(path)
    if name in bound.fields.secret:
        raise InputError(f"{name} is a secret, which can only be set whole. Leave path out.")
    if column is None or column.is_relation:
        raise InputError(f"A path leads into a stored JSON value, and {name} is not one. Leave path out.")
    shown = drafted_value(bound, name)
    for depth in range(1, len(steps)):
        if _is_masked(shown, steps[:depth]):
            raise InputError(f"{quoted('.'.join(steps[:depth]))} is a secret, which can only be set whole.")
    return adapter_of(column), shown, steps


def _is_masked(shown: Any, steps: list[str]) -> bool:
    try:
        return bool(part_at(shown, steps) == MASK)
    except InputError:
        return False


def _meant(sent: Any, present: Any, place: str) -> Any:
    """Return the part that a caller means, or refuse one that would be stored otherwise than they expect."""
    given = decoded(sent)
    if isinstance(given, dict) and given.keys() == {OVERWRITE}:
        return given[OVERWRITE]
    new = sent if isinstance(present, str) and present != MASK else given
    is_relative = isinstance(new, dict) and new and new.keys() <= {"add", "remove", "multiply", "round"}
    if is_relative and isinstance(present, int | float | list):
        reason = "A path takes the new value itself, not a change to it."
    elif is_part_of(new, present):
        reason = "This is only a part of the present value, as a read that was cut short shows it. Send all of it."
    else:
        return new
    raise InputError(
        f'At {quoted(place, 200)}: {reason} To store exactly this, send {{"{OVERWRITE}": your value}}.', path="value"
    )
