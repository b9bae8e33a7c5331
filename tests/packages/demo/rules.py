"""rules: predicates, and no stored permission, decide who may change a row."""

import rules
from django.conf import settings
from django.contrib import admin
from django.db import models
from rules.contrib.admin import ObjectPermissionsModelAdmin

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Essay(Named):
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, editable=False)


@rules.predicate
def is_author(user, essay):
    return essay is not None and essay.author == user


rules.add_perm("demo", rules.is_staff)
rules.add_perm("demo.view_essay", rules.is_staff)
rules.add_perm("demo.add_essay", rules.is_staff)
rules.add_perm("demo.change_essay", is_author)
rules.add_perm("demo.delete_essay", is_author)

admin.site.register(Essay, ObjectPermissionsModelAdmin, search_fields=["name"])
entities.expose(Essay, write=True, delete=True)


def rows(user):
    user.user_permissions.clear()
    Essay.objects.create(name="First", author=user)
    Essay.objects.create(name="Second")


CASES = {"rules": Case(Essay, rows), "rules-not-the-author": Case(Essay, rows, row=2, refuses={"change", "delete"})}
