"""A model that a ``ModelViewSet`` edits, and that is no snippet."""

import pytest
from django.contrib.auth.models import Group, User
from django.urls import reverse
from wagtail.models import Site

from handrail import DefinitionError, entities
from handrail.contrib import wagtail
from tests.wagtail.calls import add, load, refused_save, save, undo
from tests.wagtail.cms.models import Berth
from tests.wagtail.content import fresh, member
from tests.wagtail.editor import assert_same, submit
from tests.wire import ok, ref, refused


@pytest.fixture
def clerk(site):
    assert not entities.is_exposed(Berth)
    wagtail.expose(Berth, write=True, delete=True)
    yield member("clerk", permissions=["add_berth", "change_berth", "delete_berth"])
    entities.unexpose(Berth)


def test_a_row_is_added_changed_and_deleted_through_the_viewset(clerk):
    add(clerk, "cms.berth", name="North", length=12)
    berth = Berth.objects.get()
    assert load(clerk, berth) == {"name": "North", "length": 12}
    refused_save("input", clerk, berth, is_reserved=True)

    assert_same(
        lambda: submit(clerk, reverse("berth:edit", args=[berth.pk]), length=14), lambda: save(clerk, berth, length=14)
    )
    undo(clerk, save(clerk, berth, length=20))
    assert fresh(berth).length == 14
    ok(clerk, "entity_delete", entity=ref(berth))
    assert not Berth.objects.exists()


def test_the_rows_are_those_of_the_viewsets_list_for_a_user_who_may_change_them(site, clerk):
    Berth.objects.create(name="North")
    reserved = Berth.objects.create(name="South", is_reserved=True)

    assert ok(clerk, "entity_aggregate", type="cms.berth")["groups"] == [{"count": 1}]
    refused("input", clerk, "entity_load", entity=ref(reserved))
    refused("access", site.editor, "entity_list", type="cms.berth")


@pytest.mark.parametrize("model", [User, Group, Site])
def test_wagtails_own_viewsets_are_not_served(model):
    with pytest.raises(DefinitionError):
        wagtail.expose(model)
