"""A delete may take rows that its user cannot see, and files. They come back, and no page or reply names them."""

import json

import pytest
from django.contrib import admin
from django.core.files.base import ContentFile
from django.db.models import CASCADE

from blog.models import Article, Author, Image
from tests.entities.admins import fresh, save, staff
from tests.entities.history.tables import content
from tests.entities.history.test_undoing_deletes import delete, undo, why_not
from tests.wire import exposed, ok, ref

HISTORY = "/admin/handrail/edit/"


@pytest.fixture
def user(db):
    """Return someone who keeps the images, and who sees no article."""
    with exposed(Image, write=True, delete=True):
        yield staff(
            *(f"{verb}_image" for verb in ("view", "add", "change", "delete")), "delete_article", "delete_source"
        )


@pytest.fixture(params=["cascade", "reset"])
def hidden(request, root, article, image, monkeypatch):
    """Return an article that goes with its image, or loses it."""
    if request.param == "cascade":
        monkeypatch.setattr(Article._meta.get_field("hero").remote_field, "on_delete", CASCADE)
    save(root, article, title="MARK", slug="mark", hero=ref(image), hero_alt="MARK")
    return fresh(article)


def all_that_is_told(client, user, receipt):
    client.force_login(user)
    change = receipt["change"]
    pages = [HISTORY, f"{HISTORY}{change}/change/", f"{HISTORY}undo/?change={change}", f"{HISTORY}undo/?all="]
    return json.dumps([receipt, ok(user, "entity_history")]) + "".join(client.get(page).text for page in pages)


def names(text, row):
    return "MARK" in text or ref(row) in text


def test_hidden_rows_come_back_unnamed_and_the_file_opens(client, user, image, hidden):
    before, picture, receipt = content(), image.file.read(), delete(user, image)
    told = all_that_is_told(client, user, receipt)
    assert (image.title in told, names(told, hidden)) == (True, False)
    assert not names(all_that_is_told(client, user, undo(user, receipt)), hidden)
    assert (content(), fresh(image).file.read()) == (before, picture)


def test_a_hidden_row_in_the_way_is_not_named(client, user, editor, image, hidden):
    receipt, other = delete(user, image), Image.objects.create(title="Later")
    Article.objects.update_or_create(slug="mark", defaults={"hero": other, "author": editor.author, "title": "MARK"})
    told = why_not(user, receipt) + all_that_is_told(client, user, receipt)
    assert ("Conflict" in told, names(told, Article.objects.get()), "slug" in told) == (True, False, False)


def test_the_proposal_to_bring_them_back_names_none(client, user, image, hidden):
    before, receipt = content(), delete(user, image)
    with exposed(Image, write=True, delete=True, approval=True):
        url = undo(user, receipt)["approval_url"]
        client.force_login(user)
        assert not names(client.get(url).text, hidden)
        client.post(url, {"decision": "approve"})
    assert content() == before


def test_the_undo_of_the_undo_spares_a_later_edit_of_a_hidden_row(root, user, image, hidden):
    undone = undo(user, delete(user, image))
    Article.objects.create(title="MARK", slug="later", author=hidden.author, hero=image)
    assert not names(why_not(user, undone), Article.objects.get(slug="later"))


def test_someone_who_sees_only_a_row_that_the_hook_edited_learns_nothing_of_the_deleted_one(
    client, root, contributor, article, monkeypatch
):
    def delete_model(request, obj):
        obj.delete()
        Article.objects.update(hero_alt="By hook")

    monkeypatch.setattr(admin.site.get_model_admin(Author), "delete_model", delete_model)
    gone = Author.objects.create(name="MARK")
    receipt = {"change": delete(root, gone)["change"]}
    told = all_that_is_told(client, contributor, receipt) + why_not(contributor, receipt)
    assert ("By hook" in told, names(told, gone)) == (True, False)


def test_a_row_does_not_come_back_with_the_file_of_a_later_one(user, image):
    name, receipt = image.file.name, delete(user, image)
    image.file.storage.delete(name)
    assert Image.objects.create(title="Later", file=image.file.storage.save(name, ContentFile(b"other"))).file == name
    assert "file" in why_not(user, receipt)
