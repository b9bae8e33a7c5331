"""No package: a template adds a submit button, and ``response_change`` answers it."""

from django.contrib import admin
from django.db import models

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Expense(Named):
    approved = models.BooleanField(default=False)


@admin.register(Expense)
class ExpenseAdmin(admin.ModelAdmin):
    change_form_template = "demo/expense_form.html"
    readonly_fields = ["approved"]
    search_fields = ["name"]

    def response_change(self, request, expense):
        if "_approve" in request.POST:
            expense.approved = True
            expense.save()
        return super().response_change(request, expense)


entities.expose(Expense, write=True, delete=True)

CASES = {"submit-buttons": Case(Expense)}
