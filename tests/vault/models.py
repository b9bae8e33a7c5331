"""Models with something to hide, and models to list. Their tables come from syncdb."""

from django.db import models
from django.db.models import F


class Numbered(models.Model):
    """A new row's id is fixed, since one from a sequence would differ between two runs."""

    id = models.IntegerField(primary_key=True, default=900, editable=False)
    unlisted = models.BooleanField(default=False, editable=False)

    class Meta:
        abstract = True


class Office(Numbered):
    """In the admin, and never exposed."""

    name = models.CharField(max_length=50)
    code = models.CharField(max_length=50, unique=True)
    covert = models.BooleanField(default=False)

    class Meta:
        ordering = ["code"]

    def __str__(self):
        return f"{self.name} ({self.code})"


class Agent(Numbered):
    alias = models.CharField(max_length=50)
    real_name = models.CharField(max_length=50, blank=True)
    covert = models.BooleanField(default=False)
    classified = models.BooleanField(default=False)

    class Meta:
        ordering = ["real_name"]

    def __str__(self):
        return self.alias


class Topic(Numbered):
    name = models.CharField(max_length=50)
    remark = models.CharField(max_length=50, blank=True)
    covert = models.BooleanField(default=False)

    class Meta:
        ordering = ["remark"]

    def __str__(self):
        return f"{self.name}: {self.remark}"


class Case(Numbered):
    title = models.CharField(max_length=50)
    summary = models.TextField(blank=True)
    source = models.CharField(max_length=50, blank=True)
    budget = models.IntegerField(default=0)
    portal_password = models.CharField(max_length=50, blank=True)
    sealed = models.BooleanField(default=False)
    covert = models.BooleanField(default=False)
    classified = models.BooleanField(default=False)
    lead = models.ForeignKey(Agent, models.SET_NULL, null=True, blank=True, related_name="cases")
    handler = models.ForeignKey(Agent, models.SET_NULL, null=True, blank=True, related_name="handled")
    office = models.ForeignKey(Office, models.SET_NULL, to_field="code", null=True, blank=True)
    theme = models.ForeignKey(Topic, models.SET_NULL, null=True, blank=True, related_name="themed")
    topics = models.ManyToManyField(Topic, blank=True, related_name="cases")
    parent = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="children")
    scan = models.FileField(blank=True)

    class Meta:
        ordering = ["budget"]

    def __str__(self):
        return self.title


class Clue(Numbered):
    case = models.ForeignKey(Case, models.CASCADE, related_name="clues")
    text = models.CharField(max_length=50)
    informant = models.CharField(max_length=50, blank=True)
    covert = models.BooleanField(default=False)

    class Meta:
        ordering = ["informant"]

    def __str__(self):
        return self.text


class Payment(Numbered):
    """An inline that only a superuser has."""

    case = models.ForeignKey(Case, models.CASCADE, related_name="payments")
    payee = models.CharField(max_length=50)

    def __str__(self):
        return self.payee


class Region(models.Model):
    name = models.CharField(max_length=50)

    def __str__(self):
        return self.name


class Station(models.Model):
    code = models.CharField(max_length=20, unique=True)
    height = models.DecimalField(max_digits=6, decimal_places=2, null=True, blank=True)
    region = models.ForeignKey(Region, models.CASCADE, null=True, blank=True, related_name="stations")

    def __str__(self):
        return f"{self.code} in {self.region}"


class Reading(models.Model):
    """One of every field type, all optional."""

    big = models.BigIntegerField(null=True, blank=True)
    binary = models.BinaryField(null=True, blank=True, editable=True)
    boolean = models.BooleanField(null=True, blank=True)
    char = models.CharField(max_length=50, blank=True)
    date = models.DateField(null=True, blank=True)
    datetime = models.DateTimeField(null=True, blank=True)
    decimal = models.DecimalField(max_digits=12, decimal_places=2, null=True, blank=True)
    duration = models.DurationField(null=True, blank=True)
    email = models.EmailField(blank=True)
    file = models.FileField(null=True, blank=True)
    float = models.FloatField(null=True, blank=True)
    integer = models.IntegerField(null=True, blank=True, db_index=True)
    ip = models.GenericIPAddressField(null=True, blank=True)
    json = models.JSONField(null=True, blank=True)
    sky = models.CharField(max_length=9, blank=True, choices=[("clear", "Clear sky"), ("overcast", "Overcast")])
    text = models.TextField(blank=True)
    time = models.TimeField(null=True, blank=True)
    uuid = models.UUIDField(null=True, blank=True)
    station = models.ForeignKey(Station, models.SET_NULL, null=True, blank=True, related_name="readings")
    backup = models.ForeignKey(Station, models.SET_NULL, to_field="code", null=True, blank=True, related_name="+")
    regions = models.ManyToManyField(Region, blank=True, related_name="+")
    double = models.GeneratedField(expression=F("float") * 2, output_field=models.FloatField(), db_persist=True)

    def __str__(self):
        return f"Reading at {self.station}"


class Storm(Reading):
    force = models.IntegerField(default=0)


class Slot(models.Model):
    pk = models.CompositePrimaryKey("region_id", "day")
    region = models.ForeignKey(Region, models.CASCADE, related_name="slots")
    day = models.DateField()
    load = models.IntegerField(null=True, blank=True)

    def __str__(self):
        return f"{self.region} on {self.day}"
