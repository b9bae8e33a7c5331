"""Saving a row by posting its form to the admin's add or change view."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

from django.db.models import Model
from django.http import HttpResponse, HttpResponseBase

from handrail.db.statements import counting_writes
from handrail.entities.fields.form_data import Submission
from handrail.entities.fields.registry import adapter_of
from handrail.entities.policies.admin_answers import has_written
from handrail.entities.policies.admin_requests import Messages, tell
from handrail.entities.policies.admin_views import Visit
from handrail.entities.policies.base import Form, Formset
from handrail.entities.policies.overrides import overrides
from handrail.entities.policies.pages import FilledForms
from handrail.tools import InputError

Method = Callable[..., Any]


class FormPost:
    """One POST of ``forms`` to the view. The view calls the methods of ``forms`` on its way to the admin's hooks.

    With ``saves`` false, the view is left once the forms are admitted.
    """

    def __init__(self, visit: Visit, forms: FilledForms, *, adding: bool, saves: bool = True) -> None:
        self.visit, self.forms, self.saves = visit, forms, saves
        self.is_admitted = False
        self._row: Model | None = None
        """What ``save_model`` has been given."""
        self._is_complete = False
        self._verb = verb = "add" if adding else "change"
        self._has_own_response = overrides(visit.admin, f"response_{verb}", f"response_post_save_{verb}")
        self._has_own_save_form = overrides(visit.admin, "save_form")
        visit.wrap("get_form", self._get_form)
        visit.wrap("_create_formsets", self._create_formsets)
        visit.wrap("save_form", self._save_form)
        visit.wrap("save_model", self._save_model)
        visit.wrap(f"response_{verb}", self._respond)
        visit.wrap("_changeform_view", self._view)

    def send(self) -> Model | None:
        """Return the saved row, or ``None`` if the view was left before its hooks."""
        visit, messages = self.visit, self.visit.request.messages
        if (response := visit.run(inner=not visit.runs_site_code)) is None:
            return None
        # A refusal and a success may both be a redirect, so what tells is whether the hooks ran to their end.
        if self._row is None or not self._is_complete or response.status_code >= HTTPStatus.BAD_REQUEST:
            if self.is_admitted and response.status_code < HTTPStatus.BAD_REQUEST and (errors := self._late_errors()):
                raise InputError(f"{' '.join(errors)} Nothing was saved.")
            raise visit.failure(response, f"{self._verb} this row")
        require_saved(messages, self._row, self.forms.form)
        tell(visit.ctx, messages)
        return self._row

    def _late_errors(self) -> list[str]:
        """Return what the site's hooks have said against values that the form took."""
        messages = self.visit.request.messages
        said = list(messages) if messages.has_error else []
        return said or [str(message) for errors in self.forms.form.errors.values() for message in errors]

    def _view(self, view: Method, *args: Any, **kwargs: Any) -> Any:
        response = view(*args, **kwargs)
        self._is_complete = True
        return response

    def _get_form(self, get_form: Method, *args: Any, **kwargs: Any) -> Any:
        maker = get_form(*args, **kwargs)
        # The admin also builds a form just to list its fields.
        return maker if kwargs.get("fields") is None or "change" not in kwargs else partial(self._bind, maker)

    def _bind(self, maker: Method, *args: Any, **kwargs: Any) -> Form:
        with self.visit.apart():
            return self.forms.bind_form(partial(maker, *args, **kwargs))

    def _create_formsets(self, create: Method, *args: Any, **kwargs: Any) -> tuple[list[Formset], list[Any]]:
        with self.visit.apart():
            self.forms.bind_formsets(lambda: create(*args, **kwargs)[0])
            # The admin validates the inlines after save_form, which may set something that they need.
            if not (self._has_own_save_form and self.forms.has_inline_changes and self.forms.form.is_valid()):
                self._admit()
        return self.forms.formsets, []

    def _save_form(self, save_form: Method, *args: Any, **kwargs: Any) -> Any:
        row = save_form(*args, **kwargs)
        if not self.is_admitted and hasattr(self.forms, "formsets"):
            with self.visit.apart():
                self._admit()
        return row

    def _admit(self) -> None:
        self.is_admitted = self.forms.admit()
        if not (self.is_admitted and self.saves):
            self.visit.stop()

    def _save_model(self, save_model: Method, request: Any, obj: Model, *args: Any, **kwargs: Any) -> Any:
        with self.visit.apart():
            if not self.is_admitted:
                raise self.visit.unreadable()
        with counting_writes() as written:
            result = save_model(request, obj, *args, **kwargs)
        with self.visit.apart():
            require_saved(self.visit.request.messages, obj, self.forms.form, wrote=has_written(written))
        self._row = obj
        return result

    def _respond(self, respond: Method, request: Any, obj: Model, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not (self._has_own_response or self.visit.runs_site_code):
            return HttpResponse(status=HTTPStatus.FOUND)
        return respond(request, obj, *args, **kwargs)  # type: ignore[no-any-return]


@dataclass
class ValidForms:
    """The ``FilledForms`` of a caller that has validated them already."""

    form: Form
    formsets: list[Formset]
    drafted: Collection[str] = ()
    has_inline_changes = False

    def __post_init__(self) -> None:
        self.submission = Submission(self.form.data, self.form.files)  # type: ignore[arg-type]

    def bind_form(self, make: Callable[[], Form]) -> Form:
        return self.form

    def bind_formsets(self, make: Callable[[], Sequence[Formset]]) -> None:
        pass

    def admit(self) -> bool:
        return True


def require_saved(messages: Messages, row: Model, form: Form, *, wrote: bool = True) -> None:
    """Fail if ``save_model`` has refused the form with a message."""
    # After a write, a warning may say that the change is kept elsewhere, to be moderated.
    is_refusal = messages.has_error or (messages and not messages.has_success and not wrote)
    if is_refusal and _is_unsaved(row, form):
        raise InputError(f"{' '.join(messages)} Nothing was saved.")


def _is_unsaved(row: Model, form: Form) -> bool:
    """Return whether none of the form's changes is stored. ``save_model`` has no other way to refuse them."""
    if row._state.adding or (stored := type(row)._base_manager.using(row._state.db).filter(pk=row.pk).first()) is None:
        return True
    adapters = {field.name: adapter_of(field) for field in row._meta.concrete_fields if field.name in form.changed_data}
    return bool(adapters) and all(
        adapter.same(adapter.read(stored), adapter.encode(form.initial.get(name))) for name, adapter in adapters.items()
    )
