"""The fields of a list follow relations, and show of each related row what that row's own list would."""

import pytest
from django import forms
from django.contrib import admin

from blog.models import Article
from tests.entities.admins import staff
from tests.queries import captured_queries
from tests.vault.exposures import vault_exposed
from tests.vault.models import Agent, Case, Reading, Region, Slot, Station, Topic
from tests.wire import ok, ref, refused


@pytest.fixture(autouse=True)
def _vault():
    with vault_exposed():
        yield


@pytest.fixture(params=["in the database", "row by row"])
def _decided(request, monkeypatch):
    for model in (Region, Station, Reading) if request.param == "row by row" else ():
        monkeypatch.setattr(admin.site.get_model_admin(model), "has_view_permission", lambda request, obj=None: True)


def values(user, model, *fields, **arguments):
    listing = ok(user, "entity_list", type=model._meta.label_lower, fields=fields, order=["id"], **arguments)
    return [item["values"] for item in listing["items"]]


def add_station(code):
    region = Region.objects.create(name=f"{code} region")
    station = Station.objects.create(code=code, region=region)
    for integer in (1, None):
        station.readings.create(integer=integer, char=f"{code}{integer}", backup=station).regions.add(region)
    return station


@pytest.mark.usefixtures("_decided")
def test_a_path_gives_one_value_or_a_list_in_step_with_the_others(root):
    station, _ = add_station("a"), Station.objects.create(code="b")
    fields = ["region__name", "region.id", "readings__integer", "readings__char", "readings__regions__name"]
    found = values(root, Station, *fields, "readings__backup__region")
    link = {"ref": ref(station.region), "label": "a region"}
    assert [list(row.values()) for row in found] == [
        ["a region", str(station.region_id), [1, None], ["a1", "aNone"], [["a region"]] * 2, [link] * 2],
        [None, None, [], [], [], []],
    ]
    assert list(found[0])[:-1] == fields


@pytest.mark.usefixtures("_decided")
def test_a_reverse_relation_by_itself_gives_links(root):
    station = add_station("a")
    assert values(root, Region, "stations") == [{"stations": [{"ref": ref(station), "label": "a in a region"}]}]


def test_rows_with_a_composite_key_are_reached(root):
    region = Region.objects.create(name="north")
    for day in (2, 1):
        Slot.objects.create(region=region, day=f"2027-01-0{day}", load=day)
    assert values(root, Region, "slots__load") == [{"slots__load": [1, 2]}]


@pytest.mark.usefixtures("_decided")
def test_the_queries_do_not_grow_with_the_rows(root):
    def queries():
        with captured_queries() as captured:
            values(root, Station, "region__name", "readings", "readings__regions__name", "readings__backup__code")
        return len(captured)

    add_station("a"), add_station("b")
    queries()  # The first call also reads sample rows.
    few = queries()
    for number in range(8):
        add_station(f"c{number}")
    assert queries() == few


@pytest.mark.usefixtures("_decided")
def test_a_long_list_is_cut_and_says_how_to_read_on(root):
    big, small = Station.objects.create(code="big"), Station.objects.create(code="small")
    Reading.objects.bulk_create(Reading(station=big if n < 150 else small, integer=n) for n in range(250))
    first, second = (row["readings__integer"] for row in values(root, Station, "readings__integer"))
    assert first == [*range(100), "[cut: there may be more than 100; list vault.reading itself]"]
    assert second == [*range(150, 250)]


def test_too_many_related_rows_are_refused(root, monkeypatch):
    monkeypatch.setattr("handrail.entities.query.related_rows.MAX_RELATED_ROWS", 1)
    add_station("a")
    assert "fewer rows" in refused("input", root, "entity_list", type="vault.station", fields=["readings"]).message


def test_a_hidden_row_is_absent_and_a_hidden_field_is_empty(db):
    clerk = staff("view_case", "view_agent", "view_topic")
    seen, classified = Agent.objects.create(pk=1, alias="Ann"), Agent.objects.create(pk=2, alias="X", classified=True)
    topic = Topic.objects.create(pk=1, name="Ships")
    parent = Case.objects.create(pk=1, title="Open", summary="Shown", lead=seen)
    Case.objects.create(pk=2, title="Sealed", summary="Hidden", sealed=True, lead=seen, parent=parent)
    Case.objects.create(pk=3, title="Covert", covert=True, lead=seen, parent=parent)
    Case.objects.create(pk=4, title="Led in secret", lead=classified)
    topic.cases.add(1, 3)
    assert values(clerk, Agent, "cases__title", "cases__summary") == [
        {"cases__title": ["Open", "Sealed"], "cases__summary": ["Shown", None]}
    ]
    assert values(clerk, Topic, "cases__title") == [{"cases__title": ["Open"]}]
    assert [list(row.values()) for row in values(clerk, Case, "lead__alias", "children__title")] == [
        ["Ann", ["Sealed"]],
        ["Ann", []],
        [None, []],
    ]


def test_a_related_row_gives_the_columns_that_its_own_list_computes(root, administer):
    administer(Region, list_display=["shout"], shout=lambda self, region: region.name.upper())
    add_station("a")
    assert values(root, Station, "region__shout") == [{"region__shout": "A REGION"}]


def test_the_id_is_given_when_it_is_asked_for(root):
    station = add_station("a")
    assert values(root, Station, "id,label", "region__label") == [{"id": str(station.pk), "region__label": "a region"}]


@pytest.mark.parametrize(
    ("kind", "name", "advice"),
    [
        ("vault.case", "portal_password", "is a secret"),
        ("vault.case", "office__name", "cannot look inside office"),
        ("vault.case", "lead__alia", 'Did you mean "alias"'),
        ("vault.reading", "json__wind", 'Ask for "json" itself'),
        ("vault.reading", "station__region__stations__region__name", "at most 3"),
    ],
)
def test_a_name_that_a_list_cannot_give_is_refused(root, kind, name, advice):
    Case.objects.create(title="Case")
    [problem] = refused("input", root, "entity_list", type=kind, fields=[name]).errors
    assert problem.location == "fields"
    assert advice in problem.message


def test_a_value_that_only_the_change_page_has_is_refused(root, article, administer):
    form = type("Form", (forms.ModelForm,), {"reason": forms.CharField(required=False)})
    administer(Article, form=form, fields=["title", "reason", "size"], readonly_fields=["size"], size=lambda *_: 1)
    failure = refused("input", root, "entity_list", type="blog.article", fields=["title", "reason", "size"])
    assert ["entity_load" in problem.message for problem in failure.errors] == [True, True]
