"""Saving a draft's ``translations``: each language that has changed is posted to its own tab of the admin."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from django.db.models import Model

from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes, InlineChange, ValueChange
from handrail.entities.fields.translations import TRANSLATIONS, TranslationsAdapter
from handrail.entities.forms.validation import DraftForms, Validated
from handrail.entities.policies.admin_tabs import TranslationRemoval, language_of, translations_of
from handrail.entities.policies.field_access import FieldAccess
from handrail.tools import AccessError, InputError


def forms_of(bound: BoundDraft) -> "DraftForms | TabForms":
    """Return the forms that save a draft."""
    adapter = translations_of(bound.access.model)
    if adapter is None or not isinstance(change := bound.draft.changes.get(TRANSLATIONS), ValueChange):
        return DraftForms(bound)
    return TabForms(bound, adapter, change.new)


class TabForms:
    """Stands in for ``DraftForms``. One tab takes the draft's other changes too, and is the first to be saved."""

    def __init__(self, bound: BoundDraft, adapter: TranslationsAdapter, wanted: Mapping[str, Any]) -> None:
        self.bound, self.adapter, self.wanted = bound, adapter, wanted
        stored = {} if bound.draft.stored is None else adapter.read(bound.draft.stored)
        self.shared = {name: change for name, change in bound.draft.changes.items() if name != TRANSLATIONS}
        self.removed = sorted(stored.keys() - wanted.keys())
        self.edited: dict[str, Changes] = {
            code: {n: ValueChange(new) for n, new in values.items() if new != stored.get(code, adapter.blank).get(n)}
            for code, values in wanted.items()
            if values != stored.get(code)
        }

    def require_writable(self) -> None:
        DraftForms(self.bound).require_writable()

    def submit(
        self,
        secrets: Mapping[str, Any],
        before_hooks: Callable[[Validated], bool],
    ) -> Model | None:
        """Do what ``DraftForms.submit`` does. Every tab is validated before any is saved."""
        ctx, stored, first = self.bound.ctx, self.bound.draft.stored, self._first_language()
        later = [code for code in self.edited if code != first]
        # The later tabs will find the row with its other changes saved.
        given = {n: c for n, c in self.shared.items() if n not in self.adapter.form_fields}
        given = {n: c for n, c in given.items() if stored is None or not isinstance(c, InlineChange)}
        for code in later:
            with self._tab(code, stored, given) as forms:
                forms.submit(secrets, lambda validated: False)
        admin = self.bound.fields.page.admin
        removals = [
            TranslationRemoval(ctx, admin, self.adapter, stored, code) for code in self.removed if stored is not None
        ]
        with self._tab(first, stored, self.shared) as forms:
            row = forms.submit(secrets, before_hooks)
        if row is None:
            return None
        for code in later:
            if (saved := self.bound.access.fetch([row.pk]).get(row.pk)) is None:
                raise AccessError("Once it is saved you may not see this row, so it can take only one language.")
            with self._tab(code, saved, {}) as forms:
                forms.submit({}, lambda validated: True)
        for removal in removals:
            removal.run()
        return row

    def _first_language(self) -> str:
        """Return the language of the row's usual page, unless the draft has nothing that needs that page."""
        usual = str(language_of(self.bound.fields.page))
        columns = self.bound.fields.columns
        if usual in self.edited or any(name not in columns for name in self.shared):
            return usual
        return next(iter(self.edited or ([usual] if usual in self.wanted else self.wanted)), usual)

    @contextmanager
    def _tab(self, code: str, stored: Model | None, shared: Changes) -> Iterator[DraftForms]:
        """Give the forms of one tab. A problem with a translated field is reported under its language."""
        access, names = self.bound.access, self.adapter.form_fields
        page = access.pages.open_tab(self.bound.fields.page, stored, code)
        tab = BoundDraft.apart(access, stored, shared | self.edited.get(code, {}))
        tab.draft.defaults = self.bound.draft.defaults if stored is None else {}
        tab.fields = FieldAccess(
            page,
            access.model,
            only=None if access.exposure.fields is None else [*access.exposure.fields, *names],
            writable=page.can_save and access.can_write(stored),
            reveal=access.exposure.reveal,
        )
        forms = DraftForms(tab)
        try:
            forms.require_writable()
            yield forms
        except InputError as error:
            problems = [
                replace(each, path=(TRANSLATIONS, code, *each.path)) if each.path and each.path[0] in names else each
                for each in error.problems
            ]
            raise (InputError(problems=problems) if problems != list(error.problems) else error) from None
        finally:
            if (form := getattr(forms, "form", None)) is not None:
                forget = partial(self.adapter.forget, form.instance, [code, *self.removed])
                self.bound.ctx.work.on_rollback(forget)
