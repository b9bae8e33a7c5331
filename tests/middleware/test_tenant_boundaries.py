"""A tenant holds where a site's own tool uses the admin, and where someone approves a new row."""

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.utils import timezone

from blog.models import Tag
from handrail import tokens
from handrail.models import Proposal
from tests.entities.admins import staff
from tests.middleware import site
from tests.middleware.callers import log_in, python
from tests.middleware.test_kept_sessions import propose
from tests.wire import exposed


def under_admin(get_response):
    def find(request):
        return request.session.get("tenant") if request.META["PATH_INFO"].startswith("/admin/") else None

    return site._setting_tenant(get_response, find)


def test_a_sites_tool_is_refused_rows_that_only_the_admins_address_limits(use, editor, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.under_admin"]
    assert python(editor, {"tenant": "north"}) == ["north pier"]
    outcome = site.count_tags_inside.run(editor, session={"tenant": "north"})
    assert not outcome.ok
    assert "only at the admin's address" in outcome.message
    assert site.count_tags_inside.run(editor, session={}).outputs == {"result": [2, None]}


def test_a_sites_tool_may_list_rows_that_depend_on_the_clock(use, editor, monkeypatch):
    use("by_session")
    tag_admin = type(admin.site.get_model_admin(Tag))
    monkeypatch.setattr(tag_admin, "get_queryset", lambda *_: Tag.objects.exclude(articles__updated_at=timezone.now()))
    assert site.count_tags_inside.run(editor, session={}).outputs == {"result": [2, None]}


@pytest.fixture
def approver(use):
    use("by_session")
    with exposed(Tag, write=True, approval=True):
        yield staff("add_tag", "change_tag")


def test_a_new_row_is_seen_and_approved_only_in_its_tenant(editor, approver):
    page = propose(tokens.issue(editor, session={"tenant": "north"})[1])
    south = log_in(approver, tenant="south")
    assert "ferry" not in south.get("/admin/handrail/proposal/").text
    assert south.post(page, {"decision": "approve"}).status_code == 404
    assert log_in(approver, tenant="north").post(page, {"decision": "approve"}).status_code == 302
    assert Tag.objects.filter(name="north ferry").count() == 1


@pytest.mark.parametrize("tenant", ["north", "without rows"])
def test_nobody_approves_a_new_row_that_their_tenant_would_hide(editor, approver, tenant):
    root = User.objects.create_superuser("root")
    page = propose(tokens.issue(editor, session={"tenant": tenant})[1])
    assert "would be hidden from you" in log_in(root, tenant="south").post(page, {"decision": "approve"}).text
    assert (Tag.objects.count(), Proposal.objects.get().state) == (2, "waiting")
