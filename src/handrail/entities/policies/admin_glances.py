"""A glance runs the site's own part of a change view and leaves out Django's, which costs ten times as much.

That tells what the page would show only if the site's code calls through and alters nothing on the way. Where it does
alter something, the glance gives no answer, and the caller opens the page.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, NoReturn, TypeVar

from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.admin.utils import flatten_fieldsets
from django.db.models import Model, QuerySet
from django.template.response import TemplateResponse

from handrail.db.querysets import may_lack_rows_of
from handrail.entities.fields.form_data import widget_of
from handrail.entities.fields.registry import model_fields
from handrail.entities.fields.rows import copy_of
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.admin_inlines import inline_keys, inlines_of, with_formset
from handrail.entities.policies.admin_requests import AdminRequest
from handrail.entities.policies.admin_shortcuts import form_key
from handrail.entities.policies.admin_views import Stop, Visit
from handrail.entities.policies.base import Inline
from handrail.entities.policies.overrides import has_stock_init, overrides
from handrail.tools import Context

T = TypeVar("T")
FAILED_GLANCES = 5
_INNER_METHODS = ("_changeform_view", "render_change_form", "get_object", "_create_formsets", "get_inline_formsets")
INLINE_HOOKS = ("get_inline_instances", "get_formsets_with_inlines", "get_formset_kwargs")
_PAGE_PARTS = frozenset({"adminform", "inline_admin_formsets", "original", "show_save", "show_save_and_continue"})


class Glances:
    """One call's glances at the change view of a policy's admin. Unless ``are_wanted``, none gives an answer."""

    def __init__(self, ctx: Context, policy: AdminPolicy, *, are_wanted: bool) -> None:
        self.ctx, self.policy, self.admin = ctx, policy, policy.admin
        can_glance = are_wanted and has_stock_init(self.admin.form) and not overrides(self.admin, *_INNER_METHODS)
        self._tries = FAILED_GLANCES if can_glance else 0
        """How many more may give no answer. A view that alters one page mostly alters all, and would run twice."""
        self._page: _Unopened | None = None

    def outline(self, row: Model) -> Hashable | None:
        """Return a key that two rows share only if their pages show the same fields."""
        if not self._tries:
            return None
        return self._glance(row, form_key if self.policy._keeps_forms(self.ctx) else _form_outline)

    def inlines(self, row: Model, *, brief: bool) -> Sequence[Inline] | None:
        """Return a row's inlines, if the policy's methods can make the rest of its page. A ``brief`` page has none."""

        def ask(model_admin: Any, request: Any, row: Model) -> Sequence[Inline] | None:
            if form_key(model_admin, request, row) != outside:
                return None
            inlines = () if brief else inlines_of(self.admin, request, row)
            return [with_formset(inline, inline.formset(copy_of(row), None)) for inline in inlines]

        outside = self._outside(row, form_key)
        return None if outside is None else self._glance(row, ask)

    def answers(self, row: Model) -> Hashable | None:
        """Return all that a row's forms follow from, as the policy is told it."""
        return self._outside(row, _page_key)

    def at_save(self, row: Model, *, is_opened: bool) -> Hashable | None:
        """Return ``answers`` if they hold as any data is posted, and if it ``is_opened`` also in the page's GET."""
        if (outside := self.answers(row)) is None or (is_opened and self._glance(row, _page_key) != outside):
            return None
        return outside if self._glance(row, _page_key, is_post=True) == outside else None

    def _outside(self, row: Model, ask: Callable[[Any, Any, Model], T]) -> T | None:
        """Ask as the policy does, if that can replace a page. A view may set something for as long as it runs."""
        if not (self._tries and self._are_enough):
            return None
        return ask(self.admin, self.policy.request(self.ctx, "change", row), row)

    @cached_property
    def _are_enough(self) -> bool:
        """Whether a glance leaves so little to the site's code that no page at all has to be opened."""
        return self.policy._keeps_forms(self.ctx) and not (
            self.admin.list_editable
            or overrides(self.admin, *INLINE_HOOKS)
            or overrides(self.admin.admin_site, "each_context", base=AdminSite)
        )

    def _glance(self, row: Model, ask: Callable[[Any, Any, Model], T], *, is_post: bool = False) -> T | None:
        """Return what ``ask`` answers at the point where Django's view would build the form, or ``None``.

        A POST has no data, and is left at that point: the code after it would take the row for saved.
        """
        visit, listed, answers = Visit(self.ctx, self.admin, "change", row), self._listed, list[T | None]()
        page = self._page = self._page or _Unopened(visit.request)
        if is_post:
            visit.request = visit.request.posting()
            visit.request.__class__ = _Unposted

        def form_view(request: Any, object_id: Any = None, form_url: Any = "", extra_context: Any = None) -> Any:
            is_other = answers or object_id != visit.object_id or not _PAGE_PARTS.isdisjoint(extra_context or ())
            if is_other or request is not visit.request or visit.has_altered_admin or visit.has_altered_request:
                visit.stop()
            with visit.apart():
                answers.append(ask(visit.admin, request, row) if _finds_row(visit, row, listed) else None)
            return visit.stop() if is_post else page

        vars(visit.admin).update(dict.fromkeys(self._djangos_views, form_view))
        is_through = visit.run() is (None if is_post else page) and page.status_code == TemplateResponse.status_code
        if is_through and answers and answers[0] is not None:
            return answers[0]
        self._tries, self._page = max(self._tries - 1, 0), None
        return None

    @cached_property
    def _djangos_views(self) -> tuple[str, ...]:
        return tuple(name for name in ("changeform_view", "_changeform_view") if not overrides(self.admin, name))

    @cached_property
    def _listed(self) -> QuerySet[Any] | None:
        """The rows of the admin's list, if the site's code chooses them."""
        is_own = overrides(self.admin, "get_queryset")
        return self.admin.get_queryset(self.policy.request(self.ctx, "changelist")) if is_own else None


def _page_key(model_admin: Any, request: Any, row: Model) -> Hashable | None:
    """Return the admin's answers from which Django's own code makes a row's page, or ``None`` if it has more say."""
    inlines = inline_keys(model_admin, request, row)
    return None if inlines is None else (form_key(model_admin, request, row), inlines)


def _finds_row(visit: Visit, row: Model, listed: QuerySet[Any] | None) -> bool:
    """Return whether Django's view would find a row as it is listed, and let the user see it.

    ``listed`` is the queryset of the list, if the site's code makes it.
    """
    if listed is not None:
        rows = visit.admin.get_queryset(visit.request)
        if rows.query.annotations.keys() - listed.query.annotations.keys():
            return False
        if may_lack_rows_of(rows.query, listed.query) and not rows.filter(pk=row.pk).exists():
            return False
    is_asked = overrides(visit.original, "has_view_permission", "has_view_or_change_permission")
    return not is_asked or visit.admin.has_view_or_change_permission(visit.request, row)


def _form_outline(model_admin: "ModelAdmin[Any]", request: Any, row: Model) -> Hashable | None:
    """Return what tells the visible fields of a row's form, where the site's code builds its class."""
    names = flatten_fieldsets(model_admin.get_fieldsets(request, row))
    form: Any = model_admin.get_form(request, row, change=True, fields=names)
    if not has_stock_init(form) or form.base_fields.keys() - model_fields(type(row)).keys():
        return None
    inputs: list[Any] = [(name, type(each), each.disabled, widget_of(each)) for name, each in form.base_fields.items()]
    inputs += [(name, None, True, widget) for name, widget in (form._meta.widgets or {}).items()]
    outlines: Any = ((*about, _outline_of(widget)) for *about, widget in inputs)
    return form_key(model_admin, request, row), (*names,), (*outlines,)


def _outline_of(widget: Any) -> Hashable:
    flags = [getattr(widget, name, None) for name in ("is_hidden", "read_only")]
    locks = map(getattr(widget, "attrs", {}).get, ("readonly", "disabled"))
    return widget if isinstance(widget, type) else (type(widget), *map(bool, (*flags, *locks)))


class _Unposted(AdminRequest):
    """This stands for a POST. Code that looks at its data ends the glance."""

    def _read(self, *args: Any) -> NoReturn:
        raise Stop

    POST = FILES = body = property(_read, _read)


class _Unopened(TemplateResponse):
    """This stands for the page. Code that looks into it, or draws it, ends the glance."""

    is_made = False

    def __init__(self, request: Any) -> None:
        super().__init__(request, "")
        self.is_made = True

    def _open(self, *args: Any) -> None:
        if self.is_made:
            raise Stop

    context_data = template_name = rendered_content = property(_open, _open)
