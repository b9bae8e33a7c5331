"""django-reversion: the admin's views record a version of each save."""

from django.contrib import admin
from django.db import models
from reversion.admin import VersionAdmin

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Contract(Named):
    pass


class Clause(Named):
    contract = models.ForeignKey(Contract, models.CASCADE, related_name="clauses")


class ClauseInline(admin.TabularInline):
    model = Clause
    extra = 0


@admin.register(Contract)
class ContractAdmin(VersionAdmin):
    inlines = [ClauseInline]
    search_fields = ["name"]


entities.expose(Contract, write=True, delete=True)


def rows(user):
    Contract.objects.create(name="First").clauses.create(name="Term")
    Contract.objects.create(name="Second")


CASES = {"reversion": Case(Contract, rows, change={"name": "Changed", "clauses": {"add": [{"name": "Notice"}]}})}
