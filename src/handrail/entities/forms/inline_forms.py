"""One inline's formset, filled in with its stored rows and a draft's changes to them."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

from django.forms.utils import ErrorDict

from handrail.entities.drafts.changes import Changes, InlineChange
from handrail.entities.fields.form_data import (
    Submission,
)
from handrail.entities.forms.row_form import RowForm
from handrail.entities.forms.shared_queries import share_queries
from handrail.entities.policies import inline_access
from handrail.entities.policies.base import Formset
from handrail.entities.policies.inline_access import InlineAccess
from handrail.tools import InputError, Problem


class InlineForms:
    """An inline's formset: the stored rows, and then the added ones. It ``is_going`` if its parent row is."""

    def __init__(self, user: Any, inline: InlineAccess, drafted: Changes, prefix: str, is_going: bool = False) -> None:
        self.inline, self.name, self.prefix, self.is_going = inline, inline.name, prefix, is_going
        change = drafted.get(inline.name)
        self.change = change = change if isinstance(change, InlineChange) and inline.visible else InlineChange()
        self.formset: Formset
        self.user = user
        self.left_out: Collection[str] = ()
        """The ids of the stored rows that get no form. Set it before ``fill``."""
        stored = inline.keys
        self.added = [
            RowForm(user, inline.new_row, None, changes, (self.name, "add", position))
            for position, changes in enumerate(change.add)
        ]
        # The admin shows the least number of rows as blank forms, which must be valid even if left as they are.
        lacking = inline.formset.min_num - len(stored) - len(self.added) if inline.inline.can_add else 0
        self.blank = [RowForm(user, inline.new_row, None, {}) for _ in range(0 if is_going else lacking)]
        self.inner = [
            InlineForms(user, inner, drafted, f"{prefix}-{index}-{name}", is_going or key in change.remove)
            for index, key in enumerate((*stored, *change.added) if inline.inline.inner else ())
            for name, inner in inline.inner(key).items()
        ]

    @cached_property
    def keys(self) -> list[str]:
        return [key for key in self.inline.keys if key not in self.left_out]

    @cached_property
    def stored(self) -> list[RowForm]:
        return list(map(self._stored_row, self.keys))

    def _stored_row(self, key: str) -> RowForm:
        inline, changes = self.inline, self.change.change.get(key, {})
        return RowForm(self.user, inline.row(key), inline.rows[key], changes, (self.name, "change", key))

    def with_inner(self) -> Iterator["InlineForms"]:
        yield self
        for inner in self.inner:
            yield from inner.with_inner()

    def unwritable(self) -> Iterator[Problem]:
        inline, change = self.inline, self.change
        if change.is_empty and not self.is_going:
            return
        inline.require(add=change.add, change=change.change, remove=change.remove)
        for key in change.change.keys() - inline.rows.keys():
            yield Problem(
                (self.name, "change", key), "Someone else has removed this row. Discard this inline's changes."
            )
        if self.is_going and inline.visible and inline.rows.keys() - {*change.remove}:
            yield Problem(
                (self.name,),
                "Conflict: this has a row that it lacked when the removal of its parent row was drafted. To remove "
                'both, send the parent in "remove" again.',
            )
        # The admin keeps to this limit in the browser alone.
        kept, limit = len(inline.rows.keys() - {*change.remove}), inline.formset.max_num
        if change.add and kept + len(change.add) > limit:
            yield Problem((self.name, "add"), f"There may be at most {limit} rows, and there are {kept}.")
        changed = [key for key in inline.keys if key in change.change] if change.change else []
        for row in (*map(self._stored_row, changed), *self.added):
            yield from row.unwritable()

    def fill(self, submission: Submission) -> None:
        data, count = submission.data, len(self.stored)
        total = count + len(self.added) + len(self.blank)
        data[f"{self.prefix}-TOTAL_FORMS"], data[f"{self.prefix}-INITIAL_FORMS"] = str(total), str(count)
        for index, (key, row) in enumerate(zip(self.keys, self.stored, strict=True)):
            row.fill(submission, f"{self.prefix}-{index}")
            if key in self.change.remove or self.is_going:
                data[f"{self.prefix}-{index}-DELETE"] = "on"
        for index, row in enumerate((*self.added, *self.blank), count):
            row.fill(submission, f"{self.prefix}-{index}", prepopulated=self.inline.inline.prepopulated)
        # django-nested-admin's script numbers a new row in a hidden input, which puts it last.
        position = getattr(self.inline.formset, "sortable_field_name", None)
        if position and position not in self.inline.new_row.editable:
            for index in range(count, count + len(self.added)):
                data[f"{self.prefix}-{index}-{position}"] = str(index)

    def bind(self, parent: Any, submission: Submission, made: "Formset | None") -> Formset:
        if made is None and self.inline.outer is not None:
            raise InputError("The admin's form lacks this inline. A person must save the row there.", path=self.name)
        self.formset = self.inline.inline.formset(parent, submission) if made is None else made
        return self.formset

    def attach(self, sent: Mapping[str, Any]) -> None:
        formset = self.formset
        # Django ignores the forms past this number, which is meant to stop a forged count.
        formset.absolute_max = max(formset.absolute_max, len(self.stored) + len(self.added))
        formset.max_num = max(formset.max_num, len(self.stored))
        # The forms share their data, which is compared once, after the site's code has built them.
        intact = formset.data if formset.forms and formset.data == sent else None
        for row, form in zip((*self.stored, *self.added, *self.blank), formset.forms, strict=False):
            row.attach(form, sent, intact)
        if (
            len(self.stored) > inline_access.MANY
            and self.inline.inline.can_change
            and not self.inline.inline.in_revision
        ):
            share_queries(self.stored, self.inline.model, self.inline.alias)
        for form in formset.extra_forms[: len(self.added)]:
            # A row that has nothing but its defaults was still asked for.
            form.empty_permitted, form.has_changed = False, lambda: True
        for key, form in zip(self.keys, formset.initial_forms, strict=True):
            if key in self.change.remove:
                self.inline.require_removable(key)
                self.inline.require_removable(key, form)
            elif not self.inline.inline.can_change:
                # As in the admin, a row that the user can only view is not validated.
                form._errors, form.cleaned_data = ErrorDict(), form.initial

    def problems(self) -> Iterator[Problem]:
        formset, rows = self.formset, (*self.stored, *self.added)
        if formset.is_valid():
            for row in rows:
                row.restore()
                if row.changes:
                    yield from row.problems()
            for row in self.added:
                yield from row.taken_key(self.inline.alias)
        elif not self.inline.visible:
            yield Problem((), "Rows that are hidden from you are not valid. A person must mend them in the admin.")
        else:
            whole = formset.non_form_errors().as_data()
            # Django's message names the rows that depend on these, which may be hidden from this user.
            protected = [error for error in whole if error.code == "deleting_protected"]
            if protected or (self.change.remove and not whole and not any(formset.errors)):
                yield Problem((self.name, "remove"), "Other rows depend on these, so they cannot be removed.")
            if messages := [message for error in whole if error not in protected for message in error.messages]:
                yield Problem((self.name,), " ".join(messages))
            if any(row.form.errors for row in self.blank):
                yield Problem((self.name,), f'There must be at least {formset.min_num} rows. Send {{"add": [{{…}}]}}.')
            for row in rows:
                if row.path[-1] not in self.change.remove:
                    yield from row.problems()
