from django.db import models


class Note(models.Model):
    """Something short-lived that one worker leaves for the others: a client's answer, a log level, a count of calls."""

    key = models.CharField(primary_key=True, max_length=64)
    data = models.BinaryField(null=True)
    count = models.PositiveBigIntegerField(default=0)
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key
