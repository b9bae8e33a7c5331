"""django-jsonform: a JSON field with a schema, whose widget shows what is wrong beside each key."""

from django.contrib import admin
from django_jsonform.models.fields import JSONField

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named

SCHEMA = {"type": "dict", "keys": {"colour": {"type": "string"}, "width": {"type": "integer", "maximum": 100}}}


class Banner(Named):
    style = JSONField(schema=SCHEMA)


admin.site.register(Banner, search_fields=["name"])
entities.expose(Banner, write=True, delete=True)


def rows(user):
    for name in ("First", "Second"):
        Banner.objects.create(name=name, style={"colour": "red", "width": 10})


STYLE = {"colour": "blue", "width": 20}
CASES = {"jsonform": Case(Banner, rows, add={"name": "New", "style": STYLE}, change={"style": STYLE})}
