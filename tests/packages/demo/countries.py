"""django-countries: one country, and several in one column."""

from django.contrib import admin
from django_countries.fields import CountryField

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Shipper(Named):
    home = CountryField()
    serves = CountryField(multiple=True, blank=True)


admin.site.register(Shipper, search_fields=["name"])
entities.expose(Shipper, write=True, delete=True)


def rows(user):
    Shipper.objects.create(name="First", home="NZ", serves=["DE", "FR"])
    Shipper.objects.create(name="Second", home="AU", serves=["DE"])
    Shipper.objects.create(name="Third", home="AU", serves=["JP"])


PLACES = {"home": "IE", "serves": ["DE", "IT"]}
CASES = {"countries": Case(Shipper, rows, add={"name": "New", **PLACES}, change=PLACES)}
