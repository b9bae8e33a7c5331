"""The default policy: the model's ``ModelAdmin``, asked as the calling user."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from django.contrib import admin
from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.admin.utils import flatten_fieldsets
from django.contrib.admin.widgets import AutocompleteMixin, ForeignKeyRawIdWidget
from django.db.models import F, Model, OrderBy, QuerySet
from django.forms import ModelForm

from handrail.db.querysets import may_lack_rows_of
from handrail.entities.policies.admin_actions import actions_of
from handrail.entities.policies.admin_deletes import confirm_deletion, lacking_permissions
from handrail.entities.policies.admin_inlines import inlines_of
from handrail.entities.policies.admin_requests import AdminRequest, routed_copy
from handrail.entities.policies.admin_saves import FormPost, ValidForms
from handrail.entities.policies.admin_shortcuts import builds_stock_form, class_key, form_key, kept, may_mask_values
from handrail.entities.policies.admin_views import Visit
from handrail.entities.policies.base import Action, Form, Formset, Inline, Policy, Verb
from handrail.entities.policies.overrides import is_made_by_site, overrides
from handrail.tools import Context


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

    def rows(self, ctx: Context) -> QuerySet[Any]:
        request = self.request(ctx, "changelist")
        if (key := getattr(self.admin, "singleton_instance_id", None)) is not None:
            self._make_singleton(ctx, request, key)
        return self.admin.get_queryset(request)

    def _make_singleton(self, ctx: Context, request: AdminRequest, key: Any) -> None:
        """Make django-solo's one row, as its page does when a person first opens it. A call looks for it once."""
        found: set[Any] = ctx.work.once((self, "singleton"), set)
        if key not in found and self.admin.has_view_or_change_permission(request):
            self.model._default_manager.get_or_create(pk=key)
            found.add(key)
            ctx.work.on_rollback(found.clear)

    def allows(self, ctx: Context, verb: Verb, row: Any) -> bool:
        model_admin = self.admin
        request = self.request(ctx, "add" if verb == "add" else "changelist" if row is None else "change", row)
        if verb != "view":
            may_write = all(self._may_write(each, verb, row) for each in request.both_ways)
            return may_write and (row is None or verb == "add" or self._post_finds(ctx, request, row))
        if not self.site.has_permission(request):
            return False
        may_lack_row = row is not None and self._opens_fewer_rows(ctx)
        if may_lack_row and routed_copy(model_admin, request).get_object(request, str(row.pk)) is None:
            return False
        return model_admin.has_view_or_change_permission(request, row)

    def _may_write(self, request: AdminRequest, verb: Verb, row: Any) -> bool:
        model_admin = self.admin
        if not self.site.has_permission(request):
            return False
        if verb == "add":
            return model_admin.has_add_permission(request)
        return bool(getattr(model_admin, f"has_{verb}_permission")(request, row))

    def _post_finds(self, ctx: Context, request: AdminRequest, row: Model) -> bool:
        """Whether ``get_queryset`` gives this row to a POST. Some sites keep rows read-only by leaving them out."""
        if not self._asked_for_rows(ctx, row).has_told_its_method:
            return True
        # Unlike exists(), this drops a select_for_update(), which a read could not send.
        return bool(self.admin.get_queryset(request.both_ways[-1]).using(row._state.db).filter(pk=row.pk).count())

    def _asked_for_rows(self, ctx: Context, row: Model) -> AdminRequest:
        """Return a request for some row's page that tells what the site's ``get_queryset`` looks at."""

        def ask() -> AdminRequest:
            request = AdminRequest(ctx, self.admin, "change", row)
            if overrides(self.admin, "get_queryset"):
                self.admin.get_queryset(request)
            return request

        return ctx.work.once((self, "asked for rows"), ask)

    def _opens_fewer_rows(self, ctx: Context) -> bool:
        """Whether the change page may refuse a row that the list has."""

        def find_out() -> bool:
            if overrides(self.admin, "get_object"):
                return True
            if not overrides(self.admin, "get_queryset"):
                return False
            listed = self.admin.get_queryset(request := AdminRequest(ctx, self.admin, "changelist"))
            if not request.has_told_its_page or (row := request.routed(listed).first()) is None:
                return False
            opened = self.admin.get_queryset(self.request(ctx, "change", row)).query
            return may_lack_rows_of(opened, listed.query)

        return ctx.work.once((self, "opens"), find_out)

    def fields(self, ctx: Context, row: Any) -> Sequence[str]:
        if (found := self._kept_form(ctx, row)) is not None:
            return found[0]
        if overrides(self.admin, "get_fieldsets", "get_fields"):
            return self._fields(ctx, row)
        # The admin builds a whole form to list them, which a bulk edit need not repeat for each row.
        known: dict[Hashable, tuple[str, ...]] = ctx.work.once((self, "fields"), dict)
        if (fields := known.get(key := self._form_key(ctx, row))) is None:
            fields = self._fields(ctx, row)
            if not self._form_follows_row(ctx, row):
                known[key] = fields
        return fields

    def readonly_fields(self, ctx: Context, row: Any) -> Sequence[str]:
        return self.admin.get_readonly_fields(self._form_request(ctx, row), row)

    def form(self, ctx: Context, row: Any, fields: Sequence[str]) -> "type[ModelForm[Any]]":
        found = self._kept_form(ctx, row)
        return found[1] if found is not None and found[0] == tuple(fields) else self._form(ctx, row, fields)

    def _fields(self, ctx: Context, row: Any) -> tuple[str, ...]:
        return tuple(flatten_fieldsets(self.admin.get_fieldsets(self._form_request(ctx, row), row)))

    def _form(self, ctx: Context, row: Any, fields: Sequence[str]) -> "type[ModelForm[Any]]":
        return self.admin.get_form(self._form_request(ctx, row), row, change=row is not None, fields=list(fields))

    def _keeps_forms(self, ctx: Context) -> bool:
        """Return whether ``form`` gives a kept class, which no request has a say in."""
        # An override of ``form`` might alter that class.
        return ctx.work.once(
            (self, "keeps forms"), lambda: not self._overrides("form") and builds_stock_form(self.admin)
        )

    def _kept_form(self, ctx: Context, row: Any) -> "tuple[tuple[str, ...], type[ModelForm[Any]]] | None":
        """The class is kept under this user's present rights, which are asked anew each time."""
        if not self._keeps_forms(ctx):
            return None
        return kept(
            self._class_key(ctx, row),
            lambda: (fields := self._fields(ctx, row), self._form(ctx, row, fields)),
            lambda: builds_stock_form(self.admin) and self._class_key(ctx, row),
        )

    # The next methods tell Access which questions it need not repeat for each row. Each says so only where it knows
    # all of the code that would answer: any override of the site's, here or in the admin, may look at the row.

    def _overrides(self, *names: str) -> bool:
        return overrides(self, "request", *names, base=AdminPolicy)

    def _class_key(self, ctx: Context, row: Any) -> tuple[Hashable, ...]:
        """Return all that a kept form class depends on. The first item tells whether it is for a new row."""
        return (*class_key(model_admin := self.admin, self._form_request(ctx, row), row), model_admin)

    def _form_key(self, ctx: Context, row: Any) -> Hashable:
        return form_key(self.admin, self._form_request(ctx, row), row)

    def _form_follows_row(self, ctx: Context, row: Any) -> bool:
        """Whether rows with the same ``_form_key`` may have different forms. Ask once this row's form is built."""
        if self._keeps_forms(ctx):
            return False
        return (
            self._overrides("form")
            or overrides(self.admin, "get_form", "_get_form_for_get_fields")
            or is_made_by_site(self.admin.form)
            # The formfield_for_* methods are not given the row, but can find it in the page's address.
            or self._form_request(ctx, row).has_told_its_page
        )

    def _views_all(self, ctx: Context) -> bool:
        """Whether this user may view every one of ``rows``."""
        if self._overrides("allows") or overrides(self.admin, "has_view_permission", "has_view_or_change_permission"):
            return False
        request = AdminRequest(ctx, self.admin, "changelist")
        return (
            self.site.has_permission(request)
            and self.admin.has_view_permission(request)
            and not request.has_told_its_page
            and not self._opens_fewer_rows(ctx)
        )

    def _views_all_or_none(self) -> bool:
        """Whether the right to view the type is the right to view every one of ``rows``."""
        hooks = ("has_view_permission", "has_view_or_change_permission", "get_object", "get_queryset")
        return not overrides(self.admin, *hooks) and self._changes_all_or_none()

    def _lists_all_or_none(self) -> bool:
        """Whether the same holds, and ``rows`` are all that the model's manager gives."""
        return self.site.is_registered(self.model) and not self._overrides("rows") and self._views_all_or_none()

    def _may_limit_related(self, model: type[Model]) -> bool:
        """Whether ``related_rows`` may give a value that is set already fewer rows than the model's manager has."""
        is_own = self.site.is_registered(model) and overrides(self.site.get_model_admin(model), "get_queryset")
        return is_own or self._overrides("related_rows")

    def _changes_all_or_none(self) -> bool:
        """Whether the right to change one row is the right to change any other."""
        is_own = self._overrides("allows") or overrides(self.admin, "has_change_permission")
        # ``admin.site`` is a lazy object, whose methods would pass for overrides.
        site = self.admin.admin_site
        return not is_own and self.site == site and not overrides(site, "has_permission", base=AdminSite)

    def _has_stock_field_list(self) -> bool:
        """Whether rows with the same ``_form_key`` list the same fields, unless ``_form_follows_row``."""
        is_own = self._overrides("fields", "readonly_fields") or overrides(self.admin, "get_fieldsets", "get_fields")
        return not is_own

    def _ignores_row(self) -> bool:
        """Whether all stored rows have the same ``_form_key``."""
        return not overrides(self.admin, "get_exclude", "get_readonly_fields", "has_change_permission")

    def _shows_same_fields(self) -> bool:
        """Whether all rows show the same fields, unless ``_form_follows_row``."""
        model_admin = self.admin
        if not self._has_stock_field_list():
            return False
        if overrides(model_admin, "get_exclude", "get_readonly_fields"):
            return bool(model_admin.fields or model_admin.fieldsets) and not may_mask_values(model_admin)
        return not overrides(model_admin, "has_change_permission") or not may_mask_values(model_admin)

    def inlines(self, ctx: Context, row: Any) -> Sequence[Inline]:
        return list(inlines_of(self.admin, self._form_request(ctx, row), row))

    def initial(self, ctx: Context) -> dict[str, Any]:
        return self.admin.get_changeform_initial_data(self.request(ctx, "add"))

    def prepopulated(self, ctx: Context) -> Mapping[str, Sequence[str]]:
        return self.admin.get_prepopulated_fields(self.request(ctx, "add"))

    def links(self, ctx: Context, row: Any) -> dict[str, str]:
        links = {"admin_url": AdminRequest(ctx, self.admin, "change", row).path}
        if callable(view_on_site := self.admin.view_on_site):
            with suppress(Exception):
                links["url"] = view_on_site(row) or ""
            return links
        return links | super().links(ctx, row) if view_on_site else links

    def ordering(self, ctx: Context) -> Sequence[Any]:
        query = self.rows(ctx).query
        usual = self.admin.get_ordering(self.request(ctx, "changelist")) or super().ordering(ctx)
        terms = [*usual, *query.order_by]
        return [as_name(term, reverse=not query.standard_ordering) for term in terms]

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
        return actions_of(ctx, self.admin, self.request(ctx, "changelist"))

    def save(self, ctx: Context, form: Form, formsets: Sequence[Formset], *, adding: bool) -> Model:
        forms = ValidForms(form, list(formsets))
        visit = Visit(
            ctx, self.admin, "add" if adding else "change", None if adding else form.instance, forms.submission
        )
        saved = FormPost(visit, forms, adding=adding).send()
        assert saved is not None
        return saved

    def blocks_deletion(self, ctx: Context, row: Any) -> Sequence[str]:
        return lacking_permissions(ctx, self.admin, row)

    def delete(self, ctx: Context, row: Any) -> None:
        confirm_deletion(ctx, self.admin, row)


def as_name(term: Any, *, reverse: bool) -> Any:
    """A term of an order as ``"name"`` or ``"-name"``, if it follows one field."""
    if isinstance(term, OrderBy) and type(term.expression) is F:
        name = term.expression.name  # type: ignore[attr-defined]
        term = f"-{name}" if term.descending else name
    if not reverse or not isinstance(term, str):
        return term
    return term[1:] if term.startswith("-") else f"-{term}"
