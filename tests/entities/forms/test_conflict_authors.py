"""A conflict says who changed the field, and never has a user repeat a change of their own."""

from decimal import Decimal

from django.contrib import admin
from django.test import RequestFactory

from blog.models import Article
from tests.entities.admins import draft, fresh, save, unsaved
from tests.wire import ok, ref, refused


def add_ten(article, **expect):
    return {"entity": ref(article), "values": {"price": {"add": 10}}, "expect": {"price": str(article.price), **expect}}


def log_in_admin(user, article, label):
    request = RequestFactory().post("/")
    request.user = user
    admin.site.get_model_admin(Article).log_change(request, article, [{"changed": {"fields": [label]}}])


def test_a_resent_call_is_told_that_it_has_been_applied(editor, article):
    change = ok(editor, "entity_save", **add_ten(article))["change"]
    message = refused("input", editor, "entity_save", **add_ten(article)).message
    assert "you changed this" in message
    assert change in message
    assert "probably been applied already" in message
    assert "in expect" not in message
    assert fresh(article).price == article.price + 10


def test_that_holds_after_a_colleague_has_changed_the_row_too(editor, root, article):
    call = add_ten(article, title=article.title)
    change = ok(editor, "entity_save", **call)["change"]
    save(root, article, price="99", title="Theirs")
    message = refused("input", editor, "entity_save", **call).message
    assert change in message
    assert "in expect" not in message


def test_a_colleague_and_their_change_are_named(editor, root, article):
    save(editor, article, price="5")
    article = fresh(article)
    handle = draft(editor, article, price="7")
    change = save(root, article, price="99")["change"]
    for failure in (unsaved(editor, handle), refused("input", editor, "entity_save", **add_ten(article))):
        assert failure.errors[0].data.items() >= {"changed_by": "root", "change": change}.items()
        assert "applied already" not in failure.message


def test_an_inline_rows_colleague_is_named(editor, root, article):
    source = article.sources.create(title="Log", url="https://example.org")
    handle = draft(editor, article, sources={"change": {source.pk: {"title": "Ours"}}})
    change = save(root, article, sources={"change": {source.pk: {"title": "Theirs"}}})["change"]
    assert change in unsaved(editor, handle).message


def test_the_admins_log_names_a_person(editor, root, contributor, article):
    Article.objects.update(price=Decimal(99))
    log_in_admin(root, article, "Price")
    log_in_admin(contributor, article, "Title")
    message = refused("input", editor, "entity_save", **add_ten(article)).message
    assert "root" in message
    assert "contributor" not in message


def test_nobody_is_named_for_a_change_that_nothing_recorded(editor, root, article):
    save(root, article, price="5")
    article = fresh(article)
    Article.objects.update(price=Decimal(99))
    assert "someone else" in refused("input", editor, "entity_save", **add_ten(article)).message


def test_a_resent_call_that_expects_a_time_stamp_is_not_told_to_resend(editor, article):
    seen = ok(editor, "entity_load", type="blog.article", id=article.pk)["values"]["updated_at"]
    call = {"entity": ref(article), "values": {"price": {"add": 10}}, "expect": {"updated_at": seen}}
    ok(editor, "entity_save", **call)
    assert "do not repeat it" in refused("input", editor, "entity_save", **call).message


def test_a_resent_call_is_not_told_to_resend_without_history(editor, article, settings):
    settings.HANDRAIL = {**getattr(settings, "HANDRAIL", {}), "HISTORY_DAYS": 0}
    call = {"entity": ref(article), "values": {"price": {"add": 10}}, "expect": {"price": "1.50"}}
    ok(editor, "entity_save", **call)
    assert "may have been applied" in refused("input", editor, "entity_save", **call).message
