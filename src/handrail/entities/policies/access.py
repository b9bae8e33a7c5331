"""Which fields of each row one user has in one call, found with as few forms as the site's code allows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any
from weakref import ref

from django.db.models import Model, QuerySet
from django.forms import modelform_factory
from django.utils.functional import SimpleLazyObject

from handrail.entities.fields.rows import copy_of
from handrail.entities.policies.base import Policy
from handrail.entities.policies.exposures import Exposure, exposure_of
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess
from handrail.entities.policies.kept_fields import KeptFields, keep, layout_key, layouts
from handrail.entities.policies.overrides import overrides
from handrail.entities.policies.pages import Page, Pages
from handrail.entities.policies.row_access import RowAccess
from handrail.entities.policies.unread_members import without_members
from handrail.tools import AccessError, Context, ToolError

SAMPLED_ROWS = 200
SAMPLED_PAGES = 25


class Access(RowAccess):
    """A model's exposure and policy, applied to one user. Each call has its own, since permissions change.

    To the rights and rows of ``RowAccess``, it adds each row's fields and inlines.
    """

    def __init__(self, ctx: Context, exposure: Exposure) -> None:
        super().__init__(ctx, exposure)
        self._alike: dict[Hashable, FieldAccess] = {}
        self._of_instance: dict[int, tuple[ref[Model], FieldAccess]] = {}
        self._builds_each_form = self._admin is None and overrides(self.policy, "form", base=Policy)
        """Whether the site's code may choose each row's form class."""

    @cached_property
    def is_uniform(self) -> bool:
        """Whether the user is known to see every row, and the same fields in each."""
        if self._admin is None:
            return self.views_all
        if not self._admin._shows_same_fields() or not self.views_all:
            return False
        if self.common_fields is not None:
            return True
        return self.sample is None or not (self.opens_each_page or self._asks_each_form(self.fields_like(self.sample)))

    @property
    def opens_each_page(self) -> bool:
        """Whether it takes a visit to a row's page to tell which fields the row shows."""
        return self.common_fields is None and self.sample is not None and self.pages.differs_by_row(self.sample)

    def _asks_each_form(self, fields: FieldAccess) -> bool:
        """Whether the site's code may mask a value in one row's form, and not in that of a row like it."""
        is_promised = self._admin is None and self.views_all
        return not is_promised and (self._builds_each_form or fields.has_own_init)

    def fields(self, row: Model | None, *, with_members: bool = True) -> FieldAccess:
        """Return the fields of a stored row's page, or of the page to add one. The page may refuse the user."""
        open_page = partial(self._page_fields, row, with_members=with_members)
        if row is None or not self._keeps_layouts or self.pages.may_refuse(row):
            return open_page()
        key_now = partial(layout_key, self.ctx, self.exposure, row)
        if (layout := layouts.get(key := key_now())) is not None:
            return KeptFields(layout, lambda: row._state.db, partial(self.can_write, row), open_page)
        fields = open_page()
        keep(key, fields.page, partial(self._fields_of, fields.page, writable=True), key_now)
        return fields

    @cached_property
    def _keeps_layouts(self) -> bool:
        """Whether Django's own code makes each row's form, and this call may never need one."""
        if (admin := self._admin) is None:
            return False
        # A write may open the page long after it has asked for the fields, so the site's code must have no say in them.
        is_stock = self._has_stock_field_list or (admin._has_stock_field_list() and admin._ignores_row())
        return is_stock and admin._keeps_forms(self.ctx)

    @cached_property
    def common_fields(self) -> FieldAccess | None:
        """The fields of every stored row, if they are known without reading one."""
        if self._admin is None or not (self.only_reads and self._keeps_layouts):
            return None
        if not (self._admin._ignores_row() and self.can("view")):
            return None
        # The row is needed only to find the page's URL, which the call that kept the layout has done.
        sample: Any = SimpleLazyObject(lambda: self.sample)
        if (layout := layouts.get(layout_key(self.ctx, self.exposure, None))) is None or self.pages.may_refuse(sample):
            return None
        return KeptFields(
            layout,
            lambda: self.rows().db,
            partial(self.can, "change"),
            lambda: self._page_fields(self.sample, with_members=False),
        )

    def _page_fields(self, row: Model | None, *, with_members: bool) -> FieldAccess:
        writable = self.can_write(row)
        # Someone who may not add has no such page. The policy's methods can still describe a type that has no rows.
        pages = self.pages if row is not None or writable else Pages(self.ctx, self.policy)
        fields = self._fields_of(pages.open(row, brief=not with_members), writable=writable)
        if row is not None and self._admin is not None and self._admin._form_follows_row(self.ctx, row):
            self._builds_each_form = True
        if fields.page.admin is None:
            self._alike[self._form_cache_key(row, fields.page.fields, fields.readonly, writable)] = fields
        return fields

    def _fields_of(self, page: Page, *, writable: bool) -> FieldAccess:
        only, reveal = self.exposure.fields, self.exposure.reveal
        return FieldAccess(page, self.model, only=only, reveal=reveal, writable=writable and page.can_save)

    def _form_cache_key(
        self, row: Model | None, shown: Sequence[str], readonly: Sequence[str], writable: bool
    ) -> Hashable:
        admins = self._admin and self._admin._form_key(self.ctx, row)
        return (row is None, tuple(shown), tuple(readonly), writable, admins)

    def fields_like(self, row: Model | None) -> FieldAccess:
        """Return fields that read as this row's do. Rows that are alike share them."""
        if row is None or not ((differs := self.pages.differs_by_row(row)) or self._has_stock_field_list):
            return self._asked_fields(row)
        known, fields = self._of_instance.get(id(row), (None, None))
        if known is None or fields is None or known() is not row:
            fields = self._opened_fields(row) if differs else self._answered_fields(row)
            self._of_instance[id(row)] = ref(row), fields
        return fields

    def _answered_fields(self, row: Model) -> FieldAccess:
        """Return the fields that follow from the admin's answers about a row."""
        key = (self._admin and self._admin._form_key(self.ctx, row), self.can_write(row))
        if (alike := self._alike.get(key)) is None or self._asks_each_form(alike):
            alike = self._alike[key] = self._asked_fields(row)
        return alike

    @cached_property
    def _has_stock_field_list(self) -> bool:
        """Whether the admin's answers about a row tell its fields."""
        return self.only_reads and self._admin is not None and self._admin._has_stock_field_list()

    def _asked_fields(self, row: Model | None) -> FieldAccess:
        """Ask the policy for a row's fields."""
        shown, readonly = self.policy.fields(self.ctx, row), self.policy.readonly_fields(self.ctx, row)
        form_key = self._form_cache_key(row, shown, readonly, self.can_write(row))
        if (alike := self._alike.get(form_key)) is None:
            alike = self._alike[form_key] = self.fields(row, with_members=False)
        if row is None or not self._asks_each_form(alike):
            return alike
        maker = self.policy.form(self.ctx, row, shown) if self._builds_each_form else alike.page.maker
        own = self._fields_of(replace(alike.page, form=without_members(maker, row)), writable=False)
        key = (form_key, *own.readable)
        if key not in self._alike:
            is_same = alike.readable.keys() == own.readable.keys()
            self._alike[key] = alike if is_same else self.fields(row, with_members=False)
        return self._alike[key]

    def fields_at_a_glance(self, row: Model) -> FieldAccess | None:
        """Return a row's fields, without its members, if that takes no more than a glance at its page."""
        page = self.pages.open_at_a_glance(row)
        return None if page is None else self._fields_of(page, writable=self.can_write(row))

    def _opened_fields(self, row: Model) -> FieldAccess:
        """Open a row's own page. If it refuses the user, the row has no fields."""
        seen = (glanced := self.pages.glance(row)) and (glanced, self.can_write(row))
        if (fields := self._alike.get(seen)) is None:
            try:
                own = self.fields(row, with_members=False)
            except (AccessError, ToolError):
                own, seen = self.closed_fields, None
            key = (own is vars(self).get("closed_fields"), *own.readable, None, *own.editable, None, *own.secret)
            fields = self._alike.setdefault(key, own)
            if seen is not None and not own.page.only_in_list:
                self._alike[seen] = fields
        return fields

    @cached_property
    def closed_fields(self) -> FieldAccess:
        """What ``fields_like`` gives for a row that the list has and whose own page refuses the user."""
        maker = modelform_factory(self.model, fields=())
        return self._fields_of(Page(form=maker(), maker=maker, fields=(), readonly=()), writable=False)

    @cached_property
    def sample(self) -> Model | None:
        """A visible row to describe the type with. The admin builds a change form only for a row."""
        if not self.can("view"):
            return None
        rows = self.rows().order_by("pk")
        first = next(iter(rows[:1] if self.views_all else self._some_of(rows, 1)), None)
        if first is None or not self.pages.differs_by_row(first) or self.fields_like(first) is not self.closed_fields:
            return first
        others = self._some_of(rows, SAMPLED_ROWS)
        return next((row for row in others if self.fields_like(row) is not self.closed_fields), first)

    def _some_of(self, rows: QuerySet[Any], count: int) -> list[Model]:
        """Return the oldest rows that the user may see, or the newest if a scan finds none among the oldest."""
        scan = self.scan()
        found = scan.first(rows.order_by("pk"), count)
        return found if found or scan.stopped_at is None else self.scan().first(rows.order_by("-pk"), count)

    @cached_property
    def sampled_fields(self) -> list[FieldAccess]:
        """The fields of the first rows. One row may show a field that another hides."""
        if self.common_fields is not None:
            return [self.common_fields]
        if self.is_uniform or self.sample is None:
            return [self.fields_like(self.sample)]
        rows = self._some_of(self.ready_for_forms(self.rows()), SAMPLED_PAGES if self.opens_each_page else SAMPLED_ROWS)
        return list(dict.fromkeys(map(self.fields_like, rows)))

    def ready_for_forms(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        """Prefetch the members that each row's form will load, if it has its own ``__init__``."""
        if self.sample is None or not (fields := self.fields_like(self.sample)).has_own_init:
            return rows
        return rows.prefetch_related(*(f.name for f in self.model._meta.many_to_many if f.name in fields.form.initial))

    def inlines(self, row: Model | None, page: Page) -> dict[str, InlineAccess]:
        """Return a page's inlines by name. Those that the exposure hides are validated, but not ``visible``."""
        inlines = self.policy.inlines(self.ctx, row) if page.inlines is None else page.inlines
        if not inlines:
            return {}
        only, writable = self.exposure.fields, page.can_save and self.can_write(row)
        parent = self.model() if row is None else copy_of(row)
        access = partial(InlineAccess, parent=parent, writable=writable, alike=self.ctx.work.once((self, "rows"), dict))
        return {inline.name: access(inline, visible=only is None or inline.name in only) for inline in inlines}


def access_to(ctx: Context, model: type[Model] | Model) -> Access | None:
    """Return the call's access to a model, if that is exposed."""
    exposure = exposure_of(model)
    return ctx.work.once(exposure, lambda: Access(ctx, exposure)) if exposure else None
