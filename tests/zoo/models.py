"""Models with every kind of field and key. Their tables come from syncdb, so they need no migrations."""

import uuid

from django.contrib.contenttypes.fields import GenericForeignKey
from django.contrib.contenttypes.models import ContentType
from django.db import models
from django.db.models import F
from django.utils import timezone

from tests.zoo.feeds import Feed  # noqa: F401 - a model of this app
from tests.zoo.habitats import Pond  # noqa: F401 - a model of this app
from tests.zoo.oddities import Pony  # noqa: F401 - a model of this app
from tests.zoo.quantities import Sack  # noqa: F401 - a model of this app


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


class Enclosure(models.Model):
    """A parent with every kind of inline."""

    name = models.CharField(max_length=20)
    slug = models.SlugField(max_length=12, blank=True)
    notes = models.TextField(blank=True)
    locked = models.BooleanField(default=False)
    area = models.DecimalField(max_digits=8, decimal_places=3, default=1)
    opened = models.DateTimeField(default=timezone.now)
    gate_code = models.CharField(max_length=100, blank=True)
    warden = models.ForeignKey(Keeper, models.SET_NULL, null=True, blank=True, related_name="wards")
    keepers = models.ManyToManyField(Keeper, blank=True, related_name="enclosures")

    def __str__(self):
        return self.name


class Animal(models.Model):
    enclosure = models.ForeignKey(Enclosure, models.CASCADE, related_name="animals")
    name = models.CharField(max_length=20)
    slug = models.SlugField(blank=True)
    legs = models.PositiveSmallIntegerField(default=4)
    chip = models.UUIDField(default=uuid.uuid4, unique=True)
    record = models.FileField(blank=True, upload_to="records/")
    feeders = models.ManyToManyField(Keeper, blank=True, related_name="animals")

    class Meta:
        unique_together = [("enclosure", "name")]

    def __str__(self):
        return self.name


class Treatment(models.Model):
    animal = models.ForeignKey(Animal, models.PROTECT)
    reason = models.CharField(max_length=50)

    def __str__(self):
        return self.reason


class Sign(models.Model):
    enclosure = models.OneToOneField(Enclosure, models.CASCADE, primary_key=True)
    text = models.CharField(max_length=50, default="Do not feed", blank=True)


class Sticker(models.Model):
    # Without a constraint, since syncdb runs before the migration that makes the other table.
    content_type = models.ForeignKey(ContentType, models.CASCADE, db_constraint=False)
    object_id = models.BigIntegerField()
    target = GenericForeignKey()
    text = models.CharField(max_length=50)


class Aviary(Enclosure):
    class Meta:
        proxy = True


class Crate(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=20)


class Species(models.Model):
    id = models.CharField(primary_key=True, max_length=50)
    name = models.CharField(max_length=20)
    crate = models.ForeignKey(Crate, models.CASCADE, null=True, blank=True, related_name="species")


class Tank(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=20)


class Reef(Tank):
    depth = models.IntegerField(default=0)


class Fish(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    tank = models.ForeignKey(Tank, models.CASCADE, related_name="fish")
    name = models.CharField(max_length=20)


class Shift(models.Model):
    pk = models.CompositePrimaryKey("day", "post")
    day = models.DateField()
    post = models.CharField(max_length=20)
    name = models.CharField(max_length=20)


class Folder(models.Model):
    parent = models.ForeignKey("self", models.CASCADE, null=True, blank=True)
