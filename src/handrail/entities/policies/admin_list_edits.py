"""``list_editable``: the fields that only the change list has inputs for, and saving them with that list's POST."""

from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from django.db.models import Model
from django.http import QueryDict
from django.utils.http import urlencode

from handrail.db.querysets import on_primary
from handrail.db.statements import counting_writes
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.admin_answers import has_written
from handrail.entities.policies.admin_lists import ListPage
from handrail.entities.policies.admin_requests import tell
from handrail.entities.policies.admin_results import spare_queries
from handrail.entities.policies.admin_saves import require_saved
from handrail.entities.policies.admin_views import Visit
from handrail.entities.policies.pages import FilledForms, Page
from handrail.tools import AccessError, Context, InputError, ToolError


class ListEdits:
    """The inputs that one user has in a model's change list."""

    def __init__(self, ctx: Context, policy: AdminPolicy) -> None:
        self.ctx, self.policy = ctx, policy
        self._formset: Any = None
        try:
            self._list = page = ListPage(ctx, policy.admin, on_primary(policy.rows(ctx)))
        except (AccessError, ToolError):
            return
        if page.is_table and page.admin.list_editable and page.admin.has_change_permission(page.request):
            self._formset = page.admin.get_changelist_formset(page.request)

    def added_to(self, page: Page, row: Model) -> Page:
        """Return a row's page with the inputs that the list has and the page lacks."""
        if self._formset is None or not (
            forms := self._formset(queryset=self._list.rows.filter(pk=row.pk)).initial_forms
        ):
            return page
        # The list draws an input only in a column that it shows this user.
        columns = self._list.admin.get_list_display(self._list.request)
        names = [name for name in self._list.admin.list_editable if name in forms[0].fields and name in columns]
        if not (added := [name for name in names if name not in page.form.fields]):
            return page
        page.form.fields |= {name: forms[0].fields[name] for name in added}
        page.form.initial = {**page.form.initial, **{name: forms[0].initial.get(name) for name in added}}
        return replace(
            page,
            fields=[*page.fields, *(name for name in added if name not in page.fields)],
            readonly=[name for name in page.readonly if name not in added],
            only_in_list=frozenset(added),
            in_list=Page(form=forms[0], maker=type(forms[0]), fields=names, readonly=(), is_in_list=True),
        )

    def submit(self, page: Page, forms: FilledForms) -> Model | None:
        """Post the list with one row's form. Return the saved row, or ``None`` if ``forms.admit`` declined."""
        prefix, saved = self._formset.get_default_prefix(), list[Model]()
        forms.submission.data.update({f"{prefix}-TOTAL_FORMS": "1", f"{prefix}-INITIAL_FORMS": "1"})
        visit = Visit(self.ctx, self.policy.admin, "changelist", submission=forms.submission)
        visit.request.GET = QueryDict(urlencode(self._list.parameters))
        messages = visit.request.messages

        def bind(make: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            formset = make(*args, **kwargs)
            with visit.apart():
                if page.form.instance not in formset.get_queryset():
                    raise visit.failure(None, "change this row in its list")
                forms.bind_form(lambda: formset.forms[0])
                forms.bind_formsets(list)
                if forms.form.is_valid() and (errors := formset.non_form_errors()):
                    raise InputError(" ".join(map(str, errors)))
                if not forms.admit():
                    visit.stop()
            return formset

        def get_formset(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            made = method(*args, **kwargs)
            return type(made.__name__, (made,), {"__new__": lambda cls, *args, **kwargs: bind(made, *args, **kwargs)})

        def save_model(method: Callable[..., Any], request: Any, obj: Model, *args: Any, **kwargs: Any) -> None:
            with counting_writes() as written:
                method(request, obj, *args, **kwargs)
            with visit.apart():
                require_saved(messages, obj, forms.form, wrote=has_written(written))
            saved.append(obj)

        spare_queries(visit)
        visit.wrap("get_changelist_formset", get_formset)
        visit.wrap("save_model", save_model)
        if (response := visit.run()) is None:
            return None
        if not saved or response.status_code >= HTTPStatus.BAD_REQUEST:
            raise visit.failure(response, "change this row in its list")
        require_saved(messages, saved[0], forms.form)
        tell(self.ctx, messages)
        return saved[0]
