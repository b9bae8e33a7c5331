"""However an admin's queryset leaves a row out, no shortcut brings it back."""

import pytest
from django.db.models import Count, Q, QuerySet
from django.db.models.sql import Query
from django_cte import CTE, with_cte

from tests.entities.admins import fresh, save, staff, unsaved
from tests.wire import ok, ref, refused, run
from tests.zoo.models import Enclosure, Keeper


class LateQuery(Query):
    """It adds its condition only as it is compiled."""

    def get_compiler(self, *args, **kwargs):
        if not vars(self).get("narrowed"):
            self.narrowed = True
            self.add_q(Q(code="open"))
        return super().get_compiler(*args, **kwargs)


def selected():
    cte = CTE(Keeper.objects.filter(code="open"))
    return with_cte(cte, select=cte)


def joined():
    cte = CTE(Keeper.objects.filter(code="open").values("id"))
    return with_cte(cte, select=cte.join(Keeper, id=cte.col.id))


@pytest.fixture(
    params=[
        lambda: Keeper.objects.filter(code="open"),
        lambda: Keeper.objects.extra(where=["code = 'open'"]),
        lambda: Keeper.objects.annotate(count=Count("wards")).filter(count=0),
        lambda: QuerySet(Keeper, query=LateQuery(Keeper)),
        selected,
        joined,
    ],
    ids=["filter", "extra", "having", "late", "cte", "joined cte"],
)
def keepers(request, administer):
    site = administer(Keeper, get_queryset=lambda self, _: request.param(), search_fields=["code"])
    administer(Enclosure, site=site, fields=["name", "warden"], autocomplete_fields=["warden"])
    shown, hidden = (Keeper.objects.create(code=code) for code in ("open", "SECRET"))
    Enclosure.objects.create(name="Pen", warden=hidden)
    return shown, hidden


@pytest.fixture
def user(db):
    return staff("change_keeper", "add_enclosure", "change_enclosure")


def test_a_hidden_row_is_not_listed_loaded_or_saved(user, keepers):
    shown, hidden = keepers
    listed = ok(user, "entity_list", type="zoo.keeper")
    assert ([item["ref"] for item in listed["items"]], listed["count"]) == ([ref(shown)], 1)
    assert ok(user, "entity_load", type="zoo.keeper", id=shown.pk)["values"]["code"] == "open"
    refused("input", user, "entity_load", type="zoo.keeper", id=hidden.pk)
    unsaved(user, hidden, code="mine")
    assert fresh(hidden).code == "SECRET"


def test_a_hidden_row_is_no_choice(user, keepers):
    choices = str(ok(user, "field_choices", type="zoo.enclosure", field="warden"))
    assert "Keeper open" in choices
    assert "SECRET" not in choices


@pytest.mark.parametrize("offered", [selected, joined, lambda: QuerySet(Keeper, query=LateQuery(Keeper))])
def test_a_member_that_the_form_does_not_offer_is_kept(user, administer, offered):
    def field(self, column, request, **kwargs):
        return column.formfield(queryset=offered())

    administer(Enclosure, fields=["name", "keepers"], formfield_for_manytomany=field)
    pen = Enclosure.objects.create(name="Pen")
    hidden, shown = pen.keepers.create(code="SECRET"), Keeper.objects.create(code="open")
    save(user, pen, keepers={"add": [shown.pk]})
    assert set(pen.keepers.all()) == {hidden, shown}


@pytest.mark.parametrize("offered", [selected, lambda: Keeper.objects.filter(code="open"), Keeper.objects.all])
@pytest.mark.parametrize("code", ["open", "other"])
def test_an_unchanged_relation_must_still_be_one_that_the_form_offers(user, administer, offered, code):
    def field(self, column, request, **kwargs):
        return column.formfield(queryset=offered(), required=True)

    administer(Enclosure, fields=["name", "warden"], formfield_for_foreignkey=field)
    pen = Enclosure.objects.create(name="Pen", warden=Keeper.objects.create(code=code))
    outcome = run(user, "entity_save", entity=ref(pen), values={"name": "Paddock"})
    assert outcome.ok == (pen.warden in offered())
    assert (fresh(pen).name, fresh(pen).warden) == ("Paddock" if outcome.ok else "Pen", pen.warden)
