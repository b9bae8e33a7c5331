"""Actions work on admins that override how they are listed, and on those that send Django's signals themselves."""

import django
import pytest
from adminsortable2.admin import SortableAdminMixin
from django.contrib import admin
from django.db.models.signals import post_save

from tests.entities.admins import fresh
from tests.vault.models import Case, Region
from tests.wire import ok, ref

old_signature = pytest.mark.filterwarnings("ignore:Overriding get_action")
needs_locations = pytest.mark.skipif(django.VERSION < (6, 1), reason="Django 6.1 added action_location.")


@admin.action(description="Rename")
def rename(model_admin, request, rows):
    rows.update(name="Renamed")


class OldSignatures(admin.ModelAdmin):
    def get_actions(self, request):
        return super().get_actions(request)

    def get_action_choices(self, request, **options):
        return super().get_action_choices(request, **options)


class NewSignatures(admin.ModelAdmin):
    def get_actions(self, request, action_location):
        assert action_location is admin.ActionLocation.CHANGE_LIST
        return super().get_actions(request, action_location)

    def get_action_choices(self, request, default_choices=None, *, action_location):
        return super().get_action_choices(request, default_choices, action_location)


@pytest.mark.parametrize(
    "base", [pytest.param(OldSignatures, marks=old_signature), pytest.param(NewSignatures, marks=needs_locations)]
)
def test_an_admin_may_override_the_methods_that_list_its_actions(root, administer, base):
    administer(Region, base, actions=[rename])
    region = Region.objects.create(name="North")
    assert ok(root, "entity_describe", type="vault.region")["actions"] == [{"name": "rename", "description": "Rename"}]
    ok(root, "entity_action", action="rename", entities=[ref(region)])
    assert fresh(region).name == "Renamed"


@old_signature
def test_a_sortable_admin_moves_a_row_to_its_last_page(root, administer, rf):
    class Sortable(SortableAdminMixin, admin.ModelAdmin):
        list_per_page = 2
        fields = ["title"]

    site = administer(Case, Sortable)
    cases = [Case.objects.create(id=place, title=title, budget=place) for place, title in enumerate("abcde", 1)]
    # The package offers its actions once someone has opened the list.
    request = rf.get("/")
    request.user = root
    site.get_model_admin(Case).get_changelist_instance(request)
    ok(root, "entity_action", action="move_to_last_page", entities=[ref(cases[0])])
    assert "".join(Case.objects.values_list("title", flat=True)) == "bcdea"


def test_an_action_may_send_post_save_with_only_the_instance(root, administer):
    def announce(model_admin, request, rows):
        for row in rows:
            post_save.send(Region, instance=row)
        model_admin.message_user(request, "Announced.")

    administer(Region, actions=[announce])
    region = Region.objects.create(name="North")
    assert ok(root, "entity_action", action="announce", entities=[ref(region)])["messages"] == ["Announced."]
