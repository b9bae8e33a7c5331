"""Middleware that guards the admin's URLs holds for the tools."""

import pytest

from blog.models import Tag
from handrail import entities
from tests.mcp.oauth.logins import App, parameters
from tests.middleware import site
from tests.middleware.callers import CALLERS, log_in, python, with_token
from tests.wire import exposed, ok, ref, refused, run


class OpenTags(entities.Policy):
    def rows(self, ctx):
        return Tag.objects.all()

    def allows(self, ctx, verb, row):
        return True

    def fields(self, ctx, row):
        return ["name"]


@pytest.mark.parametrize("caller", CALLERS)
@pytest.mark.parametrize("guard", ["second_factor", "locked_admin", "locked_tags", "LockedNamespace"])
def test_a_guard_refuses_every_caller(use, editor, caller, guard):
    use(guard)
    refusal = caller(editor, {})
    assert "(access)" in refusal
    assert "/admin/blog/tag/" in refusal


@pytest.mark.parametrize("caller", CALLERS)
def test_a_session_that_has_passed_the_guard_is_let_in(use, editor, caller):
    use("second_factor")
    assert "redirects to /verify/" in caller(editor, {})
    assert len(caller(editor, {"passed": 1})) == 2


@pytest.mark.parametrize("guard", ["locked_admin", "locked_tags", "LockedNamespace"])
def test_a_guard_holds_however_the_type_is_reached(use, editor, guard):
    tag = Tag.objects.first()
    handle = ok(editor, "entity_load", type="blog.tag", id=tag.pk)["entity"]
    use(guard)
    steps = [{"tool": "entity_list", "arguments": {"type": "blog.tag"}}]
    assert "middleware" in refused("access", editor, "run_steps", steps=steps).message
    assert "middleware" in refused("access", editor, site.count_tags_inside).message
    assert "middleware" in refused("access", editor, "entity_save", entity=ref(tag), values={"name": "x"}).message
    assert "middleware" in run(editor, "entity_save", entity=handle, values={"name": "x"}).message
    assert not Tag.objects.filter(name__endswith="x").exists()
    assert "middleware" in log_in(editor).get("/view/").json()["tags"]


def test_a_guard_of_one_model_leaves_the_others(use, editor, article):
    use("locked_tags")
    assert "blog.tag" not in {one["type"] for one in ok(editor, "entity_types")["types"]}
    assert ok(editor, "entity_load", type="blog.article", id=article.pk)["entity"]


def test_a_lock_against_posts_leaves_reads(use, editor):
    use("frozen_admin")
    assert len(python(editor, {})) == 2
    assert "503" in refused("access", editor, "entity_delete", entity=ref(Tag.objects.first())).message


def test_a_locked_admin_leaves_other_tools_and_types_with_a_policy_of_their_own(use, editor):
    use("by_header", "locked_admin")
    assert ok(editor, site.look_around)
    assert len(site.visits) == 1
    with exposed(Tag, policy=OpenTags):
        assert len(python(editor, {})) == 2
        assert [one["type"] for one in ok(editor, "entity_types")["types"]] == ["blog.tag"]


def test_asking_the_guard_in_the_middle_of_a_call_leaves_its_tenant(use, editor):
    use("by_session", "second_factor")
    outcome = site.count_tags_inside.run(editor, session={"tenant": "north", "passed": True})
    assert outcome.outputs == {"result": [1, "north"]}


def test_consent_asks_for_what_the_guard_does(use, editor):
    use("second_factor")
    app = App.registered(editor)
    for response in (app.ask(), app.answer()):
        assert response["Location"].startswith("/verify/")
        assert parameters(response["Location"])["next"] == app.link()
    log_in(editor, app.browser, passed=True)
    assert len(with_token(app.log_in()["access_token"])) == 2


def test_consent_is_refused_where_the_admin_is(use, editor):
    use("locked_admin")
    assert App.registered(editor).answer().status_code == 403
