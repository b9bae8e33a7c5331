"""Which rows of one exposed model a user may see in one call, and what they may do with them."""

from collections.abc import Collection
from functools import cached_property, partial
from typing import Any

from django.db.models import Model, QuerySet

from handrail.db.querysets import locked_with_keys, may_exclude_rows, with_keys
from handrail.entities.fields.rows import type_of
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.admin_guards import has_entered, is_admitted
from handrail.entities.policies.admin_pages import AdminPages
from handrail.entities.policies.base import Verb
from handrail.entities.policies.exposures import Exposure
from handrail.entities.policies.faults import unless_broken
from handrail.entities.policies.joined_rows import joined
from handrail.entities.policies.overrides import overrides
from handrail.entities.policies.pages import Pages
from handrail.entities.policies.routing import primary_of, routed
from handrail.entities.policies.scans import Scan
from handrail.tools import AccessError, CallError, Context, ToolError
from handrail.tools.middleware import has_middleware, refusal_of_page


class RowAccess:
    """The part of ``Access`` that knows rights and rows, and no fields."""

    def __init__(self, ctx: Context, exposure: Exposure) -> None:
        self.ctx = ctx
        self.exposure = exposure
        self.policy = exposure.policy
        self.model = exposure.model
        self.type = type_of(exposure.model)
        self._on_type: dict[Verb, bool] = {}
        """What a call that only reads has been told about the whole type."""
        self._admin = self.policy if isinstance(self.policy, AdminPolicy) else None
        self.pages: Pages = (AdminPages if self._admin else self.policy.pages_class or Pages)(ctx, self.policy)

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

    def sees_whole_table(self) -> bool:
        """Whether the user is known to see every row of the model's table."""
        return self.can("view") and self.views_all and not may_exclude_rows(self.rows().query)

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

    def scan(self) -> Scan:
        return Scan(partial(self.can, "view"))
