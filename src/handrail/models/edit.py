from django.conf import settings
from django.db import models


class Attributed(models.Model):
    """Who asked for a write, and through what."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    # Kept beside the key, so that the record outlives the account.
    username = models.CharField(max_length=255)
    invoker = models.CharField(max_length=64)
    credential = models.CharField("token", max_length=255, blank=True)
    client = models.CharField(max_length=255, blank=True)
    tool = models.CharField(max_length=64)
    undoes = models.UUIDField(null=True, blank=True)
    at = models.DateTimeField("time", db_index=True)

    class Meta:
        abstract = True


class Edit(Attributed):
    """What one call did to one row. The edits of a call share a ``change``."""

    change = models.UUIDField(db_index=True)
    approver = models.CharField(max_length=255, blank=True)
    type = models.CharField(max_length=200)
    row_id = models.TextField()
    # A digest of the type and the id, since a text key may be too long to index.
    row_digest = models.CharField(max_length=32, db_index=True)
    verb = models.CharField(max_length=8)
    label = models.CharField(max_length=255)
    irreversible = models.CharField(max_length=255, blank=True, help_text="Why it cannot be undone.")
    data = models.TextField()

    class Meta:
        default_permissions = ()
        verbose_name_plural = "history"

    def __str__(self) -> str:
        return f"Change {self.change}"
