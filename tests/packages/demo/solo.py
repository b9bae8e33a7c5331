"""django-solo: one row, which the change page makes when it is first opened. That page is also the list."""

from django.contrib import admin
from django.db import models
from solo.admin import SingletonModelAdmin
from solo.models import SingletonModel

from handrail import entities
from tests.packages.case import Case


class Configuration(SingletonModel):
    name = models.CharField(max_length=40, default="My site")
    closed = models.BooleanField(default=False)


admin.site.register(Configuration, SingletonModelAdmin)
entities.expose(Configuration, write=True, delete=True)


def rows(user):
    Configuration.objects.create(name="First")


CASES = {"solo": Case(Configuration, rows, search=None, refuses={"add", "delete"})}
