"""django-admin-rangefilter: the list's filters are forms, with an input for each end of a range."""

from datetime import date

from django.contrib import admin
from django.db import models
from rangefilter.filters import DateRangeFilterBuilder, NumericRangeFilterBuilder

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Delivery(Named):
    due = models.DateField(default=date(2026, 1, 1), editable=False)
    weight = models.IntegerField(default=1)


@admin.register(Delivery)
class DeliveryAdmin(admin.ModelAdmin):
    list_filter = [("due", DateRangeFilterBuilder()), ("weight", NumericRangeFilterBuilder())]
    search_fields = ["name"]


entities.expose(Delivery, write=True, delete=True)


def rows(user):
    for number, name in enumerate(("First", "Second", "Third"), 1):
        Delivery.objects.create(name=name, due=date(2026, number, 15), weight=number * 10)


CASES = {"rangefilter": Case(Delivery, rows)}
