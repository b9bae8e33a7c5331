"""An editor is the page of Wagtail's admin on which a user adds or changes one row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

from django.contrib.messages import WARNING
from django.db.models import Model

from handrail import InputError, entities
from handrail.contrib.wagtail import children
from handrail.contrib.wagtail.panels import NOT_CONTENT, Layout
from handrail.contrib.wagtail.visits import WagtailRequest, with_mixin

Bind = Callable[[Any, Callable[[], Any]], Any]
"""Takes a view's row and a function that makes its form, and returns that form once it is valid."""


class _Declined(Exception):
    """Leaves the view before it saves, for a dry run or a proposal."""


class Editor(entities.Pages, ABC):
    """Opens a row's form, and saves it by posting to Wagtail's own view, which runs the site's hooks."""

    policy: Any

    @abstractmethod
    def post(self, row: Model | None, forms: entities.FilledForms) -> tuple[WagtailRequest, Any]:
        """Return the request that sends these forms, and the view that takes it."""

    @abstractmethod
    def binding(self, bind: Bind) -> type:
        """Return a mixin for that view, which makes it get its form through ``bind``."""

    @cached_property
    def is_uniform(self) -> bool:
        return bool(self.policy.is_uniform(self.ctx))

    def may_refuse(self, row: Model | None) -> bool:
        return row is not None and not self.is_uniform

    def differs_by_row(self, row: Model) -> bool:
        return not self.is_uniform

    def page_of(self, form: Any, maker: Any, layout: Layout, row: Model | None, **more: Any) -> entities.Page:
        """Return the page for an unbound form. A stored row also shows its status."""
        status = [] if row is None else [n for n in self.policy.fields(self.ctx, row) if n not in layout.fields]
        for field in form.fields.values():
            # As in the editor, a draft may have unfinished blocks.
            field.is_deferred_validation = self.policy.has_drafts
        return entities.Page(
            form=form,
            maker=maker,
            fields=[*dict.fromkeys(layout.fields), *status],
            readonly=[*layout.readonly, *status],
            inlines=children.inlines_of(form, layout),
            **more,
        )

    def submit(self, page: entities.Page, row: Model | None, forms: entities.FilledForms) -> Model | None:
        visit, view = self.post(row, forms)
        is_draft = self.policy.has_drafts and not any(name.startswith("action-") for name in visit.POST)
        saved: list[Model] = []

        def bind(instance: Any, make: Callable[[], Any]) -> Any:
            if row is not None:
                children.give_keys(instance, page.inlines or ())
            form: Any = forms.bind_form(make)
            if NOT_CONTENT in form.fields:
                form.fields[NOT_CONTENT].disabled = True
            formsets = list(children.bound_formsets(form, page.inlines or ()))
            if is_draft and hasattr(form, "defer_required_fields"):
                form.defer_required_fields()
            forms.bind_formsets(lambda: formsets)
            # A revision's copies of these times are old or rounded, which a proposal would show as a change.
            times = {"first_published_at", "last_published_at"} - form.fields.keys()
            copies = {name: vars(form.instance)[name] for name in times if row is not None and self.policy.has_drafts}
            vars(form.instance).update({name: getattr(row, name) for name in copies})
            if not forms.admit():
                raise _Declined
            vars(form.instance).update(copies)
            for formset in formsets:
                children.ready_to_save(formset)
            return form

        class Watching(self.binding(bind)):  # type: ignore[misc]
            def form_valid(self, form: Any) -> Any:
                saved.append(form.instance)
                return super().form_valid(form)

            def form_invalid(self, form: Any) -> Any:
                raise InputError("Wagtail's editor did not accept this, so nothing was saved. Load the row again.")

        try:
            response = visit.run(with_mixin(view, Watching))
        except _Declined:
            return None
        if not saved or saved[0].pk is None or not self.policy.has_worked(visit, saved[0]):
            raise visit.refusal(response)
        self.tell(visit.messages.at_least(WARNING))
        return saved[0]
