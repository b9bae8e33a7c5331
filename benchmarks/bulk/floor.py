"""An import of new rows as the bare Django calls that Handrail's cannot do without, written for one model."""

import csv
import uuid
from itertools import islice

from django.contrib.admin.models import ADDITION, LogEntry
from django.db import transaction
from django.forms import modelform_factory

from benchmarks.contenders.bare import edit_of
from benchmarks.shop.models import Product
from handrail.db.updates import insert_each
from handrail.models import Edit


@transaction.atomic
def import_csv(user, text):
    """Clean, insert, read back, log and record the rows, 500 at a time."""
    lines, change = csv.reader(text.splitlines()), uuid.uuid4()
    form = modelform_factory(Product, fields=(names := next(lines)))()
    while run := list(islice(lines, 500)):
        columns = dict(cleaned(form, name, cells) for name, cells in zip(names, zip(*run, strict=True), strict=True))
        rows = [Product(**dict(zip(columns, values, strict=True))) for values in zip(*columns.values(), strict=True)]
        insert_each(Product.objects.all(), rows)
        stored = Product.objects.filter(pk__in=[row.pk for row in rows]).order_by("pk").values(*columns)
        LogEntry.objects.log_actions(user.pk, rows, ADDITION, [{"added": {}}])
        edits = [edit_of(user, row, change, values) for row, values in zip(rows, stored, strict=True)]
        insert_each(Edit.objects.all(), edits)


def cleaned(form, name, cells):
    field, column = form.fields[name], Product._meta.get_field(name)
    if column.is_relation:
        known = {str(key): key for key in field.queryset.filter(pk__in={*cells}).values_list("pk", flat=True)}
    else:
        known = {cell: column.clean(field.clean(cell), None) for cell in {*cells}}
    return column.attname, [known[cell] for cell in cells]
