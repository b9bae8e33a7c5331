"""A price is its amount and its currency."""

import pytest
from djmoney.money import Money

from tests.packages.demo.money import CASES, Product
from tests.wire import exposed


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


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        (11, ("11.00", "USD")),
        ({"amount": "11.5"}, ("11.50", "USD")),
        ({"currency": "eur"}, ("10.00", "EUR")),
        ("12.50 EUR", ("12.50", "EUR")),
        ('{"amount": 3, "currency": "EUR"}', ("3.00", "EUR")),
        ({"multiply": "1.1"}, ("11.00", "USD")),
    ],
)
def test_one_part_alone_keeps_the_other(site, sent, stored):
    site.change({"price": sent}, typed={"price": dict(zip(("amount", "currency"), stored, strict=True))})


@pytest.mark.parametrize(
    "sent", [{}, {"value": 1}, {"currency": "dollars"}, {"currency": None}, "$5", [1, "USD"], None]
)
def test_what_is_no_price_is_refused(site, sent):
    assert "price" in site.tools.refusal("entity_save", entity=site.tools.ref(), values={"price": sent})


def test_a_new_row_takes_the_default_currency(site):
    site.tools.add({"name": "New", "price": 5})
    assert Product.objects.get(name="New").price == Money(5, "USD")
    assert "currency alone" in site.tools.refusal(
        "entity_new", type="demo.product", values={"price": {"currency": "EUR"}}
    )


def test_an_added_row_is_undone_unless_its_currency_has_changed(site):
    receipt = site.tools.add({"name": "New", "price": 5})
    Product.objects.filter(name="New").update(price_currency="EUR")
    assert "price" in site.tools.refusal("entity_undo", change=receipt["change"])
    Product.objects.filter(name="New").update(price_currency="USD")
    site.tools.undo(receipt)
    assert not Product.objects.filter(name="New").exists()


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"price": {"amount": 10, "currency": "EUR"}}, [2]),
        ({"price__gte": "10 USD"}, [1]),
        ({"price__currency": "EUR"}, [2]),
        ({"price__currency__in": ["EUR", "USD"]}, [1, 2]),
        ({"price__amount__gt": 10}, []),
        ({"price__lte": 10}, [1, 2]),
    ],
)
def test_a_filter_goes_by_either_part_or_both(site, filters, found):
    assert sorted(site.tools.list(filters=filters)) == found


def test_pages_in_order_of_price_cross_currencies(site):
    cursor = site.tools.call("entity_list", type="demo.product", order=["price"], limit=1)["cursor"]
    assert site.tools.list(order=["price"], limit=1, cursor=cursor) == [2]


def test_a_diff_has_both_parts(site):
    handle = site.tools.call("entity_load", type="demo.product", id="1")["entity"]
    site.tools.call("field_set_value", entity=handle, field="price", value={"currency": "EUR"})
    old, new = ({"amount": "10.00", "currency": currency} for currency in ("USD", "EUR"))
    assert site.tools.call("entity_diff", entity=handle)["changes"] == [{"field": "price", "old": old, "new": new}]


def test_only_a_changed_price_waits_for_approval(site):
    with exposed(Product, write=True, approval=lambda ctx, write: "price" in write.values):
        assert site.tools.change({"name": "Changed"})["saved"]
        assert "approval_url" in site.tools.change({"price": {"currency": "EUR"}})
