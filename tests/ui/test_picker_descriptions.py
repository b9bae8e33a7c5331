"""The words that describe one image never stay on another."""

from django import forms

from blog.models import Article
from handrail.ui.picker import media_choose
from tests.entities.admins import administer  # noqa: F401
from tests.ui.conftest import stored
from tests.wire import exposed, ok, ref, refused


def choose(user, entity, **arguments):
    target = ok(user, media_choose, entity=entity, field="hero", **arguments)
    return target["entity"], [each["text"] for each in target["descriptions"]]


def test_a_first_image_keeps_words_that_were_written_for_it_and_clearing_it_restores_them(editor, article, image):
    Article.objects.update(hero_alt="Written ahead")
    handle, texts = choose(editor, ref(article), image=ref(image))
    assert texts == ["Written ahead"]
    assert choose(editor, handle, texts={"hero_alt": "Boats", "title": "Not a description"})[1] == ["Boats"]
    assert choose(editor, handle, image=ref(image))[1] == ["Boats"]
    assert choose(editor, handle, chosen=False)[1] == ["Written ahead"]
    assert ok(editor, "entity_diff", entity=handle)["changes"] == []


def test_a_required_description_must_be_written_again(admin_user, article, image, administer):  # noqa: F811
    administer(Article, form=type("Form", (forms.ModelForm,), {"hero_alt": forms.CharField()}))
    Article.objects.update(hero=image, hero_alt="Boats")
    handle, texts = choose(admin_user, ref(article), image=ref(stored("Dunes")))
    assert texts == [""]
    assert "required" in refused("input", admin_user, "entity_save", entity=handle).message


def test_a_description_that_is_hidden_is_neither_shown_nor_changed(editor, article, image):
    Article.objects.update(hero=image, hero_alt="Boats")
    with exposed(Article, write=True, fields=["title", "hero"]):
        handle, texts = choose(editor, ref(article), image=ref(stored("Dunes")))
        assert (texts, ok(editor, "entity_save", entity=handle)["saved"]) == ([], True)
    assert Article.objects.get().hero_alt == "Boats"
