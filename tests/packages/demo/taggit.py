"""django-taggit: tags are linked through a generic table, and typed into one text input."""

from django.contrib import admin
from taggit.managers import TaggableManager

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Recipe(Named):
    tags = TaggableManager(blank=True)


admin.site.register(Recipe, search_fields=["name"])
entities.expose(Recipe, write=True, delete=True)


def rows(user):
    # One at a time, since taggit numbers the tags of one call in no fixed order.
    for name, tags in {"First": ["quick", "vegan"], "Second": ["quick"], "Third": ["sweet"]}.items():
        recipe = Recipe.objects.create(name=name)
        for tag in tags:
            recipe.tags.add(tag)


CASES = {"taggit": Case(Recipe, rows, add={"name": "New", "tags": ["hot"]}, change={"tags": ["hot", "quick"]})}
