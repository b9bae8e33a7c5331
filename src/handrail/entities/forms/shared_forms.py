"""One row's form can stand for many, if the admin gives each the same and their inlines are idle."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from django.contrib.admin.options import InlineModelAdmin
from django.db.models import Model

from handrail.db.statements import noting_statements, table_name
from handrail.entities.forms.columns import NeedsView
from handrail.entities.forms.idle_inlines import are_valid
from handrail.entities.policies.access import Access
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess
from handrail.entities.policies.overrides import overrides
from handrail.entities.policies.site_code import answers_by_row

INLINE_ROWS_AT_ONCE = 5000


class SharedForm:
    """The ``fields`` of a stored ``row`` or of a new one. No code of the site's may have a part in validating them."""

    def __init__(self, access: Access, row: Model | None, fields: FieldAccess) -> None:
        self.access, self.fields = access, fields
        self._inlines = access.inlines(row, fields.page).values()
        if fields.page.admin is not None or (row is None and any(each.formset.min_num for each in self._inlines)):
            raise NeedsView
        self._is_asked = row is not None and answers_by_row(access, row)
        self._answers = access.pages.answers(row) if row is not None and self._is_asked else None
        self._reads_rows = False
        """Whether the admin's answers have read a table that a save writes, and so may follow from an earlier one."""

    def require_for(self, rows: Sequence[Model]) -> None:
        """Raise ``NeedsView`` unless each of these stored rows has this form, and needs no other to be saved."""
        if self._is_asked:
            self._require_same_answers(rows)
        for inline in self._inlines if rows else ():
            _require_idle(inline, rows)

    def _require_same_answers(self, rows: Sequence[Model]) -> None:
        from django.contrib.admin.models import LogEntry  # A site without the admin cannot import it.

        access, model = self.access, self.access.model
        tables = [table_name(each._meta.db_table) for each in (model, LogEntry)]
        for row in rows:
            if self._answers is None or (self._reads_rows and len(rows) > 1):
                raise NeedsView
            _forget_rows_of_its_table(row)
            with noting_statements(lambda sql: any(table in sql.lower() for table in tables)) as reads:
                is_same = access.can_write(row) and access.pages.glance_at_save(row) == self._answers
            self._reads_rows |= bool(reads)
            if not is_same or (reads and len(rows) > 1):
                raise NeedsView


def _forget_rows_of_its_table(row: Model) -> None:
    """Have a rule that follows a relation to another row of the same table read that row anew."""
    cache, table = row._state.fields_cache, row._meta.db_table
    for name in [name for name, other in cache.items() if other is not None and other._meta.db_table == table]:
        del cache[name]


def _require_idle(inline: InlineAccess, parents: Sequence[Model]) -> None:
    formset: Any = inline.formset
    can_count = inline.inline.can_change and not overrides(inline.inline.admin, "get_queryset", base=InlineModelAdmin)
    if not inline.has_plain_forms or (formset.min_num and not can_count):
        raise NeedsView
    if inline.inline.can_change:
        every = inline.model._default_manager.using(inline.alias).order_by()
        rows = list(every.filter(**{f"{formset.fk.name}__in": parents})[: INLINE_ROWS_AT_ONCE + 1])
        counts = Counter(getattr(row, formset.fk.attname) for row in rows)
        has_few = any(counts[getattr(parent, formset.fk.target_field.attname)] < formset.min_num for parent in parents)
        if has_few or len(rows) > INLINE_ROWS_AT_ONCE or not are_valid(inline, rows):
            raise NeedsView
