from datetime import timedelta

from django.db import models
from django.utils import timezone

from handrail.conf import setting
from handrail.models.edit import Attributed


class Proposal(Attributed):
    """The frozen writes of one call, which wait for a person."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        APPROVED = "approved"
        REJECTED = "rejected"

    id = models.UUIDField(primary_key=True)
    data = models.TextField()
    # Of the writes, so that a repeated call finds its proposal instead of making another.
    digest = models.CharField(max_length=64, db_index=True)
    # The references and handles that it concerns, each between line breaks.
    targets = models.TextField()
    status = models.CharField(max_length=8, choices=Status, default=Status.WAITING, db_index=True)
    decided_by = models.CharField(max_length=255, blank=True)
    decided_at = models.DateTimeField(null=True, blank=True)
    reason = models.TextField(blank=True)
    change = models.UUIDField(null=True, blank=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Proposal {self.id}"

    @property
    def state(self) -> str:
        """The status, or "expired": a proposal waits only as long as the handles that hold its files."""
        too_old = self.at + timedelta(days=setting("HANDLE_DAYS")) <= timezone.now()
        return "expired" if self.status == self.Status.WAITING and too_old else str(self.status)
