"""A policy says which state an edit starts from, and where a row's pages are."""

import copy

import pytest

from blog.models import Article, Tag
from handrail import entities
from tests.entities.admins import save
from tests.wire import exposed, ok, ref


class Revisions(entities.Policy):
    """Saves go to a pending name, and the row itself stays as it is."""

    pending: dict[int, str]

    def rows(self, ctx):
        return Tag.objects.all()

    def allows(self, ctx, verb, row):
        return True

    def fields(self, ctx, row):
        return ["name"]

    def load(self, ctx, row):
        row = copy.copy(row)
        row.name = self.pending.get(row.pk, row.name)
        return row

    def save(self, ctx, form, formsets, *, adding):
        self.pending[form.instance.pk] = form.instance.name
        return form.instance

    def links(self, ctx, row):
        return {"url": f"https://example.org/tags/{row.pk}"}


def load(user, row):
    return ok(user, "entity_load", type=row._meta.label_lower, id=str(row.pk))


def test_an_edit_starts_from_what_the_policy_loads(root, tags):
    policy, tag = Revisions(), tags[0]
    policy.pending = {tag.pk: "shore"}
    with exposed(Tag, write=True, policy=policy):
        assert load(root, tag)["values"] == {"name": "shore"}
        receipt = save(root, tag, name="beach")
        assert (receipt["adjusted"], receipt["url"]) == ({}, f"https://example.org/tags/{tag.pk}")
        [entry] = ok(root, "entity_history", entity=ref(tag))["changes"]
        assert entry["fields"] == [{"field": "name", "old": "shore", "new": "beach"}]
        ok(root, "entity_undo", change=receipt["change"])
    assert (policy.pending, Tag.objects.get(pk=tag.pk).name) == ({tag.pk: "shore"}, "coast")


def test_a_load_and_a_save_give_the_admins_page_and_the_sites(editor, article, client, settings, monkeypatch):
    settings.HANDRAIL = {"SITE_URL": "http://testserver"}
    monkeypatch.setattr(Article, "get_absolute_url", lambda article: f"/read/{article.slug}", raising=False)
    client.force_login(editor)
    assert article.title in client.get(load(editor, article)["admin_url"]).text
    assert save(editor, article, slug="moved")["url"] == "http://testserver/read/moved"


@pytest.mark.parametrize("options", [{"only": ["title"]}, {"view_on_site": False}])
def test_there_is_no_address_that_the_user_may_not_know(root, article, administer, monkeypatch, options):
    monkeypatch.setattr(Article, "get_absolute_url", lambda article: f"/read/{article.slug}", raising=False)
    administer(Article, **options)
    assert "url" not in load(root, article)
