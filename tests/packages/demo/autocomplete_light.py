"""django-autocomplete-light: a view, not the form's field, decides which rows are offered."""

from dal import autocomplete
from django import forms
from django.contrib import admin
from django.db import models

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Supplier(Named):
    active = models.BooleanField(default=True)


class Purchase(Named):
    supplier = models.ForeignKey(Supplier, models.CASCADE)


class SupplierAutocomplete(autocomplete.Select2QuerySetView):
    def get_queryset(self):
        if not self.request.user.is_authenticated:
            return Supplier.objects.none()
        return Supplier.objects.filter(active=True, name__istartswith=self.q).order_by("pk")


class PurchaseForm(forms.ModelForm):
    class Meta:
        model = Purchase
        fields = "__all__"
        widgets = {"supplier": autocomplete.ModelSelect2(url="supplier-autocomplete")}


admin.site.register(Supplier)
admin.site.register(Purchase, form=PurchaseForm, search_fields=["name"])
entities.expose(Supplier)
entities.expose(Purchase, write=True, delete=True)


def rows(user):
    supplier = Supplier.objects.create(name="Acme")
    Supplier.objects.create(name="Bolt")
    Supplier.objects.create(name="Ajax", active=False)
    Purchase.objects.create(name="First", supplier=supplier)
    Purchase.objects.create(name="Second", supplier=supplier)


BOLT = {"supplier": "demo.supplier:2"}
CASES = {"autocomplete-light": Case(Purchase, rows, add={"name": "New", **BOLT}, change=BOLT)}
