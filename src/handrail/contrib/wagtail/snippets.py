"""The policies of the models that Wagtail's generic views edit: snippets and redirects. Locales are only read."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

from django import forms
from django.conf import settings
from django.contrib.admin.utils import quote
from django.db.models import Model, QuerySet
from django.urls import reverse
from wagtail import hooks
from wagtail.admin.forms import WagtailAdminModelForm
from wagtail.models import Locale, TranslatableMixin

from handrail import Context, entities
from handrail.contrib.wagtail.base import ContentPolicy, UniformPages, is_admitted
from handrail.contrib.wagtail.editors import Bind, Editor
from handrail.contrib.wagtail.panels import Layout, is_same_for_all_rows
from handrail.contrib.wagtail.visits import WagtailRequest, with_mixin


class GenericEditor(Editor):
    """Wagtail's generic views to create and to edit a row, with whatever the site's viewset makes of them."""

    def _visit(self, row: Model | None, *posted: Any) -> tuple[WagtailRequest, Any]:
        visit = WagtailRequest(self.ctx, self.policy.address("add" if row is None else "edit", row), *posted)
        return visit, visit.resolver_match.func  # type: ignore[union-attr]

    def open(self, row: Model | None, *, brief: bool = False) -> entities.Page:
        visit, view = self._visit(row)
        opened: list[Any] = []

        class Opening:
            def get(self: Any, *args: Any, **kwargs: Any) -> None:
                if not hasattr(self, "object"):
                    self.object = None if row is None else self.get_object()
                opened.extend([self.get_form(), self.panel])

        response = visit.run(with_mixin(view, Opening))
        if not opened:
            raise visit.refusal(response)
        form, panel = opened
        layout = Layout.of(panel, visit, form)
        if row is None and self._add_locale(form):
            layout.fields.append("locale")
        user = {"for_user": self.ctx.user} if isinstance(form, WagtailAdminModelForm) else {}
        form_class: Any = type(form)
        return self.page_of(form, partial(form_class, **user), layout, row)

    def _add_locale(self, form: Any) -> bool:
        """Give a new row's form its locale as a field. The editor takes that from its address."""
        has_locales = getattr(settings, "WAGTAIL_I18N_ENABLED", False) and isinstance(form.instance, TranslatableMixin)
        if not has_locales or "locale" in form.fields:
            return False
        form.fields["locale"] = forms.ModelChoiceField(Locale.objects.all(), initial=form.instance.locale)
        return True

    def post(self, row: Model | None, filled: entities.FilledForms) -> tuple[WagtailRequest, Any]:
        visit, view = self._visit(row, filled.submission.data, filled.submission.files)
        if row is None and issubclass(self.policy.model, TranslatableMixin):
            for locale in Locale.objects.filter(pk=visit.POST.get("locale") or None):
                visit.GET["locale"] = locale.language_code  # type: ignore[misc]
        return visit, view

    def binding(self, bind: Bind) -> type:
        add_locale = self._add_locale

        class Binding:
            def get_form(self: Any, *args: Any, **kwargs: Any) -> Any:
                get_form = super().get_form  # type: ignore[misc]

                def make() -> Any:
                    form = get_form(*args, **kwargs)
                    if form.instance._state.adding:
                        add_locale(form)
                    return form

                return bind(self.object, make)

        return Binding


class GenericPolicy(ContentPolicy):
    """The rules of a model with generic views. Its rows are for those who may open their editor."""

    pages_class = GenericEditor
    namespace: str
    """The namespace of the views' URL names."""

    def address(self, name: str, row: Model | None = None, *args: Any) -> str:
        return reverse(f"{self.namespace}:{name}", args=[] if row is None else [quote(row.pk), *args])

    def permits(self, ctx: Context, action: str, row: Any = None) -> bool:
        """Return whether Wagtail's permission policy lets the user do this."""
        return bool(ctx.user.has_perm(f"{self.model._meta.app_label}.{action}_{self.model._meta.model_name}"))

    def rows(self, ctx: Context) -> QuerySet[Any]:
        return self.model._default_manager.all()

    def allows(self, ctx: Context, verb: str, row: Any) -> bool:
        if not is_admitted(ctx):
            return False
        if verb in ("add", "delete"):
            return self.permits(ctx, verb, row) and not self.is_locked_by_hand(ctx, row)
        if not self.permits(ctx, "change", row):
            waiting = self.in_review(ctx)
            if not (waiting if row is None else str(row.pk) in waiting):
                return False
        return verb == "view" or row is None or not self.lock_of(ctx, row)

    def is_uniform(self, ctx: Context) -> bool:
        return self.permits(ctx, "change")

    def links(self, ctx: Context, row: Any) -> dict[str, str]:
        links = super().links(ctx, row) if not self.has_drafts or vars(row).get("live") else {}
        return links | {"admin_url": self.address("edit", row)}

    def delete(self, ctx: Context, row: Any) -> None:
        response = (visit := WagtailRequest(ctx, self.address("delete", row), {})).run()
        if self.rows(ctx).filter(pk=row.pk).exists():
            raise visit.refusal(response)


class RedirectPolicy(GenericPolicy):
    """The rules of redirects."""

    namespace = "wagtailredirects"

    def label(self, ctx: Context, row: Any) -> str:
        return str(row.old_path)


class ViewSetPolicy(GenericPolicy):
    """The rules of a model as its viewset has them."""

    @property
    @abstractmethod
    def viewset(self) -> Any:
        """The model's ``ModelViewSet``."""

    @property
    def namespace(self) -> str:  # type: ignore[override]
        return str(self.viewset.url_namespace)

    def permits(self, ctx: Context, action: str, row: Any = None) -> bool:
        rules = self.viewset.permission_policy
        if not rules.user_has_permission(ctx.user, action):
            return False
        return row is None or bool(rules.user_has_permission_for_instance(ctx.user, action, row))

    def is_uniform(self, ctx: Context) -> bool:
        viewset = self.viewset
        parts = (type(viewset.permission_policy), viewset.edit_view_class)
        if not all(each.__module__.startswith("wagtail.") for each in parts):
            return False
        is_plain = is_same_for_all_rows(viewset.get_edit_handler(), viewset.get_form_class(for_update=True))
        return is_plain and super().is_uniform(ctx)


class SnippetPolicy(ViewSetPolicy):
    """The rules of one kind of snippet."""

    @property
    def viewset(self) -> Any:
        return self.model.snippet_viewset  # type: ignore[attr-defined]

    def may(self, ctx: Context, action: str, row: Any) -> bool:
        """Return whether the user has the permission for an action on this row or, without one, on some row."""
        if action == "translate":
            return bool(ctx.user.has_perm("simple_translation.submit_translation"))
        if action in ("publish", "unpublish", "schedule", "unschedule"):
            return self.permits(ctx, "publish", row)
        if action not in ("lock", "unlock") or row is None or ctx.user.is_superuser:
            return True
        if action == "unlock" and row.locked_by_id == ctx.user.pk:
            return True
        if task := getattr(row, "current_workflow_task", None):
            return bool(getattr(task, f"user_can_{action}")(row, ctx.user))
        return self.permits(ctx, action, row)

    def hook_name(self, event: str) -> str:
        return event if event.endswith("publish") else f"{event}_snippet"

    def translation_address(self, row: Any) -> str:
        names = [row._meta.app_label, row._meta.model_name, quote(row.pk)]
        return reverse("simple_translation:submit_snippet_translation", args=names)

    def rows(self, ctx: Context) -> QuerySet[Any]:
        rows = self.viewset.get_queryset(WagtailRequest(ctx, self.address("list")))
        return super().rows(ctx) if rows is None else rows

    def is_uniform(self, ctx: Context) -> bool:
        return not hooks.get_hooks("before_edit_snippet") and super().is_uniform(ctx)


class LocalePolicy(entities.Policy):
    """Lets every user of Wagtail's admin read the locales, to choose one or to filter by its language."""

    pages_class = UniformPages

    def rows(self, ctx: Context) -> QuerySet[Any]:
        return Locale.objects.all()  # type: ignore[no-any-return]

    def allows(self, ctx: Context, verb: str, row: Any) -> bool:
        return verb == "view" and is_admitted(ctx)

    def fields(self, ctx: Context, row: Any) -> Sequence[str]:
        return ["language_code"]
