"""What one user may do with one exposed model in one call."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar
from weakref import ref

from django.core.exceptions import PermissionDenied
from django.db import connections, transaction
from django.db.models import Model, QuerySet
from django.forms import modelform_factory
from django.utils.functional import SimpleLazyObject

from handrail.db.querysets import locked_with_keys, with_keys
from handrail.db.transactions import is_deadlock, is_timeout
from handrail.entities.fields.rows import copy_of, type_of
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.admin_guards import has_entered, is_admitted
from handrail.entities.policies.admin_pages import AdminPages
from handrail.entities.policies.admin_shortcuts import overrides
from handrail.entities.policies.base import Policy, Verb
from handrail.entities.policies.exposures import Exposure, exposure_of, exposures
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess
from handrail.entities.policies.joined_rows import joined
from handrail.entities.policies.kept_fields import KeptFields, keep, layout_key, layouts
from handrail.entities.policies.pages import Page, Pages
from handrail.entities.policies.replicas import primary_of, routed
from handrail.entities.policies.scans import Scan
from handrail.entities.policies.unread_members import without_members
from handrail.tools import AccessError, CallError, Context, InputError, Permission, ToolError
from handrail.tools.middleware import has_middleware, refusal_of_page
from handrail.tools.pipeline import logger
from handrail.tools.wording import nearest, quoted

T = TypeVar("T")
SAMPLED_ROWS = 200
SAMPLED_PAGES = 25


class Access:
    """A model's exposure and policy, applied to one user. Each call has its own, since permissions change."""

    def __init__(self, ctx: Context, exposure: Exposure) -> None:
        self.ctx = ctx
        self.exposure = exposure
        self.policy = exposure.policy
        self.model = exposure.model
        self.type = type_of(exposure.model)
        self._alike: dict[Hashable, FieldAccess] = {}
        self._on_type: dict[Verb, bool] = {}
        """What a call that only reads has been told about the whole type."""
        self._admin = self.policy if isinstance(self.policy, AdminPolicy) else None
        self.pages: Pages = (AdminPages if self._admin else self.policy.pages_class or Pages)(ctx, self.policy)
        self._of_instance: dict[int, tuple[ref[Model], FieldAccess]] = {}
        self._builds_each_form = self._admin is None and overrides(self.policy, "form", base=Policy)
        """Whether the site's code may choose each row's form class."""

    def can(self, verb: Verb, row: Model | None = None) -> bool:
        if row is not None or not self.only_reads:
            return self._can(verb, row)
        if verb not in self._on_type:
            self._on_type[verb] = self._can(verb, None)
        return self._on_type[verb]

    def _can(self, verb: Verb, row: Model | None) -> bool:
        is_allowed = self._is_exposed_to(verb) and self._is_admitted and bool(self.policy.allows(self.ctx, verb, row))
        return is_allowed and not (verb == "add" and self._add_refusal)

    def _is_exposed_to(self, verb: Verb) -> bool:
        return verb == "view" or (self.exposure.delete if verb == "delete" else self.exposure.write)

    def probably_offers(self, *verbs: Verb) -> bool:
        """As ``offers``, for a call that is in this admin site already, without asking middleware about this model."""

        def ask() -> bool:
            return any(self._is_exposed_to(verb) and self.policy.allows(self.ctx, verb, None) for verb in verbs)

        is_inside = isinstance(self.policy, AdminPolicy) and has_entered(self.ctx, self.policy.site)
        return is_inside and unless_broken(self.ctx, self.model, ask, default=False)

    @cached_property
    def _is_admitted(self) -> bool:
        if isinstance(self.policy, AdminPolicy):
            return is_admitted(self.ctx, self.policy)
        return self.policy.entrance is None or self._may_open(self.policy.entrance)

    def _may_open(self, page: str) -> bool:
        """Whether the middleware lets this call through at a URL name. If not, a failure gives the reason."""
        if not has_middleware():
            return True
        request = self.ctx.site_request
        if page not in request.admin_answers:
            request.admin_answers[page] = refusal_of_page(request, self.ctx.user, page)
        if refusal := request.admin_answers[page]:
            request.reasons[str(refusal)] = None
        return not refusal

    @cached_property
    def _add_refusal(self) -> CallError | None:
        """The error with which the add page turns away a user whom the policy lets add."""

        def ask() -> CallError | None:
            try:
                self.pages.open(None, brief=True)
            except (AccessError, ToolError) as error:
                return AccessError(error.message)
            return None

        if not self.pages.may_refuse(None):
            return None
        failed: CallError | None = ToolError(
            f"The admin's page to add a {self.type} has failed. The details are in the site's log."
        )
        return unless_broken(self.ctx, self.model, ask, default=failed)

    def can_write(self, row: Model | None) -> bool:
        """Whether the user may change this stored row or, without one, add a row."""
        if row is not None and self._may_change_any is not None:
            return self._may_change_any
        return self.can("add" if row is None else "change", row)

    @cached_property
    def _may_change_any(self) -> bool | None:
        """Whether the user may change a row, if one answer serves for all."""
        is_same = self.only_reads and self._admin is not None and self._admin._changes_all_or_none()
        return self.can("change") if is_same else None

    @property
    def only_reads(self) -> bool:
        """Whether no write can come between two questions, and alter the answer."""
        return not self.ctx.writes and self.ctx.parent is None and self.ctx.tool is not None

    def require(self, verb: Verb, row: Model | None = None) -> None:
        if not self.can(verb, row):
            if verb == "add" and (refusal := vars(self).get("_add_refusal")):
                raise refusal
            reason = self.policy.why_not(self.ctx, verb, row)
            raise AccessError(f"You may not {verb} {'' if row is None else 'this '}{self.type}. {reason}".strip())

    @cached_property
    def is_known(self) -> bool:
        """Whether the type is listed and suggested to this user."""
        return self.can("view") or self.can("add")

    def offers(self, *verbs: Verb) -> bool:
        """Whether the user can do one of these things to the type. A policy that raises offers nothing."""
        return unless_broken(self.ctx, self.model, lambda: any(map(self._may_allow, verbs)), default=False)

    def _may_allow(self, verb: Verb) -> bool:
        """Whether the user can do this to the type, or the admin's own code may let them do it to single rows."""
        if self.can(verb):
            return True
        is_open = {"change": self.exposure.write, "delete": self.exposure.delete}.get(verb, False)
        if not is_open or self._admin is None or not overrides(self._admin.admin, f"has_{verb}_permission"):
            return False
        return self.can("view")

    @cached_property
    def views_all(self) -> bool:
        """Whether the policy is known to let this user view each of its rows."""
        if self._admin is None:
            return self.pages.is_uniform
        if self._on_type.get("view") and self._admin._views_all_or_none():
            return True
        return self._admin._views_all(self.ctx)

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

    def rows(self) -> QuerySet[Any]:
        """Return the policy's rows, ready for any order. A deferred column would cost a query for each row."""
        rows = routed(self.ctx, self.policy.rows(self.ctx))
        if rows.query.distinct_fields:
            rows = rows.distinct().filter(pk__in=rows.values("pk"))
        if not rows.query.standard_ordering:
            rows = rows.reverse()
        # A plain prefetch loads every member. It is worth that only if the policy is asked about each row.
        if (lookups := rows._prefetch_related_lookups) and self.views_all:  # type: ignore[attr-defined]
            members = {field.name for field in self.model._meta.many_to_many}
            rows = rows.prefetch_related(None).prefetch_related(
                *(each for each in lookups if str(each).partition("__")[0] not in members)
            )
        return rows.defer(None) if rows.query.deferred_loading != (frozenset(), True) else rows

    def fetch(self, keys: Collection[Any], *, locked: bool = False) -> dict[Any, Model]:
        """Return the rows with these keys that the user may see."""
        rows = self.rows()
        if locked:
            found = locked_with_keys(self.ctx.work, rows, keys)
        else:
            with_related = joined(self.ctx, self.exposure, rows) if self.only_reads and len(keys) == 1 else None
            found = (with_related is not None and with_keys(with_related, keys)) or with_keys(rows, keys)
        for row in found:
            # Drafts and history tell rows apart by their database, and a replica's row is its primary's.
            row._state.db = primary_of(self.ctx, row._state.db)
        sees_all = len(found) > 1 and self._admin is not None and self.views_all and self.can("view")
        return {row.pk: self.policy.load(self.ctx, row) for row in found if sees_all or self.can("view", row)}

    def fields(self, row: Model | None, *, with_members: bool = True) -> FieldAccess:
        """Return the fields of a stored row's page, or of the page to add one. The page may refuse the user."""
        open_page = partial(self._page_fields, row, with_members=with_members)
        if row is None or not self._keeps_layouts or self.pages.may_refuse(row):
            return open_page()
        if (layout := layouts.get(key := layout_key(self.ctx, self.exposure, row))) is not None:
            return KeptFields(layout, lambda: row._state.db, partial(self.can_write, row), open_page)
        fields = open_page()
        keep(key, fields.page, partial(self._fields_of, fields.page, writable=True))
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

    def scan(self) -> Scan:
        return Scan(partial(self.can, "view"))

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


def accesses(ctx: Context) -> Iterator[Access]:
    return filter(None, (access_to(ctx, exposure.model) for exposure in exposures.values()))


def access_by_type(ctx: Context, name: str, path: str = "type") -> Access:
    """Return the access to ``blog.article``, or to ``Article`` if only one app has one."""
    wanted = name.strip().lower()
    if wanted in exposures and (access := access_to(ctx, exposures[wanted].model)):
        if not access.is_known:
            access.require("view")
        return access
    matches = [access for access in accesses(ctx) if access.type.partition(".")[2] == wanted and access.is_known]
    if len(matches) == 1:
        return matches[0]
    known = [access.type for access in accesses(ctx) if access.offers("view", "add")]
    raise InputError(f"There is no type {quoted(name)}. {nearest(name, sorted(known), 'types')}", path=path)


def to_any_type(*verbs: Verb) -> Permission:
    """Return the permission to do one of these things to some exposed model."""

    def test(ctx: Context) -> bool:
        if any(access.probably_offers(*verbs) or access.offers(*verbs) for access in accesses(ctx)):
            return True
        # A list of tools leaves this one out. A call fails with the cause, which may not be a lack of permission.
        if ctx.tool is not None and (faults := faults_of(ctx)):
            raise next(iter(faults.values()))
        return False

    return Permission(test=test)


def faults_of(ctx: Context) -> dict[type[Model], Exception]:
    """Return the first exception of each model that ``unless_broken`` has caught in this call."""
    return ctx.work.once(faults_of, dict)


def unless_broken(ctx: Context, model: type[Model], ask: Callable[[], T], default: T, hint: str = "") -> T:
    """Return what ``ask`` learns from the policy of ``model``. If that raises, log it and return ``default``.

    ``default`` must show and allow nothing. ``hint`` tells the caller what the reply then lacks.
    """
    try:
        with ExitStack() as stack:
            for connection in connections.all(initialized_only=True):
                if connection.vendor == "postgresql" and connection.in_atomic_block:
                    stack.enter_context(connection.execute_wrapper(_in_savepoint))
            return ask()
    except PermissionDenied:
        return default
    except Exception as error:
        if is_deadlock(error) or is_timeout(error):
            raise
        if faults_of(ctx).setdefault(model, error) is error:
            logger.exception("The policy of %s failed", model._meta.label_lower)
        if hint and hint not in ctx.hints:
            ctx.hints.append(hint)
        return default


def _in_savepoint(execute: Any, sql: Any, params: Any, many: bool, context: Any) -> Any:
    """Run a statement in a savepoint, so that its failure does not end PostgreSQL's transaction."""
    if str(sql).startswith(("SAVEPOINT", "RELEASE", "ROLLBACK")):
        return execute(sql, params, many, context)
    with transaction.atomic(context["connection"].alias):
        return execute(sql, params, many, context)
