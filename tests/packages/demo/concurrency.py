"""django-concurrency: each form and each of the list's boxes carries the version of its row."""

from concurrency.admin import ConcurrentModelAdmin
from concurrency.fields import AutoIncVersionField
from django.contrib import admin
from django.db import models

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Budget(Named):
    version = AutoIncVersionField()
    closed = models.BooleanField(default=False)


class BudgetLine(Named):
    budget = models.ForeignKey(Budget, models.CASCADE, related_name="lines")
    version = AutoIncVersionField()


class BudgetLineInline(admin.TabularInline):
    model = BudgetLine
    extra = 0


@admin.register(Budget)
class BudgetAdmin(ConcurrentModelAdmin):
    actions = ["close"]
    inlines = [BudgetLineInline]
    search_fields = ["name"]

    @admin.action
    def close(self, request, queryset):
        for budget in queryset:
            budget.closed = True
            budget.save()


entities.expose(Budget, write=True, delete=True)


def rows(user):
    Budget.objects.create(name="First").lines.create(name="Rent")
    Budget.objects.create(name="Second")


CASES = {
    "concurrency": Case(
        Budget,
        rows,
        change={"name": "Changed", "lines": {"add": [{"name": "Power"}], "change": {"1": {"name": "Lease"}}}},
        hidden={"version", "lines.1.version"},
    )
}
