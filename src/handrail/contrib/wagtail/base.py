"""What the policies of pages and snippets share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db.models import Model, Q
from wagtail.models import DraftStateMixin, LockableMixin, RevisionMixin, TaskState, TranslatableMixin, WorkflowMixin

from handrail import Context, entities
from handrail.contrib.wagtail.actions import Actions
from handrail.contrib.wagtail.fields import base_type
from handrail.contrib.wagtail.visits import WagtailRequest, plain

_OF_STORED_ROW = ("url_path", "live_revision_id", "first_published_at", "last_published_at", "expired")
"""A revision has these as they were when it was saved, or as they would be if it were published."""

_ASKED_DRAFTS = 50

_ACTIONS = {
    DraftStateMixin: ("publish", "unpublish", "schedule", "unschedule"),
    WorkflowMixin: ("submit", "approve", "reject", "cancel_review"),
    RevisionMixin: ("revert",),
    LockableMixin: ("lock", "unlock"),
}


def is_admitted(ctx: Context) -> bool:
    """Return whether the user may enter Wagtail's admin."""
    return bool(ctx.user.has_perm("wagtailadmin.access_admin"))


class UniformPages(entities.Pages):
    """These serve a type that is only listed, and whose rows all show the same."""

    is_uniform = True


class ContentPolicy(entities.Policy):
    """The rules for a model that may have drafts, locks, workflows and translations."""

    entrance = "wagtailadmin_home"

    @abstractmethod
    def address(self, name: str, row: Any = None, *args: Any) -> str:
        """Return the address of one of the admin's views for this model."""

    def is_own(self, model: type[Model]) -> bool:
        label = model._meta.label_lower
        return label in ("wagtailcore.revision", "wagtailcore.pagesubscription") or label.endswith(".indexentry")

    def actions(self, ctx: Context) -> Mapping[str, entities.Action]:
        return Actions(ctx, self).offered()

    def has_action(self, name: str) -> bool:
        """Return whether the model has what an action needs."""
        if name == "translate":
            is_on = apps.is_installed("wagtail.contrib.simple_translation")
            is_on = is_on and getattr(settings, "WAGTAIL_I18N_ENABLED", False)
            return is_on and issubclass(self.model, TranslatableMixin)
        return any(name in names and issubclass(self.model, mixin) for mixin, names in _ACTIONS.items())

    @property
    def has_drafts(self) -> bool:
        return issubclass(self.model, DraftStateMixin)

    def fields(self, ctx: Context, row: Any) -> Sequence[str]:
        """Return the names that tell a row's status. The editor's panels add the rest."""
        return [
            *(["live", "has_unpublished_changes", "first_published_at", "last_published_at"] * self.has_drafts),
            *(["in_review"] if issubclass(self.model, WorkflowMixin) else []),
            *(["locked"] if issubclass(self.model, LockableMixin) else []),
            *(["locale"] if issubclass(self.model, TranslatableMixin) else []),
        ]

    def readonly_fields(self, ctx: Context, row: Any) -> Sequence[str]:
        return self.fields(ctx, row)

    def load(self, ctx: Context, row: Any) -> Model:
        if not (self.has_drafts and row.has_unpublished_changes and row.latest_revision_id):
            return row  # type: ignore[no-any-return]
        row.latest_revision.content_object = row  # The revision would read its row again.
        draft: Model = row.get_latest_revision_as_object()
        vars(draft).update({name: vars(row)[name] for name in _OF_STORED_ROW if name in vars(row)})
        draft._state.db = row._state.db
        return draft

    def query_notice(self, ctx: Context, name: str) -> str:
        def has_draft_beside_row() -> bool:
            # The editor writes a draft to the row itself only while that is not live.
            was_live = Q(live=True) | Q(first_published_at__isnull=False)
            rows = self.rows(ctx).filter(was_live, has_unpublished_changes=True)
            return any(self.allows(ctx, "view", row) for row in rows[:_ASKED_DRAFTS])

        if not self.has_drafts or name in self.fields(ctx, None):
            return ""
        if not ctx.work.once((self, "has drafts"), has_draft_beside_row):
            return ""
        return (
            f"Some rows of {self.model._meta.label_lower} have a draft. Values shown are the draft's, but this call "
            'matched, ordered and totalled by the published ones. {"has_unpublished_changes": true} lists the drafts.'
        )

    def lock_of(self, ctx: Context, row: Any) -> str:
        """Return what Wagtail says of a lock that keeps this user from editing the row, or an empty text."""
        # A save asks several times about one instance, and Wagtail would query each time.
        last: dict[str, Any] = ctx.work.once((self, "last lock"), dict)
        if last.get("row") is not row:
            lock = row.get_lock() if isinstance(row, LockableMixin) else None
            applies = lock is not None and lock.for_user(ctx.user)
            said = lock and applies and plain(lock.get_message(ctx.user) or lock.get_description(ctx.user))
            last.update(row=row, said=said or "")
        return str(last["said"])

    def is_locked_by_hand(self, ctx: Context, row: Any) -> bool:
        """Return whether a person's lock keeps this user out. It stops a delete too, which Wagtail's admin allows."""
        return bool(isinstance(row, LockableMixin) and row.locked and self.lock_of(ctx, row))

    def why_not(self, ctx: Context, verb: str, row: Any) -> str:
        is_stopped = verb == "change" or (verb == "delete" and self.is_locked_by_hand(ctx, row))
        return self.lock_of(ctx, row) if is_stopped and row and self.allows(ctx, "view", row) else ""

    def in_review(self, ctx: Context) -> list[str]:
        """Return the keys of the rows that wait for this user's review, which lets them edit those."""

        def keys() -> list[str]:
            states = TaskState.objects.reviewable_by(ctx.user)
            states = states.filter(workflow_state__base_content_type=base)
            return list(states.values_list("workflow_state__object_id", flat=True))

        if not issubclass(self.model, WorkflowMixin):
            return []
        base = base_type(self.model)
        return ctx.work.once((TaskState, base), keys)

    def has_worked(self, visit: WagtailRequest, row: Any) -> bool:
        """Return whether the editor has done what its button says. A hook may stop a publish after the save."""
        if "action-publish" not in visit.POST:
            return True
        stored = type(row)._base_manager.using(row._state.db).get(pk=row.pk)
        return stored.live_revision_id == stored.latest_revision_id or bool(stored.latest_revision.approved_go_live_at)

    def is_uniform(self, ctx: Context) -> bool:
        """Return the answer for ``Editor.is_uniform``."""
        return False
