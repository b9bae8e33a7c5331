"""django-object-actions: buttons above the change page, each with its own URL."""

from django.contrib import admin
from django.db import models
from django_object_actions import DjangoObjectActions, action

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Invoice(Named):
    paid = models.BooleanField(default=False)


@admin.register(Invoice)
class InvoiceAdmin(DjangoObjectActions, admin.ModelAdmin):
    change_actions = ["mark_paid", "refund"]
    readonly_fields = ["paid"]
    search_fields = ["name"]

    def get_change_actions(self, request, object_id, form_url):
        actions = super().get_change_actions(request, object_id, form_url)
        return [name for name in actions if name != "refund" or request.user.is_superuser]

    @action(label="Mark paid", description="Record the payment")
    def mark_paid(self, request, invoice):
        invoice.paid = True
        invoice.save()
        self.message_user(request, "The payment is recorded.")

    @action(label="Refund")
    def refund(self, request, invoice):
        invoice.delete()


entities.expose(Invoice, write=True, delete=True)

CASES = {"object-actions": Case(Invoice)}
