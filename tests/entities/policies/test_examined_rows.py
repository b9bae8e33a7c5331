"""Where a policy is asked about each row, a call asks about a bounded number of them."""

import gc
import re

import pytest
from django.contrib import admin
from django.core import signing
from django.db import connection
from django.db.models.expressions import RawSQL

from tests.vault.exposures import vault_exposed
from tests.vault.models import Reading, Region, Station
from tests.wire import ok, ref, refused

STATION = "vault.station"
MOST = 30


@pytest.fixture
def asked(db, settings, monkeypatch):
    """Of 400 stations, users see one in 100. Return the rows that the admin is asked about."""
    rows = []

    def may(request, obj=None):
        rows.extend([obj] if obj else [])
        return obj is None or obj.pk % 100 == 0

    settings.HANDRAIL = {"MAX_EXAMINED_ROWS": MOST}
    for name in ("has_view_permission", "has_change_permission"):
        monkeypatch.setattr(admin.site.get_model_admin(Station), name, may)
    Station.objects.bulk_create(
        Station(pk=pk, code=f"{pk:03} {'SECRET' if pk % 100 else 'open'}", height=pk % 7 if pk % 3 else None)
        for pk in range(1, 401)
    )
    with vault_exposed():
        yield rows


@pytest.mark.parametrize(
    ("order", "keys"),
    [([], [100, 200, 300, 400]), (["-code"], [400, 300, 200, 100]), (["height"], [400, 100, 200, 300])],
)
def test_short_pages_lead_to_every_row_and_their_cursors_hold_nothing_hidden(root, asked, order, keys):
    found, cursor, sizes = [], None, set()
    for _ in range(30):
        asked.clear()
        listing = ok(root, "entity_list", type=STATION, order=order, cursor=cursor)
        assert len({row.pk for row in asked}) <= 3 * MOST
        assert listing["count"] is None
        found += [item["ref"] for item in listing["items"]]
        if (cursor := listing["cursor"]) is None:
            break
        sizes.add(len(cursor))
        readable = signing.b64_decode(cursor.partition(":")[0].encode()).decode()
        [handle] = re.fullmatch(r'\[null,"(handle:[\w-]+)"\]', readable).groups()
        assert "SECRET" not in refused("input", root, "handle_read", handle=handle).message
    assert (found, cursor, len(sizes)) == ([f"{STATION}:{key}" for key in keys], None, 1)


def test_a_narrow_list_is_whole_and_counted(root, asked):
    listing = ok(root, "entity_list", type=STATION, filters={"id__range": [90, 89 + MOST // 2]})
    assert (len(listing["items"]), listing["count"], listing["cursor"]) == (1, 1, None)


@pytest.mark.parametrize("guess", ["399 S", "399 X"])
def test_where_a_list_stops_does_not_tell_whether_a_hidden_row_matches(root, asked, guess):
    def stops(padding):
        filters = {"or": [{"id__lte": padding}, {"code__startswith": guess}]}
        return ok(root, "entity_list", type=STATION, filters=filters)["cursor"] is not None

    assert stops(MOST)
    assert {stops(MOST * 3 // 4) for _ in range(60)} == {True, False}


def test_a_narrow_order_by_a_relation_asks_only_about_the_linked_rows(root, asked):
    readings = [Reading.objects.create(station_id=key) for key in (300, 7, 100)]
    items = ok(root, "entity_list", type="vault.reading", order=["station__code"])["items"]
    assert [item["ref"] for item in items] == [ref(readings[position]) for position in (2, 0, 1)]


@pytest.mark.parametrize("filters", [{"stations__code": "A"}, {"id": 5, "stations__isnull": False}])
def test_a_narrow_filter_through_a_reverse_relation_is_answered(root, administer, settings, filters):
    settings.HANDRAIL = {"MAX_EXAMINED_ROWS": MOST}
    administer(Station, site=administer(Region, has_view_permission=lambda self, request, obj=None: True))
    Region.objects.bulk_create(Region(pk=pk, name=str(pk)) for pk in range(1, 41))
    Station.objects.bulk_create(Station(code="A" if pk == 5 else str(pk), region_id=pk) for pk in range(1, 41))
    assert ok(root, "entity_list", type="vault.region", filters=filters)["count"] == 1


def test_a_type_is_described_by_a_new_row_where_the_old_ones_are_hidden(root, asked):
    assert "code" in [field["name"] for field in ok(root, "entity_describe", type=STATION)["fields"]]
    assert {row.pk for row in asked} <= {*range(1, MOST + 1), 400}


@pytest.mark.parametrize("search", ["", "0"])
def test_choices_say_that_there_may_be_more(root, asked, search):
    assert ok(root, "field_choices", type="vault.reading", field="station", search=search)["more"]
    assert len({row.pk for row in asked}) <= 3 * MOST


def test_a_narrow_search_finds_a_late_choice(root, asked):
    choices = ok(root, "field_choices", type="vault.reading", field="station", search="300")
    assert ([choice["ref"] for choice in choices["choices"]], choices["more"]) == ([f"{STATION}:300"], False)


def test_a_filter_through_a_relation_is_exact_or_refused(root, asked):
    reading = Reading.objects.create(station_id=300)
    failure = refused("input", root, "entity_list", type="vault.reading", filters={"station__code__gt": "1"})
    assert failure.message.startswith("filters.station__code__gt: ")
    assert "MAX_EXAMINED_ROWS" in failure.message
    [item] = ok(root, "entity_list", type="vault.reading", filters={"station__code__startswith": "30"})["items"]
    assert item["ref"] == ref(reading)


def test_a_bulk_edit_is_exact_or_refused(root, asked):
    edit = {"type": STATION, "values": {"height": 99}}
    assert "Narrow" in refused("input", root, "entity_update_many", filters={"id__gt": 95}, **edit).message
    assert not Station.objects.filter(height=99).exists()
    assert ok(root, "entity_update_many", filters={"id__range": [95, 105]}, **edit)["count"] == 1


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has no statement timeout.")
@pytest.mark.django_db(transaction=True)
def test_a_statement_timeout_asks_for_a_narrower_query(root, monkeypatch):
    limit, slow = {
        "postgresql": ("statement_timeout = 500", "(SELECT 1 FROM pg_sleep(30))"),
        "mysql": ("max_statement_time = 0.5", "(SELECT SLEEP(30) + 1)"),
    }[connection.vendor]
    rows = Station.objects.filter(pk__gte=RawSQL(slow, []))
    monkeypatch.setattr(admin.site.get_model_admin(Station), "get_queryset", lambda request: rows.all())
    Station.objects.create(code="a")
    with vault_exposed(), connection.cursor() as cursor:
        cursor.execute(f"SET {limit}")
        try:
            failure = refused("input", root, "entity_list", type=STATION)
        finally:
            cursor.execute(f"SET {limit.partition(' ')[0]} = DEFAULT")
    assert "Narrow it" in failure.message


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only PostgreSQL keeps a cursor on the server.")
def test_a_scan_that_fails_leaves_no_cursor_to_abort_a_later_transaction(root, asked, settings):
    settings.HANDRAIL = {"MAX_LIST_LENGTH": 2}
    edit = {"type": STATION, "all": True, "values": {"height": 99}}
    assert "MAX_LIST_LENGTH" in refused("input", root, "entity_update_many", **edit).message
    gc.collect()
    assert Station.objects.count() == 400
