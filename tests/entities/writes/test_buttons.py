"""A button that the site adds to a row's change page is an action for that row."""

import pytest
from django.contrib import admin, messages
from django.contrib.auth.models import User
from django.http import HttpResponse, HttpResponseRedirect
from django.template import engines

from blog.models import Article
from handrail.entities import AdminPolicy
from tests.entities.admins import draft, fresh
from tests.wire import exposed, ok, ref, refused

TEMPLATE = engines["django"].from_string(
    """{% extends "admin/change_form.html" %}{% block submit_buttons_bottom %}{{ block.super }}
    <input type="submit" name="_feature" value="Feature it"><input type="submit" name="_pulp" disabled>
    <input type="submit" name="verdict" value="Send back"><input type="submit" name="verdict" value="Accept">
    {% endblock %}"""
)


@pytest.fixture
def answer_with(monkeypatch):
    def answer_with(function, method="response_change"):
        model_admin = type(admin.site.get_model_admin(Article))
        monkeypatch.setattr(model_admin, "render_change_form", _with_template)
        monkeypatch.setattr(model_admin, method, function)

    return answer_with


def _with_template(self, *args, **kwargs):
    response = admin.ModelAdmin.render_change_form(self, *args, **kwargs)
    response.template_name = TEMPLATE
    return response


def record(self, request, row):
    Article.objects.filter(pk=row.pk).update(title=request.POST.get("verdict") or request.POST["_feature"])
    return admin.ModelAdmin.response_change(self, request, row)


def test_the_buttons_are_described_for_a_row(editor, article, answer_with):
    answer_with(record)
    of_type = ok(editor, "entity_describe", type="blog.article")["actions"]
    assert ok(editor, "entity_describe", entity=ref(article))["actions"] == [
        *of_type,
        {"name": "feature", "description": "Feature it"},
        {"name": "send-back", "description": "Send back"},
        {"name": "accept", "description": "Accept"},
    ]


@pytest.mark.parametrize(("action", "title"), [("feature", "Feature it"), ("send-back", "Send back")])
def test_a_button_posts_the_stored_row_untouched(editor, article, answer_with, action, title):
    answer_with(record)
    Article.objects.update(body="  One\nTwo\n")
    handle = draft(editor, article, body="Drafted")
    assert ok(editor, "entity_action", action=action, entities=[handle])["messages"] == []
    assert (fresh(article).title, fresh(article).body) == (title, "  One\nTwo\n")


def test_a_button_takes_one_row(editor, article, answer_with):
    answer_with(record)
    other = Article.objects.create(title="Other", slug="other", author=article.author)
    failure = refused("input", editor, "entity_action", action="feature", entities=[ref(article), ref(other)])
    assert "one row" in failure.message


def test_a_button_that_reports_an_error_has_failed(editor, article, answer_with):
    def response_change(self, request, row):
        messages.error(request, "It has no picture.")
        return record(self, request, row)

    answer_with(response_change)
    assert "no picture" in refused("input", editor, "entity_action", action="feature", entities=[ref(article)]).message
    assert fresh(article).title == article.title


def test_a_button_may_ask_with_a_form(editor, article, answer_with):
    def change_view(self, request, object_id):
        if "_feature" in request.POST:
            return HttpResponse('<form method="post"><input name="slogan" required><button>Go</button></form>')
        if "slogan" in request.POST:
            Article.objects.update(title=request.POST["slogan"])
            return HttpResponseRedirect(".")
        return admin.ModelAdmin.changeform_view(self, request, object_id)

    site = admin.AdminSite("asking")
    attributes = {"change_view": change_view, "render_change_form": _with_template, "fields": ["title"]}
    site.register(Article, type("ArticleAdmin", (admin.ModelAdmin,), attributes))
    with exposed(Article, write=True, site=site):
        call = {"action": "feature", "entities": [ref(article)]}
        assert "slogan" in refused("input", editor, "entity_action", **call).message
        ok(editor, "entity_action", **call, inputs={"slogan": "Read me"})
    assert fresh(article).title == "Read me"


def test_a_button_waits_for_approval(editor, article, answer_with, client):
    answer_with(record)
    with exposed(Article, write=True, approval=True):
        url = ok(editor, "entity_action", action="accept", entities=[ref(article)])["approval_url"]
        assert fresh(article).title == article.title
        client.force_login(User.objects.create_superuser("approver"))
        client.post(url, {"decision": "approve"})
    assert fresh(article).title == "Accept"


def test_a_policy_that_chooses_its_actions_has_no_buttons(editor, article, answer_with):
    class NoActions(AdminPolicy):
        def actions(self, ctx):
            return {}

    answer_with(record)
    with exposed(Article, write=True, policy=NoActions()):
        refused("input", editor, "entity_action", action="feature", entities=[ref(article)])
