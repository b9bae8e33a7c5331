"""django-oscar's admins, as they are. tests/entities/policies/test_other_sites.py runs this file."""

import datetime
from decimal import Decimal
from io import BytesIO
from itertools import count
from unittest.mock import Mock

import PIL.Image
import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User
from django.core.files.base import ContentFile
from django.db import models
from django.utils import timezone

from handrail import entities
from tests.entities.admins import new, save, unsaved, value_of
from tests.entities.imports.files import counts, imported
from tests.exports import exported
from tests.wire import exposed, ok, ref, refused

ADMINS = [model for model in admin.site._registry if model.__module__.startswith("oscar.")]
each_admin = pytest.mark.parametrize("model", ADMINS, ids=lambda model: model._meta.label_lower)
numbers = count(1)
MOMENT = timezone.now().replace(microsecond=123456)

NEEDS = {
    "address.country": lambda: {"iso_3166_1_a2": "AE"},
    "catalogue.product": lambda: {"title": "Kettle", "product_class": make("catalogue.productclass")},
    "offer.benefit": lambda: {"type": "Percentage", "value": 10, "range": make("offer.range")},
    "offer.condition": lambda: {"type": "Count", "value": 1, "range": make("offer.range")},
    "reviews.productreview": lambda: {"user": make("auth.user")},
    "sites.site": lambda: {"domain": f"s{next(numbers)}.example", "pk": 100 + next(numbers)},
    "auth.user": lambda: {"username": f"user{next(numbers)}"},
    "voucher.voucher": lambda: {"code": f"CODE{next(numbers)}"},
}
"""What Oscar's own validation asks for beyond the required columns."""

OSCAR_SETS = {"search_text", "hash"}
"""Made from an address's other columns on each save."""


def value_for(field):
    if field.is_relation:
        return make(field.related_model._meta.label_lower)
    if field.choices:
        return field.flatchoices[0][0]
    if isinstance(field, models.ImageField):
        PIL.Image.new("RGB", (2, 2)).save(file := BytesIO(), "PNG")
        return ContentFile(file.getvalue(), "a.png")
    for kind, value in (
        (models.EmailField, "a@example.org"),
        (models.SlugField, f"slug{next(numbers)}"),
        (models.DateTimeField, MOMENT),
        (models.DateField, datetime.date(2030, 1, 31)),
        (models.DecimalField, Decimal("1.50")),
        (models.IntegerField | models.FloatField, 1),
        (models.JSONField, {"a": 1}),
    ):
        if isinstance(field, kind):
            return value
    # The spaces are what a form would strip.
    return f" Text {next(numbers)} "


def make(label, **values):
    model = apps.get_model(label)
    if label == "address.country" and model.objects.exists():
        return model.objects.get()
    if label == "catalogue.category":
        return model.objects.add_root({"name": f" Shelf {next(numbers)} ", "description": " Text\r\n"})
    values = NEEDS.get(label, dict)() | values
    for field in model._meta.concrete_fields:
        required = field.editable and not (field.blank or field.has_default() or field.primary_key)
        if field.name not in values and (required or type(field) is models.TextField):
            values[field.name] = value_for(field)
    row = model.objects.create(**values)
    if label == "voucher.voucher":
        row.offers.add(make("offer.conditionaloffer", offer_type="Voucher"))
    return row


def columns(row):
    return type(row)._base_manager.values().get(pk=row.pk)


@pytest.fixture(autouse=True, scope="module")
def _exposures():
    for model in ADMINS:
        entities.unexpose(model)
        entities.expose(model, write=True)


@pytest.fixture
def root(db):
    return User.objects.create_superuser("root")


def test_all_56_are_here(root):
    assert len(ADMINS) == 56
    assert {kind["type"] for kind in ok(root, "entity_types")["types"]} >= {m._meta.label_lower for m in ADMINS}


def an_edit(root, row, fields):
    """A writable column and another value for it: plain text if there is one, else a number or a relation."""
    writable = [
        field for field in fields if field["writable"] and field["name"] in columns(row) | dict.fromkeys(relations(row))
    ]
    for kind in ("text", "integer", "decimal", "email", "relation"):
        for field in writable:
            name = field["name"]
            if field["type"] == kind and "choices" not in field and name not in ("iso_3166_1_a3", "proxy_class"):
                plain = {"text": "ED", "integer": 2, "decimal": "2.00", "email": "b@example.org"}
                return name, plain.get(kind) or make(field["to"]).pk
    return next((field["name"], field["choices"][-1]["value"]) for field in writable if "choices" in field)


def relations(row):
    return [field.name for field in row._meta.concrete_fields if field.is_relation]


@each_admin
def test_a_type_is_described_listed_saved_unchanged_and_edited_in_one_column(root, model):
    label = model._meta.label_lower
    ok(root, "entity_describe", type=label)
    row = make(label)
    fields = ok(root, "entity_describe", type=label)["fields"]
    assert ref(row) in [item["ref"] for item in ok(root, "entity_list", type=label)["items"]]

    before, loaded = columns(row), ok(root, "entity_load", type=label, id=row.pk)
    echoed = [f["name"] for f in fields if f["writable"] and f["type"] not in ("inline", "image", "file")]
    save(root, loaded["entity"])
    save(root, loaded["entity"], **{name: loaded["values"][name] for name in echoed})
    stamped = {field.name for field in model._meta.concrete_fields if getattr(field, "auto_now", False)}
    assert columns(row) == before

    if label == "voucher.voucherapplication":
        assert not echoed, "Its admin has only read-only fields"
        return
    name, value = an_edit(root, row, fields)
    save(root, loaded["entity"], **{name: value})
    column, after = model._meta.get_field(name).attname, columns(row)
    assert {key for key in before if before[key] != after[key]} - stamped - OSCAR_SETS == {column}
    assert str(after[column]) == str(value)


def test_a_product_is_made_with_its_categories_and_attributes(root):
    kind, shelf = make("catalogue.productclass"), make("catalogue.category")
    colour = make("catalogue.productattribute", product_class=kind, code="colour", type="text")
    product_model = apps.get_model("catalogue.product")
    handle = new(root, product_model, title="Blue kettle", productcategory_set=[{"category": ref(shelf)}])
    assert "product class" in unsaved(root, handle).message
    save(root, handle, product_class=ref(kind), attribute_values=[{"attribute": ref(colour), "value_text": "blue"}])
    [value] = value_of(root, handle, "attribute_values")
    save(root, handle, upc="1", attribute_values={"change": {value["id"]: {"value_text": "red"}}})
    product = product_model.objects.get()
    assert (product.slug, product.attr.colour, product.categories.get()) == ("blue-kettle", "red", shelf)


def test_a_category_is_added_and_moved_by_its_parent(root):
    first, second = make("catalogue.category"), make("catalogue.category")
    model = type(first)
    handle = save(root, new(root, model, name="Cups", slug="cups", parent=ref(first)))["entity"]
    save(root, handle, name="Mugs")
    assert model.objects.get_parent(model.objects.get(name="Mugs")) == first
    save(root, handle, parent=ref(second))
    assert model.objects.get_parent(model.objects.get(name="Mugs")) == second


class TestDeletingATreeCategory:
    """django-treebeard deletes a category's descendants, to which no foreign key leads."""

    @pytest.fixture
    def shelf(self, db, monkeypatch):
        # Oscar's receiver asks for a thumbnail package, even for a category without an image.
        monkeypatch.setattr("oscar.apps.catalogue.receivers.get_thumbnailer", Mock)
        model = apps.get_model("catalogue.category")
        shelf = make("catalogue.category")
        for name in ("Pots", "Pans"):
            make("catalogue.product").categories.add(model.objects.add_child(shelf, {"name": name}))
        with exposed(model, write=True, delete=True):
            yield shelf

    def test_the_preview_warns_and_the_receipt_counts(self, root, shelf):
        assert ok(root, "entity_delete", entity=ref(shelf), dry_run=True)["may_delete_more"]
        rows = ok(root, "entity_delete", entity=ref(shelf))["rows"]
        assert {row["type"]: row["count"] for row in rows} == {"catalogue.category": 3, "catalogue.productcategory": 2}

    def test_a_descendant_is_judged_while_it_still_has_its_links(self, root, shelf, monkeypatch):
        def only_if_empty(request, row=None):
            return row is None or not row.product_set.exists()

        monkeypatch.setattr(admin.site.get_model_admin(type(shelf)), "has_delete_permission", only_if_empty)
        refused("access", root, "entity_delete", entity=ref(shelf))
        assert type(shelf).objects.count() == 3
        assert apps.get_model("catalogue.productcategory").objects.count() == 2


def test_an_inlines_name_serves_in_a_filter_and_a_column(root):
    shelf, kettle, _ = make("catalogue.category"), make("catalogue.product"), make("catalogue.product")
    kettle.categories.add(shelf)
    described = ok(root, "entity_describe", type="catalogue.product")["fields"]
    assert "productcategory_set" in [field["name"] for field in described]
    for name in ("productcategory_set", "productcategory"):
        query = {"filters": {f"{name}__category": ref(shelf)}, "fields": [f"{name}__category__name"]}
        [item] = ok(root, "entity_list", type="catalogue.product", **query)["items"]
        assert (item["ref"], item["values"]) == (ref(kettle), {f"{name}__category__name": [shelf.name]})


def test_products_that_are_low_in_stock_are_found_with_their_prices(root):
    low, _ = (make("partner.stockrecord", num_in_stock=n, low_stock_threshold=5, price=9) for n in (2, 8))
    filters = {"stockrecords__num_in_stock__lt": {"field": "stockrecords__low_stock_threshold"}}
    [item] = ok(root, "entity_list", type="catalogue.product", filters=filters, fields=["stockrecords__price"])["items"]
    assert (item["ref"], item["values"]) == (ref(low.product), {"stockrecords__price": ["9.00"]})


def test_my_order_is_listed_with_its_lines(root):
    mine, _ = make("order.order", user=root), make("order.order", user=make("auth.user"))
    make("order.line", order=mine, quantity=3)
    [item] = ok(root, "entity_list", type="order.order", filters={"user": "me"}, fields=["lines__quantity"])["items"]
    assert (item["ref"], item["values"]) == (ref(mine), {"lines__quantity": [3]})


def test_lines_that_are_only_an_inline_are_totalled_by_product(root):
    order, kettle = make("order.order"), make("catalogue.product")
    for product, quantity in ((kettle, 2), (kettle, 3), (make("catalogue.product"), 7)):
        make("order.line", order=order, product=product, quantity=quantity)
    question = {"type": "order.order", "totals": {"sold": {"sum": "lines__quantity"}}}
    with exposed(line := apps.get_model("order.line")):
        entities.unexpose(line)
        assert ok(root, "entity_aggregate", **question)["groups"] == [{"sold": 12}]
        filters = {"lines__product": ref(kettle)}
        [group] = ok(root, "entity_aggregate", **question, filters=filters, group_by=["lines__product"])["groups"]
    assert (group["lines__product"]["ref"], group["sold"]) == (ref(kettle), 5)


def test_a_category_under_its_own_descendant_is_refused_with_the_reason(root):
    shelf = make("catalogue.category")
    child = type(shelf).objects.add_child(shelf, {"name": "Pots"})
    message = unsaved(root, shelf, parent=ref(child)).message
    assert "descendants" in message
    assert "field_choices" not in message


def test_revenue_by_month_and_a_search_in_all_56(root):
    for day, prices in (("2027-01-10", ["0.10", "0.20"]), ("2027-01-20", ["5.00"]), ("2027-02-10", [])):
        order = make("order.order", date_placed=f"{day}T12:00Z", total_incl_tax=Decimal("9.99"), number=f"N{day}")
        for price in prices:
            make("order.line", order=order, line_price_incl_tax=Decimal(price))
    totals = {"paid": {"sum": "total_incl_tax"}, "goods": {"sum": "lines__line_price_incl_tax"}}
    assert ok(root, "entity_aggregate", type="order.order", group_by=["date_placed__month"], totals=totals)[
        "groups"
    ] == [
        {"date_placed__month": "2027-01", "paid": "19.98", "goods": "5.30"},
        {"date_placed__month": "2027-02", "paid": "9.99", "goods": None},
    ]
    first = ok(root, "entity_search", query=order.number)
    second = ok(root, "entity_search", query=order.number, cursor=first["cursor"])
    assert ref(order) in [item["ref"] for item in first["items"]]
    assert (first.get("skipped"), second.get("skipped"), second.get("cursor")) == (None, None, None)


@each_admin
def test_an_export_imports_again_unchanged(root, model, settings):
    settings.HANDRAIL = {"SITE_URL": "http://testserver"}
    make(label := model._meta.label_lower)
    assert counts(imported(root, label, exported(root, type=label))) == (0, 0, model.objects.count())


def test_a_suppliers_price_list_updates_and_adds_stock_records(root):
    record = make("partner.stockrecord", partner_sku="007", partner=make("partner.partner", name="Acme"))
    make("catalogue.product", title="Toaster", upc="0012345")
    text = (
        "Spring prices\n\nPartner;Partner SKU;Product;Price;Number in stock\n"
        f"ACME;007;{record.product};1.299,50;1.200\nAcme;008;0012345;19,99;\n"
    )
    key = ["partner", "partner_sku"]
    assert counts(imported(root, "partner.stockrecord", text, key=key, create=True)) == (1, 1, 0)
    assert [*type(record).objects.order_by("pk").values_list("product__title", "price", "num_in_stock")] == [
        ("Kettle", Decimal("1299.50"), 1200),
        ("Toaster", Decimal("19.99"), None),
    ]
