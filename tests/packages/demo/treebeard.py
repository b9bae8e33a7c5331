"""django-treebeard: a tree with no column for the parent. Its unfiltered change list has only the roots."""

from functools import partial

from django.contrib import admin
from treebeard.admin import TreeAdmin
from treebeard.forms import movenodeform_factory
from treebeard.mp_tree import MP_Node

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Category(MP_Node, Named):
    node_order_by = ["name"]


class Menu(MP_Node, Named):
    """A tree whose siblings are ordered by hand."""


for model in (Category, Menu):
    admin.site.register(model, TreeAdmin, form=movenodeform_factory(model), search_fields=["name"])
    entities.expose(model, write=True, delete=True)


def rows(model, user):
    for name, parent in [("First", None), ("Second", None), ("Branch", 1), ("Leaf", 3), ("Acorn", 1)]:
        if parent:
            model.objects.add_child(model.objects.get(pk=parent), instance=model(name=name))
        else:
            model.objects.add_root(instance=model(name=name))


INPUTS = ["treebeard_position", "treebeard_ref_node"]
TREE = {"list_query": {"depth__gte": 1}, "stands_for": {"parent": INPUTS, "previous_sibling": INPUTS}}
CASES = {
    "treebeard-sorted": Case(Category, partial(rows, Category), row=3, **TREE),
    "treebeard-unsorted": Case(Menu, partial(rows, Menu), row=3, **TREE),
}
