"""The pages of an ``AdminPolicy``: those of the admin's own add and change views."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from http import HTTPStatus
from typing import Any

from django.contrib.admin import ModelAdmin
from django.contrib.admin.helpers import InlineAdminFormSet
from django.contrib.admin.utils import flatten_fieldsets
from django.db.models import Model
from django.forms import Media

from handrail.entities.fields.form_data import Submission
from handrail.entities.fields.rows import columns_of
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.admin_glances import INLINE_HOOKS, Glances
from handrail.entities.policies.admin_inlines import build_formset, formsets_of, with_formset
from handrail.entities.policies.admin_list_edits import ListEdits
from handrail.entities.policies.admin_looks import looking_at_many
from handrail.entities.policies.admin_saves import FormPost
from handrail.entities.policies.admin_shortcuts import form_key
from handrail.entities.policies.admin_tabs import language_of, offer_translations
from handrail.entities.policies.admin_views import Visit, runs_site_code
from handrail.entities.policies.base import Inline, Policy
from handrail.entities.policies.nested_inlines import inner_inlines
from handrail.entities.policies.overrides import overrides
from handrail.entities.policies.pages import FilledForms, Page, Pages, reloaded

_PAGE_MAKERS = ("get_object", "_create_formsets", "get_inline_formsets")
"""The methods of a ``ModelAdmin`` that shape a page, and that ``AdminPolicy`` does not ask."""
_POLICY_HOOKS = ("fields", "readonly_fields", "form", "inlines", "initial", "prepopulated", "save")


class AdminPages(Pages):
    """Every save is a POST to the admin's view. A page is opened with a GET if that can tell more than the hooks do."""

    policy: AdminPolicy

    @cached_property
    def _own(self) -> set[str]:
        """The methods that a subclass of ``AdminPolicy`` overrides. They overrule the view."""
        return {name for name in _POLICY_HOOKS if overrides(self.policy, name, base=AdminPolicy)}

    def _visit(self, row: Model | None, admin: Any = None, submission: Submission | None = None) -> Visit:
        return Visit(self.ctx, admin or self.policy.admin, "add" if row is None else "change", row, submission)

    def may_refuse(self, row: Model | None) -> bool:
        return self.ctx.work.once(
            (self, "has site code", row is None),
            lambda: (
                overrides(self.policy.admin, *_PAGE_MAKERS, "add_view" if row is None else "change_view")
                or runs_site_code(self.ctx, self.policy.admin, "add" if row is None else "change", row)
            ),
        )

    def differs_by_row(self, row: Model) -> bool:
        return self.may_refuse(row) and self.ctx.work.once(
            (self, "differs"),
            lambda: overrides(self.policy.admin, "get_object") or self._visit(row).runs_unknown_code,
        )

    def looking_at(self, rows: Sequence[Model]) -> AbstractContextManager[None]:
        return looking_at_many(self.ctx, self.policy.model) if rows and self.differs_by_row(rows[0]) else nullcontext()

    @cached_property
    def _glances(self) -> Glances:
        return Glances(self.ctx, self.policy, are_wanted=not self._own)

    def glance(self, row: Model) -> Hashable | None:
        return self._glances.outline(row)

    def open_at_a_glance(self, row: Model, *, brief: bool = True) -> Page | None:
        if (inlines := self._glances.inlines(row, brief=brief)) is None:
            return None
        return self._from_hooks(row, brief=brief, inlines=None if brief else inlines)

    def answers(self, row: Model) -> Hashable | None:
        return self._glances.answers(row)

    def glance_at_save(self, row: Model) -> Hashable | None:
        return self._glances.at_save(row, is_opened=self.may_refuse(row))

    def _from_hooks(self, row: Model | None, *, brief: bool, inlines: Sequence[Inline] | None = None) -> Page:
        return replace(super().open(row, brief=brief), computer=self.policy.admin, inlines=inlines)

    def open(self, row: Model | None, *, brief: bool = False) -> Page:
        page = self._open(row, brief=brief)
        offer_translations(page, self.policy.model, partial(self.open_tab, page, row))
        if row is None or self._own or page.form.fields.keys() >= {*self.policy.admin.list_editable}:
            return page
        return self._list_edits.added_to(page, row)

    @cached_property
    def _list_edits(self) -> ListEdits:
        return ListEdits(self.ctx, self.policy)

    def open_tab(self, page: Page, row: Model | None, language: str) -> Page:
        query = {page.admin.query_language_key: language}
        if language_of(tab := self._open(row, brief=False, query=query)) != language:
            raise self._visit(row).unreadable()
        return replace(tab, query=query)

    def _open(self, row: Model | None, *, brief: bool, query: Mapping[str, str] | None = None) -> Page:
        if not self.may_refuse(row):
            return self._from_hooks(row, brief=brief)
        if row is not None and not query and (page := self.open_at_a_glance(row, brief=brief)):
            return page
        visit, seen = self._visit(row), dict[str, Any]()
        visit.request.ask(query or {})

        def note_context(render: Callable[..., Any], request: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
            seen.update(context)
            return render(request, context, *args, **kwargs)

        self._overrule(visit, row)
        visit.wrap("render_change_form", note_context)
        visit.wrap("get_inline_formsets", _without_media)
        if skips_inlines := brief and not (visit.runs_unknown_code or overrides(self.policy.admin, "_create_formsets")):
            visit.wrap("_create_formsets", lambda *args, **kwargs: ([], []))
        response = visit.run()
        # A view that draws its page at once has no context left to show.
        context = getattr(response, "context_data", seen) or {}
        instance = getattr(getattr(context.get("adminform"), "form", None), "instance", None)
        is_of_row = isinstance(instance, self.policy.model._meta.concrete_model or ()) and (
            row is None or instance.pk == row.pk
        )
        if response is None or response.status_code != HTTPStatus.OK or not is_of_row:
            raise visit.failure(response, "add a row" if row is None else "open this row")
        page = self._page(visit, row, context)
        return replace(page, inlines=None) if skips_inlines else page

    def _page(self, visit: Visit, row: Model | None, context: dict[str, Any]) -> Page:
        ctx, policy, shown = self.ctx, self.policy, context["adminform"]
        admin = policy.admin if shown.model_admin in (visit.admin, None) else shown.model_admin
        readonly = list(shown.readonly_fields)
        if "readonly_fields" in self._own:
            readonly += policy.readonly_fields(ctx, row)
        inlines = [_inline(visit, admin, row, each) for each in context.get("inline_admin_formsets", ())]
        is_masked = overrides(admin, "get_object") or (
            overrides(admin, "render_change_form") and visit.runs_unknown_code
        )
        return Page(
            form=shown.form,
            maker=visit.notes.get("maker", type(shown.form)),
            fields=flatten_fieldsets(shown.fieldsets),
            readonly=readonly,
            prepopulated=self._prepopulated(shown) if row is None else {},
            inlines=None if "inlines" in self._own else inlines,
            masked=_masked(row, shown.form.instance) if row is not None and is_masked else frozenset(),
            can_save=bool(context.get("show_save", True) or context.get("show_save_and_continue", True)),
            admin=admin,
            context=context,
            computer=shown.model_admin,
        )

    def _prepopulated(self, shown: Any) -> Mapping[str, Sequence[str]]:
        """Return the slug fields of the add page's ``AdminForm``, and the fields that they are made from."""
        if "prepopulated" in self._own:
            return self.policy.prepopulated(self.ctx)
        return {
            each["field"].name: [source.name for source in each["dependencies"]] for each in shown.prepopulated_fields
        }

    def _overrule(self, visit: Visit, row: Model | None) -> None:
        """Have the view take the answers of a subclass of ``AdminPolicy``."""
        ctx, policy = self.ctx, self.policy

        def get_fieldsets(ask: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            hidden = {*AdminPolicy.fields(policy, ctx, row)} - {*flatten_fieldsets(ask(*args, **kwargs))}
            return [(None, {"fields": [name for name in policy.fields(ctx, row) if name not in hidden]})]

        def get_form(ask: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if (fields := kwargs.get("fields")) is None:
                return ask(*args, **kwargs)
            visit.notes["maker"] = policy.form(ctx, row, fields) if "form" in self._own else ask(*args, **kwargs)
            return visit.notes["maker"]

        def get_object(ask: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            return None if (found := ask(*args, **kwargs)) is None else policy.load(ctx, found)

        visit.wrap("get_form", get_form)
        if "fields" in self._own:
            visit.wrap("get_fieldsets", get_fieldsets)
        if "initial" in self._own:
            visit.wrap("get_changeform_initial_data", lambda *args: policy.initial(ctx))
        if overrides(policy, "load", base=Policy):
            visit.wrap("get_object", get_object)
        if "inlines" in self._own:
            visit.wrap("_create_formsets", lambda *args, **kwargs: ([], []))

    def submit(self, page: Page, row: Model | None, forms: FilledForms) -> Model | None:
        if page.is_in_list:
            return self._list_edits.submit(page, forms)
        post = self.post(page, row, forms)
        saved = post.send()
        if post.is_admitted and not post.saves:
            return self.policy.save(self.ctx, forms.form, forms.formsets, adding=row is None)
        return saved

    def post(self, page: Page, row: Model | None, forms: FilledForms) -> FormPost:
        """Return the POST of these forms to the add or change view, not yet sent."""
        visit = self._visit(row, page.admin, forms.submission)
        visit.request.ask(page.query)
        self._overrule(visit, row)

        def get_fields(ask: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            # Django would build a whole form to list them. One that the view excludes now stays out of the real form.
            return ask(*args, **kwargs) if visit.admin.fields else page.fields

        if "fields" not in self._own and not overrides(visit.admin, "get_fieldsets", "get_fields"):
            visit.wrap("get_fields", get_fields)
        if page.admin is None and not self._own:
            self._spare_repeats(visit, page, row)
        return FormPost(visit, forms, adding=row is None, saves="save" not in self._own)

    def _spare_repeats(self, visit: Visit, page: Page, row: Model | None) -> None:
        """Give the view the row and the form classes that this call has already, unless the site's code differs."""
        ctx, policy = self.ctx, self.policy

        def get_object(
            row: Model, ask: Callable[..., Any], request: Any, object_id: str, from_field: Any = None
        ) -> Any:
            is_stale = visit.runs_site_code and (visit.has_written or is_altered())
            is_same = object_id == str(row.pk) and from_field is None and not is_stale
            return reloaded(row) if is_same else ask(request, object_id, from_field)

        def get_form(ask: Callable[..., Any], request: Any, obj: Any = None, **kwargs: Any) -> Any:
            is_same = kwargs == {"change": row is not None, "fields": list(page.fields)} and not is_altered()
            if is_same and form_key(visit.admin, request, obj) == outside:
                return page.maker
            return ask(request, obj, **kwargs)

        def get_formsets(ask: Callable[..., Any], request: Any, obj: Any = None) -> Any:
            if is_altered():
                return ask(request, obj)
            return [(formset, inline) for formset, inline, _ in formsets_of(visit.original, request, obj)]

        def is_altered() -> bool:
            return visit.runs_site_code and visit.has_altered_admin

        def has_own_rows(row: Model) -> bool:
            asked = policy._asked_for_rows(ctx, row)
            return visit.runs_site_code or asked.has_told_its_page or asked.has_told_its_method

        if row is not None and not (overrides(policy.admin, "get_queryset") and has_own_rows(row)):
            visit.wrap("get_object", partial(get_object, row))
        if policy._keeps_forms(ctx):
            outside = policy._form_key(ctx, row)
            visit.wrap("get_form", get_form)
        if not overrides(policy.admin, *INLINE_HOOKS, "get_inlines"):
            visit.wrap("get_formsets_with_inlines", get_formsets)


class _UndrawnInline(InlineAdminFormSet):
    """Django would query an inline's rows and build their forms, just to learn the page's scripts and encoding."""

    media = Media()


def _without_media(get_inline_formsets: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    inlines = get_inline_formsets(*args, **kwargs)
    for inline in inlines:
        if type(inline) is InlineAdminFormSet:
            inline.__class__ = _UndrawnInline
            inline.formset.is_multipart = lambda: False
    return inlines


def _inline(visit: Visit, admin: "ModelAdmin[Any]", row: Model | None, shown: Any) -> Inline:
    """Return the inline that the page has as an ``InlineAdminFormSet``."""
    options, posting = shown.opts, visit.request.posting()
    build = partial(build_formset, admin, visit.request, options, type(shown.formset), shown.formset.prefix)
    inline = Inline(
        name=shown.formset.prefix,
        fields=flatten_fieldsets(shown.fieldsets),
        readonly=shown.readonly_fields,
        formset=build,
        can_add=shown.has_add_permission and options.has_add_permission(posting, row),
        can_change=shown.has_change_permission and options.has_change_permission(posting, row),
        can_delete=shown.formset.can_delete
        and shown.has_delete_permission
        and options.has_delete_permission(posting, row),
        prepopulated=shown.prepopulated_fields,
        admin=options,
        inner=partial(inner_inlines, visit.request, options, row) if hasattr(shown.formset, "nesting_depth") else None,
    )
    return with_formset(inline, shown.formset)


def _masked(stored: Model, shown: Model) -> frozenset[str]:
    before, after = columns_of(stored), columns_of(shown)
    differing = {name for name in before.keys() & after.keys() if before[name] != after[name]}
    return frozenset(field.name for field in stored._meta.concrete_fields if field.attname in differing)
