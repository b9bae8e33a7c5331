"""django-ordered-model: a save or a deletion renumbers other rows, and links in the list move a row."""

from django.contrib import admin
from django.db import models
from ordered_model.admin import OrderedModelAdmin
from ordered_model.models import OrderedModel

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Meal(Named):
    pass


class Serving(OrderedModel, Named):
    meal = models.ForeignKey(Meal, models.CASCADE)
    order_with_respect_to = "meal"

    class Meta(OrderedModel.Meta):
        pass


admin.site.register(Meal)


@admin.register(Serving)
class ServingAdmin(OrderedModelAdmin):
    list_display = ["name", "order", "move_up_down_links"]
    search_fields = ["name"]


entities.expose(Meal)
entities.expose(Serving, write=True, delete=True)


def rows(user):
    lunch = Meal.objects.create(name="Lunch")
    Meal.objects.create(name="Dinner")
    for name in ("First", "Second", "Third"):
        Serving.objects.create(name=name, meal=lunch)


CASES = {"ordered-model": Case(Serving, rows, add={"name": "New", "meal": 1}, change={"meal": 2})}
