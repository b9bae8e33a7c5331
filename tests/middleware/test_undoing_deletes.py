"""A deleted row comes back only in its tenant, and no other tenant's people learn of it."""

import json

import pytest
from django.contrib.auth.models import User

from blog.models import Tag
from handrail import tokens
from handrail.models import Proposal
from tests.entities.admins import staff
from tests.mcp.oauth.logins import call
from tests.middleware.callers import log_in
from tests.wire import exposed, ref

HISTORY = "/admin/handrail/edit/"


def keeper():
    return staff("view_tag", "add_tag", "change_tag", "delete_tag")


def run(user, tenant, tool, **arguments):
    return call(tokens.issue(user, session={"tenant": tenant})[1], tool, **arguments).json()["result"]


@pytest.fixture
def deleted(use):
    """Return a user of the north, and their delete of its tag."""
    use("by_session")
    user, tag = keeper(), Tag.objects.get(name="north pier")
    receipt = run(user, "north", "entity_delete", entity=ref(tag))["structuredContent"]
    assert receipt["can_undo"]
    return user, receipt["change"]


def test_it_comes_back_in_its_own_tenant_alone(deleted):
    user, change = deleted
    assert "Only someone who could delete" in json.dumps(run(user, "south", "entity_undo", change=change))
    assert Tag.objects.count() == 1
    log_in(user, tenant="north").post(f"{HISTORY}{change}/change/")
    assert Tag.objects.filter(name="north pier").count() == 1


def test_another_tenants_editor_finds_nothing_before_or_after_the_undo(deleted):
    (user, change), other = deleted, keeper()
    browser = log_in(other, tenant="south")
    for _ in range(2):
        assert browser.get(HISTORY).context["rows"] == []
        for send in (browser.get, browser.post):
            assert send(f"{HISTORY}{change}/change/").status_code == 404
            assert send(f"{HISTORY}undo/", {"change": change}).status_code == 404
        assert change not in json.dumps(run(other, "south", "entity_history"))
        assert "no such change" in json.dumps(run(other, "south", "entity_undo", change=change))
        assert not run(user, "north", "entity_undo", change=change)["isError"]


def test_a_superuser_in_another_tenant_cannot_bring_it_back(deleted):
    log_in(User.objects.create_superuser("root"), tenant="south").post(f"{HISTORY}{deleted[1]}/change/")
    assert Tag.objects.count() == 1


@pytest.mark.parametrize("has_other_rows", [True, False])
def test_its_return_is_seen_and_approved_only_in_its_tenant(deleted, has_other_rows):
    (user, change), approver = deleted, keeper()
    if has_other_rows:
        Tag.objects.create(name="north quay")
    with exposed(Tag, write=True, delete=True, approval=True):
        run(user, "north", "entity_undo", change=change)
        page, south = f"/admin/handrail/proposal/{Proposal.objects.get().pk}/change/", log_in(approver, tenant="south")
        south.post(page, {"decision": "approve"})
        assert not Tag.objects.filter(name="north pier").exists()
        assert "north pier" not in south.get(page).text + south.get("/admin/handrail/proposal/").text
        north = log_in(approver, tenant="north")
        assert north.get(page).context["refusals"] == []
        north.post(page, {"decision": "approve"})
    assert Tag.objects.filter(name="north pier").exists()
