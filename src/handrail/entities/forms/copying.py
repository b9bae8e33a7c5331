"""Filling a new row's draft from a stored row. Each value is read and set as a caller would, with the same checks."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from django.core.files import File
from django.db.models import F, Model, UniqueConstraint

from handrail.entities.display.cuts import OVERWRITE
from handrail.entities.display.values import HIDDEN, LONG_TEXT, shown, values_of
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes, InlineChange
from handrail.entities.drafts.files import file_in
from handrail.entities.drafts.uploads import check_size
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.secrets import MASK, is_json
from handrail.entities.forms.row_editor import RowEditor
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess
from handrail.tools import InputError
from handrail.tools.wording import nearest, quoted

_EMPTY: tuple[Any, ...] = (None, "", [], {})
_NOT_INCLUDED = "Name it in include."
_SUFFIX_ROOM = len("_abcdefg") * 2
"""Room in a file's name for the suffix of the copy, and for one that the storage may add."""


class RowCopy:
    """Copies ``source`` into the new draft ``target``."""

    def __init__(self, source: BoundDraft, target: BoundDraft) -> None:
        self.source, self.target, self.access = source, target, source.access
        self.changes: Changes = {}
        self.left: dict[str, str] = {}

    def run(self, include: Sequence[str], given: Collection[str]) -> dict[str, str]:
        """Copy, and return why each field was left out. ``given`` names those that the caller will set next."""
        source, target = self.source, self.target
        assert source.draft.stored is not None
        included, replaced = self._included(include), set[str]()
        for name in given:
            with suppress(InputError):  # Setting the value will report it.
                replaced.add(target.resolve_field_name(name))
        skipped = {n: _NOT_INCLUDED for n, f in source.fields.readable.items() if f.many_to_many and n not in included}
        for name, sources in target.fields.page.prepopulated.items():
            if replaced.intersection(sources):
                skipped[name] = f"The save makes it from {' and '.join(sources)}."
        editor = RowEditor(self.access, target.fields, None, self.changes)
        self._row(source.fields, source.draft.stored, editor, "", skipped, replaced)
        for name, inline in source.inlines.items():
            if name in included:
                self._inline(inline, target.inlines.get(name), name)
            elif inline.rows:
                self.left[name] = _NOT_INCLUDED
        target.draft.changes = self.changes
        target.draft.apply()
        return {name: reason for name, reason in self.left.items() if name not in replaced}

    def _included(self, include: Sequence[str]) -> set[str]:
        """Return the inlines and fields that ``include`` means. An inline also goes by the name that a filter uses."""
        readable, inlines = self.source.fields.readable, self.source.inlines
        keys = {name: getattr(inline.formset, "fk", None) for name, inline in inlines.items()}
        known = {key.related_query_name(): name for name, key in keys.items() if key}
        known |= {name: name for name in (*readable, *inlines)}
        for position, name in enumerate(include):
            if name not in known:
                offered = [*inlines, *(each for each, field in readable.items() if field.many_to_many)]
                raise InputError(
                    f"{quoted(name)} is not on the form of this {self.access.type}, so it cannot be copied with it. "
                    f"{nearest(name, offered, 'inlines and many-to-many fields')} Copy other rows one by one.",
                    path=("include", position),
                )
        return {known[name] for name in include}

    def _inline(self, source: InlineAccess, target: InlineAccess | None, label: str) -> None:
        """Copy the rows of an inline, with the inlines inside them."""
        if not source.rows:
            return
        if target is None or not target.can_add:
            self.left[label] = "You may not add such rows to a new row."
            return
        change = self.changes[target.name] = InlineChange()
        for row_id, row in source.rows.items():
            change.add.append({})
            editor = RowEditor(self.access, target.new_row, None, change.add[-1])
            self._row(source.any_row, row, editor, f"{label}.", {}, ())
            inside = target.visible_inner(f"new-{len(change.add)}")
            for name, inner in source.visible_inner(row_id).items():
                self._inline(inner, inside.get(name), f"{label}.{name}")

    def _row(
        self,
        fields: FieldAccess,
        row: Model,
        editor: RowEditor,
        prefix: str,
        skipped: Mapping[str, str],
        replaced: Collection[str],
    ) -> None:
        """Copy the fields of one row. A field that the user cannot know of is never named."""
        writable = editor.fields.editable
        for name in (*fields.editable, *writable):
            if name in fields.secret or (name in editor.fields.secret and name in editor.fields.columns):
                self.left[prefix + name] = "It is a secret."
            elif name not in fields.readable and name in editor.fields.columns:
                self.left[prefix + name] = "The original does not show you its stored value."
        taken = {n: f for n, f in fields.readable.items() if n in writable.keys() & editor.fields.readable.keys()}
        data = {name: adapter_of(column).read(row) for name, column in taken.items() if name not in skipped}
        repeated = {name: taken[name] for name in data if data[name] is not None and name not in replaced}
        reasons = {name: skipped[name] for name in taken if name in skipped} | dict(_unique(type(row), repeated))
        reasons |= {name: "You may not set it." for name in fields.readable if name not in taken}
        [values] = values_of(self.access, fields, [row], {name: fields.readable[name] for name in reasons}, LONG_TEXT)
        self.left |= {prefix + name: reason for name, reason in reasons.items() if values[name] not in _EMPTY}
        # Relations come last, since their choices may follow the other values.
        for name, column in sorted(taken.items(), key=lambda item: item[1].is_relation):
            if name in reasons or (name in replaced and adapter_of(column).is_file):
                continue
            try:
                self._field(fields, row, editor, column, shown(self.access, fields, name, data[name]), prefix)
            except InputError as error:
                self.left[prefix + name] = error.message

    def _field(
        self, fields: FieldAccess, row: Model, editor: RowEditor, column: Field, value: Any, prefix: str
    ) -> None:
        name = column.name
        if value in (None, "") and not (
            column.has_default() or column.has_db_default() or editor.fields.is_preset(name)
        ):
            return
        if column.is_relation and value == HIDDEN:
            raise InputError("It leads to a row that is hidden from you.")
        if adapter_of(column).is_file and value:
            held = file_in(self.access, fields, name, row, {})
            file, size = held.open(self.access.ctx.user)
            with file:
                check_size(size)
                editor.set(name, File(file, _another_name(column, held.name)))
            return
        if is_json(column) and value != (plain := _without_masks(value)):
            self.left[prefix + name] = "Its secret keys are left out. The rest is copied."
            value = plain
        editor.set(name, {OVERWRITE: value}, exact=True)


def _unique(model: type[Model], fields: Mapping[str, Field]) -> Iterator[tuple[str, str]]:
    """Yield which of these fields to leave out, and why, so that the rest repeat nothing that must be unique."""
    names = set(fields)
    for group in sorted(_unique_groups(model), key=len):
        if group and names.issuperset(group):
            # A relation says where the row belongs, so a name or a code gives way first.
            name = max(
                reversed(group), key=lambda each: (adapter_of(fields[each]).is_text, not fields[each].is_relation)
            )
            others = [other for other in group if other != name]
            names.remove(name)
            yield name, f"It must be unique{' together with ' + ' and '.join(others) if others else ''}."


def _unique_groups(model: type[Model]) -> Iterator[Sequence[str]]:
    """Yield each set of fields in which no two rows may agree. The save checks constraints that have a condition."""
    options: Any = model._meta
    yield [field.name for field in options.pk_fields]
    for field in options.concrete_fields:
        if field.unique:
            yield [field.name]
        for period in filter(None, (field.unique_for_date, field.unique_for_month, field.unique_for_year)):
            yield [period, field.name]
    for each in (options.concrete_model or model, *options.get_parent_list()):
        groups = list(each._meta.unique_together) + [
            constraint.fields or list(_columns_in(constraint.expressions))
            for constraint in each._meta.constraints
            if isinstance(constraint, UniqueConstraint) and constraint.condition is None
        ]
        yield from ([options.get_field(name).name for name in group] for group in groups)


def _columns_in(expressions: Iterable[Any]) -> Iterator[str]:
    for expression in expressions:
        if isinstance(expression, F):
            yield expression.name.partition("__")[0]  # type: ignore[attr-defined]
        elif hasattr(expression, "get_source_expressions"):
            yield from _columns_in(expression.get_source_expressions())


def _without_masks(value: Any) -> Any:
    """Return a JSON value without the keys whose values are masked. In a list's pair, the value becomes empty."""
    if isinstance(value, dict):
        return {key: _without_masks(item) for key, item in value.items() if item != MASK}
    if isinstance(value, list):
        return ["" if item == MASK else _without_masks(item) for item in value]
    return value


def _another_name(column: Field, stored_name: str) -> str:
    """Return a new name for a file's copy. A storage that overwrites would otherwise keep one file for both rows."""
    path = PurePosixPath(stored_name)
    room = max(1, (column.max_length or len(stored_name) + _SUFFIX_ROOM) - len(path.suffix) - _SUFFIX_ROOM)
    return str(column.storage.get_alternative_name(path.stem[:room], path.suffix))
