"""django-guardian: the admin has only the rows for which the user holds a permission."""

from django.contrib import admin
from guardian.admin import GuardedModelAdmin
from guardian.shortcuts import assign_perm

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Dossier(Named):
    pass


@admin.register(Dossier)
class DossierAdmin(GuardedModelAdmin):
    search_fields = ["name"]
    user_can_access_permitted_objects_only = True
    permitted_objects_perms = ["demo.change_dossier"]


entities.expose(Dossier, write=True, delete=True)


def rows(user):
    assign_perm("demo.change_dossier", user, Dossier.objects.create(name="First"))
    assign_perm("demo.change_dossier", user, Dossier.objects.create(name="Second"))
    Dossier.objects.create(name="First of another user")


CASES = {
    "guardian": Case(Dossier, rows),
    "guardian-withheld": Case(Dossier, rows, row=3, refuses={"load", "change", "delete"}),
}
