"""What the policies of pages and snippets share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db.models import Model
from wagtail.models import DraftStateMixin, LockableMixin, RevisionMixin, TaskState, TranslatableMixin, WorkflowMixin

from handrail import Context, entities
from handrail.contrib.wagtail.actions import Actions
from handrail.contrib.wagtail.fields import base_type
from handrail.contrib.wagtail.visits import WagtailRequest, plain

_OF_STORED_ROW = ("url_path", "live_revision_id", "first_published_at", "last_published_at", "expired")
"""A revision has these as they were when it was saved, or as they would be if it were published."""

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
        draft: Model = row.get_latest_revision_as_object()
        vars(draft).update({name: vars(row)[name] for name in _OF_STORED_ROW if name in vars(row)})
        draft._state.db = row._state.db
        return draft

    def lock_of(self, ctx: Context, row: Any) -> str:
        """Return what Wagtail says of a lock that keeps this user from editing the row, or an empty text."""
        lock = row.get_lock() if isinstance(row, LockableMixin) else None
        if lock is None or not lock.for_user(ctx.user):
            return ""
        return plain(lock.get_message(ctx.user) or lock.get_description(ctx.user))

    def why_not(self, ctx: Context, verb: str, row: Any) -> str:
        return self.lock_of(ctx, row) if verb == "change" and row and self.allows(ctx, "view", row) else ""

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
        stored = type(row)._base_manager.get(pk=row.pk)
        return stored.live_revision_id == stored.latest_revision_id or bool(stored.latest_revision.approved_go_live_at)

    def is_uniform(self, ctx: Context) -> bool:
        """Return the answer for ``Editor.is_uniform``."""
        return False
