"""A field that has no adapter goes by its own conversions and its form field, or is read-only with a reason."""

import pytest

from tests.entities.admins import changes_of, draft, fresh, new, save, unsaved
from tests.wire import ok, ref, refused
from tests.zoo.oddities import Gait, Pony


@pytest.fixture
def pony(administer):
    administer(Pony, readonly_fields=["spot", "notes"])
    return Pony.objects.create(name="Star", feed=["oats", "hay"], gait=Gait.WALK, spot="2;7", notes={"age": 4})


def found(user, **arguments):
    return [item["label"] for item in ok(user, "entity_list", type="zoo.pony", **arguments)["items"]]


def test_each_reads_as_a_plain_value(root, pony):
    values = ok(root, "entity_load", type="zoo.pony", id=str(pony.pk))["values"]
    assert values == {
        "name": "Star",
        "feed": ["hay", "oats"],
        "gait": 1,
        "flags": 0,
        "spot": "2;7",
        "notes": "{'age': 4}",
    }


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        (["haylage", "oats"], ["oats", "haylage"]),
        ("haylage,oats", ["oats", "haylage"]),
        (None, []),
        ({"add": ["Haylage"], "remove": ["Dry grass"]}, ["oats", "haylage"]),
    ],
)
def test_several_choices_are_drafted_saved_in_the_order_of_the_page_and_undone(root, pony, sent, stored):
    handle = draft(root, pony, feed=sent)
    assert changes_of(root, handle) == [{"field": "feed", "old": ["hay", "oats"], "new": sorted(stored)}]
    change = save(root, handle)["change"]
    assert fresh(pony).feed == stored
    ok(root, "entity_undo", change=change)
    assert fresh(pony).feed == ["oats", "hay"]


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        (["bran"], "is not a choice"),
        ([["hay"]], "Each item"),
        ({"append": ["hay"]}, 'There is no "append"'),
        ({"add": ["hay"], "remove": ["hay"]}, "in both"),
    ],
)
def test_a_wrong_list_is_refused(root, pony, sent, said):
    assert said in unsaved(root, pony, feed=sent).message


@pytest.mark.parametrize(
    ("filters", "names"),
    [
        ({"feed": "hay"}, ["Star"]),
        ({"feed__in": ["oats", "haylage"]}, ["Dot", "Star"]),
        ({"feed__in": []}, []),
        ({"not": {"feed": "hay"}}, ["Dot", "Fly"]),
        ({"feed__isnull": True}, ["Fly"]),
        ({"feed__isnull": False}, ["Dot", "Star"]),
    ],
)
def test_a_filter_matches_whole_choices(root, pony, filters, names):
    Pony.objects.create(name="Dot", feed=["haylage"], gait=Gait.WALK)
    Pony.objects.create(name="Fly", feed=[], gait=Gait.WALK)
    assert found(root, filters=filters, order=["name"]) == names


def test_an_enum_is_set_on_a_new_row_and_on_a_stored_one(root, pony):
    save(root, new(root, Pony, name="Dot", gait="TROT"))
    save(root, pony, gait=2)
    assert found(root, filters={"gait": 2}, order=["name"]) == ["Dot", "Star"]


def test_a_list_for_a_number_goes_by_its_form_field(root, pony):
    save(root, pony, flags=[1, "For sale"])
    assert fresh(pony).flags == 5


def test_an_object_without_a_text_is_filtered_and_paged_by_what_is_stored(root, pony):
    Pony.objects.create(name="Dot", feed=[], gait=Gait.WALK, spot="3;1")
    assert found(root, filters={"spot": "2;7"}) == ["Star"]
    cursor = ok(root, "entity_list", type="zoo.pony", order=["spot"], limit=1)["cursor"]
    assert found(root, order=["spot"], limit=1, cursor=cursor) == ["Dot"]
    assert "does not fit" in refused("input", root, "entity_list", type="zoo.pony", filters={"spot": "2"}).message


def test_what_a_caller_sends_is_never_unpickled(root, pony):
    stored = Pony._meta.get_field("notes").get_prep_value({"age": 4})
    outcome = refused("input", root, "entity_save", entity=ref(pony), values={"name": "Dot"}, expect={"notes": stored})
    assert "pickled" in outcome.message
    refused("input", root, "entity_list", type="zoo.pony", filters={"notes": stored})
