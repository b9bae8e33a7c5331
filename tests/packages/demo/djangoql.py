"""djangoql: the search box takes a query language, which reaches every field and relation."""

from django.contrib import admin
from django.db import models
from djangoql.admin import DjangoQLSearchMixin

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Referrer(Named):
    client_secret = models.CharField(max_length=40)


class Lead(Named):
    referrer = models.ForeignKey(Referrer, models.CASCADE, null=True, editable=False)
    follows = models.ForeignKey("self", models.SET_NULL, null=True, editable=False)
    api_key = models.CharField(max_length=40, editable=False)


@admin.register(Lead)
class LeadAdmin(DjangoQLSearchMixin, admin.ModelAdmin):
    pass


entities.expose(Lead, write=True, delete=True)


def rows(user):
    referrer = Referrer.objects.create(name="Ann", client_secret="tulip")
    first = Lead.objects.create(name="First", referrer=referrer, api_key="abc")
    first.follows = Lead.objects.create(name="Second", api_key="xyz")
    first.save()


CASES = {"djangoql": Case(Lead, rows, search='name ~ "fir" or id > 5')}
