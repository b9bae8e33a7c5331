"""Drafting the values of many rows that share one form."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.db.models import Model

from handrail.entities.display.cuts import SHORT_CUTS, is_cut
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import UNSET, Changes, ValueChange
from handrail.entities.drafts.relations import find_related
from handrail.entities.fields.form_data import choices_of
from handrail.entities.fields.parsing import storable
from handrail.entities.fields.registry import adapter_of
from handrail.entities.forms.columns import ColumnChecks, NeedsView, exact_key
from handrail.entities.forms.replacing import Replacement, set_or_replace
from handrail.entities.forms.row_editor import RowEditor
from handrail.entities.policies.access import Access
from handrail.entities.policies.related import accepted_rows
from handrail.tools import CallError
from handrail.tools.schema.coercion import decoded


class BulkEditor(RowEditor):
    """Gives each row the changes that ``set_or_replace`` would, or raises ``NeedsView`` where that might fail.

    What a column makes of a value depends only on its present one, so each pair of them is worked out once. The
    ``checks`` keep what they have cleaned, so a value is cleaned once for the draft and its validation.
    """

    def __init__(self, access: Access, checks: ColumnChecks, rows: Iterable[Mapping[str, Any]]) -> None:
        super().__init__(access, checks.fields, None, {})
        self._checks = checks
        self._known: dict[tuple[str, object, object], Changes] = {}
        self._related: dict[tuple[str, str], Model] = {}
        rows = list(rows)
        try:
            self._names = {given: self.fields.resolve_field_name(given) for given in set[str]().union(*rows)}
            if len({*self._names.values()}) < len(self._names) or not all(map(checks.takes, self._names.values())):
                raise NeedsView
            for given, name in self._names.items():
                if self.fields.columns[name].is_relation:
                    sent = {repr(values[given]): values[given] for values in rows if given in values}
                    self._find_all(name, map(decoded, sent.values()))
        except CallError:
            raise NeedsView from None
        self._adapters = {name: adapter_of(self.fields.columns[name]) for name in self._names.values()}
        self._typed_in = {
            name
            for name, adapter in self._adapters.items()
            if not adapter.field.is_relation and choices_of(self.fields.editable[name]) is None
        }
        """The fields whose value is typed in, and not chosen."""

    def _find_all(self, name: str, values: Iterable[Any]) -> None:
        wanted = [value for value in values if value not in (None, "", "null")]
        found = find_related(self.ctx, accepted_rows(self.access, self.fields, name), wanted)
        self._related |= {(name, repr(value)): row for value, row in zip(wanted, found, strict=True)}

    def _find(self, name: str, values: list[Any]) -> list[Model]:
        return [self._related[name, repr(value)] for value in values]

    def changes_of(self, stored: Model | None, values: Mapping[str, Any]) -> Changes:
        changes: Changes = {}
        try:
            if Replacement in map(type, values.values()):
                set_or_replace(bound := self.bound(stored, {}), values)
                return bound.draft.changes
            for given, value in values.items():
                name = self._names[given]
                present = None if stored is None else self._adapters[name].get(stored)
                if (own := self._known.get(key := (name, exact_key(value), exact_key(present)))) is None:
                    if name not in self._typed_in or (own := self._plain_change(name, stored, value)) is None:
                        self.stored, self.changes = stored, {}
                        self.set(name, value)
                        own = self.changes
                    self._known[key] = own
                changes |= own
        except CallError:
            raise NeedsView from None
        return changes

    def _plain_change(self, name: str, stored: Model | None, sent: Any) -> Changes | None:
        """Return what ``set`` drafts for a value that needs only parsing, or ``None`` for any other."""
        adapter = self._adapters[name]
        current = UNSET if stored is None else adapter.read(stored)
        if adapter.is_text:
            is_long = isinstance(current, str) and len(current) > min(SHORT_CUTS)
            if type(sent) is not str or is_long or decoded(sent) is not sent or is_cut(sent) or not storable(sent):
                return None
            # The field is Django's own, so a text is its own value and its own data.
            if self._checks.cleaned(name, new := sent) != sent:
                return None  # The form strips it.
        else:
            try:
                if stored is not None:
                    sent = adapter.resolve(self.ctx, self.fields.editable[name], sent, current)
                new = adapter.encode(adapter.parse(sent))
            except CallError:
                return None
            self._checks.cleaned(name, adapter.decode(new))
        return {} if stored is not None and adapter.same(new, current) else {name: ValueChange(new, old=current)}

    def bound(self, stored: Model | None, changes: Changes) -> BoundDraft:
        """Return a draft to read or to set values in. It cannot be saved, since its form is another row's."""
        bound = BoundDraft.apart(self.access, stored, changes)
        bound.fields = self.fields
        return bound
