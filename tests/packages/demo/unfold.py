"""django-unfold: another site, with its own templates, widgets and views."""

from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.db import models
from unfold.admin import ModelAdmin, TabularInline
from unfold.sites import UnfoldAdminSite

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Customer(Named):
    active = models.BooleanField(default=True)


class Address(Named):
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="addresses")


class AddressInline(TabularInline):
    model = Address
    extra = 0


site = UnfoldAdminSite("unfold")
site.register(Customer, ModelAdmin, inlines=[AddressInline], search_fields=["name"])
entities.expose(Customer, write=True, delete=True, site=site)


def rows(user):
    Customer.objects.create(name="First").addresses.create(name="Quay 1")
    Customer.objects.create(name="Second")


TEMPLATES = [{**settings.TEMPLATES[0], "DIRS": [Path(apps.get_app_config("unfold").path) / "templates"]}]
CASES = {
    "unfold": Case(
        Customer,
        rows,
        change={"active": False, "addresses": {"add": [{"name": "Quay 2"}]}},
        site=site,
        settings={"TEMPLATES": TEMPLATES},
    )
}
