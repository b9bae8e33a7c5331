"""Putting a draft through its whole form, inlines included, without writing anything."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from django.forms.utils import ErrorDict

from handrail.entities.binding import new_submission
from handrail.entities.changes import Change
from handrail.entities.conflicts import refuse_conflicts
from handrail.entities.inlines import InlineLayout
from handrail.entities.policies import Form, Formset, Submission
from handrail.entities.rows import copy_of
from handrail.entities.sheets import Sheet
from handrail.entities.submitting import RowForm
from handrail.entities.values import decode
from handrail.tools import AccessError, InputError, Problem

_NO_CHANGE: Change = {"add": [], "change": {}, "remove": []}


@dataclass(frozen=True, slots=True)
class Validated:
    form: Form
    formsets: list[Formset]


def validate(sheet: Sheet, secrets: Mapping[str, Any] | None = None) -> Validated:
    """Check the permission, each drafted field, conflicts and the form. ``form.instance`` is then ready to save."""
    sheet.require_write()
    draft, layout, user = sheet.draft, sheet.layout, sheet.ctx.user
    own = {name: change for name, change in draft.changes.items() if name not in sheet.inlines}
    row = RowForm(user, layout, draft.stored, own)
    inlines = [InlineForms(user, inline, draft.changes.get(name)) for name, inline in sheet.all_inlines.items()]
    _refuse([*row.unwritable(), *(problem for inline in inlines for problem in inline.unwritable())])
    refuse_conflicts(sheet.ctx, draft, layout, sheet.inlines)

    defaults = {
        n: decode(layout.columns[n], v) for n, v in draft.defaults.items() if n in layout.columns and n not in own
    }
    prepopulated = sheet.access.policy.prepopulated(sheet.ctx) if draft.stored is None else None
    submission = new_submission()
    row.fill(submission, given={**defaults, **(secrets or {})}, prepopulated=prepopulated)
    for inline in inlines:
        inline.fill(submission)

    form = type(layout.form)(submission.data, submission.files, instance=draft.stored and copy_of(draft.stored))
    for name, value in defaults.items():
        setattr(form.instance, layout.columns[name].attname, value)
    row.attach(form)
    formsets = [inline.bind(form.instance, submission) for inline in inlines]
    problems = list(row.problems())
    row.restore()
    _refuse([*problems, *(problem for inline in inlines for problem in inline.problems())])
    return Validated(form, formsets)


def _refuse(problems: list[Problem]) -> None:
    if problems:
        raise InputError(problems=problems)


class InlineForms:
    """An inline's formset: every stored row, and then the added ones."""

    def __init__(self, user: Any, inline: InlineLayout, change: Change | None) -> None:
        self.inline, self.name = inline, inline.name
        self.change = change = change if change and inline.visible else _NO_CHANGE
        self.formset: Formset
        self.stored = [
            RowForm(user, inline.row(key), row, change["change"].get(key, {}), (self.name, "change", key))
            for key, row in inline.rows.items()
        ]
        self.added = [
            RowForm(user, inline.new_row, None, changes, (self.name, "add", position))
            for position, changes in enumerate(change["add"])
        ]

    def unwritable(self) -> Iterator[Problem]:
        inline, change = self.inline, self.change
        for verb, allowed in (("add", inline.can_add), ("change", inline.can_change), ("remove", inline.can_delete)):
            if change[verb] and not allowed:
                raise AccessError(f"You may not {verb} rows of {self.name}.")
        for key in change["change"].keys() - inline.rows.keys():
            yield Problem(
                (self.name, "change", key), "Someone else has removed this row. Discard this inline's changes."
            )
        # The admin keeps to this limit in the browser alone.
        kept, limit = len(inline.rows.keys() - {*change["remove"]}), inline.formset.max_num
        if change["add"] and kept + len(change["add"]) > limit:
            yield Problem((self.name, "add"), f"There may be at most {limit} rows, and there are {kept}.")
        for row in (*self.stored, *self.added):
            yield from row.unwritable()

    def fill(self, submission: Submission) -> None:
        data, count = submission.data, len(self.stored)
        # The admin shows the least number of rows as blank forms, which must then be filled in.
        total = max(count + len(self.added), self.inline.formset.min_num if self.inline.can_add else 0)
        data[f"{self.name}-TOTAL_FORMS"], data[f"{self.name}-INITIAL_FORMS"] = str(total), str(count)
        for index, (key, row) in enumerate(zip(self.inline.rows, self.stored, strict=True)):
            row.fill(submission, f"{self.name}-{index}")
            if key in self.change["remove"]:
                data[f"{self.name}-{index}-DELETE"] = "on"
        for index, row in enumerate(self.added, count):
            row.fill(submission, f"{self.name}-{index}", prepopulated=self.inline.inline.prepopulated)

    def bind(self, parent: Any, submission: Submission) -> Formset:
        self.formset = formset = self.inline.inline.formset(parent, submission)
        # Django ignores the forms past this number, which is meant to stop a forged count.
        formset.absolute_max = max(formset.absolute_max, len(self.stored) + len(self.added))
        formset.max_num = max(formset.max_num, len(self.stored))
        for row, form in zip((*self.stored, *self.added), formset.forms, strict=False):
            row.attach(form)
        for form in formset.extra_forms[: len(self.added)]:
            form.empty_permitted, form.changed_data = False, [*form.changed_data] or [*form.fields][:1]
        for key, form in zip(self.inline.rows, formset.initial_forms, strict=True):
            if not self.inline.inline.can_change and key not in self.change["remove"]:
                # As in the admin, a row that the user can only view is not validated.
                form._errors, form.cleaned_data = ErrorDict(), form.initial
        return formset

    def problems(self) -> Iterator[Problem]:
        formset, rows = self.formset, (*self.stored, *self.added)
        if formset.is_valid():
            for row in rows:
                row.restore()
        elif not self.inline.visible:
            yield Problem((), "Rows that are hidden from you are not valid. A person must mend them in the admin.")
        else:
            if whole := formset.non_form_errors():
                yield Problem((self.name,), " ".join(map(str, whole)))
            if len(formset.forms) > len(rows):
                yield Problem((self.name,), f'There must be at least {formset.min_num} rows. Send {{"add": [{{…}}]}}.')
            for row in rows:
                if row.path[-1] not in self.change["remove"]:
                    yield from row.problems()
            if self.change["remove"] and not whole and not any(formset.errors):
                yield Problem((self.name, "remove"), "Other rows depend on these, so they cannot be removed.")
