"""The default policy: the model's ``ModelAdmin``, asked as the calling user."""

import copy
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from django.contrib import admin
from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.options import InlineModelAdmin
from django.contrib.admin.utils import flatten_fieldsets, model_format_dict
from django.contrib.admin.widgets import AutocompleteMixin, ForeignKeyRawIdWidget
from django.db.models import Model, QuerySet
from django.forms import ModelForm
from django.http import HttpResponseBase, QueryDict

from handrail.entities.admin_forms import form_options, overrides
from handrail.entities.admin_requests import AdminRequest
from handrail.entities.layouts import lock_fields
from handrail.entities.links import absolute
from handrail.entities.policies import Action, Form, Formset, Inline, Policy, Submission, Verb
from handrail.entities.references import id_of
from handrail.tools import Context, ToolError

KEPT_FORMS = 500
_forms: "dict[Hashable, tuple[tuple[str, ...], type[ModelForm[Any]]]]" = {}


class AdminPolicy(Policy):
    """A user can see and do nothing here that they could not in the admin."""

    def __init__(self, site: AdminSite | None = None) -> None:
        self.site = admin.site if site is None else site

    @property
    def admin(self) -> "ModelAdmin[Any]":
        # Looked up late, since an app's agent_tools may be imported before another app's admin.
        return self.site.get_model_admin(self.model)

    def check(self) -> str | None:
        if self.site.is_registered(self.model):
            return None
        return f"It has no ModelAdmin on the site {self.site.name!r}. Register one, or pass site= or policy=."

    def request(self, ctx: Context, page: str, row: Model | None = None) -> AdminRequest:
        key = (self, page, None if row is None else row.pk)
        return ctx.work.once(key, lambda: AdminRequest(ctx, self.admin, page, row))

    def _form_request(self, ctx: Context, row: Model | None) -> AdminRequest:
        return self.request(ctx, "add" if row is None else "change", row)

    def _declares_fields(self) -> bool:
        return bool(self.admin.fields or self.admin.fieldsets) and not overrides(
            self.admin, "get_fieldsets", "get_fields"
        )

    def rows(self, ctx: Context) -> QuerySet[Any]:
        return self.admin.get_queryset(self.request(ctx, "changelist"))

    def allows(self, ctx: Context, verb: Verb, row: Any) -> bool:
        model_admin = self.admin
        request = self.request(ctx, "add" if verb == "add" else "changelist" if row is None else "change", row)
        if not self.site.has_permission(request):
            return False
        if verb == "add":
            return model_admin.has_add_permission(request) and (
                not _is_user_admin(model_admin) or model_admin.has_change_permission(request)
            )
        if verb != "view":
            return bool(getattr(model_admin, f"has_{verb}_permission")(request, row))
        if (
            row is not None
            and overrides(self.admin, "get_object")
            and model_admin.get_object(request, str(row.pk)) is None
        ):
            return False
        return model_admin.has_view_or_change_permission(request, row)

    def fields(self, ctx: Context, row: Any) -> Sequence[str]:
        if (kept := self._kept_form(ctx, row)) is not None:
            return kept[0]
        if overrides(self.admin, "get_fieldsets", "get_fields", "get_form"):
            return self._fields(ctx, row)
        # The admin builds a whole form to list them, which a bulk edit need not repeat for each row.
        key = (self, "fields", row is None, AdminPolicy.likeness(self, ctx, row))
        return ctx.work.once(key, lambda: self._fields(ctx, row))

    def form(self, ctx: Context, row: Any, fields: Sequence[str]) -> "type[ModelForm[Any]]":
        kept = self._kept_form(ctx, row)
        return kept[1] if kept is not None and kept[0] == tuple(fields) else self._form(ctx, row, fields)

    def _fields(self, ctx: Context, row: Any) -> tuple[str, ...]:
        return tuple(flatten_fieldsets(self.admin.get_fieldsets(self._form_request(ctx, row), row)))

    def _form(self, ctx: Context, row: Any, fields: Sequence[str]) -> "type[ModelForm[Any]]":
        request = self._form_request(ctx, row)
        form_class = self.admin.get_form(request, row, change=row is not None, fields=list(fields))
        return lock_fields(form_class, self.admin.get_readonly_fields(request, row))  # type: ignore[no-any-return]

    def _kept_form(self, ctx: Context, row: Any) -> "tuple[tuple[str, ...], type[ModelForm[Any]]] | None":
        """The class is kept under this user's present rights, which are asked anew each time."""
        options = ctx.work.once((self, form_options), lambda: form_options(self.admin))
        if options is None:
            return None
        key = (options, row is None, AdminPolicy.likeness(self, ctx, row))
        if (kept := _forms.get(key)) is None:
            if len(_forms) >= KEPT_FORMS:
                _forms.clear()
            fields = self._fields(ctx, row)
            kept = _forms[key] = fields, self._form(ctx, row, fields)
        return kept

    def is_uniform(self, ctx: Context) -> bool:
        return (
            not overrides(self.admin, "has_view_permission", "has_view_or_change_permission", "get_object")
            and not overrides(self.admin, "get_fieldsets", "get_fields", "get_form")
            and (self._declares_fields() or not overrides(self.admin, "get_exclude", "get_readonly_fields"))
            and self.admin.has_view_permission(self.request(ctx, "changelist"))
        )

    def likeness(self, ctx: Context, row: Any) -> Hashable:
        request, model_admin = self._form_request(ctx, row), self.admin
        # Where the admin derives its fields from a form, they follow from the rest of this key, at far less cost.
        derived = not overrides(self.admin, "get_fieldsets", "get_fields", "get_form")
        return (
            None if derived else tuple(self.fields(ctx, row)),
            tuple(model_admin.get_readonly_fields(request, row)),
            tuple(model_admin.get_exclude(request, row) or ()),
            model_admin.has_change_permission(request, row),
        )

    def inlines(self, ctx: Context, row: Any) -> Sequence[Inline]:
        return list(self._inlines(self._form_request(ctx, row), row))

    def _inlines(self, request: AdminRequest, row: Model | None) -> Iterator[Inline]:
        seen: Counter[str] = Counter()
        for formset_class, inline in self.admin.get_formsets_with_inlines(request, row):
            prefix = formset_class.get_default_prefix()
            seen[prefix] += 1
            name = prefix if prefix and seen[prefix] == 1 else f"{prefix}-{seen[prefix]}"
            form_class = lock_fields(formset_class.form, inline.get_readonly_fields(request, row))
            yield Inline(
                name=name,
                fields=flatten_fieldsets(inline.get_fieldsets(request, row)),
                formset=partial(self._formset, request, inline, formset_class, form_class, name),
                can_add=inline.has_add_permission(request, row),
                can_change=inline.has_change_permission(request, row),
                can_delete=formset_class.can_delete,
                prepopulated=inline.get_prepopulated_fields(request, row),
            )

    def _formset(
        self,
        request: AdminRequest,
        inline: "InlineModelAdmin[Any, Any]",
        formset_class: Any,
        form_class: Any,
        name: str,
        parent: Model,
        submission: Submission | None,
    ) -> Formset:
        formset: Formset = formset_class(
            **self.admin.get_formset_kwargs(_with_body(copy.copy(request), submission), parent, inline, name)
        )
        formset.form = form_class
        return formset

    def initial(self, ctx: Context) -> dict[str, Any]:
        return self.admin.get_changeform_initial_data(self.request(ctx, "add"))

    def prepopulated(self, ctx: Context) -> Mapping[str, Sequence[str]]:
        return self.admin.get_prepopulated_fields(self.request(ctx, "add"))

    def ordering(self, ctx: Context) -> Sequence[Any]:
        return self.rows(ctx).query.order_by or super().ordering(ctx)

    def search_fields(self, ctx: Context) -> Sequence[str]:
        return self.admin.get_search_fields(self.request(ctx, "changelist"))

    def related_rows(self, ctx: Context, model: type[Model], widget: Any) -> QuerySet[Any] | None:
        # These widgets list nothing themselves: they open the related model's own admin.
        opens_admin = isinstance(widget, AutocompleteMixin | ForeignKeyRawIdWidget)
        if not self.site.is_registered(model):
            return model._base_manager.none() if opens_admin else None
        related = self.site.get_model_admin(model)
        request = AdminRequest(ctx, related, "changelist")
        if opens_admin and not related.has_view_or_change_permission(request):
            return model._base_manager.none()
        return related.get_queryset(request)

    def actions(self, ctx: Context) -> Mapping[str, Action]:
        actions = {}
        for name, action in self.admin.get_actions(self.request(ctx, "changelist")).items():
            # Django 6.1 gives an object where earlier versions give a tuple.
            function, _, text = action if isinstance(action, tuple) else (action.func, name, action.description)
            if name != "delete_selected":
                description = str(text) % model_format_dict(self.model)
                actions[name] = Action(description, partial(self._run_action, ctx, name, function))
        return actions

    def _run_action(self, ctx: Context, name: str, function: Any, rows: QuerySet[Any]) -> Sequence[str]:
        request = AdminRequest(ctx, self.admin, "changelist")
        data = QueryDict(mutable=True)
        data["action"], data["select_across"] = name, "0"
        data.setlist(ACTION_CHECKBOX_NAME, [id_of(self.model, key) for key in rows.values_list("pk", flat=True)])
        response = function(self.admin, _with_body(request, Submission(data, request.FILES)), rows)
        if isinstance(response, HttpResponseBase):
            target = urlsplit(response.get("Location", "/a page"))
            if target.netloc or target.path not in (request.path, ".", "./", ""):
                raise ToolError(
                    f"The action {name} answers with a page or a file, so a person must run it in the admin: "
                    f"{absolute(ctx, request.path) or request.path} Nothing was changed."
                )
        return request.messages

    def save(self, ctx: Context, form: Form, formsets: Sequence[Formset], *, adding: bool) -> Model:
        model_admin = self.admin
        request = copy.copy(self._form_request(ctx, None if adding else form.instance))
        _with_body(request, Submission(form.data, form.files))  # type: ignore[arg-type]
        row: Model = model_admin.save_form(request, form, change=not adding)
        model_admin.save_model(request, row, form, not adding)
        model_admin.save_related(request, form, list(formsets), not adding)
        message = model_admin.construct_change_message(request, form, list(formsets), adding)
        (model_admin.log_addition if adding else model_admin.log_change)(request, row, message)
        return row

    def blocks_deletion(self, ctx: Context, row: Any) -> Sequence[str]:
        return sorted(map(str, self.admin.get_deleted_objects([row], self._form_request(ctx, row))[2]))

    def delete(self, ctx: Context, row: Any) -> None:
        request = AdminRequest(ctx, self.admin, "delete", row)
        request.method = "POST"
        self.admin.log_deletions(request, [row])  # type: ignore[arg-type]
        self.admin.delete_model(request, row)


def _with_body(request: AdminRequest, submission: Submission | None) -> AdminRequest:
    if submission is not None:
        request.method, request.POST, request.FILES = "POST", submission.data, submission.files
    return request


def _is_user_admin(model_admin: object) -> bool:
    """``UserAdmin`` lets only those who may change users add one, and says so in its view alone."""
    from django.contrib.auth.admin import UserAdmin

    return isinstance(model_admin, UserAdmin)
