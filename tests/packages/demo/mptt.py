"""django-mptt: a tree whose ``parent`` is a foreign key, and whose other columns follow from it."""

from django.contrib import admin
from django.db import models
from mptt.admin import MPTTModelAdmin
from mptt.models import MPTTModel, TreeForeignKey

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Genre(MPTTModel, Named):
    parent = TreeForeignKey("self", models.CASCADE, null=True, blank=True, related_name="children")

    class MPTTMeta:
        order_insertion_by = ["name"]


admin.site.register(Genre, MPTTModelAdmin, search_fields=["name"])
entities.expose(Genre, write=True, delete=True)


def rows(user):
    for name, parent in [("First", None), ("Second", None), ("Branch", 1), ("Leaf", 3), ("Acorn", 1)]:
        Genre.objects.create(name=name, parent=parent and Genre.objects.get(pk=parent))


CASES = {"mptt": Case(Genre, rows, row=3, add={"name": "New", "parent": "demo.genre:2"})}
