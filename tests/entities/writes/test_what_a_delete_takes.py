"""A delete may take more than Django's preview knows. tests/sites/shop/cases.py has django-treebeard's."""

import threading
from contextlib import suppress

import pytest
from django.contrib import admin
from django.contrib.admin.sites import all_sites
from django.db import connection, transaction
from django.db.models import Model
from django.db.models.signals import post_delete, post_save, pre_delete

from blog.models import Author, Source, Tag
from tests.entities.admins import inline, new, save, staff, unsaved
from tests.wire import exposed, ok, ref, refused
from tests.zoo.models import Animal, Enclosure, Keeper, Note


def counts(outputs):
    return {entry["type"]: entry["count"] for entry in outputs["rows"]}


def drop_tags(*args, **kwargs):
    Tag.objects.all().delete()


def drop_tags_by_sql():
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM blog_tag")


@pytest.fixture
def ann(db):
    Tag.objects.bulk_create([Tag(name="a"), Tag(name="b")])
    return Author.objects.create(name="Ann")


@pytest.fixture(params=["delete", "delete_model", "pre_delete", "post_delete", "sql", "swallowed"])
def takes_tags(request, monkeypatch):
    """Have the site delete every tag along with an author, in one of several ways."""

    def delete(row):
        if request.param == "sql":
            drop_tags_by_sql()
        elif request.param == "swallowed":
            with suppress(Exception), transaction.atomic():
                drop_tags()
        else:
            drop_tags()
        return Model.delete(row)

    signal = {"pre_delete": pre_delete, "post_delete": post_delete}.get(request.param)
    if signal:
        signal.connect(drop_tags, sender=Author)
    elif request.param == "delete_model":
        monkeypatch.setattr(type(admin.site.get_model_admin(Author)), "delete_model", lambda _, __, row: delete(row))
    else:
        monkeypatch.setattr(Author, "delete", delete)
    yield
    if signal:
        signal.disconnect(drop_tags, sender=Author)


def test_a_plain_delete_is_previewed_as_it_happens(root, article, tags):
    article.tags.set(tags)
    Source.objects.create(article=article, title="Log", url="https://example.org")
    preview = ok(root, "entity_delete", entity=ref(article), dry_run=True)
    assert "may_delete_more" not in preview
    assert ok(root, "entity_delete", entity=ref(article))["rows"] == preview["rows"]


def test_the_preview_warns_and_the_receipt_counts(root, ann, takes_tags):
    preview = ok(root, "entity_delete", entity=ref(ann), dry_run=True)
    assert (counts(preview), preview["may_delete_more"]) == ({"blog.author": 1}, True)
    assert counts(ok(root, "entity_delete", entity=ref(ann))) == {"blog.author": 1, "blog.tag": 2}
    assert not pre_delete.has_listeners(Keeper), "Fast deletes are back"


def test_rows_that_the_user_may_not_delete_roll_it_back(ann, takes_tags):
    failure = refused("access", staff("view_author", "delete_author"), "entity_delete", entity=ref(ann))
    assert "tags that you may not delete" in failure.message
    assert (Author.objects.count(), Tag.objects.count()) == (1, 2)
    assert not pre_delete.has_listeners(Keeper)


def test_the_undo_of_an_add_takes_nothing_else(root, ann, takes_tags):
    change = save(root, new(root, Author, name="Bob"))["change"]
    assert "more tags than the change added" in refused("input", root, "entity_undo", change=change).message
    assert (Author.objects.count(), Tag.objects.count()) == (2, 2)


def test_a_proposal_warns_and_its_approval_takes_nothing_else(client, root, ann, takes_tags):
    with exposed(Author, delete=True, approval=True):
        outputs = ok(root, "entity_delete", entity=ref(ann))
        assert outputs["may_delete_more"]
        client.force_login(root)
        assert "may delete more rows" in client.get(outputs["approval_url"]).text
        page = client.post(outputs["approval_url"], {"decision": "approve"}, follow=True)
    assert "more tags than the proposal shows" in page.text
    assert (Author.objects.count(), Tag.objects.count()) == (1, 2)


def test_a_row_that_the_site_only_marks_is_not_counted(root, ann, monkeypatch):
    monkeypatch.setattr(Author, "delete", lambda row: Author.objects.update(bio="Gone"))
    assert ok(root, "entity_delete", entity=ref(ann))["rows"] == []


def test_another_threads_delete_is_not_judged(ann, monkeypatch):
    def delete(row):
        thread = threading.Thread(target=pre_delete.send, args=[Tag], kwargs={"instance": Tag(pk=0)})
        thread.start()
        thread.join()
        return Model.delete(row)

    monkeypatch.setattr(Author, "delete", delete)
    assert counts(ok(staff("view_author", "delete_author"), "entity_delete", entity=ref(ann))) == {"blog.author": 1}


class TestInlineRows:
    @pytest.fixture
    def goat(self, administer, ann, monkeypatch):
        administer(Enclosure, fields=["name"], inlines=[inline(Animal, fields=["name"])])
        monkeypatch.setattr(Animal, "delete", lambda row: (drop_tags(), Model.delete(row)))
        return Enclosure.objects.create(name="Pen").animals.create(name="Goat")

    def test_the_preview_warns_and_the_receipt_counts(self, root, goat):
        goat.feeders.create(code="a")
        arguments = {"entity": ref(goat.enclosure), "values": {"animals": {"remove": [goat.pk]}}}
        steps = [{"tool": "entity_save", "arguments": arguments}]
        assert ok(root, "run_steps", steps=steps, dry_run=True)["may_delete_more"]
        outputs = ok(root, "entity_save", **arguments)
        assert outputs["deleted"] == {"zoo.animal": 1, "zoo.animal_feeders": 1, "blog.tag": 2}
        assert not outputs["can_undo"]

    def test_rows_that_the_user_may_not_delete_roll_it_back(self, goat):
        user = staff("change_enclosure", "change_animal", "delete_animal")
        unsaved(user, goat.enclosure, "access", animals={"remove": [goat.pk]})
        assert (Animal.objects.count(), Tag.objects.count()) == (1, 2)

    def test_the_undo_of_an_added_row_takes_nothing_else(self, root, goat):
        change = save(root, goat.enclosure, animals={"add": [{"name": "Hen"}]})["change"]
        refused("input", root, "entity_undo", change=change)
        assert (Animal.objects.count(), Tag.objects.count()) == (2, 2)


@pytest.fixture
def receive(request):
    # The admin sites of other tests may have an admin for the receiver's model.
    others = [site for site in all_sites if site.name != admin.site.name]
    all_sites.difference_update(others)

    def receive(signal, model, receiver):
        signal.connect(receiver, sender=model, weak=False)
        request.addfinalizer(lambda: signal.disconnect(receiver, sender=model))

    yield receive
    all_sites.update(others)


def test_an_add_can_be_undone_where_a_receiver_clears_rows_that_it_made(root, receive):
    receive(post_save, Author, lambda instance, **_: Note.objects.get_or_create(text=f"index {instance.pk}"))
    receive(post_delete, Author, lambda instance, **_: Note.objects.filter(text=f"index {instance.pk}").delete())
    receipt = save(root, new(root, Author, name="Ann"))
    assert receipt["can_undo"]
    ok(root, "entity_undo", change=receipt["change"])
    assert not Note.objects.exists()


def test_a_delete_can_be_approved_where_a_receiver_clears_an_index(root, client, receive):
    author = Author.objects.create(name="Ann")
    Note.objects.create(text=f"index {author.pk}")
    receive(post_delete, Author, lambda instance, **_: Note.objects.filter(text=f"index {instance.pk}").delete())
    client.force_login(root)
    with exposed(Author, write=True, delete=True, approval=True):
        url = ok(root, "entity_delete", entity=ref(author))["approval_url"]
        page = client.post(url, {"decision": "approve"}, follow=True)
    assert "than the proposal shows" not in page.text
    assert not Author.objects.exists()
