from django.conf import settings
from django.db import models


class Handle(models.Model):
    """A stored value, an upload or an entity's draft, which belongs to one user."""

    id = models.UUIDField(primary_key=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=16)
    # Bytes, since a JSON column would reorder keys, round numbers and refuse NUL.
    data = models.BinaryField()
    # The bytes that count towards the user's limit. Small handles weigh nothing, so the sum reads few rows.
    weight = models.PositiveBigIntegerField(default=0)
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()
        # All that the sum needs, since SQLite would read through each row's data to reach its later columns.
        indexes = (models.Index(fields=("user", "weight", "expires_at", "id"), name="handrail_handle_weight"),)

    def __str__(self) -> str:
        return f"{self.kind} handle"
