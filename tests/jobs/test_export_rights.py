"""The file that a job has exported is served only while its user may see what is in it."""

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission

from blog.models import Article, Tag
from handrail import tokens
from tests.jobs.conftest import Agent, deliver
from tests.wire import exposed


@pytest.fixture
def download(editor):
    """Export 61 articles in a job, and return a function that fetches the link."""
    Article.objects.bulk_create(
        Article(title=f"No. {n}", slug=f"no-{n}", body="Text.", notes="Private.", author=editor.author)
        for n in range(61)
    )
    agent = Agent(secret := tokens.issue(editor, read_only=True)[1])
    job = agent.start("entity_export", type="blog.article")
    deliver()
    url = agent.status(job)["result"]["url"]
    return lambda: agent.browser.get(url, headers={"Authorization": f"Bearer {secret}"})


def is_refused(response):
    return response.status_code == 403 and "Ask for a new link" in response.text


@pytest.fixture
def article_admin():
    return type(admin.site.get_model_admin(Article))


def test_rows_may_be_added_changed_and_deleted(download, editor):
    Article.objects.filter(slug="no-1").delete()
    Article.objects.update(title="Changed")
    Article.objects.create(title="New", slug="new", body="Text.", author=editor.author)
    editor.user_permissions.add(Permission.objects.get(codename="view_user"))
    assert download().getvalue().count(b"Private.") == 61


def test_a_row_has_left_the_users_list(download, article_admin, monkeypatch):
    monkeypatch.setattr(article_admin, "get_queryset", lambda *_: Article.objects.exclude(slug="no-60"))
    assert is_refused(download())


def test_a_rule_for_each_row_now_hides_one(download, article_admin, monkeypatch):
    for verb in ("view", "change"):
        monkeypatch.setattr(
            article_admin, f"has_{verb}_permission", lambda self, request, obj=None: getattr(obj, "slug", "") != "no-7"
        )
    assert is_refused(download())


def test_a_field_is_now_hidden(download):
    with exposed(Article, fields=["title", "slug"]):
        assert is_refused(download())


def test_the_user_has_lost_a_permission_on_a_related_type(download, editor):
    editor.groups.get().permissions.remove(*Permission.objects.filter(content_type__model=Tag._meta.model_name))
    assert is_refused(download())
