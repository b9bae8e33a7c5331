"""The floor: only the Django calls that Handrail's side cannot do without, written for one model, with no MCP.

It is no peer. Its lead is the most that any amount of tuning could give.
"""

import copy
import json
import uuid

from django.contrib import admin
from django.contrib.admin.models import CHANGE, LogEntry
from django.db import transaction
from django.forms import modelform_factory
from django.http import JsonResponse
from django.urls import path
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt

from benchmarks import works
from benchmarks.contenders.with_handrail import EXCHANGES, issue_token
from benchmarks.shop.models import Bundle, Category, Product
from benchmarks.shop.site import wsgi
from handrail import tokens
from handrail.models import Edit, Handle

__all__ = ["EXCHANGES", "application", "issue_token"]
FORM_FIELDS = modelform_factory(Product, exclude=["category"]).base_fields


def add(request, a, b):
    return {"total": a + b}


def read(request, id):
    product = Product.objects.get(pk=id)
    return {"name": product.name, "price": str(product.price)}


def values_of(row, category):
    return {name: category.name if name == "category" else str(getattr(row, name)) for name in works.FIELDS}


def store_handle(request):
    Handle.objects.bulk_create([Handle(uuid.uuid4(), request.user.pk, "entity", b"{}", 0, timezone.now())])


def ask_view(request, rows):
    """Run the site's own part of the change view for each row, and take back what it may write."""
    model_admin = copy.copy(admin.site.get_model_admin(Bundle))
    model_admin.changeform_view = lambda *args: None
    for row in rows:
        with transaction.atomic():
            model_admin.change_view(request, str(row.pk))
            model_admin.get_exclude(request, row)
            transaction.set_rollback(True)


def load_custom(request, entity):
    row = Bundle.objects.select_related("category").get(pk=entity.partition(":")[2])
    ask_view(request, [row])
    store_handle(request)
    return {"values": values_of(row, row.category) | {"parts": [{"name": part.name} for part in row.parts.all()]}}


def list_custom(request, limit, **arguments):
    rows = list(Bundle.objects.order_by("pk")[:limit])
    ask_view(request, rows)
    categories = Category.objects.in_bulk({row.category_id for row in rows})
    items = [{"label": str(row), "values": values_of(row, categories[row.category_id])} for row in rows]
    return {"items": items, "total": Bundle.objects.count()}


@transaction.atomic
def update(request, entity, values, expect):
    """Lock, check, write, read again, log, record, and make a handle."""
    rows, now = Product.objects.filter(pk=entity.partition(":")[2]), timezone.now()
    [row] = rows.select_for_update()
    works.require(row.stock == expect["stock"], row)
    for name, field in FORM_FIELDS.items():
        Product._meta.get_field(name).clean(field.clean(values.get(name, getattr(row, name))), None)
    rows.update(**values, updated_at=now)
    [row] = rows.all()
    LogEntry.objects.log_actions(request.user.pk, [row], CHANGE, [{"changed": {"fields": ["Stock"]}}])
    Edit.objects.bulk_create([edit_of(request.user, row, uuid.uuid4(), values)])
    store_handle(request)
    return {"saved": True, "label": str(row)}


def edit_of(user, row, change, values):
    about = {"type": "shop.product", "row_id": row.pk, "row_digest": uuid.uuid4().hex, "label": str(row)}
    return Edit(user_id=user.pk, at=row.updated_at, change=change, data=json.dumps(values, default=str), **about)


WORKS = {"add": add, "read": read, "load-custom": load_custom, "list-custom": list_custom, "update": update}


def application(work):
    @csrf_exempt
    def view(request):
        if works.WORKS[work].authenticated:
            try:
                request.user = tokens.verify(request.headers.get("Authorization", "").removeprefix("Bearer ")).user
            except tokens.InvalidToken:
                return JsonResponse({"error": "token"}, status=401)
            if not request.user.has_perm("shop.view_product"):
                return JsonResponse({"error": "permission"}, status=403)
        call = json.loads(request.body)
        outputs = WORKS[work](request, **call["params"]["arguments"])
        result = {"content": [{"type": "text", "text": json.dumps(outputs)}], "structuredContent": outputs}
        return JsonResponse({"jsonrpc": "2.0", "id": call["id"], "result": result})

    return wsgi([path("mcp", view)])
