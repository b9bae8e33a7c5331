"""django-money: one field has two columns and two inputs."""

from django.contrib import admin
from djmoney.models.fields import MoneyField
from djmoney.money import Money

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Product(Named):
    price = MoneyField(max_digits=8, decimal_places=2, default_currency="USD")


admin.site.register(Product, search_fields=["name"])
entities.expose(Product, write=True, delete=True)


def rows(user):
    Product.objects.create(name="First", price=Money("10.00", "USD"))
    Product.objects.create(name="Second", price=Money("10.00", "EUR"))


PRICE = {"price": {"amount": "12.50", "currency": "EUR"}}
CASES = {"money": Case(Product, rows, add={"name": "New", **PRICE}, change=PRICE)}
