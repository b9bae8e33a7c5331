"""django-import-export, set up as its page on bulk imports advises, to validate each row and write the admin's log."""

import tablib
from django.contrib.admin.models import ADDITION, CHANGE, LogEntry
from django.utils import timezone
from import_export import fields, resources, widgets
from import_export.instance_loaders import CachedInstanceLoader

from benchmarks.shop.models import Product
from benchmarks.works import FIELDS, require


class ProductResource(resources.ModelResource):
    # The usual widget would read each row's category.
    category = fields.Field(attribute="category_id", column_name="category", widget=widgets.IntegerWidget())

    class Meta:
        model = Product
        fields = ("id", *FIELDS)
        clean_model_instances = True
        use_bulk = True
        batch_size = 1000
        skip_diff = True
        store_instance = True
        instance_loader_class = CachedInstanceLoader

    def __init__(self, columns=()):
        super().__init__()
        self.columns = [name for name in columns if name != "id"]

    def before_save_instance(self, instance, row, **kwargs):
        instance.updated_at = timezone.now()  # bulk_update leaves auto_now alone.

    def get_bulk_update_fields(self):
        return [*self.columns, "updated_at"]


def import_csv(user, text):
    dataset = tablib.Dataset().load(text, "csv")
    result = ProductResource(dataset.headers).import_data(dataset, use_transactions=True, raise_errors=True)
    require(not result.has_validation_errors(), result.invalid_rows)
    flag = ADDITION if result.totals["new"] else CHANGE
    LogEntry.objects.log_actions(user.pk, [row.instance for row in result.rows], flag, "Imported.")


def export_csv():
    return ProductResource().export(Product.objects.order_by("id")).csv
