"""What one user may do with one exposed model: its exposure and its policy, asked together."""

from collections.abc import Collection, Hashable, Iterator
from functools import cached_property, partial
from typing import Any

from django.db import router
from django.db.models import Model, QuerySet
from django.forms import ModelForm

from handrail.entities.exposures import Exposure, exposure_of, exposures
from handrail.entities.inlines import InlineLayout
from handrail.entities.layouts import Layout, has_own_start
from handrail.entities.policies import Verb
from handrail.entities.prefetches import CACHE
from handrail.entities.references import type_of
from handrail.entities.rows import copy_of, lock, with_keys
from handrail.entities.scans import Scan
from handrail.prepared import first_rows
from handrail.tools import AccessError, Context, InputError, Permission
from handrail.tools.wording import nearest, quoted

SAMPLED_ROWS = 200


def where_written(rows: QuerySet[Any]) -> QuerySet[Any]:
    """A replica may lag behind this user's last save, and one query cannot span two databases."""
    return rows.using(rows._db or router.db_for_write(rows.model))  # type: ignore[attr-defined]


def _without_members(form_class: Any, row: Model) -> Any:
    """Return a row's form without loading its many-to-many members, unless the site's code might read them."""
    twin = copy_of(row)
    if form_class.__init__ is ModelForm.__init__ and form_class.__new__ is ModelForm.__new__:
        vars(twin)[CACHE] = {f.name: QuerySet(f.related_model).none() for f in row._meta.many_to_many}
    form = form_class(instance=twin)
    vars(twin).pop(CACHE, None)
    return form


class Access:
    """Made anew for each call, so no answer outlives the permissions that gave it."""

    def __init__(self, ctx: Context, exposure: Exposure) -> None:
        self.ctx = ctx
        self.exposure = exposure
        self.policy = exposure.policy
        self.model = exposure.model
        self.type = type_of(exposure.model)
        self._alike: dict[Hashable, Layout] = {}

    def can(self, verb: Verb, row: Model | None = None) -> bool:
        open_to = verb == "view" or (self.exposure.delete if verb == "delete" else self.exposure.write)
        return open_to and bool(self.policy.allows(self.ctx, verb, row))

    def can_write(self, row: Model | None) -> bool:
        """Whether the user may change this stored row or, without one, add a row."""
        return self.can("add" if row is None else "change", row)

    def require(self, verb: Verb, row: Model | None = None) -> None:
        if not self.can(verb, row):
            raise AccessError(f"You may not {verb} {'' if row is None else 'this '}{self.type}.")

    @cached_property
    def is_known(self) -> bool:
        """Whether the type is listed and suggested to this user."""
        return self.can("view") or self.can("add")

    @cached_property
    def views_all(self) -> bool:
        """Whether the policy lets this user view each of its rows, with the same fields."""
        return self.policy.is_uniform(self.ctx)

    @cached_property
    def is_uniform(self) -> bool:
        """Whether one layout serves for every row."""
        return self.views_all and (self.sample is None or not has_own_start(self.layout_like(self.sample).form))

    def rows(self) -> QuerySet[Any]:
        """The policy's rows, whole and free to be ordered: a column that it defers would cost a query for each row."""
        rows = where_written(self.policy.rows(self.ctx))
        if rows.query.distinct_fields:
            chosen = rows.values("pk")
            rows = rows.distinct().filter(pk__in=chosen)
        if not rows.query.standard_ordering:
            rows = rows.reverse()
        return rows.defer(None) if rows.query.deferred_loading != (frozenset(), True) else rows

    def fetch(self, keys: Collection[Any], *, locked: bool = False) -> dict[Any, Model]:
        """The rows with these keys that the user may see, in one query."""
        rows = self.rows()
        if locked:
            lock(self.ctx, self.model, rows.db, keys)
        return {row.pk: row for row in with_keys(rows, keys) if self.can("view", row)}

    def layout(self, row: Model | None, *, with_members: bool = True) -> Layout:
        """The change form of a stored row, or the add form. It also serves as the layout of rows like this one."""
        shown = self.policy.fields(self.ctx, row)
        form_class = self.policy.form(self.ctx, row, shown)
        if row is None:
            form = form_class(initial=self.policy.initial(self.ctx))
        else:
            form = form_class(instance=copy_of(row)) if with_members else _without_members(form_class, row)
        writable = self.can_write(row)
        readonly = self.policy.readonly_fields(self.ctx, row)
        layout = Layout(form, shown, only=self.exposure.fields, writable=writable, readonly=readonly, maker=form_class)
        self._alike[self._likeness(row)] = layout
        return layout

    def _likeness(self, row: Model | None) -> Hashable:
        return (row is None, self.policy.likeness(self.ctx, row))

    def layout_like(self, row: Model | None) -> Layout:
        """A layout with the same readable fields as this row's, built once for many rows."""
        alike = self._alike.get(self._likeness(row)) or self.layout(row, with_members=False)
        if row is None or not has_own_start(alike.form):
            return alike
        # The site's code may mask a value for this row alone, so its own form is asked.
        twin = copy_of(row)
        vars(twin)[CACHE] = dict(vars(row).get(CACHE, {}))
        form = alike.maker(instance=twin)
        own = Layout(form, alike.shown, only=self.exposure.fields, writable=False, readonly=alike.readonly)
        key = (self._likeness(row), *own.readable)
        if key not in self._alike:
            self._alike[key] = alike if alike.readable.keys() == own.readable.keys() else self.layout(row)
        return self._alike[key]

    @cached_property
    def sample(self) -> Model | None:
        """A row that the user may see, to describe the type with. The admin builds a change form only for a row."""
        if not self.can("view"):
            return None
        rows = self.rows().order_by("pk")
        return next(iter(first_rows(rows, 1) if self.views_all else self._some_of(rows, 1)), None)

    def _some_of(self, rows: QuerySet[Any], count: int) -> list[Model]:
        """Return the oldest rows that the user may see, or the newest if a scan finds none among the oldest."""
        scan = self.scan()
        found = scan.first(rows.order_by("pk"), count)
        return found if found or scan.stopped_at is None else self.scan().first(rows.order_by("-pk"), count)

    def scan(self) -> Scan:
        """Return a new scan for rows that the user may view."""
        return Scan(partial(self.can, "view"))

    @cached_property
    def layouts(self) -> list[Layout]:
        """The different layouts among the first rows, since one row may show a field that another hides."""
        if self.is_uniform or self.sample is None:
            return [self.layout_like(self.sample)]
        rows = self._some_of(self.ready_for_forms(self.rows()), SAMPLED_ROWS)
        return list(dict.fromkeys(map(self.layout_like, rows)))

    def ready_for_forms(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        """``rows`` with the members that a form loads, where each row's form will be asked."""
        if self.sample is None or not has_own_start(form := self.layout_like(self.sample).form):
            return rows
        return rows.prefetch_related(*(f.name for f in self.model._meta.many_to_many if f.name in form.initial))

    def inlines(self, row: Model | None, parent: Model) -> dict[str, InlineLayout]:
        """Every inline of the form, by name. Those that ``fields`` hides are validated, but not ``visible``."""
        only, inlines = self.exposure.fields, self.policy.inlines(self.ctx, row)
        writable = bool(inlines) and self.can_write(row)
        return {
            inline.name: InlineLayout(inline, parent, visible=only is None or inline.name in only, writable=writable)
            for inline in inlines
        }


def access_to(ctx: Context, model: type[Model] | Model) -> Access | None:
    """``None`` for a model that is not exposed."""
    exposure = exposure_of(model)
    return ctx.work.once(exposure, lambda: Access(ctx, exposure)) if exposure else None


def accesses(ctx: Context) -> Iterator[Access]:
    for exposure in exposures.values():
        if access := access_to(ctx, exposure.model):
            yield access


def access_by_type(ctx: Context, name: str, path: str = "type") -> Access:
    """The type that ``name`` means: ``blog.article``, or ``Article`` where only one app has one."""
    wanted = name.strip().lower()
    if wanted in exposures and (access := access_to(ctx, exposures[wanted].model)):
        if not access.is_known:
            access.require("view")
        return access
    known = {access.type: access for access in accesses(ctx) if access.is_known}
    matches = [access for label, access in known.items() if label.partition(".")[2] == wanted]
    if len(matches) == 1:
        return matches[0]
    raise InputError(f"There is no type {quoted(name)}. {nearest(name, sorted(known), 'types')}", path=path)


def to_any_type(*verbs: Verb) -> Permission:
    """The permission of a ready-made tool: the user can do one of these things to some exposed model."""
    return Permission(test=lambda ctx: any(access.can(verb) for access in accesses(ctx) for verb in verbs))
