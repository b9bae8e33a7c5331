"""Models with no code of their own, and with each kind of rule that a form checks."""

import uuid

from django.core.validators import MaxValueValidator
from django.db import models
from django.db.models import F, Q


class Mill(models.Model):
    name = models.CharField(max_length=20)

    def __str__(self):
        return self.name


class Feed(models.Model):
    code = models.CharField(primary_key=True, max_length=8)
    name = models.CharField(max_length=12)
    barcode = models.CharField(max_length=8, unique=True, null=True, blank=True)
    kind = models.CharField(max_length=5, choices=[("hay", "Hay"), ("seed", "Seed")], default="hay")
    mill = models.ForeignKey(Mill, models.CASCADE)
    shelf = models.PositiveIntegerField(null=True, blank=True)
    price = models.DecimalField(max_digits=5, decimal_places=2, default=1)
    stock = models.IntegerField(default=0, validators=[MaxValueValidator(50)])
    is_organic = models.BooleanField(default=True)
    notes = models.TextField(blank=True)
    due = models.DateTimeField(null=True, blank=True)
    contact = models.EmailField(blank=True)
    facts = models.JSONField(default=dict, blank=True)
    leaflet = models.FileField(blank=True)
    resellers = models.ManyToManyField(Mill, blank=True, related_name="resold")
    double_stock = models.GeneratedField(expression=F("stock") * 2, output_field=models.IntegerField(), db_persist=True)
    created = models.DateTimeField(auto_now_add=True)
    updated = models.DateTimeField(auto_now=True)

    class Meta:
        unique_together = (("mill", "shelf"),)
        constraints = (models.CheckConstraint(condition=Q(stock__gte=0), name="feed_in_stock"),)

    def __str__(self):
        return f"{self.name} from {self.mill} at {self.price}"


class Delivery(models.Model):
    mill = models.ForeignKey(Mill, models.CASCADE, null=True, blank=True)
    notes = models.TextField()
    ticket = models.UUIDField(default=uuid.uuid4, unique=True)
    sacks = models.IntegerField(default=1)
