"""A delete as it really happens, which may take more rows than Django's preview knows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from django.apps import apps
from django.db.models import Model, QuerySet

from handrail.entities.access import Access, access_to
from handrail.entities.admin_forms import overrides
from handrail.entities.admin_policy import AdminPolicy
from handrail.entities.admin_requests import AdminRequest
from handrail.entities.cascades import Cascade
from handrail.entities.delete_signals import has_delete_receivers, hearing_deletes
from handrail.entities.ledger import Ledger
from handrail.entities.policies import Policy
from handrail.entities.references import type_of
from handrail.entities.rows import keyed
from handrail.entities.statements import counting_writes, table_name
from handrail.tools import AccessError, CallError, InputError

MAY_DELETE_MORE = "The site's own code runs in this delete, and may delete more rows than are listed."
_ROLLED_BACK = "It was rolled back after the site's own delete code had begun to run."


def deletes_in_own_way(policy: Policy) -> bool:
    """Return whether the policy, or its admin, has code of its own for deleting a row."""
    if isinstance(policy, AdminPolicy):
        return type(policy).delete is not AdminPolicy.delete or overrides(policy.admin, "delete_model")
    return type(policy).delete is not Policy.delete


class Deletion:
    """The rows that one write is expected to delete, and afterwards the count of those that it did."""

    def __init__(
        self, access: Access, cascades: Sequence[Cascade], *, has_hook: bool, links: Collection[Any] = ()
    ) -> None:
        """``has_hook`` says that the admin, the policy or the formset deletes in its own way.

        ``links`` are the link tables of the many-to-many fields that the same write edits.
        """
        self._links = links
        self.access, self.ledger = access, Ledger.of(access.ctx)
        self.expected: dict[type[Model], set[Any]] = defaultdict(set)
        self._databases: dict[type[Model], str | None] = {}
        for found in cascades:
            for model, rows in found.deleted.items():
                self.expected[_concrete(model)] |= {row.pk for row in rows}
                self._databases[_concrete(model)] = rows[0]._state.db
        self.may_take_more = has_hook or any(map(_runs_site_code, cascades))
        self.ledger.may_delete_more |= self.may_take_more
        self.counts: Counter[str] = Counter()
        """The rows that went, by type."""
        self.took_more = False
        self._heard: set[tuple[type[Model], Any]] = set()
        self._refusal: CallError | None = None

    @property
    def warning(self) -> str:
        """What a proposal tells the person who approves it."""
        return f"{MAY_DELETE_MORE} If it does, the approval fails." if self.may_take_more else ""

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Count what the block deletes, and fail if it takes a row that it may not. The caller rolls back."""
        hearing = hearing_deletes(self._before_delete) if self.may_take_more else nullcontext()
        with counting_writes() as written, hearing:
            yield
        if self._refusal:
            raise self._refusal  # The site's code has caught it.
        self._count({table: count for (verb, table), count in written.items() if verb == "DELETE" and count > 0})
        self.ledger.deleted.update(self.counts)
        self.access.ctx.work.on_rollback(lambda: self.ledger.deleted.subtract(self.counts))

    def _before_delete(self, row: Model) -> None:
        model = _concrete(type(row))
        if row.pk not in self.expected.get(model, ()):
            self._heard.add((model, row.pk))
            self._admit(type(row), row)

    def _count(self, tables: dict[str, int]) -> None:
        models = {table_name(m._meta.db_table): _concrete(m) for m in apps.get_models(include_auto_created=True)}
        heard = Counter(model for model, _ in self._heard)
        for model, keys in self.expected.items():
            # The database may cascade by itself, and then no statement counts the rows.
            if tables.get(table := table_name(model._meta.db_table), 0) < len(keys):
                left = model._base_manager.using(self._databases[model]).filter(keyed(model, keys)).count()
                tables[table] = max(tables.get(table, 0), len(keys) - left)
        for table, count in tables.items():
            known = models.get(table)
            self.counts += Counter({type_of(known) if known else table: count})
            if known is None or count > len(self.expected.get(known, ())) + heard[known]:
                self._admit(known, None)

    def _admit(self, model: type[Model] | None, row: Model | None) -> None:
        """Fail unless rows that the preview lacks may go. Of raw SQL only the model is known."""
        if model in self._links:
            return
        self.took_more = True
        name = model._meta.verbose_name_plural if model else "rows"
        if self.ledger.approver or self.ledger.attribution["undoes"]:
            shown = "the proposal shows" if self.ledger.approver else "the change added"
            self._refusal = InputError(
                f"This would delete more {name} than {shown}. {_ROLLED_BACK} "
                "Move or delete those first, or have a person delete this in the admin."
            )
        elif model and not may_delete(self.access, model, row):
            self._refusal = AccessError(f"This would also delete {name} that you may not delete. {_ROLLED_BACK}")
        if self._refusal:
            raise self._refusal


def may_delete(access: Access, model: type[Model], row: Model | None) -> bool:
    """Return whether a row may go with one of ``access``. As in the admin, it may if no policy or admin has a say."""
    ctx, policy = access.ctx, access.policy
    if own := access_to(ctx, model):
        return bool(own.policy.allows(ctx, "delete", row))
    if isinstance(policy, AdminPolicy) and policy.site.is_registered(model):
        model_admin = policy.site.get_model_admin(model)
        return model_admin.has_delete_permission(AdminRequest(ctx, model_admin, "delete", row).posting(), row)
    return True


def _concrete(model: type[Model]) -> type[Model]:
    return model._meta.concrete_model or model


def _runs_site_code(found: Cascade) -> bool:
    """Django calls ``delete()`` on the first row alone, and sends signals for all."""
    model = next(iter(found.deleted))
    return (
        model.delete is not Model.delete
        or type(model._default_manager.all()).delete is not QuerySet.delete
        or any(map(has_delete_receivers, found.deleted))
    )
