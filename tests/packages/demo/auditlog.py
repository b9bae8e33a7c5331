"""django-auditlog: signals log each write, and middleware names the user."""

from auditlog.registry import auditlog
from django.contrib import admin

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Account(Named):
    pass


auditlog.register(Account)
admin.site.register(Account, search_fields=["name"])
entities.expose(Account, write=True, delete=True)

# A tool that is called from Python has no network address.
CASES = {"auditlog": Case(Account, ignore={"auditlog_logentry.remote_addr"})}
