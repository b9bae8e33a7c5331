"""The read-only methods of a change page are read with the row."""

import pytest
from django.contrib import admin
from django.core.checks import run_checks
from django.core.exceptions import PermissionDenied
from django.utils.html import format_html

from blog.models import Article, Author, Source
from tests.entities.admins import inline, unsaved, value_of
from tests.wire import ok, ref, refused


class Counted(admin.ModelAdmin):
    fields = ["title", "words"]
    readonly_fields = ["words"]

    @admin.display(description="Length")
    def words(self, article):
        return format_html("<b>{}</b> words", len(article.body.split()))


@pytest.fixture
def row(db):
    return Article.objects.create(title="One", slug="one", body="a b c", author=Author.objects.create(name="Ann"))


def load(user, row):
    return ok(user, "entity_load", type="blog.article", id=str(row.pk))["values"]


def test_a_method_is_loaded_described_and_not_writable(root, row, administer):
    administer(Article, Counted)
    assert load(root, row) == {"title": "One", "words": "3 words"}
    assert value_of(root, row, "words") == "3 words"
    described = ok(root, "entity_describe", entity=ref(row))["fields"][-1]
    assert described == {"name": "words", "type": "computed", "writable": False, "label": "Length"}
    assert "You may not change words" in unsaved(root, row, words="4").message


def test_a_method_finds_what_the_view_has_kept_on_the_admin(root, row, administer):
    def change_view(self, request, *args, **kwargs):
        self.reader = request.user.username
        return admin.ModelAdmin.change_view(self, request, *args, **kwargs)

    administer(Article, Counted, change_view=change_view, words=lambda self, article: self.reader)
    assert load(root, row)["words"] == "root"


def test_an_inlines_method_is_read_with_its_row(root, row, administer):
    row.sources.create(title="Almanac", url="https://example.com/")
    sources = inline(Source, fields=["loud"], readonly_fields=["loud"], loud=lambda self, source: source.title.upper())
    administer(Article, fields=["title"], inlines=[sources])
    assert load(root, row)["sources"][0]["loud"] == "ALMANAC"


@pytest.mark.parametrize(
    ("only", "words"), [(["title"], None), (["title", "words"], "(secret)"), (["title", "words", "body"], "3 words")]
)
def test_expose_hides_a_method_and_what_it_reads(root, row, administer, only, words):
    administer(Article, Counted, only=only)
    assert load(root, row).get("words") == words
    assert [message for message in run_checks(databases=[]) if message.id == "handrail.E004"] == []


def test_a_row_whose_page_is_refused_shows_only_what_the_list_shows(root, row, administer):
    other = Article.objects.create(title="Two", slug="two", body="a b c", author=row.author)

    def change_view(self, request, object_id, *args, **kwargs):
        if object_id == str(row.pk):
            raise PermissionDenied
        return admin.ModelAdmin.change_view(self, request, object_id, *args, **kwargs)

    administer(Article, fields=["title", "body"], list_display=["slug"], change_view=change_view)

    def listed(**arguments):
        return [item["values"] for item in ok(root, "entity_list", type="blog.article", **arguments)["items"]]

    whole = {"title": other.title, "body": "a b c", "slug": "two"}
    assert listed() == [{"slug": "one"}, whole]
    assert listed(filters={"body__contains": "b"}) == listed(search="b") == [whole]
    assert listed(filters={"slug": "one"}) == [{"slug": "one"}]
    refused("access", root, "entity_load", type="blog.article", id=str(row.pk))
    other.delete()
    assert listed() == [{"slug": "one"}]
    assert ok(root, "entity_describe", type="blog.article")["columns"][0]["name"] == "slug"
