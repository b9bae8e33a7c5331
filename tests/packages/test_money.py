"""A price is its amount and its currency."""

import pytest
from djmoney.money import Money

from tests.packages.demo.money import CASES, Product


@pytest.fixture
def site(start):
    return start(CASES["money"])


def test_a_price_reads_with_its_currency(site):
    assert site.pages.load()["price"] == ("writable", ["10.00", "USD"])
    assert site.tools.values()["price"] == {"amount": "10.00", "currency": "USD"}


def test_a_list_has_each_currency(site):
    items = site.tools.call("entity_list", type="demo.product", fields=["price"], order=["name"])["items"]
    assert [item["values"]["price"] for item in items] == [
        {"amount": "10.00", "currency": currency} for currency in ("USD", "EUR")
    ]


@pytest.mark.parametrize(
    "values",
    [
        {"price": {"amount": "11.00", "currency": "USD"}},
        {"price": {"amount": "10.00", "currency": "EUR"}},
        {"name": "Changed"},
    ],
    ids=["amount", "currency", "neither"],
)
def test_one_part_changes_and_the_rest_stays(site, values):
    site.change(values)


@pytest.mark.parametrize("price", [{"amount": "1.00", "currency": "GBP"}, {"amount": "1.234", "currency": "USD"}])
def test_a_price_that_the_form_refuses_is_refused(site, price):
    values = {"price": price}
    site.change(values, refused=True)


def test_an_undo_restores_the_amount_and_the_currency(site):
    receipt = site.tools.change({"price": {"amount": "12.50", "currency": "EUR"}})
    assert Product.objects.get(pk=1).price == Money("12.50", "EUR")
    site.tools.undo(receipt)
    assert Product.objects.get(pk=1).price == Money("10.00", "USD")
