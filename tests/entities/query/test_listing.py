"""entity_list: filters, search, order, fields and cursors."""

import datetime as dt
import random
import uuid
from decimal import Decimal

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import ForeignKey
from django.utils import translation

from blog.models import Article
from tests.queries import captured_queries
from tests.vault.exposures import vault_exposed
from tests.vault.models import Case, Reading, Region, Slot, Station, Storm, Topic
from tests.wire import exposed, ok, ref, refused

READING = "vault.reading"
NOON = dt.datetime(2027, 1, 31, 12, tzinfo=dt.UTC)
# For each field, a low and a high value as Python has them, and the high one as a caller sends it.
VALUES = {
    "big": (-(2**63), 2**63 - 1, str(2**63 - 1)),
    "boolean": (False, True, "true"),
    "char": ("apple", "pear", "pear"),
    "date": (dt.date(1999, 12, 31), dt.date(2027, 1, 31), "2027-01-31"),
    "datetime": (NOON, NOON + dt.timedelta(microseconds=1), "2027-01-31T13:00:00.000001+01:00"),
    "decimal": (Decimal("9.10"), Decimal("10.10"), 10.1),
    "duration": (dt.timedelta(seconds=-1), dt.timedelta(days=1, hours=2), "P1DT2H"),
    "email": ("a@example.org", "b@example.org", "b@example.org"),
    "file": ("a.txt", "b.txt", "b.txt"),
    "float": (0.1, 0.1 + 0.2, 0.30000000000000004),
    "integer": (9, 10, " 10 "),
    "ip": ("10.0.0.1", "10.0.0.2", "10.0.0.2"),
    "text": ("apple", "pear", "pear"),
    "time": (dt.time(9, 30), dt.time(10), "10:00"),
    "uuid": (uuid.UUID(int=1), uuid.UUID(int=2**127), str(uuid.UUID(int=2**127)).upper()),
}


@pytest.fixture(autouse=True)
def _vault():
    with vault_exposed():
        yield


def refs(user, kind=READING, **arguments):
    return [item["ref"] for item in ok(user, "entity_list", type=kind, **arguments)["items"]]


def finds(user, filters, *rows, kind=READING):
    assert sorted(refs(user, kind, filters=filters)) == sorted(map(ref, rows)), filters


def paged(user, kind, **arguments):
    found, cursor = [], None
    for _ in range(100):
        listing = ok(user, "entity_list", type=kind, cursor=cursor, fields=[], **arguments)
        found += [item["ref"] for item in listing["items"]]
        if (cursor := listing["cursor"]) is None:
            assert listing["count"] == len(found)
            return found
    pytest.fail("The pages never end.")


@pytest.fixture
def stations(db):
    north, south = (Region.objects.create(name=name) for name in ("north", "south"))
    return [
        Station.objects.create(code="b", height=Decimal("10.00"), region=north),
        Station.objects.create(code="a", height=Decimal("9.50"), region=south),
        Station.objects.create(code="c"),
    ]


@pytest.mark.parametrize("name", VALUES)
def test_every_type_of_field_can_be_compared(root, name):
    *stored, sent = VALUES[name]
    low, high = (Reading.objects.create(**{name: value}) for value in stored)
    for lookup, value, rows in [
        ("", sent, [high]),
        ("__in", [sent], [high]),
        ("__in", sent, [high]),
        ("__in", [], []),
        ("__lt", sent, [low]),
        ("__gt", sent, []),
        ("__range", [sent, sent], [high]),
        ("__isnull", False, [low, high]),
        ("", None, []),
    ]:
        finds(root, {name + lookup: value}, *rows)
    for item in ok(root, "entity_list", type=READING)["items"]:
        assert refs(root, filters={name: item["values"][name]}) == [item["ref"]]


def test_text_is_looked_for_as_it_is_written(root):
    percent, _ = (Reading.objects.create(char=text) for text in ("100% wool", "100 g"))
    finds(root, {"char__icontains": "0% W"}, percent)
    finds(root, {"char__startswith": "1__"})
    assert "isnull" in refused("input", root, "entity_list", type=READING, filters={"char__contains": None}).message


def test_a_day_stands_for_all_of_it_in_the_sites_time(root, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    evening, after_midnight = (Reading.objects.create(datetime=NOON + dt.timedelta(hours=n)) for n in (0, 4))
    finds(root, {"datetime": "2027-01-31"}, evening)
    finds(root, {"datetime__lte": "2027-01-31"}, evening)
    finds(root, {"datetime__gt": "2027-01-31"}, after_midnight)
    finds(root, {"datetime__gte": "2027-02-01"}, after_midnight)
    finds(root, {"datetime__range": ["2027-01-01", "2027-02-01"]}, evening, after_midnight)
    finds(root, {"datetime__month": 2, "datetime__year__gte": "2027", "datetime__time__lt": "02:00"}, after_midnight)


def test_a_list_reads_the_same_in_any_language_and_without_time_zones(root, settings):
    settings.USE_TZ, settings.USE_THOUSAND_SEPARATOR = False, True
    noon = NOON.replace(tzinfo=None)
    rows = [Reading.objects.create(pk=1000 + n, datetime=noon - dt.timedelta(n), decimal="1234.5") for n in (0, 1)]
    with translation.override("de"):
        assert paged(root, READING, order=["datetime"], limit=1) == [*map(ref, rows[::-1])]
        filters = {"datetime": "2027-01-31T12:00", "decimal": "1234.5"}
        [item] = ok(root, "entity_list", type=READING, filters=filters, fields=[*filters])["items"]
    assert item["values"] == {"datetime": "2027-01-31T12:00:00", "decimal": "1234.50"}


@pytest.mark.django_db(databases=["default", "other"])
def test_a_list_reads_the_database_that_the_admin_names(root, monkeypatch):
    for model in (Station, Region):
        rows = model.objects.using("other")
        monkeypatch.setattr(admin.site.get_model_admin(model), "get_queryset", lambda request, rows=rows: rows.all())
    monkeypatch.setattr(admin.site.get_model_admin(Station), "formfield_overrides", {ForeignKey: {"using": "other"}})
    region = Region.objects.using("other").create(name="north")
    Station.objects.using("other").create(code="a", region=region)
    query = {"filters": {"region__stations__code": "a"}, "order": ["region__name"]}
    [item] = ok(root, "entity_list", type="vault.station", **query)["items"]
    assert item["values"]["region"] == {"ref": ref(region), "label": "north"}


def test_json_binary_generated_and_choice_fields_can_be_filtered(root):
    one = Reading.objects.create(json={"wind": {"max speed": 7}, "tags": ["a"]}, binary=b"\x00", float=2, sky="clear")
    other = Reading.objects.create()
    finds(root, {"json__wind__max speed__gt": 5, "json__has_key": "wind", "json__tags__0": "a"}, one)
    finds(root, {"json": None}, other)
    finds(root, {"binary": "AA==", "double__gt": 3}, one)
    finds(root, {"sky": "Clear sky"}, one)


def test_filters_follow_relations_both_ways(root, stations):
    north, south = stations[0].region, stations[1].region
    one = Reading.objects.create(station=stations[0], backup=stations[1], integer=1)
    other = Reading.objects.create(station=stations[0], integer=2)
    bare = Reading.objects.create()
    one.regions.add(north, south)
    for value in (stations[0].pk, ref(stations[0]), {"ref": ref(stations[0]), "label": "b"}):
        finds(root, {"station": value}, one, other)
    finds(root, {"station_id": stations[0].pk, "backup": ref(stations[1])}, one)
    finds(root, {"station__region__name": "north"}, one, other)
    finds(root, {"station.region.name": "north", "backup__code": "a"}, one)
    finds(root, {"station": None}, bare)
    finds(root, {"regions__in": [north.pk, south.pk]}, one)
    finds(root, {"regions__name__contains": "th"}, one)
    finds(root, {"regions__isnull": True}, other, bare)
    finds(root, {"id__in": [ref(one), other.pk]}, one, other)
    finds(root, {"readings__integer__gte": 1}, stations[0], kind="vault.station")
    finds(root, {"readings": None}, *stations[1:], kind="vault.station")
    finds(root, {"stations__readings": ref(one)}, north, kind="vault.region")


def test_a_child_table_is_filtered_and_ordered_by_its_id(root):
    one, other = Storm.objects.create(force=9, char="x"), Storm.objects.create(force=8)
    for name in ("id", "ID", "pk"):
        finds(root, {name: one.pk}, one, kind="vault.storm")
        finds(root, {f"{name}__gt": one.pk}, other, kind="vault.storm")
        assert paged(root, "vault.storm", order=[f"-{name}"], limit=1) == [ref(other), ref(one)]


def test_a_composite_key_is_filtered_by_its_reference_or_its_parts(root, stations):
    north = stations[0].region
    for day in (1, 2):
        Slot.objects.create(region=north, day=dt.date(2027, 1, day), load=day)
    one, other = refs(root, "vault.slot")
    assert refs(root, "vault.slot", filters={"pk": one}) == [one]
    assert refs(root, "vault.slot", filters={"id__in": [other] * 1000}) == [other]
    assert refs(root, "vault.slot", filters={"day__day": 2, "region__name": "north"}) == [other]
    finds(root, {"slots__load": 2}, north, kind="vault.region")


def test_a_relation_whose_choices_differ_by_row_is_shown_and_filtered_in_each(root):
    top = Case.objects.create(pk=1, title="Top")
    child = Case.objects.create(pk=2, title="Child", parent=top)
    items = ok(root, "entity_list", type="vault.case", fields=["parent"])["items"]
    assert [item["values"]["parent"] for item in items] == [None, {"ref": ref(top), "label": "Top"}]
    finds(root, {"parent": 1}, child, kind="vault.case")
    finds(root, {"parent__title": "Top"}, child, kind="vault.case")
    choices = ok(root, "field_choices", type="vault.case", field="parent")["choices"]
    assert [choice["label"] for choice in choices] == ["Top", "Child"]


def test_a_field_that_some_rows_hide_still_serves_in_the_others(root):
    clerk = User.objects.create_user("clerk", is_staff=True)
    clerk.user_permissions.add(*clerk.user_permissions.model.objects.filter(codename="view_case"))
    sealed = Case.objects.create(pk=1, title="Ferry", summary="harbour", sealed=True)
    shown = Case.objects.create(pk=2, title="Bridge", summary="harbour ferry")
    finds(clerk, {"summary__contains": "harbour"}, shown, kind="vault.case")
    assert refs(clerk, "vault.case", search="ferry") == [ref(sealed), ref(shown)]
    assert refs(clerk, "vault.case", search="ferry harbour") == [ref(shown)]
    items = ok(clerk, "entity_list", type="vault.case", fields=["summary"])["items"]
    assert [item["values"] for item in items] == [{}, {"summary": "harbour ferry"}]


def test_search_follows_the_admins_search_fields(root, stations):
    one = Reading.objects.create(pk=7001, char="Heavy rain", text="with some hail", uuid=uuid.UUID(int=2**127))
    other = Reading.objects.create(pk=7002, char="No rain", text="some with hail", station=stations[0])
    for search, rows in {
        "HEAVY": [one],
        "rain": [],
        "hail  with": [one, other],
        '"some hail"': [one],
        str(one.uuid): [one],
        "7002": [other],
        "b hail": [other],
        " ": [one, other],
    }.items():
        assert refs(root, search=search) == [*map(ref, rows)], search


def test_search_looks_in_the_visible_texts_where_the_admin_names_none(root, stations):
    assert refs(root, "vault.region", search="Nor") == [ref(stations[0].region)]
    topic = Topic.objects.create(name="Tides", remark="moon")
    assert refs(root, "vault.topic", search="tides") == [ref(topic)]
    assert refs(root, "vault.topic", search="moon") == []


def test_a_search_that_is_too_wide_says_so(root, settings, article, editors_article, monkeypatch):
    settings.HANDRAIL = {"MAX_LIST_LENGTH": 1}
    monkeypatch.setattr(admin.site.get_model_admin(type(article.author)), "search_fields", ["articles__title"])
    assert "MAX_LIST_LENGTH" in refused("input", root, "entity_list", type="blog.author", search="a").message


def test_rows_come_in_the_admins_order_with_empty_values_last(root, stations):
    assert refs(root, "vault.station") == [*map(ref, stations)]
    assert refs(root, "vault.station", order="height") == [ref(stations[n]) for n in (1, 0, 2)]


def test_fields_chooses_the_values_and_long_text_is_cut(root, stations):
    reading = Reading.objects.create(text="x" * 5000, station=stations[0], decimal=1)
    [item] = ok(root, "entity_list", type=READING, fields=["id", "Text, decimal", "station_id"])["items"]
    assert item == {
        "ref": ref(reading),
        "label": "Reading at b in north",
        "values": {
            "id": str(reading.pk),
            "decimal": "1.00",
            "text": "x" * 200 + "… [cut: 5000 characters in all; read on with field_get_value, offset 200]",
            "station": {"ref": ref(stations[0]), "label": "b in north"},
        },
    }


def test_a_cut_list_of_members_goes_on_where_it_stopped(root):
    reading = Reading.objects.create()
    reading.regions.set(Region.objects.bulk_create(Region(name=str(n)) for n in range(120)))
    *shown, marker = ok(root, "entity_list", type=READING)["items"][0]["values"]["regions"]
    assert "offset 100" in marker
    rest = ok(root, "field_get_value", entity=ref(reading), field="regions", offset=100)["value"]
    assert [member["label"] for member in shown + rest] == [str(n) for n in range(120)]


def sorted_by(rows, order, value):
    """Empty values go last either way, and the key settles ties in the direction of the last field."""
    rows = sorted(rows, key=lambda row: row.pk, reverse=order[-1].startswith("-"))
    for name in reversed(order):
        full = [row for row in rows if value(row, name.lstrip("-")) is not None]
        full.sort(key=lambda row: value(row, name.lstrip("-")), reverse=name.startswith("-"))
        rows = full + [row for row in rows if row not in full]
    return rows


def followed(row, path):
    for name in path.split("__"):
        row = row and getattr(row, name)
    return row.pk if hasattr(row, "pk") else getattr(row, "name", row)


@pytest.mark.parametrize("seed", range(5))
def test_the_pages_make_one_sorted_list(root, stations, seed):
    chance = random.Random(seed)
    pools = {name: [low, high, *[None] * Reading._meta.get_field(name).null] for name, (low, high, _) in VALUES.items()}
    pools |= dict.fromkeys(["station", "backup"], (*stations, None))
    Reading.objects.bulk_create(Reading(**{n: chance.choice(pool) for n, pool in pools.items()}) for _ in range(14))
    Reading.objects.filter(file="").update(file=None)
    rows = list(Reading.objects.all())
    names = [*pools, "double", "station__code", "station__height", "backup__height", "station__region__name"]
    for first in names[seed::5] * 2:
        order = [chance.choice(["", "-"]) + name for name in dict.fromkeys([first, *chance.sample(names, seed % 3)])]
        expected = [*map(ref, sorted_by(rows, order, followed))]
        assert paged(root, READING, order=order, limit=chance.randint(2, 5)) == expected, order


@pytest.mark.parametrize("order", [["load"], ["-load"], ["-day", "load"], ["region__name", "-load"]])
def test_the_pages_of_a_composite_key_make_one_sorted_list(root, stations, order):
    chance = random.Random(0)
    slots = Slot.objects.bulk_create(
        Slot(region=region, day=dt.date(2027, 1, day), load=chance.choice([1, 2, None]))
        for region in Region.objects.all()
        for day in range(1, 7)
    )
    expected = [f'vault.slot:["{slot.region_id}","{slot.day}"]' for slot in sorted_by(slots, order, followed)]
    assert paged(root, "vault.slot", order=order, limit=2) == expected


def test_a_cursor_outlives_changes_to_earlier_rows(root):
    rows = [Reading.objects.create(integer=n) for n in range(4)]
    cursor = ok(root, "entity_list", type=READING, order=["integer"], limit=2)["cursor"]
    Reading.objects.filter(integer__lt=2).delete()
    assert refs(root, order=["integer"], cursor=cursor) == [*map(ref, rows[2:])]


def test_a_cursor_stays_short_and_serves_only_its_own_query_and_user(root):
    chance = random.Random(0)
    for _ in range(2):
        Reading.objects.create(text=chance.randbytes(20_000).hex())
    query = {"type": READING, "order": ["text"], "limit": 1}
    cursor = ok(root, "entity_list", **query)["cursor"]
    assert len(cursor) < 400
    other = User.objects.create_superuser("other")
    for user, change in [(other, {}), (root, {"order": ["-text"]}), (root, {"filters": {"big": None}})]:
        assert "not from this query" in refused("input", user, "entity_list", **query | change, cursor=cursor).message


def queries(user, **arguments):
    with captured_queries() as captured:
        count = len(ok(type(user).objects.get(pk=user.pk), "entity_list", limit=200, **arguments)["items"])
    return count, len(captured)


def test_200_rows_cost_the_queries_that_5_do(root, editor, contributor, tags, settings):
    settings.HANDRAIL = {"MAX_REPLY_CHARS": 1_000_000}

    def add(numbers):
        for number in numbers:
            region = Region.objects.create(name=str(number))
            station = Station.objects.create(code=str(number), region=region)
            Reading.objects.create(station=station, backup=station, text="x").regions.add(region)
            Article.objects.create(slug=number, body="x", author=contributor.author).tags.add(*tags)

    def costs():
        return [
            queries(root, type=READING, search="x", order=["station__code"]),
            queries(editor, type="blog.article", filters={"tags__name": "coast"}),
            queries(contributor, type="blog.article", search="x"),
        ]

    add(range(5))
    costs()  # The first calls also read sample rows.
    few = costs()
    add(range(5, 200))
    assert {count for count, _ in few} == {5}
    assert costs() == [(200, cost) for _, cost in few]


@pytest.mark.django_db(databases=["default", "other"])
def test_a_replica_that_lags_has_no_say(root, article, settings):
    class Replica:
        def db_for_read(self, model, **hints):
            return "other"

        def db_for_write(self, model, **hints):
            return "default"

    settings.DATABASE_ROUTERS = [Replica()]
    query = {"filters": {"tags__name": "coast", "author__articles__price__gt": 1}, "order": ["author__name"]}
    [item] = ok(root, "entity_list", type="blog.article", **query)["items"]
    assert (item["values"]["author"]["label"], item["values"]["tags"][0]["label"]) == ("The Contributor", "coast")


@pytest.mark.parametrize(
    ("arguments", "path", "advice"),
    [
        ({"type": "vault.readings"}, "type", 'Did you mean "vault.reading"'),
        ({"filters": {"statoin": 1}}, "filters.statoin", 'Did you mean "station"'),
        ({"filters": {"station__cod": "a"}}, "filters.station__cod", 'Did you mean "code"'),
        ({"filters": {"char__icontain": "a"}}, "filters.char__icontain", 'Did you mean "icontains"'),
        ({"filters": {"char__regex": "a"}}, "filters.char__regex", "The lookups are"),
        ({"filters": {"sky": "overcst"}}, "filters.sky", 'Did you mean "overcast"'),
        ({"filters": {"date": "31/01/2027"}}, "filters.date", '"2027-01-31"'),
        ({"filters": {"duration__lt": "P999999999D"}}, "filters.duration__lt", "so long a duration"),
        ({"filters": {"ip": "10.0.0"}}, "filters.ip", "not an IP address"),
        ({"filters": {"station": "north"}}, "filters.station", '"vault.station:ID"'),
        ({"filters": {"id__in": [*range(1001)]}}, "filters.id__in", "at most 1000"),
        ({"filters": {"char__contains": "x" * 60_000}}, "filters.char__contains", "at most 5000"),
        ({"order": ["-dat"]}, "order", 'Did you mean "date"'),
        ({"order": ["regions"]}, "order", "cannot be ordered"),
        ({"fields": ["emial"]}, "fields", 'Did you mean "email"'),
    ],
)
def test_an_error_leads_to_the_right_call(root, arguments, path, advice):
    [problem] = refused("input", root, "entity_list", **{"type": READING} | arguments).errors
    assert problem.location == path
    assert advice in problem.message


def test_a_label_never_shows_a_field_that_is_not_exposed(root):
    topic = Topic.objects.create(name="Tides", remark="moon")
    assert ok(root, "entity_list", type="vault.topic")["items"][0]["label"] == ref(topic)
    with exposed(Topic, fields=["name", "remark"]):
        assert ok(root, "entity_list", type="vault.topic")["items"][0]["label"] == "Tides: moon"
