"""A unique value that another row has taken since a proposal was made keeps it from being approved."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Model
from django.forms import BaseModelForm
from django.utils.text import capfirst
from django.utils.translation import gettext

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import ValueChange
from handrail.entities.drafts.formats import ProposedWrite
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import id_of
from handrail.entities.policies.exposures import exposures

_BATCH = 500


class TakenValues:
    """Looks up the unique values of a proposal's ``shown`` writes, one field's values at a time."""

    def __init__(self, writes: Sequence[ProposedWrite], shown: Sequence[ProposedWrite]) -> None:
        self._own = {(write.type, row_id) for write in writes for row_id in write.ids}
        self._wanted: dict[tuple[str, str | None, Field], list[Any]] = defaultdict(list)
        self._taken: dict[tuple[str, str | None, Field], set[Any]] = {}
        # A delete or an action may free a value before the write that takes it.
        if all(write.verb in ("add", "change") and not write.follows for write in writes):
            for write in shown:
                for field, value in _unique_values(write):
                    self._wanted[write.type, write.db, field].append(value)

    def reasons(self, write: ProposedWrite, bound: BoundDraft) -> Iterator[str]:
        """Yield a sentence for each value of this write that the form would now refuse as a duplicate."""
        for field, value in _unique_values(write) if self._wanted else ():
            if (key := (write.type, write.db, field)) not in self._taken:
                self._taken[key] = set(self._look_up(*key))
            if value in self._taken[key] and _refuses_duplicates(bound, field):
                text = gettext("%(field)s has been taken by another row since this was proposed.")
                yield text % {"field": capfirst(field.verbose_name)}

    def _look_up(self, label: str, db: str | None, field: Field) -> Iterator[Any]:
        rows, values = field.model._default_manager.using(db), self._wanted[label, db, field]
        for start in range(0, len(values), _BATCH):
            found = rows.filter(**{f"{field.attname}__in": values[start : start + _BATCH]})
            for key, value in found.values_list("pk", field.attname):
                if (label, id_of(field.model, key)) not in self._own:
                    yield value


def _unique_values(write: ProposedWrite) -> Iterator[tuple[Field, Any]]:
    """Yield the unique columns that a write sets, unless the form makes another value of the one that was sent."""
    fields = model_fields(exposures[write.type].model) if write.type in exposures else {}
    for name, change in ValueChange.among(write.changes).items():
        field = fields.get(name)
        if field is None or not field.concrete or not field.unique or change.upload or name in write.cleaned:
            continue
        if change.new not in field.empty_values and not isinstance(change.new, dict | list):
            yield field, adapter_of(field).decode(change.new)


def _refuses_duplicates(bound: BoundDraft, field: Field) -> bool:
    """Return whether the user's form has this field, and leaves the check for duplicates to Django."""
    fields = bound.fields
    return (
        field.name in fields.readable
        and field.name in fields.editable
        and getattr(type(fields.form), "validate_unique", None) is BaseModelForm.validate_unique
        and bound.access.model.validate_unique is Model.validate_unique
    )
