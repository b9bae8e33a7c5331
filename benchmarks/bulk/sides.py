"""Both sides of each bulk work. Handrail's side is one MCP request with a token, through the site's middleware."""

import csv
import json
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from urllib.parse import urlencode, urlsplit

from django.contrib.admin.models import LogEntry
from django.core.management.color import no_style
from django.db import connection
from django.db.models import Sum
from django.test import Client
from django.utils import timezone

from benchmarks import direct
from benchmarks.bulk import floor, peer
from benchmarks.contenders import with_handrail
from benchmarks.requests import Requests
from benchmarks.shop import site
from benchmarks.shop.models import Bundle, Category, Part, Product
from benchmarks.works import DESCRIPTION, PARTS, Exchange, name_of, outputs, require
from handrail import entities
from handrail.models import Edit, Proposal

DISTINCT_ROWS = 10_000


def price_of(row):
    return Decimal(1000 + row % 5000) / 100


class Shop:
    def __init__(self):
        self.user, _ = site.create()
        self.token, self.application = with_handrail.issue_token(self.user), with_handrail.application("update")
        self.categories = list(Category.objects.order_by("pk").values_list("pk", flat=True))
        self.browser = Client()
        self.browser.force_login(self.user)
        self._unchanged = None

    def category_of(self, row):
        return self.categories[row % len(self.categories)]

    def fill(self, model, rows, *, to_read=False, may_repeat=False):
        """Start again with so many rows, each with its own name, text and price, unless they ``may_repeat``."""
        if to_read and self._unchanged == (model, rows, may_repeat):
            return
        tables = [each._meta.db_table for each in (Edit, Proposal, LogEntry, Part, Bundle, Product)]
        connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), tables, reset_sequences=True))
        distinct = min(rows, DISTINCT_ROWS) if may_repeat else rows
        model.objects.bulk_create((self.row(model, row) for row in range(1, distinct + 1)), batch_size=DISTINCT_ROWS)
        if distinct < rows:
            self._repeat(model, rows)
        if model is Bundle:
            pairs = [(row, name) for row in range(1, rows + 1) for name in PARTS]
            Part.objects.bulk_create(Part(pk=n, bundle_id=row, name=name) for n, (row, name) in enumerate(pairs, 1))
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:  # The server would get round to this in the middle of a turn.
                cursor.execute(f"VACUUM ANALYZE {model._meta.db_table}, {Part._meta.db_table}")
        self._unchanged, self.filled_at = (model, rows, may_repeat) if to_read else None, timezone.now()

    def _repeat(self, model, rows):
        """Copy the rows under further keys, until there are so many. Only the key and the stock differ."""
        columns = [field.column for field in model._meta.concrete_fields]
        table, names = model._meta.db_table, ", ".join(columns)
        with connection.cursor() as cursor:
            for start in range(DISTINCT_ROWS, rows, DISTINCT_ROWS):
                values = ", ".join(f"{name} + {start}" if name in ("id", "stock") else name for name in columns)
                copy = f"INSERT INTO {table} ({names}) SELECT {values} FROM {table} WHERE id <= %s"
                cursor.execute(copy, [min(DISTINCT_ROWS, rows - start)])

    def row(self, model, row):
        texts = {"name": name_of(row), "description": f"{DESCRIPTION} No. {row}.", "status": ("live", "draft")[row % 2]}
        return model(pk=row, category_id=self.category_of(row), price=price_of(row), stock=row, **texts)

    def call(self, tool, **arguments):
        """Return a function that sends this call, and gives its outputs."""
        request = direct.environ(Requests(Exchange(lambda number: (tool, arguments), None), self.token).take())
        return lambda: outputs(json.loads(*direct.send_wsgi(self.application, [request]))["result"])

    def require_saved(self, model, rows, *, stock=1, price=0, saves=1):
        """Fail unless each row has gained so much, has a new time stamp, and is in the admin's log."""
        found = list(model.objects.filter(updated_at__gt=self.filled_at).order_by("pk").values_list("stock", "price"))
        require(found == [(row + stock, price_of(row) + price) for row in range(1, rows + 1)], found)
        require(LogEntry.objects.count() == rows * saves, f"The log has {LogEntry.objects.count()} entries.")


def require_history(reply, edits):
    require(reply["saved"] and reply["can_undo"] and Edit.objects.count() == edits, reply)


def bulk_edit(shop, model):
    return shop.call("entity_update_many", type=model._meta.label_lower, all=True, values={"stock": {"add": 1}})


def changes(rows):
    return "id,price,stock\n" + "".join(f"{row},{price_of(row) + 1},{row + 1}\n" for row in range(1, rows + 1))


def new_rows(shop, rows):
    lines = (
        f'{name_of(row)},"{DESCRIPTION} No. {row}.",draft,{shop.category_of(row)},{price_of(row)},{row}\n'
        for row in range(1, rows + 1)
    )
    return "name,description,status,category,price,stock\n" + "".join(lines)


def edit(shop, rows, model=Product):
    shop.fill(model, rows)
    require_history((yield bulk_edit(shop, model)), rows)
    shop.require_saved(model, rows)


def peer_edit(shop, rows):
    def run():
        lines = (f"{key},{stock + 1}\n" for key, stock in Product.objects.values_list("pk", "stock"))
        peer.import_csv(shop.user, "id,stock\n" + "".join(lines))

    shop.fill(Product, rows)
    yield run
    shop.require_saved(Product, rows)


def import_changes(shop, rows, model=Product):
    shop.fill(model, rows)
    reply = yield shop.call("entity_import", type=model._meta.label_lower, text=changes(rows), key=["id"])
    require_history(reply, rows)
    shop.require_saved(model, rows, price=1)


def peer_import_changes(shop, rows):
    shop.fill(Product, rows)
    yield partial(peer.import_csv, shop.user, changes(rows))
    shop.require_saved(Product, rows, price=1)


def import_new(shop, rows):
    shop.fill(Product, 0)
    reply = yield shop.call("entity_import", type="shop.product", text=new_rows(shop, rows), create=True)
    require(reply["created"] == Edit.objects.count() == rows, reply)
    shop.require_saved(Product, rows, stock=0)


def peer_import_new(shop, rows, importer=peer):
    shop.fill(Product, 0)
    yield partial(importer.import_csv, shop.user, new_rows(shop, rows))
    shop.require_saved(Product, rows, stock=0)


def require_exported(text, rows):
    found = [(line["id"], line["name"], Decimal(line["price"])) for line in csv.DictReader(text.splitlines())]
    require(found == [(str(row), name_of(row), price_of(row)) for row in range(1, rows + 1)], text)


def export(shop, rows):
    def run():
        response = Client().get(urlsplit(link()["url"]).path, headers={"authorization": f"Bearer {shop.token}"})
        return b"".join(response.streaming_content).decode("utf-8-sig")

    shop.fill(Product, rows, to_read=True)
    link = shop.call("entity_export", type="shop.product")
    require_exported((yield run), rows)


def peer_export(shop, rows):
    shop.fill(Product, rows, to_read=True)
    require_exported((yield peer.export_csv), rows)


def admin_posts(shop, rows, price=0):
    """Post each row's change form. No page is opened first, and the redirect is not followed."""

    def form_of(row):
        parts = {
            f"parts-{index}-{field}": value
            for index, name in enumerate(PARTS)
            for field, value in {"id": (row - 1) * len(PARTS) + index + 1, "name": name, "quantity": 1}.items()
        }
        bundle = shop.row(Bundle, row)
        own = {name: bundle.serializable_value(name) for name in ("name", "description", "status", "category")}
        counts = {"parts-TOTAL_FORMS": len(PARTS), "parts-INITIAL_FORMS": len(PARTS)}
        return urlencode(own | parts | counts | {"price": bundle.price + price, "stock": row + 1})

    def post(row):
        shop.browser.cookies.pop("messages", None)  # The next page would have shown them.
        path = f"/admin/shop/bundle/{row}/change/"
        return shop.browser.post(path, forms[row], "application/x-www-form-urlencoded").status_code

    shop.fill(Bundle, rows)
    forms = {row: form_of(row) for row in range(1, rows + 1)}
    require((statuses := (yield lambda: {*map(post, forms)})) == {302}, statuses)
    shop.require_saved(Bundle, rows, price=price)


def undo(shop, rows):
    shop.fill(Product, rows)
    require_history((yield shop.call("entity_undo", change=bulk_edit(shop, Product)()["change"])), 2 * rows)
    shop.require_saved(Product, rows, stock=0, saves=2)


@contextmanager
def products_exposed(**options):
    entities.unexpose(Product)
    entities.expose(Product, write=True, **options)
    try:
        yield
    finally:
        entities.unexpose(Product)
        entities.expose(Product, write=True)


def undo_import(shop, rows):
    shop.fill(Product, 0)
    with products_exposed(delete=True):
        added = shop.call("entity_import", type="shop.product", text=new_rows(shop, rows), create=True)()
        reply = yield shop.call("entity_undo", change=added["change"])
    require_history(reply, 2 * rows)
    require(not Product.objects.exists() and LogEntry.objects.count() == 2 * rows, reply)


def proposal(shop, rows):
    shop.fill(Product, rows)
    with products_exposed(approval=True):
        reply = yield bulk_edit(shop, Product)
    proposed = [(write["ids"], write["changes"]) for write in json.loads(Proposal.objects.get().data)["writes"]]
    require(proposed == [([str(row)], {"stock": {"old": row, "new": row + 1}}) for row in range(1, rows + 1)], reply)
    require(not reply["saved"] and not Product.objects.filter(updated_at__gt=shop.filled_at).exists(), reply)


def approval(shop, rows):
    shop.fill(Product, rows)
    with products_exposed(approval=True):
        path = urlsplit(bulk_edit(shop, Product)()["approval_url"]).path
        response = yield partial(shop.browser.post, path, {"decision": "approve"})
    require(Edit.objects.exclude(approver="").count() == rows, response.content)
    shop.require_saved(Product, rows)


def totals(shop, rows, group_by=()):
    shop.fill(Product, rows, to_read=True, may_repeat=True)
    reply = yield shop.call("entity_aggregate", type="shop.product", totals={"n": {"sum": "stock"}}, group_by=group_by)
    require_totals(reply["groups"], rows, group_by)


def orm_totals(shop, rows, group_by=()):
    def run():
        if group_by:
            return list(Product.objects.values(*group_by).annotate(n=Sum("stock")))
        return [Product.objects.aggregate(n=Sum("stock"))]

    shop.fill(Product, rows, to_read=True, may_repeat=True)
    require_totals((yield run), rows, group_by)


def require_totals(groups, rows, group_by):
    parts = [range(1, rows + 1, 2), range(2, rows + 1, 2)] if group_by else [range(1, rows + 1)]
    require(sorted(group["n"] for group in groups) == sorted(map(sum, parts)), groups)


SIDES = {
    "bulk-edit": (edit, peer_edit),
    "bulk-import-changes": (import_changes, peer_import_changes),
    "bulk-import-new": (import_new, peer_import_new),
    "bulk-import-floor": (partial(peer_import_new, importer=floor), peer_import_new),
    "bulk-export": (export, peer_export),
    "bulk-edit-custom": (partial(edit, model=Bundle), admin_posts),
    "bulk-import-custom": (partial(import_changes, model=Bundle), partial(admin_posts, price=1)),
    "bulk-undo": (undo, edit),
    "bulk-undo-import": (undo_import, import_new),
    "bulk-proposal": (proposal, edit),
    "bulk-approval": (approval, edit),
    "bulk-total": (totals, orm_totals),
    "bulk-totals": (partial(totals, group_by=["status"]), partial(orm_totals, group_by=["status"])),
}
