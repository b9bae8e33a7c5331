"""With each package, an export imports again unchanged, and a cell sets what the admin's page would."""

import pytest
from django.apps import apps

from tests.entities.imports.files import counts, source
from tests.exports import exported
from tests.packages.demo.money import Product
from tests.packages.demo.taggit import Recipe

CASES = apps.get_app_config("demo").cases


@pytest.mark.parametrize("name", [name for name in CASES if name != "otp-unverified"])
def test_an_export_imports_again_unchanged(start, settings, name):
    settings.HANDRAIL = {"SITE_URL": "http://testserver"}
    tools = start(CASES[name]).tools
    file = source(tools.user, exported(tools.user, type=tools.type))
    created, updated, unchanged = counts(tools.call("entity_import", type=tools.type, **file))
    assert (created, updated, unchanged > 0) == (0, 0, True)


def test_a_price_is_read_with_a_decimal_comma_and_keeps_or_names_its_currency(start):
    tools = start(CASES["money"]).tools
    tools.call("entity_import", type=tools.type, key="name", text="Name;Price\nFirst;1.234,50 EUR\nSecond;2,5")
    prices = [(str(row.price.amount), str(row.price.currency)) for row in Product.objects.order_by("pk")]
    assert prices == [("1234.50", "EUR"), ("2.50", "EUR")]


def test_tags_are_read_between_commas(start):
    tools = start(CASES["taggit"]).tools
    tools.call("entity_import", type=tools.type, key="name", text='Name,Tags\nFirst,"hot, sweet"\nSecond,')
    assert [sorted(row.tags.names()) for row in Recipe.objects.order_by("pk")] == [["hot", "sweet"], [], ["sweet"]]
