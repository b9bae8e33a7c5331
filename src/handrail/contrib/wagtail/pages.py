"""The policies of pages: one for each page type, and one for the tree."""

import copy
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from django import forms
from django.db.models import Model, Q, QuerySet
from django.urls import reverse
from wagtail import hooks
from wagtail.admin.views.pages.create import CreateView
from wagtail.admin.viewsets.pages import page_viewset_registry
from wagtail.models import PageSubscription
from wagtail.signals import init_new_page

from handrail import Context, InputError, entities
from handrail.contrib.wagtail.base import ContentPolicy, is_admitted
from handrail.contrib.wagtail.editors import Bind, Editor
from handrail.contrib.wagtail.fields import BasePage
from handrail.contrib.wagtail.panels import Layout, is_same_for_all_rows
from handrail.contrib.wagtail.permissions import permission_policy
from handrail.contrib.wagtail.visits import WagtailRequest

_EXPLORER_HOOK = "construct_explorer_page_queryset"
_rules = partial(permission_policy, "page")


def explorable(ctx: Context) -> QuerySet[Any]:
    """Return the pages that Wagtail's explorer lists for this user."""
    if not is_admitted(ctx) or _rules().explorable_root_instance(ctx.user) is None:
        return BasePage.objects.none()  # type: ignore[no-any-return]
    return _rules().explorable_instances(ctx.user)  # type: ignore[no-any-return]


def address(name: str, *args: Any) -> str:
    return reverse(f"wagtailadmin_pages:{name}", args=args)


def page_view(model: type[Model], name: str, usual: Any) -> Any:
    """Return the view that adds or edits a page. From Wagtail 8 each page type may have its own."""
    return page_viewset_registry.get_by_type(model).views.get(name, usual)


class ParentField(forms.Field):
    """Takes the page under which a new one is made."""

    def __init__(self, ctx: Context, model: Any) -> None:
        types = ", ".join(each._meta.label_lower for each in model.allowed_parent_page_models())
        super().__init__(help_text=f"The ref of the page to make it under, of the type {types}.")
        self.ctx, self.model = ctx, model

    def validate(self, value: Any) -> None:
        self.page(value)

    def page(self, key: Any) -> Any:
        """Return the parent, or raise ``ValidationError`` with the rule that it breaks."""
        model, own = self.model, self.model._meta.label_lower
        if not key or (parent := explorable(self.ctx).filter(pk=key).first()) is None:
            raise forms.ValidationError(f"{'There is no such page. ' if key else 'This is required. '}{self.help_text}")
        parent = parent.specific
        if model not in parent.allowed_subpage_models():
            raise forms.ValidationError(f"A {own} cannot be under a {parent._meta.label_lower}. {self.help_text}")
        if not model.can_create_at(parent):
            limits = {"in the site": model.max_count, "under one parent": model.max_count_per_parent}
            told = "".join(f" There may be {most} {where}." for where, most in limits.items() if most is not None)
            raise forms.ValidationError(f"The site allows no further {own} here.{told}")
        if not parent.permissions_for_user(self.ctx.user).can_add_subpage():
            raise forms.ValidationError("You may not add pages under this one.")
        return parent


class PageEditor(Editor):
    """Wagtail's views to create and to edit a page."""

    def open(self, row: Any, *, brief: bool = False) -> entities.Page:
        # The views are not run for this, since even a GET writes to the database.
        ctx, model = self.ctx, self.policy.model
        if row is None:
            parent = self._any_parent()
            visit, page = WagtailRequest(ctx, self._add_address(parent or BasePage(pk=0))), model(owner=ctx.user)
            page.locale_id = parent and parent.locale_id
        else:
            visit, page, parent = WagtailRequest(ctx, address("edit", row.pk)), copy.copy(row), row.get_parent()
            visit.run_hooks("before_edit_page", page)
        panel = type(page).get_edit_handler()
        maker = partial(panel.get_form_class(), parent_page=parent, for_user=ctx.user)
        form = maker(instance=page, subscription=PageSubscription(user=ctx.user))
        layout = Layout.of(panel, visit, form)
        if row is not None:
            return self.page_of(form, maker, layout, row)
        form.fields["parent"] = ParentField(ctx, model)
        layout.fields.insert(0, "parent")
        return self.page_of(form, maker, layout, row, prepopulated={"slug": ["title"]})

    def _any_parent(self) -> Any:
        """Return a page that could hold a new one. A site's form may need a parent before the caller has named it."""
        model = self.policy.model
        pages = explorable(self.ctx).exact_type(*model.allowed_parent_page_models())  # type: ignore[attr-defined]
        return (found := pages.first()) and found.specific

    def _add_address(self, parent: Any) -> str:
        options = self.policy.model._meta
        return address("add", options.app_label, options.model_name, parent.pk)

    def _parent(self, filled: entities.FilledForms) -> Any:
        try:
            return ParentField(self.ctx, self.policy.model).page(filled.submission.data.get("parent"))
        except forms.ValidationError as error:
            raise InputError(error.messages[0], path="parent") from None

    def submit(self, page: entities.Page, row: Model | None, forms: entities.FilledForms) -> Model | None:
        if row is None and init_new_page.has_listeners(CreateView):
            self._post_starting_values(page, forms)
        return super().submit(page, row, forms)

    def _post_starting_values(self, page: entities.Page, filled: entities.FilledForms) -> None:
        """Post what ``init_new_page`` puts in the fields that the caller has left out. It needs the parent."""
        model, parent, data = self.policy.model, self._parent(filled), filled.submission.data
        started = model(owner=self.ctx.user, locale_id=parent.locale_id)
        left_out = [
            entities.adapter_of(field)
            for field in model._meta.get_fields()
            if field.name in page.fields and field.name in page.form.fields and field.name not in filled.drafted
        ]
        blank = [adapter.read(started) for adapter in left_out]
        init_new_page.send(sender=CreateView, page=started, parent=parent)
        for adapter, before in zip(left_out, blank, strict=True):
            if adapter.read(started) != before:
                data.pop(name := adapter.field.name, None)
                adapter.post(data, name, page.form.fields[name], adapter.get(started))

    def post(self, row: Model | None, filled: entities.FilledForms) -> tuple[WagtailRequest, Any]:
        data = filled.submission.data
        path = self._add_address(self._parent(filled)) if row is None else address("edit", row.pk)
        visit = WagtailRequest(self.ctx, path, data, filled.submission.files)
        usual = visit.resolver_match.func  # type: ignore[union-attr]
        return visit, page_view(self.policy.model, "add" if row is None else "edit", usual)

    def binding(self, bind: Bind) -> type:
        class Binding:
            def post(self: Any, *args: Any, **kwargs: Any) -> Any:
                form_class = self.form_class

                def make(*args: Any, **kwargs: Any) -> Any:
                    form = form_class(*args, **kwargs)
                    if self.page.pk is None:
                        form.fields["parent"] = forms.Field(required=False)
                    return form

                self.form_class = lambda *args, **kwargs: bind(self.page, partial(make, *args, **kwargs))
                return super().post(*args, **kwargs)  # type: ignore[misc]

        return Binding


class AnyPagePolicy(ContentPolicy):
    """What a page shows whatever its type."""

    def address(self, name: str, row: Any = None, *args: Any) -> str:
        return address(name, row.pk, *args)

    def fields(self, ctx: Context, row: Any) -> Sequence[str]:
        return ["parent", "url", "alias_of", *super().fields(ctx, row)]

    def label(self, ctx: Context, row: Any) -> str:
        return str(row.get_admin_display_title() if row.pk and "draft_title" in vars(row) else row.title)

    def ordering(self, ctx: Context) -> Sequence[Any]:
        return ["path"]

    def links(self, ctx: Context, row: Any) -> dict[str, str]:
        # The row comes without the columns that its exposure leaves out.
        if withheld := row.get_deferred_fields():
            row = self.model._base_manager.using(row._state.db).get(pk=row.pk)
        if not row.permissions_for_user(ctx.user).can_edit():
            links = {"admin_url": reverse("wagtailadmin_explore", args=[row.pk])}
        else:
            links = {"admin_url": address("edit", row.pk)}
            links |= {"preview_url": address("view_draft", row.pk)} if row.is_previewable() else {}
        return links | ({"url": url} if row.live and "slug" not in withheld and (url := row.get_full_url()) else {})

    def type_of(self, ctx: Context, row: Any) -> type[Model]:
        model = row.specific_class
        if model is self.model or model is None or not entities.is_exposed(model):
            return self.model
        return model if row.permissions_for_user(ctx.user).can_edit() else self.model


class Explorer(entities.Pages):
    """Wagtail's list of pages, which has no form."""

    @cached_property
    def is_uniform(self) -> bool:
        return not hooks.get_hooks(_EXPLORER_HOOK)


class TreePolicy(AnyPagePolicy):
    """Lists the pages of every type, as Wagtail's explorer does. A page is changed under its own type."""

    pages_class = Explorer

    def rows(self, ctx: Context) -> QuerySet[Any]:
        return explorable(ctx)

    def allows(self, ctx: Context, verb: str, row: Any) -> bool:
        if verb != "view" or not is_admitted(ctx) or _rules().explorable_root_instance(ctx.user) is None:
            return False
        if row is None or row.is_root() or not (narrowers := hooks.get_hooks(_EXPLORER_HOOK)):
            return True
        parent, pages = row.get_parent().specific, BasePage.objects.filter(pk=row.pk)
        for narrow in narrowers:
            pages = narrow(parent, pages, WagtailRequest(ctx, reverse("wagtailadmin_explore", args=[parent.pk])))
        return bool(pages.filter(pk=row.pk).exists())

    def fields(self, ctx: Context, row: Any) -> Sequence[str]:
        return ["title", "draft_title", "slug", "depth", "latest_revision_created_at", *super().fields(ctx, row)]

    def load(self, ctx: Context, row: Any) -> Any:
        return row

    def query_notice(self, ctx: Context, name: str) -> str:
        return ""

    def why_not(self, ctx: Context, verb: str, row: Any) -> str:
        return "" if verb == "view" else "Use a page's own type. Its ref has that type if you may edit the page."

    def has_action(self, name: str) -> bool:
        return False


class PagePolicy(AnyPagePolicy):
    """The rules of one page type. A page's content is for those who may open its editor."""

    pages_class = PageEditor

    def rows(self, ctx: Context) -> QuerySet[Any]:
        pages = self.model._default_manager.all()
        if not is_admitted(ctx):
            return pages.none()
        if ctx.user.is_superuser:
            return pages
        editable = _rules().instances_user_has_permission_for(ctx.user, "change")
        return pages.filter(Q(pk__in=editable.values("pk")) | Q(pk__in=self.in_review(ctx)))

    def allows(self, ctx: Context, verb: str, row: Any) -> bool:
        model: Any = self.model
        if not is_admitted(ctx):
            return False
        if verb == "add":
            return bool(model.is_creatable and _rules().user_has_permission(ctx.user, "add"))
        if row is None:
            return _rules().user_has_permission(ctx.user, "change") or (verb != "delete" and bool(self.in_review(ctx)))
        tester = row.permissions_for_user(ctx.user)
        if verb == "delete":
            return bool(row.is_leaf() and tester.can_delete() and not self.is_locked_by_hand(ctx, row))
        is_editable = verb == "view" or (row.specific_class is model and not row.alias_of_id)
        return bool(is_editable and tester.can_edit() and (verb == "view" or not self.lock_of(ctx, row)))

    def why_not(self, ctx: Context, verb: str, row: Any) -> str:
        if verb == "delete" and row and not row.is_leaf():
            return "It has subpages. Delete or move those first."
        if verb == "change" and row and row.alias_of_id:
            return "It is an alias, which follows the page in its alias_of. Change that one."
        if verb == "change" and row and row.specific_class is not self.model:
            return "It is of a more specific type. Pass the ref that entity_list gives it."
        return super().why_not(ctx, verb, row)

    def is_uniform(self, ctx: Context) -> bool:
        model: Any = self.model
        panel = model.get_edit_handler()
        has_own_rules = model.permissions_for_user is not BasePage.permissions_for_user or model.__subclasses__()
        if has_own_rules or hooks.get_hooks("before_edit_page"):
            return False
        return is_same_for_all_rows(panel, panel.base_form_class or model.base_form_class)

    def has_action(self, name: str) -> bool:
        return name in ("move", "copy") or super().has_action(name)

    def may(self, ctx: Context, action: str, row: Any) -> bool:
        """Return whether the user has the permission for an action on this page or, without one, on some page."""
        if action == "translate":
            return bool(ctx.user.has_perm("simple_translation.submit_translation"))
        needed = "publish" if action in ("unpublish", "schedule", "unschedule") else action
        if row is None:
            return needed != "publish" or bool(_rules().user_has_permission(ctx.user, needed))
        if needed not in ("publish", "move", "copy", "lock", "unlock"):
            return True
        return bool(getattr(row.permissions_for_user(ctx.user), f"can_{needed}")())

    def tree(self, ctx: Context) -> QuerySet[Any]:
        return explorable(ctx)

    def hook_name(self, event: str) -> str:
        return f"{event}_page"

    def translation_address(self, row: Any) -> str:
        return reverse("simple_translation:submit_page_translation", args=[row.pk])

    def delete(self, ctx: Context, row: Any) -> None:
        response = (visit := WagtailRequest(ctx, address("delete", row.pk), {})).run()
        if BasePage.objects.using(row._state.db).filter(pk=row.pk).exists():
            raise visit.refusal(response)
