"""django-simple-history: each save and delete adds a historical row, which names the user."""

from django.contrib import admin
from simple_history.admin import SimpleHistoryAdmin
from simple_history.models import HistoricalRecords

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Poll(Named):
    history = HistoricalRecords()


admin.site.register(Poll, SimpleHistoryAdmin, search_fields=["name"])
entities.expose(Poll, write=True, delete=True)

CASES = {"simple-history": Case(Poll)}
