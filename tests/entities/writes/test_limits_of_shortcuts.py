"""Habits of real sites that a save without the view, or a batch without a rehearsal, must still obey."""

import pytest
from django.contrib.admin.models import LogEntry
from django.core.files.storage import FileSystemStorage
from django.db.models import Count
from django.db.models.signals import post_delete, post_save
from django.forms import ModelForm

from tests.entities.admins import inline, places, save, unsaved
from tests.entities.writes.test_bulk_saves import queries_of
from tests.wire import exposed, ok, refused, run
from tests.zoo.feeds import Delivery, Feed, Mill
from tests.zoo.habitats import Pond
from tests.zoo.models import Aviary, Enclosure, Keeper, Specimen

HOOK = {"save_model": lambda self, request, obj, form, change: obj.save()}


@pytest.fixture(autouse=True)
def _mills(db):
    Mill.objects.bulk_create(Mill(pk=key, name="Old") for key in (1, 2, 3))


@pytest.fixture
def hear():
    """Return a function that connects a receiver, and returns the list of the instances that it is sent."""
    connected = []

    def hear(signal, sender):
        def receiver(instance, **kwargs):
            heard.append(instance)

        heard = []
        signal.connect(receiver, sender=sender)
        connected.append((signal, receiver, sender))
        return heard

    yield hear
    for signal, receiver, sender in connected:
        signal.disconnect(receiver, sender=sender)


def edit_all(user, model, **values):
    return run(user, "entity_update_many", type=model._meta.label_lower, all=True, values=values)


def names():
    return list(Mill.objects.order_by("pk").values_list("name", flat=True))


def without_mill_2_in_a_post(self, request):
    is_kept = request.method == "POST" and request.user.username != "owner"
    return Mill.objects.select_for_update().exclude(pk=2) if is_kept else Mill.objects.all()


@pytest.mark.parametrize("options", [{}, HOOK], ids=["no hook", "a hook"])
def test_a_row_that_get_queryset_keeps_from_a_post_is_not_saved(administer, root, options):
    administer(Mill, get_queryset=without_mill_2_in_a_post, **options)
    unsaved(root, "zoo.mill:2", "access", name="New")
    failure = edit_all(root, Mill, name="New")
    assert (failure.category, failure.hooks_ran) == ("access", False)
    save(root, "zoo.mill:3", name="New")
    assert names() == ["Old", "Old", "New"]


def test_nor_may_that_user_approve_a_change_to_it(administer, root, client, django_user_model):
    site = administer(Mill, get_queryset=without_mill_2_in_a_post)
    owner = django_user_model.objects.create_superuser("owner")
    with exposed(Mill, write=True, approval=True, site=site):
        url = edit_all(owner, Mill, name="New").outputs["approval_url"]
        for approver, name in ((root, "Old"), (owner, "New")):
            client.force_login(approver)
            client.post(url, {"decision": "approve"})
            assert names() == [name] * 3


def test_a_get_queryset_that_reads_the_posted_data_is_given_it(administer, root):
    def get_queryset(self, request):
        return Mill.objects.exclude(pk=2) if request.POST.get("name") == "Closed" else Mill.objects.all()

    administer(Mill, get_queryset=get_queryset)
    unsaved(root, "zoo.mill:2", "access", name="Closed")
    save(root, "zoo.mill:1", name="Closed")
    assert names() == ["Closed", "Old", "Old"]


def test_a_hook_gets_what_get_queryset_adds_for_the_change_page(administer, root):
    def get_queryset(self, request):
        is_page = request.resolver_match.url_name.endswith("_change")
        return Mill.objects.annotate(feeds=Count("feed")) if is_page else Mill.objects.all()

    def save_model(self, request, obj, form, change):
        obj.name += f" ({obj.feeds})"
        obj.save()

    administer(Mill, get_queryset=get_queryset, save_model=save_model)
    assert save(root, "zoo.mill:1", name="New")["adjusted"] == {"name": "New (0)"}


def test_an_edit_that_closes_an_earlier_rows_page_cannot_be_undone(administer, root):
    def get_queryset(self, request):
        is_page = request.resolver_match.url_name.endswith("_change")
        return Delivery.objects.exclude(sacks=1) if is_page else Delivery.objects.all()

    administer(Delivery, get_queryset=get_queryset)
    Delivery.objects.bulk_create(Delivery(notes="Oats", sacks=sacks) for sacks in (0, 5, 6))
    reply = edit_all(root, Delivery, sacks={"add": 1}).outputs
    assert (reply["count"], reply["can_undo"]) == (3, False)
    refused("input", root, "entity_undo", change=reply["change"])


def test_the_receivers_of_the_class_that_get_queryset_gives_are_told(administer, root, hear):
    administer(Aviary, fields=["name"], get_queryset=lambda self, request: Enclosure.objects.all())
    Enclosure.objects.bulk_create(Enclosure(name="Old") for _ in range(2))
    heard = hear(post_save, Enclosure)
    reply = edit_all(root, Aviary, name="New").outputs
    assert [row.name for row in heard] == ["New", "New"]
    ok(root, "entity_undo", change=reply["change"])
    assert [row.name for row in heard[2:]] == ["Old", "Old"]


def test_a_rule_that_counts_the_admins_log_sees_the_earlier_rows(administer, root):
    administer(Mill, has_change_permission=lambda self, request, obj=None: LogEntry.objects.count() < 2)
    assert edit_all(root, Mill, name="New").category == "access"
    assert names() == ["Old"] * 3


def test_a_later_row_keeps_what_an_earlier_rows_form_wrote_to_it(administer, root):
    class Restocking(ModelForm):
        def clean(self):
            if self.instance.notes == "First":
                Delivery.objects.filter(notes="Second").update(sacks=9)

    administer(Delivery, form=Restocking)
    Delivery.objects.bulk_create(Delivery(notes=notes) for notes in ("First", "Second"))
    assert edit_all(root, Delivery, mill="zoo.mill:1").ok
    assert list(Delivery.objects.order_by("pk").values_list("mill", "sacks")) == [(1, 1), (1, 9)]


def test_no_inline_row_is_deleted_before_a_later_row_fails(administer, root, hear):
    administer(Mill, inlines=[inline(Delivery)])
    delivery, heard = Delivery.objects.create(mill_id=1, notes="Oats"), hear(post_delete, Delivery)
    failure = edit_all(root, Mill, delivery_set={"remove": [delivery.pk]})
    assert (failure.category, failure.hooks_ran, heard) == ("input", False, [])


def test_no_file_is_replaced_before_a_later_row_fails(administer, root, tmp_path, monkeypatch):
    monkeypatch.setattr(Feed._meta.get_field("leaflet"), "storage", FileSystemStorage(tmp_path, allow_overwrite=True))
    (leaflet := tmp_path / "oats.txt").write_text("old")
    administer(Feed)
    Feed.objects.create(code="a", name="Oats", mill_id=1, leaflet="oats.txt")
    Feed.objects.create(code="b", name="", mill_id=1)
    upload = {"name": "oats.txt", "base64": "bmV3"}
    assert places(edit_all(root, Feed, leaflet=upload)) == ["values.name"]
    assert leaflet.read_text() == "old"
    Feed.objects.update(name="Oats")
    assert edit_all(root, Feed, leaflet=upload).outputs["count"] == 2
    assert leaflet.read_text() == "new"


@pytest.mark.parametrize("together", [("mill_id", "name"), ("facts", "name")])
def test_fields_that_are_unique_together_may_be_a_column_or_json(administer, root, monkeypatch, together):
    monkeypatch.setattr(Feed._meta, "unique_together", (together,))
    administer(Feed)
    Feed.objects.create(code="a", name="Oats", mill_id=1)
    save(root, "zoo.feed:a", name="Bran")
    assert Feed.objects.get().name == "Bran"


def test_the_field_that_inline_rows_lead_to_stays(administer, root):
    administer(Keeper, inlines=[inline(Specimen, fields=["char"], fk_name="keeper")])
    Specimen.objects.create(keeper=(keeper := Keeper.objects.create(code="old")))
    unsaved(root, keeper, code="new")
    assert Keeper.objects.get().code == "old"


def test_rows_that_an_inline_leaves_out_do_not_count_for_its_min_num(administer, root):
    def get_queryset(self, request):
        return Delivery.objects.exclude(notes="Returned")

    administer(Mill, inlines=[inline(Delivery, fields=["notes"], min_num=1, get_queryset=get_queryset)])
    Delivery.objects.bulk_create([Delivery(mill_id=1, notes="Returned"), Delivery(mill_id=2, notes="Oats")])
    assert "at least 1 rows" in unsaved(root, "zoo.mill:1", name="New").message
    save(root, "zoo.mill:2", name="New")


def test_a_get_queryset_that_looks_only_at_the_user_keeps_the_shortcut(administer, root):
    def count_for(more):
        Mill.objects.bulk_create(Mill(pk=key, name="Old") for key in more)
        values = {"name": f"New {len(more)}"}
        return queries_of(lambda: ok(root, "entity_update_many", type="zoo.mill", all=True, values=values))

    administer(Mill, get_queryset=lambda self, request: Mill.objects.exclude(name=request.user.username))
    count_for([])
    assert count_for([4]) == count_for(range(5, 30))


def test_a_rule_that_follows_a_relation_to_an_earlier_row_sees_its_save(administer, root):
    def has_change_permission(self, request, obj=None):
        return obj is None or obj.upstream is None or obj.upstream.name.startswith("Open")

    administer(Pond, fields=["name"], has_change_permission=has_change_permission)
    Pond.objects.create(name="Open below", upstream=Pond.objects.create(name="Open above"))
    assert edit_all(root, Pond, name={"find": "Open", "replace": "Shut"}).category == "access"
