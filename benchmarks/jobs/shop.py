"""What a shop's staff ask for. Each job makes its calls, then holds the answer or the database to the ORM."""

from base64 import b64decode
from collections import Counter
from decimal import ROUND_HALF_UP, Decimal
from io import BytesIO

import httpx2
import openpyxl
import PIL.Image
from django.utils.timezone import localtime
from oscar.apps.catalogue.models import Product
from oscar.apps.catalogue.reviews.models import ProductReview
from oscar.apps.order.models import Line, Order, ShippingAddress
from oscar.apps.partner.models import StockRecord
from oscar.apps.voucher.models import Voucher

from benchmarks.jobs.agent import pk, same

FIRST = {"$from": "0.items.0.ref"}


def column(model, name):
    return dict(model.objects.values_list("pk", name))


def revenue_by_month(agent):
    """What was our revenue in each month of 2026, without cancelled orders?"""
    groups = agent.call(
        "entity_aggregate",
        type="order.order",
        filters={"date_placed__year": 2026, "not": {"status__icontains": "cancel"}},
        group_by=["date_placed__month"],
        totals={"revenue": {"sum": "total_incl_tax"}},
    )["groups"]
    expected = Counter()
    for order in Order.objects.exclude(status="Cancelled"):
        expected[f"{localtime(order.date_placed):%Y-%m}"] += order.total_incl_tax
    same({each["date_placed__month"]: Decimal(each["revenue"]) for each in groups}, dict(expected))


def best_sellers(agent):
    """Which ten products have sold the most units since October?"""
    groups = agent.call(
        "entity_aggregate",
        type="order.order",
        filters={"date_placed__gte": "2026-10-01"},
        group_by=["lines__product"],
        totals={"units": {"sum": "lines__quantity"}},
        order=["-units"],
        limit=10,
    )["groups"]
    sold = Counter()
    for line in Line.objects.filter(order__date_placed__date__gte="2026-10-01"):
        sold[line.product_id] += line.quantity
    same([each["units"] for each in groups], [units for _, units in sold.most_common(10)])
    same([each["units"] for each in groups], [sold[pk(each["lines__product"]["ref"])] for each in groups])


def best_customers(agent):
    """Who are the five customers who have spent the most?"""
    totals = {"spent": {"sum": "total_incl_tax"}}
    groups = agent.call(
        "entity_aggregate", type="order.order", group_by=["user"], totals=totals, order=["-spent"], limit=5
    )["groups"]
    spent = Counter()
    for name, total in Order.objects.values_list("user__username", "total_incl_tax"):
        spent[name] += total
    same([(each["user"]["label"], Decimal(each["spent"])) for each in groups], spent.most_common(5))


def order_and_link(agent):
    """What is in order 100437, has it gone out, and can I have a link to it?"""
    _, loaded = agent.steps(
        ("entity_list", {"type": "order.order", "filters": {"number": "100437"}, "fields": ["number"]}),
        ("entity_load", {"entity": FIRST}),
    )
    order = Order.objects.get(number="100437")
    same(loaded["values"]["status"], order.status)
    lines = [(line["title"], line["quantity"]) for line in loaded["values"]["lines"]]
    same(lines, list(order.lines.values_list("title", "quantity")))
    same(loaded["admin_url"], agent.connection.url.replace("/mcp", f"/admin/order/order/{order.pk}/change/"))


def mark_shipped(agent):
    """Mark order 100590 as shipped."""
    expected = column(Order, "status") | {Order.objects.get(number="100590", status="Pending").pk: "Shipped"}
    filters = {"number": "100590"}
    agent.call("entity_update_many", type="order.order", filters=filters, values={"status": "Shipped"}, expect_count=1)
    same(column(Order, "status"), expected)


def correct_address(agent):
    """Order 100595 should go to 8 Mill Lane, E1 6AN."""
    address = Order.objects.get(number="100595").shipping_address
    expected = column(ShippingAddress, "postcode") | {address.pk: "E1 6AN"}
    agent.call(
        "entity_update_many",
        type="order.shippingaddress",
        filters={"order__number": "100595"},
        values={"line1": "8 Mill Lane", "postcode": "E1 6AN"},
        expect_count=1,
    )
    same(column(ShippingAddress, "postcode"), expected)
    same(column(ShippingAddress, "line1")[address.pk], "8 Mill Lane")


def export_orders(agent):
    """Give me November's orders as a spreadsheet, for the accountant."""
    url = agent.call(
        "entity_export",
        type="order.order",
        filters={"date_placed__gte": "2026-11-01", "date_placed__lt": "2026-12-01"},
        fields=["number", "date_placed", "user", "status", "total_excl_tax", "total_incl_tax"],
        format="xlsx",
    )["url"]
    _, *rows = openpyxl.load_workbook(BytesIO(agent.connection.download(url))).active.values
    expected = Order.objects.filter(date_placed__month=11).values_list("number", "total_incl_tax")
    same({row[1]: Decimal(str(row[-1])) for row in rows}, dict(expected))


def low_stock(agent):
    """Which products are at or below their low-stock threshold?"""
    items = agent.call(
        "entity_list",
        type="partner.stockrecord",
        filters={"num_in_stock__lte": {"field": "low_stock_threshold"}},
        fields=["product", "num_in_stock"],
    )["items"]
    low = [each for each in StockRecord.objects.all() if each.num_in_stock <= each.low_stock_threshold]
    found = {each["values"]["product"]["label"]: each["values"]["num_in_stock"] for each in items}
    same(found, {each.product.title: each.num_in_stock for each in low})


def import_prices(agent):
    """Here is the supplier's CSV with 200 new prices and stock levels. Load it."""
    expected = {sku: rest for sku, *rest in StockRecord.objects.values_list("partner_sku", "price", "num_in_stock")}
    lines = ["North Wholesale price list", "", "Partner SKU;Price;Number in stock"]
    for record in StockRecord.objects.filter(partner__name="North Wholesale"):
        price, count = expected[record.partner_sku] = [record.price + Decimal("0.35"), record.num_in_stock + 20]
        lines.append(f"{record.partner_sku};{price};{count}".replace(".", ","))
    same(len(lines[3:]), 200)
    link = agent.call("file_upload_link")
    httpx2.put(
        f"{link['url']}prices.csv", content="\r\n".join(lines).encode("utf-8-sig"), trust_env=False
    ).raise_for_status()
    agent.carefully("entity_import", type="partner.stockrecord", file=link["handle"], key=["partner_sku"])
    found = StockRecord.objects.values_list("partner_sku", "price", "num_in_stock")
    same({sku: rest for sku, *rest in found}, expected)


def raise_prices(agent):
    """Raise the price of everything in the Kitchen category by 5%."""
    before = column(StockRecord, "price")
    kitchen = StockRecord.objects.filter(product__categories__name="Kitchen")
    raised = {each.pk: (each.price * Decimal("1.05")).quantize(Decimal("0.01"), ROUND_HALF_UP) for each in kitchen}
    same(len(raised), 80)
    receipt = agent.carefully(
        "entity_update_many",
        type="partner.stockrecord",
        filters={"product__productcategory__category__name": "Kitchen"},
        values={"price": {"multiply": 1.05, "round": 2}},
    )
    same(column(StockRecord, "price"), before | raised)
    agent.memory |= {"change": receipt["change"], "prices": before}


def undo_prices(agent):
    """That was meant for next month. Put those prices back."""
    agent.call("entity_undo", change=agent.memory["change"])
    same(column(StockRecord, "price"), agent.memory["prices"])


def look_at_photo(agent):
    """What colour is the large Fern Teapot in its photo?"""
    agent.steps(
        ("entity_list", {"type": "catalogue.productimage", "search": "Fern Teapot large"}),
        ("file_read", {"entity": FIRST, "field": "original"}),
    )
    shown = [BytesIO(b64decode(block["data"])) for block in agent.content if block["type"] == "image"]
    same(list(map(colour, shown)), [colour(Product.objects.get(title="Fern Teapot, large").images.get().original)])


def colour(file):
    image = PIL.Image.open(file).convert("RGB")
    centre = image.getpixel((image.width // 2, image.height // 2))
    return ("red", "green", "blue")[centre.index(max(centre))]


def rename_maker(agent):
    """Old Mill Works is now Millstone. Change that in every product description."""
    before = column(Product, "description")
    agent.carefully(
        "entity_update_many",
        type="catalogue.product",
        filters={"description__contains": "Old Mill Works"},
        values={"description": {"find": "Old Mill Works", "replace": "Millstone"}},
    )
    same(any("Old Mill Works" in text for text in before.values()), expected=True)
    same(column(Product, "description"), {k: text.replace("Old Mill Works", "Millstone") for k, text in before.items()})


def add_product(agent):
    """Add the Oak Tray to Kitchen: Homeware, £18.50, 40 in stock from South Wholesale, SKU T-1."""
    found = agent.steps(
        ("entity_search", {"query": "Kitchen", "types": ["catalogue.category"]}),
        ("entity_search", {"query": "Homeware", "types": ["catalogue.productclass"]}),
        ("entity_search", {"query": "South Wholesale", "types": ["partner.partner"]}),
    )
    category, kind, partner = (each["items"][0]["ref"] for each in found)
    product = {"title": "Oak Tray", "product_class": kind, "productcategory_set": {"add": [{"category": category}]}}
    stock = {"product": {"$from": "1.ref"}, "partner": partner, "partner_sku": "T-1", "price": 18.5, "num_in_stock": 40}
    agent.steps(
        ("entity_new", {"type": "catalogue.product", "values": product}),
        ("entity_save", {"entity": {"$from": "0.entity"}}),
        ("entity_new", {"type": "partner.stockrecord", "values": stock}),
        ("entity_save", {"entity": {"$from": "2.entity"}}),
    )
    names = ("product__categories__name", "product__product_class__name", "partner__name", "price", "num_in_stock")
    stored = StockRecord.objects.filter(product__title="Oak Tray", partner_sku="T-1").values_list(*names)
    same(list(stored), [("Kitchen", "Homeware", "South Wholesale", Decimal("18.50"), 40)])


def copy_voucher(agent):
    """Make a voucher SPRING10 like AUTUMN10, for March to May 2027."""
    values = {"name": "Spring", "code": "SPRING10", "start_datetime": "2027-03-01", "end_datetime": "2027-05-31T23:59"}
    agent.steps(
        ("entity_list", {"type": "voucher.voucher", "filters": {"code": "AUTUMN10"}}),
        ("entity_new", {"copy_of": FIRST, "include": ["offers"], "values": values}),
        ("entity_save", {"entity": {"$from": "1.entity"}}),
    )
    stored = Voucher.objects.filter(start_datetime__date="2027-03-01", end_datetime__date="2027-05-31")
    same(list(stored.values_list("code", "offers__name")), [("SPRING10", "Ten per cent off")])


def approve_reviews(agent):
    """Approve the waiting reviews that have four or five stars."""
    waiting = ProductReview.objects.filter(status=ProductReview.FOR_MODERATION, score__gte=4)
    expected = column(ProductReview, "status") | {each.pk: ProductReview.APPROVED for each in waiting}
    same(waiting.exists(), expected=True)
    agent.carefully(
        "entity_update_many",
        type="reviews.productreview",
        filters={"status": "Requires moderation", "score__gte": 4},
        values={"status": "Approved"},
    )
    same(column(ProductReview, "status"), expected)


JOBS = (
    revenue_by_month,
    best_sellers,
    best_customers,
    order_and_link,
    mark_shipped,
    correct_address,
    export_orders,
    low_stock,
    import_prices,
    raise_prices,
    undo_prices,
    look_at_photo,
    rename_maker,
    add_product,
    copy_voucher,
    approve_reviews,
)
