"""What a delete's hooks do to other exposed rows is in those rows' history, and so is its undo."""

from pathlib import Path

import pytest
from django.contrib import admin
from django.db import transaction

import handrail
from blog.models import Article, Author, Image, Tag
from handrail.models import Edit
from tests.entities.admins import fresh, staff
from tests.entities.history.tables import content
from tests.entities.history.test_history import history, seen_in_the_admin
from tests.entities.history.test_undoing_deletes import delete, undo
from tests.wire import exposed, ref


@pytest.fixture
def hook(monkeypatch):
    """Run a function whenever the admin has deleted a row of a model."""

    def hook(model, function):
        def delete_model(request, obj):
            obj.delete()
            function()

        monkeypatch.setattr(admin.site.get_model_admin(model), "delete_model", delete_model)

    return hook


@pytest.fixture
def ann(db):
    return Author.objects.create(name="Ann")


def test_a_column_shows_with_the_delete_its_undo_and_the_undo_of_that(root, article, ann, hook):
    hook(Author, lambda: Article.objects.update(hero_alt="By hook"))
    before, receipt = content(), delete(root, ann)
    [change] = history(root, article)
    assert (change["change"], change["can_undo"]) == (receipt["change"], True)
    assert change["fields"] == [{"field": "hero_alt", "old": "", "new": "By hook"}]
    undone = undo(root, receipt)
    assert (content(), undone["can_undo"]) == (before, True)
    assert [each["fields"][0]["new"] for each in history(root, article)] == ["", "By hook"]
    undo(root, undone)
    assert [each["fields"][0]["new"] for each in history(root, article)] == ["By hook", "", "By hook"]


def test_a_member_that_the_hook_removes_shows(root, article, ann, hook):
    hook(Author, article.tags.clear)
    undo(root, delete(root, ann))
    back, gone = (each["fields"][0] for each in history(root, article))
    assert [tag["label"] for tag in (*gone["removed"], *back["added"])] == ["coast", "coast"]


def test_the_deletes_own_links_and_resets_add_no_entry(root, article, image, hook):
    Article.objects.update(hero=image)
    for row in (image, article.tags.get()):
        hook(type(row), lambda: None)
        with exposed(type(row), write=True, delete=True):
            undo(root, delete(root, row))
    assert {*Edit.objects.values_list("type", flat=True)} == {"blog.image", "blog.tag"}


def test_a_hidden_row_is_not_named_and_does_not_stop_the_undo(root, article, ann, hook):
    hook(Author, lambda: Article.objects.update(hero_alt="By hook"))
    user = staff("view_author", "add_author", "delete_author")
    receipt = delete(user, ann)
    assert [shown.label for shown in seen_in_the_admin(user, receipt["change"])] == ["Ann"]
    assert (receipt["can_undo"], len(history(root, article))) == (True, 1)
    assert ref(article) not in str(receipt) + str(undo(user, receipt))
    assert fresh(article).hero_alt == ""


def test_an_undo_that_waits_for_approval_takes_the_hooks_change_back(client, root, article, ann, hook):
    hook(Author, lambda: Article.objects.update(hero_alt="By hook"))
    before, receipt = content(), delete(root, ann)
    with exposed(Author, write=True, delete=True, approval=True):
        proposed = undo(root, receipt)
        client.force_login(root)
        client.post(proposed["approval_url"], {"decision": "approve"})
    assert (content(), proposed.get("notices")) == (before, None)


def test_a_row_that_the_hook_adds_shows(root, ann, hook):
    hook(Author, lambda: Tag.objects.create(name="gone"))
    receipt = delete(root, ann)
    assert [each["verb"] for each in history(root, Tag.objects.get())] == ["add"]
    assert "added rows" in receipt["why_not"]


def test_a_commit_hook_still_runs_once_and_is_seen_without_djangos_internals(transactional_db, root, image, hook):
    ran = []
    hook(Image, lambda: transaction.on_commit(lambda: ran.append(1)))
    with exposed(Image, write=True, delete=True):
        assert "after the delete is committed" in delete(root, image)["why_not"]
    assert ran == [1]
    assert [path for path in Path(handrail.__file__).parent.rglob("*.py") if "run_on_commit" in path.read_text()] == []
