"""django-admin-confirm: a second page asks whether the user is sure of a save or an action."""

from admin_confirm import AdminConfirmMixin, confirm_action
from django.contrib import admin
from django.db import models

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Remittance(Named):
    sent = models.BooleanField(default=False)


@admin.register(Remittance)
class RemittanceAdmin(AdminConfirmMixin, admin.ModelAdmin):
    confirm_add = confirm_change = True
    confirmation_fields = ["name"]
    actions = ["send"]
    search_fields = ["name"]

    @confirm_action
    def send(self, request, queryset):
        queryset.update(sent=True)


entities.expose(Remittance, write=True, delete=True)

CASES = {"admin-confirm": Case(Remittance)}
