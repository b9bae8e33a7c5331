"""Putting a draft through its whole form, inlines included. This is where a save is validated."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model
from django.utils.datastructures import MultiValueDict

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes, InlineChange, ValueChange
from handrail.entities.fields.code_owners import is_djangos
from handrail.entities.fields.form_data import (
    clean_alone,
    new_submission,
)
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.forms.idle_inlines import is_idle, post_as_stored
from handrail.entities.forms.inline_forms import InlineForms
from handrail.entities.forms.row_form import RowForm
from handrail.entities.forms.short_forms import NeedsWholeForm, ShortForm
from handrail.entities.policies.base import Form, Formset
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.site_code import save_runs_site_code
from handrail.exceptions import Path
from handrail.tools import InputError, Problem
from handrail.tools.wording import listed


@dataclass(frozen=True, slots=True)
class Validated:
    """The valid forms of a save. Their instances are ready to be written."""

    form: Form
    inlines: Mapping[str, Formset]
    """The formsets by their inline's name, each outer one before those inside it."""
    keys: Mapping[str, Sequence[str]]
    """The ids of the stored rows that each formset has a form for, in its order."""
    short: ShortForm
    """What the forms were posted without."""

    @property
    def formsets(self) -> list[Formset]:
        return list(self.inlines.values())


class DraftForms:
    """The form of a draft's own row, and the formsets of its inlines. It implements ``FilledForms``."""

    def __init__(self, bound: BoundDraft) -> None:
        self.bound, self.fields = bound, _fields_to_post(bound)
        self._start()

    def _start(self) -> None:
        bound, draft, user = self.bound, self.bound.draft, self.bound.ctx.user
        self.short = ShortForm(bound, is_wanted=False)
        own = {name: change for name, change in draft.changes.items() if name not in bound.inlines}
        self.row = RowForm(user, self.fields, draft.stored, own)
        inlines = {} if self.fields.page.is_in_list else bound.all_inlines
        outer = [InlineForms(user, inline, draft.changes, name) for name, inline in inlines.items()]
        self.inlines = [each for inline in outer for each in inline.with_inner()]
        self.idle: list[InlineForms] = []
        """The inlines that get no formset, and are not among ``inlines``."""
        self.drafted: Collection[str] = own.keys()
        self.has_inline_changes = len(own) < len(draft.changes)
        self.submission = new_submission()

    def require_writable(self) -> None:
        """Fail unless the user may still write each drafted field and row."""
        posted = {inline.name for inline in self.inlines}
        for name in sorted(self.bound.draft.changes.keys() - self.row.changes.keys() - posted):
            raise InputError("The row that holds this inline is gone. Discard this inline's changes.", path=name)
        _refuse([*self.row.unwritable(), *(problem for inline in self.inlines for problem in inline.unwritable())])

    def submit(
        self,
        secrets: Mapping[str, Any],
        before_hooks: Callable[[Validated], bool],
    ) -> Model | None:
        """Fill in the forms and send them to the policy. Return the saved row.

        ``before_hooks`` is called once all is valid. If it returns false, nothing is saved and this returns ``None``.
        """
        pages, page, stored = self.bound.access.pages, self.fields.page, self.bound.draft.stored
        self.idle = [inline for inline in self.inlines if is_idle(self.bound, inline.inline)]
        self.inlines = [inline for inline in self.inlines if inline not in self.idle]
        self.short = ShortForm(self.bound, is_wanted=not page.is_in_list, idle=[each.name for each in self.idle])
        self.row.members = self.short.members
        for inline in self.inlines:
            inline.left_out = self.short.rows.get(inline.name, ())
        self.fill(secrets, before_hooks, None)
        self.short.watch(self.submission.data)
        with suppress(NeedsWholeForm):
            return pages.submit(page, stored, self)
        self._start()
        self.fill(secrets, before_hooks, None)
        return pages.submit(page, stored, self)

    def fill(
        self, secrets: Mapping[str, Any], before_hooks: Callable[[Validated], bool], button: Mapping[str, str] | None
    ) -> None:
        """Make the data that a browser would post. ``button`` is the name and value of another button than Save."""
        bound, fields = self.bound, self.fields
        if fields.page.is_in_list and (secrets or button):
            raise _saved_apart(bound)
        self._before_hooks = before_hooks
        self._defaults = {
            name: adapter_of(fields.columns[name]).decode(value)
            for name, value in bound.draft.defaults.items()
            if name in fields.columns and name not in self.row.changes and not fields.is_preset(name)
        }
        self.submission.data.update(button or {"_save": "Save"})
        prefix = fields.form.prefix if fields.page.is_in_list else None
        self.row.fill(
            self.submission, prefix, defaults=self._defaults, secrets=secrets, prepopulated=fields.page.prepopulated
        )
        for inline in self.inlines:
            inline.fill(self.submission)
        if self.idle and save_runs_site_code(bound.access, bound.draft.stored):
            for inline in self.idle:
                post_as_stored(bound.ctx.user, inline.inline, self.submission)
        self._sent_files = {*self.submission.files}
        self._sent = MultiValueDict({name: list(values) for name, values in self.submission.data.lists()})

    def bind_form(self, make: Callable[[], Form]) -> Form:
        self.form = form = self.short.make_form(make)
        for name, value in self._defaults.items():
            setattr(form.instance, self.bound.fields.columns[name].attname, value)
        self.row.attach(form, self._sent)
        if form.instance._state.db is None and any(inline.added for inline in self.inlines):
            # Added rows take their database from their parent, before that is saved.
            form.instance._state.db = self.bound.access.rows().db
        return form

    def bind_formsets(self, make: Callable[[], Sequence[Formset]]) -> None:
        if self.idle and (self.form.data != self._sent or {*self.form.files} != self._sent_files):
            self._wake_inlines()
        # As in the admin, a formset is made before the parent has its new values, and its forms afterwards.
        with _key_kept(parent := self.form.instance):
            made = {formset.prefix: formset for formset in make()} if self.inlines else {}
            formsets = [inline.bind(parent, self.submission, made.get(inline.prefix)) for inline in self.inlines]
        self.short.stop_watching()
        for inline in self.inlines:
            self.short.narrow(inline.inline, inline.formset)
        # The admin saves and logs them in its own order.
        order = {prefix: position for position, prefix in enumerate(made)}
        self.formsets = sorted(formsets, key=lambda formset: order.get(formset.prefix, len(order)))
        self._problems = list(self.row.problems())
        self.row.restore()

    def _wake_inlines(self) -> None:
        """Give the idle inlines their formsets after all. The site's code has altered the data, and perhaps theirs."""
        for inline in self.idle:
            inline.fill(new_submission())
        self.inlines, self.idle = [*self.inlines, *self.idle], []

    def admit(self) -> bool:
        with _key_kept(self.form.instance):
            for inline in self.inlines:
                inline.attach(self._sent)
        for inline in self.inlines:
            self.short.require_no_duplicates(inline.inline, inline.formset)
        problems = [*self._problems, *(problem for inline in self.inlines for problem in inline.problems())]
        if self.bound.draft.stored is None and not problems:
            problems += self.row.taken_key(self.bound.access.rows().db)
        _refuse(problems)
        self.short.complete(self.form)
        formsets = {inline.name: inline.formset for inline in self.inlines}
        validated = Validated(self.form, formsets, {inline.name: inline.keys for inline in self.inlines}, self.short)
        for _, form, changes, path in drafted_forms(self.bound, validated):
            _restore_exactly(form, changes, path)
        return self._before_hooks(validated)


def _fields_to_post(bound: BoundDraft) -> FieldAccess:
    """Return the fields of the form that takes a draft: that of the row's page, or of its line in the change list."""
    fields, changed = bound.fields, bound.draft.changes.keys()
    if fields.page.in_list is None or changed.isdisjoint(fields.page.only_in_list & fields.editable.keys()):
        return fields
    if not changed <= {*fields.page.in_list.fields} & fields.editable.keys():
        raise _saved_apart(bound)
    only = bound.access.exposure.fields
    return FieldAccess(fields.page.in_list, fields.model, only=only, writable=True, reveal=fields.reveal)


def _saved_apart(bound: BoundDraft) -> InputError:
    names = listed(sorted(bound.draft.changes.keys() & bound.fields.page.only_in_list))
    return InputError(
        f"The admin edits {names} in its list, and the other fields on the row's page. Save them in separate calls."
    )


@contextmanager
def _key_kept(parent: Model) -> Iterator[None]:
    """Put the parent's key back after the block. Django clears a new row's key as it builds the inline forms."""
    key = parent.pk
    yield
    parent.pk = key


def _refuse(problems: list[Problem]) -> None:
    if problems:
        raise InputError(problems=problems)


def drafted_forms(bound: BoundDraft, validated: Validated) -> Iterator[tuple[Model | None, Form, Changes, Path]]:
    """The draft's own row, then each inline row that it changes or adds: as stored, its form, and its changes."""
    yield bound.draft.stored, validated.form, bound.draft.changes, ()
    for name, formset in validated.inlines.items():
        if not isinstance(change := bound.draft.changes.get(name), InlineChange):
            continue
        inline = bound.inlines[name]
        for key, form in zip(validated.keys[name], formset.initial_forms, strict=True):
            if key in change.change:
                yield inline.rows[key], form, change.change[key], (name, "change", key)
        for position, (form, changes) in enumerate(zip(formset.extra_forms, change.add, strict=False)):
            yield None, form, changes, (name, "add", position)


def _restore_exactly(form: Form, changes: Changes, path: Path) -> None:
    """Give the form's instance the very values that an undo restores, where Django's own field has only tidied them.

    Such a field turns "" into null, or completes an address. If the site's code alters the value, the undo fails.
    """
    for name, change in ValueChange.among(changes).items():
        if not change.restores:
            continue
        column, wanted = model_fields(form.instance._meta.model)[name], change.new
        if not column.concrete:
            continue  # The form saves it after the row.
        if adapter_of(column).is_file or adapter_of(column).same(
            cleaned := adapter_of(column).read(form.instance), wanted
        ):
            continue
        field, value = form.fields[name], adapter_of(column).decode(wanted)
        is_tidying = is_djangos(type(field)) or value in field.empty_values
        try:
            is_tidying = is_tidying and adapter_of(column).same(
                cleaned, adapter_of(column).encode(clean_alone(field, value, adapter_of(column).post))
            )
        except ValidationError:
            is_tidying = False
        if is_tidying and not column.is_relation:
            setattr(form.instance, name, value)
            form.cleaned_data[name] = value
        elif not change.derived:
            raise InputError(
                "The site's form would alter the earlier value, so it cannot be put back. Set the field yourself.",
                path=(*path, name),
            )
