"""A delete is watched as it runs, since the site's code may take more rows than the preview has."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from django.apps import apps
from django.contrib.admin.sites import all_sites
from django.db.models import Model, QuerySet
from django.db.models.signals import post_delete, pre_delete
from django.forms import BaseModelFormSet

from handrail.db.querysets import keyed
from handrail.db.statements import counting_writes, table_name, tables_of
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.fields.rows import type_of
from handrail.entities.forms.validation import Validated, drafted_forms
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.admin_requests import AdminRequest
from handrail.entities.policies.base import Policy
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.overrides import overrides
from handrail.entities.writes.cascades import Cascade, removals
from handrail.entities.writes.change_set import ChangeSet
from handrail.tools import AccessError, CallError, Context, InputError

MAY_DELETE_MORE = "The site's own code runs in this delete, and may delete more rows than are listed."
_ROLLED_BACK = "It was rolled back after the site's own delete code had begun to run."
Listener = Callable[[Model], None]
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("handrail_delete_listeners", default=())
_lock = threading.Lock()
_all_listeners: list[Listener] = []
_heard_by_site: set[type[Model]] = set()
"""The models that had a ``pre_delete`` receiver before this module connected its own."""


def deletes_in_own_way(policy: Policy) -> bool:
    """Return whether the policy, or its admin, has code of its own for deleting a row."""
    if isinstance(policy, AdminPolicy):
        hooks = ("delete_model", "delete_view", "response_delete")
        return type(policy).delete is not AdminPolicy.delete or overrides(policy.admin, *hooks)
    return type(policy).delete is not Policy.delete


def approved_deletes(ctx: Context) -> set[Model]:
    """Return the rows that the proposal being applied shows as deleted. Any of its deletes may take them."""
    return ctx.work.once(approved_deletes, set)


class Deletion:
    """Compares the rows that one write deletes with those that it was expected to.

    ``has_hook`` says that the site deletes in its own way. ``links`` are the link tables that the write also edits.
    """

    def __init__(
        self, access: Access, cascades: Sequence[Cascade], *, has_hook: bool, links: Collection[Any] = ()
    ) -> None:
        self._links = links
        self.access, self.change_set = access, ChangeSet.of(access.ctx)
        self.expected: dict[type[Model], set[Any]] = defaultdict(set)
        self._databases: dict[type[Model], str | None] = {}
        for found in cascades:
            for model, rows in found.deleted.items():
                self.expected[_concrete(model)] |= {row.pk for row in rows}
                self._databases[_concrete(model)] = rows[0]._state.db
        self.may_take_more = has_hook or any(map(_runs_site_code, cascades))
        self.change_set.may_delete_more |= self.may_take_more
        self.counts: Counter[str] = Counter()
        self.took_more = False
        self._heard: set[tuple[type[Model], Any]] = set()
        self._refusal: CallError | None = None

    @property
    def warning(self) -> str:
        """The warning for the person who approves this."""
        return (
            f"{MAY_DELETE_MORE} If those are rows that people edit, the approval fails." if self.may_take_more else ""
        )

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Count what the block deletes, and fail if it takes a row that it may not."""
        hearing = _hearing_deletes(self._before_delete) if self.may_take_more else nullcontext()
        with counting_writes() as written, hearing:
            yield
        if self._refusal:
            raise self._refusal  # The site's code has caught it.
        self._count({table: count for (verb, table), count in written.items() if verb == "DELETE" and count > 0})
        self.change_set.deleted.update(self.counts)
        self.access.ctx.work.on_rollback(lambda: self.change_set.deleted.subtract(self.counts))

    def _before_delete(self, row: Model) -> None:
        model = _concrete(type(row))
        if row.pk not in self.expected.get(model, ()):
            self._heard.add((model, row.pk))
            if row in approved_deletes(self.access.ctx):
                self.took_more = True
            else:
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
        if model is None or not _is_edited_by_people(model):
            return  # The site's code looks after such rows, as it does a search index.
        name = model._meta.verbose_name_plural
        if self.change_set.approver or self.change_set.attribution["undoes"]:
            shown = "the proposal shows" if self.change_set.approver else "the change added"
            self._refusal = InputError(
                f"This would delete more {name} than {shown}. {_ROLLED_BACK} "
                "Move or delete those first, or have a person delete this in the admin."
            )
        elif not _may_delete(self.access, model, row):
            self._refusal = AccessError(f"This would also delete {name} that you may not delete. {_ROLLED_BACK}")
        if self._refusal:
            raise self._refusal


def _is_edited_by_people(model: type[Model]) -> bool:
    """Return whether a model, or the owner of a link table, is exposed or has an admin or an inline."""
    admins = [site.get_model_admin(m) for site in all_sites for m in apps.get_models() if site.is_registered(m)]
    edited: list[Any] = [*exposures.values(), *admins, *(inline for each in admins for inline in each.inlines)]
    owner: Any = model._meta.auto_created or model
    return not tables_of(owner, links=False).isdisjoint(t for e in edited for t in tables_of(e.model, links=False))


def _may_delete(access: Access, model: type[Model], row: Model | None) -> bool:
    """Return whether the user may delete a dependent row. Without a policy or an admin, they may."""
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
    """Return whether the first row has its own ``delete()``, or any row has a receiver."""
    model = next(iter(found.deleted))
    return (
        model.delete is not Model.delete
        or type(model._default_manager.all()).delete is not QuerySet.delete
        or any(map(_has_delete_receivers, found.deleted))
    )


@contextmanager
def _hearing_deletes(listener: Listener) -> Iterator[None]:
    """Call ``listener`` before each row that the block deletes through the ORM."""
    with _lock:
        if not _all_listeners:
            _heard_by_site.clear()
            _heard_by_site.update(filter(pre_delete.has_listeners, apps.get_models()))
            pre_delete.connect(_before_delete)
        _all_listeners.append(listener)
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)
        with _lock:
            _all_listeners.remove(listener)
            if not _all_listeners:
                pre_delete.disconnect(_before_delete)


def _has_delete_receivers(model: type[Model]) -> bool:
    """Return whether the site's code is told when a row of this model is deleted."""
    if model._meta.auto_created:
        return False
    with _lock:
        before = model in _heard_by_site if _all_listeners else pre_delete.has_listeners(model)
    return before or post_delete.has_listeners(model)


def _before_delete(instance: Model, **kwargs: Any) -> None:
    for listener in _listeners.get():
        listener(instance)


def inline_deletion(bound: BoundDraft, validated: Validated) -> Deletion | None:
    """Return what a save is expected to delete, if anything. Fail if that has a row that the user may not delete."""
    if not (removed := list(removals(bound, bound.draft.changes))):
        return None
    access = bound.access
    for rows, found in removed:
        others = {*found.others(rows)}
        taken: list[Model] = [row for group in found.deleted.values() for row in group if row in others]
        if barred := next((row for row in taken if not _may_delete(access, type(row), row)), None):
            raise AccessError(f"This would also delete {barred._meta.verbose_name_plural} that you may not delete.")
    has_hook = (isinstance(access.policy, AdminPolicy) and overrides(access.policy.admin, "save_formset")) or any(
        type(formset).delete_existing is not BaseModelFormSet.delete_existing for formset in validated.formsets
    )
    links = [
        getattr(field.remote_field, "through", None)
        for _, form, changes, _ in drafted_forms(bound, validated)
        for field in form.instance._meta.many_to_many
        if field.name in changes
    ]
    return Deletion(access, [found for _, found in removed], has_hook=has_hook, links=[*filter(None, links)])
