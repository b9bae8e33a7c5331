"""A delete goes through the admin's delete view, so the rules that live there hold."""

import pytest
from django.contrib import admin, messages
from django.contrib.admin.models import LogEntry
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse, HttpResponseRedirect

from tests.entities.admins import fresh, staff
from tests.vault.models import Region
from tests.wire import exposed, ok, ref, refused


@pytest.fixture
def region(db):
    return Region.objects.create(name="North")


@pytest.fixture
def deleting(request):
    def deleting(approval=False, **attributes):
        site = admin.AdminSite("deleting")
        site.register(Region, type("RegionAdmin", (admin.ModelAdmin,), attributes))
        exposure = exposed(Region, write=True, delete=True, site=site, approval=approval)
        exposure.__enter__()
        request.addfinalizer(lambda: exposure.__exit__(None, None, None))

    return deleting


def denies(self, request, object_id):
    raise PermissionDenied


def turns_away(self, request, object_id):
    messages.error(request, "Regions are for ever.")
    return HttpResponseRedirect("/")


def turns_away_quietly(self, request, object_id):
    return HttpResponseRedirect("/")


@pytest.mark.parametrize("view", [denies, turns_away, turns_away_quietly])
@pytest.mark.parametrize("way", ["at once", "dry run", "proposal", "on the post"])
def test_what_the_view_refuses_is_refused(root, region, deleting, view, way):
    def delete_view(self, request, object_id):
        is_open = way == "on the post" and request.method == "GET"
        return (admin.ModelAdmin.delete_view if is_open else view)(self, request, object_id)

    deleting(delete_view=delete_view, approval=way == "proposal")
    failure = refused("access", root, "entity_delete", entity=ref(region), dry_run=way == "dry run")
    assert ("Regions are for ever." in failure.message) == (view is turns_away)
    assert Region.objects.exists()


def test_a_row_that_the_admin_protects_stays_and_nothing_is_named(root, region, deleting):
    def get_deleted_objects(self, rows, request):
        *others, protected = admin.ModelAdmin.get_deleted_objects(self, rows, request)
        return *others, [*protected, "Contract with Initech"] if rows[0] == region else protected

    deleting(get_deleted_objects=get_deleted_objects)
    failure = refused("access", root, "entity_delete", entity=ref(region), dry_run=True)
    assert "protects" in failure.message
    assert "Initech" not in failure.message
    other = Region.objects.create(name="South")
    steps = [{"tool": "entity_delete", "arguments": {"entity": ref(row)}} for row in (other, region)]
    refused("access", root, "run_steps", steps=steps)
    assert Region.objects.count() == 2


def test_only_the_sites_own_messages_are_notices(root, region, deleting):
    def response_delete(self, request, *arguments):
        messages.success(request, "The map was redrawn.")
        return admin.ModelAdmin.response_delete(self, request, *arguments)

    deleting(response_delete=response_delete)
    assert ok(root, "entity_delete", entity=ref(region), dry_run=True)["may_delete_more"]
    assert ok(root, "entity_delete", entity=ref(region))["notices"] == ["The map was redrawn."]
    assert not Region.objects.exists()


def test_a_hook_that_reports_an_error_and_keeps_the_row_has_refused(root, region, deleting):
    deleting(delete_model=lambda self, request, row: messages.error(request, "It is in use."))
    failure = refused("access", root, "entity_delete", entity=ref(region))
    assert "It is in use." in failure.message
    assert "successfully" not in failure.message
    assert not LogEntry.objects.exists()


def test_a_view_may_only_mark_the_row(root, region, deleting):
    def delete_view(self, request, object_id):
        if request.method == "GET":
            return admin.ModelAdmin.delete_view(self, request, object_id)
        Region.objects.update(name="Closed")
        return HttpResponseRedirect("/")

    deleting(delete_view=delete_view)
    assert ok(root, "entity_delete", entity=ref(region))["rows"] == []
    assert fresh(region).name == "Closed"


def test_a_page_that_cannot_be_read_is_left_to_a_person(root, region, deleting):
    deleting(delete_view=lambda self, request, object_id: HttpResponse("Ring head office."))
    assert "a person must" in refused("runtime", root, "entity_delete", entity=ref(region)).message


def test_a_permission_for_one_row_is_enough(region, deleting):
    deleting(has_delete_permission=lambda self, request, row=None: row == region)
    user, other = staff("view_region"), Region.objects.create(name="South")
    refused("access", user, "entity_delete", entity=ref(other))
    ok(user, "entity_delete", entity=ref(region))
    assert list(Region.objects.all()) == [other]
