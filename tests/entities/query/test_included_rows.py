"""``entity_load`` takes a row as every other tool does, and reads related rows with it."""

import json

import pytest

from tests.entities.admins import draft, new, staff
from tests.queries import captured_queries
from tests.vault.exposures import vault_exposed
from tests.vault.models import Agent, Case, Reading, Region, Station
from tests.wire import ok, ref, refused, run


@pytest.fixture(autouse=True)
def _vault():
    with vault_exposed():
        yield


@pytest.fixture
def station(db):
    return Station.objects.create(code="a", region=Region.objects.create(name="north"))


def included(user, row, *include):
    return ok(user, "entity_load", entity=ref(row), include=include)["included"]


def test_a_row_is_named_by_reference_by_handle_or_by_type_and_id(root, station):
    by_id, by_reference = (
        ok(root, "entity_load", **arguments) | {"entity": None}
        for arguments in ({"type": "vault.station", "id": station.pk}, {"entity": ref(station)})
    )
    assert by_id == by_reference
    assert "included" not in by_id
    loaded = ok(root, "entity_load", entity=(handle := draft(root, station, code="b")))
    assert (loaded["entity"], loaded["values"]["code"], loaded["pending"]) == (handle, "b", ["code"])


def test_a_row_that_is_named_in_no_way_or_in_two_is_refused(root, station):
    for arguments in ({}, {"type": "vault.station"}, {"id": "1"}, {"entity": ref(station), "id": "99"}):
        assert "entity" in refused("input", root, "entity_load", **arguments).message
    assert "not the type" in refused("input", root, "entity_load", entity=ref(station), type="vault.region").message


def test_rows_on_both_sides_of_a_relation_are_included(root, station):
    reading = station.readings.create(integer=3)
    reading.regions.add(station.region)
    region = {"items": [{"ref": ref(station.region), "label": "north", "values": {"name": "north"}}], "count": 1}
    assert included(root, reading, "regions", "backup") == {"regions": region, "backup": {"items": [], "count": 0}}
    found = included(root, station, "region", "readings__integer", "readings__regions__name")
    assert found["region"] == region
    assert [item["values"] for item in found["readings"]["items"]] == [{"integer": 3, "regions__name": ["north"]}]


def test_many_rows_end_within_the_budget_with_the_call_that_reads_them_all(root, station, settings):
    Reading.objects.bulk_create(Reading(station=station, text="x" * 150) for _ in range(40))
    Reading.objects.create()
    settings.HANDRAIL = settings.HANDRAIL | {"MAX_REPLY_CHARS": 5000}
    loaded = ok(root, "entity_load", entity=ref(station), include=["readings"])
    readings = loaded["included"]["readings"]
    assert len(json.dumps(loaded)) < 5000
    assert "incomplete" not in loaded
    assert 1 < len(readings["items"]) < readings["count"] == 40
    assert ok(root, readings["more"]["tool"], **readings["more"]["arguments"])["count"] == 40


def test_members_past_the_first_hundred_are_not_counted(root):
    reading = Reading.objects.create()
    reading.regions.set([Region.objects.create(name=str(n)) for n in range(101)])
    regions = included(root, reading, "regions")["regions"]
    assert (len(regions["items"]), regions["count"]) == (25, None)
    assert ok(root, regions["more"]["tool"], **regions["more"]["arguments"])["total"] == 101


def test_the_queries_do_not_grow_with_the_included_rows(root, station):
    def queries(added):
        for _ in range(added):
            station.readings.create().regions.add(Region.objects.create(name="r"))
        with captured_queries() as captured:
            included(root, station, "readings", "region")
        return len(captured)

    queries(1)  # The first call also reads sample rows.
    assert queries(1) == queries(10)


def test_hidden_rows_and_fields_are_left_out(db):
    clerk, lead = staff("view_case", "view_agent"), Agent.objects.create(pk=1, alias="X", classified=True)
    case = Case.objects.create(pk=1, title="Open", lead=lead)
    for pk, flag in enumerate(["sealed", "covert", "classified"], 2):
        Case.objects.create(pk=pk, title=flag, summary="Hidden", parent=case, **{flag: True})
    assert included(clerk, case, "lead", "children__title", "children__summary") == {
        "lead": {"items": [], "count": 0},
        "children": {"items": [{"ref": "vault.case:2", "label": "sealed", "values": {"title": "sealed"}}], "count": 1},
    }


def test_an_inline_is_among_the_values_already(editor, article):
    outcome = run(editor, "entity_load", entity=ref(article), include=["sources"])
    assert outcome.outputs["values"]["sources"][0]["title"] == "Timetable"
    assert "its rows are in values" in " ".join(outcome.hints)


def test_what_is_no_relation_is_refused(root, station):
    for name, advice in [("reading", 'Did you mean "readings"'), ("code", "does not lead"), ("region__nam", '"name"')]:
        [problem] = refused("input", root, "entity_load", entity=ref(station), include=[name]).errors
        assert problem.location == "include"
        assert advice in problem.message
    assert "not saved" in refused("input", root, "entity_load", entity=new(root, Station), include=["region"]).message
