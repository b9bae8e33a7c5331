"""Drafting the values of many rows that share one form."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from django.db.models import Model

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes
from handrail.entities.drafts.relations import find_related
from handrail.entities.fields.base import adapter_of
from handrail.entities.forms.columns import ColumnChecks, NeedsView
from handrail.entities.forms.replacing import Replacement, set_or_replace
from handrail.entities.forms.row_editor import RowEditor
from handrail.entities.policies.access import Access
from handrail.entities.policies.related import accepted_rows
from handrail.tools import CallError
from handrail.tools.schema.coercion import decoded


class BulkEditor(RowEditor):
    """Gives each row the changes that ``set_or_replace`` would, or raises ``NeedsView`` where that might fail.

    What a column makes of a value depends only on its present one, so each pair of them is worked out once.
    """

    def __init__(self, access: Access, checks: ColumnChecks, rows: Iterable[Mapping[str, Any]]) -> None:
        super().__init__(access, checks.fields, None, {})
        self._known: dict[tuple[str, str, str], Changes] = {}
        self._related: dict[tuple[str, str], Model] = {}
        sent: dict[str, dict[str, Any]] = defaultdict(dict)
        for values in rows:
            for name, value in values.items():
                sent[name][repr(value)] = value
        try:
            self._names = {given: self.fields.resolve_field_name(given) for given in sent}
            if len({*self._names.values()}) < len(sent) or not all(map(checks.takes, self._names.values())):
                raise NeedsView
            for given, name in self._names.items():
                if self.fields.columns[name].is_relation:
                    self._find_all(name, map(decoded, sent[given].values()))
        except CallError:
            raise NeedsView from None

    def _find_all(self, name: str, values: Iterable[Any]) -> None:
        wanted = [value for value in values if value not in (None, "", "null")]
        found = find_related(self.ctx, accepted_rows(self.access, self.fields, name), wanted)
        self._related |= {(name, repr(value)): row for value, row in zip(wanted, found, strict=True)}

    def _find(self, name: str, values: list[Any]) -> list[Model]:
        return [self._related[name, repr(value)] for value in values]

    def changes_of(self, stored: Model | None, values: Mapping[str, Any]) -> Changes:
        changes: Changes = {}
        try:
            if any(isinstance(value, Replacement) for value in values.values()):
                set_or_replace(bound := self.bound(stored, {}), values)
                return bound.draft.changes
            for given, value in values.items():
                name = self._names[given]
                present = None if stored is None else adapter_of(self.fields.columns[name]).get(stored)
                if (key := (name, repr(value), repr(present))) not in self._known:
                    self.stored, self.changes = stored, {}
                    self.set(name, value)
                    self._known[key] = self.changes
                changes |= self._known[key]
        except CallError:
            raise NeedsView from None
        return changes

    def bound(self, stored: Model | None, changes: Changes) -> BoundDraft:
        """Return a draft to read or to set values in. It cannot be saved, since its form is another row's."""
        bound = BoundDraft.apart(self.access, stored, changes)
        bound.fields = self.fields
        return bound
