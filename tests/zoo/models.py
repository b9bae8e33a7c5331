"""Models with every kind of field and key. Their tables come from syncdb, so they need no migrations."""

import uuid

from django.db import models
from django.db.models import F


class Keeper(models.Model):
    code = models.CharField(max_length=20, unique=True)

    def __str__(self):
        return f"Keeper {self.code}"


class Specimen(models.Model):
    """One of every field type, all optional."""

    big = models.BigIntegerField(null=True, blank=True)
    binary = models.BinaryField(null=True, blank=True)
    boolean = models.BooleanField(default=False)
    char = models.CharField(max_length=50, blank=True)
    nullable_char = models.CharField(max_length=50, null=True, blank=True)
    date = models.DateField(null=True, blank=True)
    datetime = models.DateTimeField(null=True, blank=True)
    decimal = models.DecimalField(max_digits=12, decimal_places=4, null=True, blank=True)
    duration = models.DurationField(null=True, blank=True)
    email = models.EmailField(blank=True)
    file = models.FileField(blank=True)
    float = models.FloatField(null=True, blank=True)
    integer = models.IntegerField(null=True, blank=True)
    ip = models.GenericIPAddressField(null=True, blank=True)
    json = models.JSONField(null=True, blank=True)
    maybe = models.BooleanField(null=True, blank=True)
    positive = models.PositiveSmallIntegerField(null=True, blank=True)
    slug = models.SlugField(blank=True)
    text = models.TextField(blank=True)
    time = models.TimeField(null=True, blank=True)
    url = models.URLField(blank=True)
    uuid = models.UUIDField(null=True, blank=True)
    keeper = models.ForeignKey(Keeper, models.SET_NULL, to_field="code", null=True, blank=True)
    friends = models.ManyToManyField(Keeper, blank=True, related_name="friends")
    next_positive = models.GeneratedField(
        expression=F("positive") + 1, output_field=models.IntegerField(), db_persist=True
    )

    def __str__(self):
        return f"Specimen {self.pk}"


class Note(models.Model):
    """Never exposed."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    text = models.CharField(max_length=100)
    language = models.CharField(max_length=5, default="en")
    count = models.IntegerField(default=0)

    def __str__(self):
        return self.text


class PinnedNote(Note):
    place = models.IntegerField(default=0)
