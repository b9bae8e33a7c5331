"""A list shows each row's first members, and leaves the others in the database."""

import pytest
from django.contrib.admin import ModelAdmin
from django.db.models.signals import post_init

from tests.entities.admins import value_of
from tests.wire import ok, ref
from tests.zoo.models import Enclosure, Keeper, Specimen


@pytest.fixture
def specimens(db):
    keepers = Keeper.objects.bulk_create(Keeper(pk=n, code=n) for n in range(1, 5001))
    rows = [Specimen.objects.create() for _ in range(4)]
    for row, count in zip(rows, (5000, 3, 101, 5000), strict=True):
        row.friends.set(keepers[:count])
    return rows


def listed_friends(user):
    """Return each row's friends, and the number of keepers that were loaded."""
    loaded = []

    def count(instance, **kwargs):
        loaded.append(instance)

    post_init.connect(count, Keeper)
    items = ok(user, "entity_list", type="zoo.specimen", fields=["friends"], order=["id"])["items"]
    post_init.disconnect(count, Keeper)
    return [item["values"]["friends"] for item in items], len(loaded)


def test_long_lists_of_members_are_counted_and_not_loaded(root, specimens):
    friends, loaded = listed_friends(root)
    assert [len(members) for members in friends] == [101, 3, 101, 101]
    assert friends[0][:100] == value_of(root, specimens[0], "friends")
    assert ("5000 in all" in friends[0][-1], "101 in all" in friends[2][-1]) == (True, True)
    assert loaded < 3000


def test_members_that_a_policy_hides_are_neither_shown_nor_counted(root, specimens, administer):
    administer(
        Keeper,
        has_view_permission=lambda self, request, obj=None: obj is None or obj.pk % 10 == 0,
        has_change_permission=lambda self, request, obj=None: False,
    )
    friends, loaded = listed_friends(root)
    assert [len(members) for members in friends] == [51, 0, 10, 51]
    assert friends[0][-1] == "[cut: there may be more; read on with field_get_value, offset 50]"
    assert loaded < 4000
    following = ok(root, "field_get_value", entity=ref(specimens[0]), field="friends", offset=50)
    assert (following["value"][0]["ref"], following["total"]) == ("zoo.keeper:510", 500)


def passing_on(self, request, obj=None, **kwargs):
    return ModelAdmin.get_form(self, request, obj, **kwargs)


def prefetching(self, request):
    return ModelAdmin.get_queryset(self, request).prefetch_related("keepers")


@pytest.mark.parametrize("attributes", [{}, {"get_form": passing_on}, {"get_queryset": prefetching}])
def test_no_member_is_loaded_to_list_names_or_to_describe(root, administer, attributes):
    administer(Enclosure, fields=["name", "keepers"], raw_id_fields=["keepers"], **attributes)
    row, loaded = Enclosure.objects.create(name="a"), []
    row.keepers.set(Keeper.objects.bulk_create(Keeper(pk=n, code=n) for n in range(1, 301)))

    def count(instance, **kwargs):
        loaded.append(instance)

    post_init.connect(count, Keeper)
    ok(root, "entity_list", type="zoo.enclosure", fields=["name"])
    ok(root, "entity_describe", type="zoo.enclosure")
    ok(root, "entity_describe", entity=ref(row))
    post_init.disconnect(count, Keeper)
    assert len(loaded) < 300
