"""django-import-export: the change list and the change page gain buttons and an action."""

from django.contrib import admin
from import_export import resources
from import_export.admin import ExportActionMixin, ImportExportModelAdmin

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Book(Named):
    pass


class BookResource(resources.ModelResource):
    class Meta:
        model = Book


@admin.register(Book)
class BookAdmin(ImportExportModelAdmin, ExportActionMixin):
    resource_classes = [BookResource]
    search_fields = ["name"]


entities.expose(Book, write=True, delete=True)

CASES = {"import-export": Case(Book)}
