"""django-safedelete: the admin's queryset has the deleted rows, and a filter leaves them out by default."""

from django.contrib import admin
from safedelete.admin import SafeDeleteAdmin, SafeDeleteAdminFilter, highlight_deleted
from safedelete.models import SafeDeleteModel

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Contact(SafeDeleteModel, Named):
    pass


@admin.register(Contact)
class ContactAdmin(SafeDeleteAdmin):
    list_display = [highlight_deleted, *SafeDeleteAdmin.list_display]
    list_filter = [SafeDeleteAdminFilter]
    search_fields = ["name"]


entities.expose(Contact, write=True, delete=True)


def rows(user):
    Contact.objects.create(name="First")
    Contact.objects.create(name="Second")
    Contact.objects.create(name="First, deleted").delete()


CASES = {"safedelete": Case(Contact, rows)}
