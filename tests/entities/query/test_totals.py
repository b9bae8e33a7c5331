"""entity_aggregate gives the totals that Python computes from the same rows, or refuses."""

import json
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from itertools import product
from statistics import median_high, median_low
from zoneinfo import ZoneInfo

import pytest
from django.contrib import admin
from django.db import connection, transaction
from django.db.models import Count
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blog.models import Article
from tests.entities.admins import places, staff
from tests.queries import captured_queries
from tests.vault.exposures import vault_exposed
from tests.vault.models import Agent, Case, Reading, Region, Slot, Station, Storm, Topic
from tests.wire import exposed, ok, ref, refused, run
from tests.zoo.quantities import Sack

READING, STATION, REGION, CASE = "vault.reading", "vault.station", "vault.region", "vault.case"


@pytest.fixture(autouse=True)
def _vault():
    with vault_exposed():
        yield


def groups(user, kind, **arguments):
    return ok(user, "entity_aggregate", type=kind, **arguments)["groups"]


def link(row):
    return {"ref": ref(row), "label": str(row)}


PATHS = {
    Reading: (
        [
            "sky",
            "boolean",
            "station",
            "backup",
            "regions",
            "regions__name",
            "station__region",
            "station__readings__integer",
        ],
        ["decimal", "integer", "station__height", "regions__stations__height", "station__readings__decimal"],
    ),
    Region: (
        ["name", "id", "stations", "stations__height", "stations__readings__boolean", "slots__load"],
        ["stations__height", "stations__readings__decimal", "stations__readings__integer", "slots__load"],
    ),
}
AMOUNTS = st.none() | st.sampled_from(["0.10", "0.20", "-3.33", "1234.57"]).map(Decimal)
NUMBERS = st.none() | st.integers(0, 2)


@st.composite
def questions(draw):
    model = draw(st.sampled_from(list(PATHS)))
    keys, values = PATHS[model]
    function = st.sampled_from(["count", "sum", "avg", "median", "min", "max", "count_distinct"])
    totals = draw(st.lists(st.tuples(function, st.sampled_from(values)), min_size=1, max_size=4))
    return model, draw(st.lists(st.sampled_from(keys), max_size=2, unique=True)), [("count", "id"), *totals]


def fill(stations, readings, slots):
    regions = [Region.objects.create(name=name) for name in ("north", "north", "south")]
    made = [
        Station.objects.create(code=f"s{n}", height=height, region=None if region is None else regions[region])
        for n, (height, region) in enumerate(stations)
    ]
    for decimal, integer, station, members in readings:
        row = Reading.objects.create(
            decimal=decimal,
            integer=integer,
            boolean=None if integer is None else integer > 0,
            sky="clear" if decimal else "",
            station=None if station is None else made[station],
            backup=None if integer is None else made[integer],
        )
        row.regions.set(regions[n] for n in members)
    for n, load in enumerate(slots):
        Slot.objects.create(region=regions[n % 2], day=date(2027, 1, n + 1), load=load)


def walks(row, paths, prefix=""):
    """Yield each way of choosing one related row for every relation on these paths, as values by path."""
    rests = defaultdict(list)
    for first, _, rest in (path.partition("__") for path in paths):
        rests[first] += [rest] if rest else []
    choices = []
    for name, inner in rests.items():
        value = None if row is None else row if name == "id" else getattr(row, name)
        members = (list(value.all()) or [None]) if hasattr(value, "all") else [value]
        choices.append([{prefix + name: m} | w for m in members for w in walks(m, inner, f"{prefix}{name}__")])
    for chosen in product(*choices):
        yield {path: value for each in chosen for path, value in each.items()}


def shown(path, value):
    if hasattr(value, "pk"):
        return link(value)
    if path == "sky":
        return {"value": value, "label": "Clear sky" if value else ""}
    return str(value) if isinstance(value, Decimal) else value


def computed(function, values):
    if function.startswith("count"):
        return len(values if function == "count" else set(values))
    if not values:
        return None
    if function == "median":
        values = [median_low(values), median_high(values)]
    elif function != "avg":
        return shown("", {"sum": sum, "min": min, "max": max}[function](values))
    if isinstance(values[0], int):
        return pytest.approx(sum(values) / len(values))
    whole, _, fraction = f"{(sum(values) / len(values)).quantize(Decimal('1e-6'), ROUND_HALF_UP):f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def expected(model, keys, totals):
    found = defaultdict(lambda: defaultdict(dict))
    relations = {"Reading": ["regions__stations", "station__readings"], "Region": ["stations__readings", "slots"]}
    for row in model.objects.prefetch_related(*relations[model.__name__]):
        for n, (_, path) in enumerate(totals):
            for walk in walks(row, [*keys, path]):
                way = (row, *(each for name, each in walk.items() if path.startswith(f"{name}__")))
                found[json.dumps([shown(key, walk[key]) for key in keys])][n][way] = walk[path]
    return {
        key: [computed(f, [v for v in ways[n].values() if v is not None]) for n, (f, _) in enumerate(totals)]
        for key, ways in (found if keys else {"[]": found["[]"]}).items()
    }


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    stations=st.lists(st.tuples(AMOUNTS, NUMBERS), min_size=3, max_size=4),
    readings=st.lists(st.tuples(AMOUNTS, NUMBERS, NUMBERS, st.sets(st.integers(0, 2))), min_size=3, max_size=7),
    slots=st.lists(NUMBERS, max_size=4),
    asked=st.lists(questions(), min_size=3, max_size=3),
)
def test_totals_equal_those_computed_in_python(root, stations, readings, slots, asked):
    with transaction.atomic():
        fill(stations, readings, slots)
        for model, keys, totals in asked:
            named = {f"t{n}": {function: path} for n, (function, path) in enumerate(totals)}
            found = groups(root, model._meta.label_lower, group_by=keys, totals=named, limit=1000)
            by_key = {json.dumps([group[key] for key in keys]): [group[name] for name in named] for group in found}
            assert len(by_key) == len(found)
            assert by_key == expected(model, keys, totals)
        transaction.set_rollback(True)


@pytest.mark.parametrize(
    "queryset",
    [
        lambda rows: rows.filter(regions__name="north"),
        lambda rows: rows.filter(regions__name="north").distinct(),
        lambda rows: rows.annotate(n=Count("regions")).filter(n__gt=0).order_by("-n"),
        lambda rows: rows.filter(integer=1).order_by("regions__name").select_related("station"),
    ],
    ids=["join", "distinct", "annotation", "ordering"],
)
def test_the_admins_own_query_multiplies_nothing(root, administer, queryset):
    fill([(None, 0)] * 3, [(Decimal("0.10"), 1, 0, {0, 1})] * 3 + [(Decimal(5), 2, 0, set())], [])
    administer(Reading, get_queryset=lambda self, request: queryset(Reading.objects.all()))
    totals = {"n": "count", "sum": {"sum": "decimal"}}
    assert groups(root, READING, group_by=["integer"], totals=totals) == [{"integer": 1, "n": 3, "sum": "0.30"}]


def test_filters_and_a_search_choose_the_rows_and_no_rows_give_one_empty_total(root):
    Reading.objects.bulk_create(Reading(char=char, integer=n) for n, char in enumerate(["rain", "rain", "sun", "rain"]))
    totals = {"n": "count", "sum": {"sum": "integer"}}
    assert groups(root, READING, search="rain", filters={"integer__gt": 0}, totals=totals) == [{"n": 2, "sum": 4}]
    assert groups(root, READING, filters={"id__in": []}, totals=totals) == [{"n": 0, "sum": None}]
    assert groups(root, READING, filters={"id__in": []}, group_by=["sky"]) == []


def test_decimals_and_large_integers_are_exact(root):
    amounts = [Decimal("9999999999.99")] * 3000 + [Decimal("0.07")] * 1001
    Reading.objects.bulk_create(Reading(decimal=amount, big=2**63 - 1) for amount in amounts)
    totals = {"sum": {"sum": "decimal"}, "big": {"sum": "big"}}
    assert groups(root, READING, totals=totals) == [{"sum": str(sum(amounts)), "big": str((2**63 - 1) * 4001)}]


def test_each_kind_of_value_reads_as_it_does_in_a_list(root):
    values = {
        "date": date(2027, 1, 31),
        "datetime": datetime(2027, 1, 31, 9, 30, tzinfo=UTC),
        "duration": timedelta(days=2, microseconds=2),
        "float": 1.5,
        "time": "09:30",
        "char": "100% %s",
    }
    Storm.objects.create(**values, uuid="1" * 32, ip="10.0.0.1")
    Storm.objects.create(**values, uuid="1" * 32, ip="10.0.0.1")
    [item, _] = ok(root, "entity_list", type="vault.storm")["items"]
    for name in (*values, "double", "uuid", "ip"):
        assert groups(root, "vault.storm", group_by=[name]) == [{name: item["values"][name], "count": 2}]
    for name, function in [*product([*values, "double"], ["max"]), *product(["duration", "float", "double"], ["avg"])]:
        totals = {"it": {function: name}, "other": {"count": "regions"}}
        assert groups(root, "vault.storm", totals=totals) == [{"it": item["values"][name], "other": 0}]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "UTC"])
def test_periods_are_in_the_sites_zone_across_daylight_saving_changes(root, settings, zone):
    settings.TIME_ZONE = zone
    days = ["2017-10-14", "2018-02-17", "2020-12-31", "2027-03-27", "2027-03-31", "2027-10-02", "2027-10-30"]
    starts = [datetime.fromisoformat(day).replace(tzinfo=UTC) for day in days]
    moments = [
        start + timedelta(minutes=30 * n, microseconds=-m) for start in starts for n in range(96) for m in (0, 1)
    ]
    local = [timezone.localtime(moment, ZoneInfo(zone)) for moment in moments]
    Reading.objects.bulk_create([*(Reading(datetime=moment, date=moment.date()) for moment in local), Reading()])
    names = {
        "day": lambda day: f"{day:%Y-%m-%d}",
        "week": lambda day: f"{day:%G-W%V}",
        "month": lambda day: f"{day:%Y-%m}",
        "quarter": lambda day: f"{day.year}-Q{(day.month - 1) // 3 + 1}",
        "year": lambda day: f"{day.year}",
    }
    for field, (period, name) in product(["datetime", "date"], names.items()):
        every = [name(moment) for moment in local]
        found = groups(root, READING, group_by=[f"{field}__{period}"])
        assert [tuple(group.values()) for group in found] == [
            *((n, every.count(n)) for n in sorted({*every})),
            (None, 1),
        ]


def test_groups_are_ordered_by_a_total_and_the_reply_says_how_many_are_left(root):
    amounts = {1: ["0.10", "0.20"], 2: ["0.30"], 3: [None], 4: ["9999999999.00"], 5: ["-1"]}
    Reading.objects.bulk_create(Reading(integer=n, decimal=each) for n in amounts for each in amounts[n])
    question = {"group_by": ["integer"], "totals": {"sum": {"sum": "decimal"}, "avg": {"avg": "decimal"}}}
    for order, keys in {"-sum": [4, 1, 2, 5, 3], "sum": [5, 1, 2, 4, 3], "avg desc": [4, 2, 1, 5, 3]}.items():
        assert [group["integer"] for group in groups(root, READING, order=[order], **question)] == keys
    outputs = ok(root, "entity_aggregate", type=READING, order=["-integer"], limit=2, **question)
    assert [group["integer"] for group in outputs["groups"]] == [5, 4]
    assert "first 2 of 5 groups" in outputs["incomplete"]


def test_a_plain_admins_total_is_one_statement_that_joins_nothing(root):
    fill([(None, 0)] * 3, [(Decimal(1), 1, n % 3, set()) for n in range(30)], [])
    with captured_queries() as queries:
        found = groups(root, READING, group_by=["station"], totals={"sum": {"sum": "decimal"}})
    assert [group["sum"] for group in found] == ["10.00"] * 3
    [statement] = [query["sql"] for query in queries if "SUM(" in query["sql"]]
    assert ("JOIN" in statement, statement.count(connection.ops.quote_name("vault_reading") + ")")) == (False, 1)
    assert len(queries) < 10


def test_amounts_in_different_units_are_never_added(root, administer):
    administer(Sack)
    for amount, unit in [("1.10", "kg"), ("2.20", "kg"), ("5", "lb")]:
        Sack.objects.create(name="flour", weight=Decimal(amount), weight_unit=unit)
    assert groups(root, "zoo.sack", totals={"all": {"sum": "weight"}}) == [
        {"weight__unit": "kg", "all": "3.30"},
        {"weight__unit": "lb", "all": "5.00"},
    ]


@pytest.fixture
def clerk(db):
    """Sees no covert or classified row, and no sealed case's summary."""
    agents = [Agent.objects.create(pk=n, alias=f"a{n}", covert=n == 1, classified=n == 2) for n in range(3)]
    topics = [Topic.objects.create(pk=n, name=f"t{n}", covert=n == 1) for n in range(2)]
    for n, lead in enumerate([*agents, None, agents[0]]):
        case = Case.objects.create(pk=n, title=f"c{n}", summary="same", lead=lead, sealed=n == 0, classified=n == 4)
        case.topics.set(topics[n:])
    return staff("view_case", "view_agent", "view_topic")


def test_where_each_row_is_asked_about_a_total_is_of_what_the_user_sees(clerk):
    hidden = {"ref": None, "label": "(hidden from you)"}
    by_lead = [tuple(group.values()) for group in groups(clerk, CASE, group_by=["lead"], order=["count"])]
    assert by_lead == [({"ref": "vault.agent:0", "label": "a0"}, 1), (None, 1), (hidden, 2)]
    assert groups(clerk, CASE, group_by=["topics__name"]) == [
        {"topics__name": "t0", "count": 1},
        {"topics__name": None, "count": 3},
    ]
    assert groups(clerk, "vault.agent", totals={"cases": {"count": "cases"}}) == [{"cases": 1}]
    outcome = run(clerk, "entity_aggregate", type=CASE, totals={"all": "count", "told": {"count": "summary"}})
    assert outcome.outputs["groups"] == [{"all": 4, "told": 3}]
    assert "hide summary" in outcome.hints[0]


@pytest.mark.parametrize("limit", ["MAX_EXAMINED_ROWS", "MAX_LIST_LENGTH"])
def test_a_total_that_would_be_partial_is_refused(clerk, settings, limit):
    settings.HANDRAIL = {limit: 3}
    assert limit in refused("input", clerk, "entity_aggregate", type=CASE).message
    assert groups(clerk, CASE, filters={"id": 1}) == [{"count": 1}]


def test_a_related_column_of_the_list_can_be_grouped_by(article, administer):
    administer(Article, list_filter=["author__name"])
    [group] = groups(staff("view_article"), "blog.article", group_by=["author__name"])
    assert group == {"author__name": article.author.name, "count": 1}


def test_a_list_that_the_admin_refuses_has_no_totals(root, administer):
    def changelist_view(self, request, extra_context=None):
        raise admin.options.PermissionDenied

    administer(Region, changelist_view=changelist_view)
    refused("access", root, "entity_aggregate", type=REGION)


def test_a_secret_or_unexposed_field_has_no_total(root):
    assert "secret" in refused("input", root, "entity_aggregate", type=CASE, group_by=["portal_password"]).message
    with exposed(Reading, fields=["char"]):
        refused("input", root, "entity_aggregate", type=READING, totals={"n": {"max": "integer"}})


@pytest.mark.parametrize(
    ("arguments", "place", "advice"),
    [
        ({"group_by": ["skye"]}, "group_by", '"sky"'),
        ({"group_by": ["json"]}, "group_by", "not one plain value"),
        ({"group_by": ["date__moth"]}, "group_by", '"month"'),
        ({"group_by": ["char__month"]}, "group_by", "Name the field alone"),
        ({"group_by": ["station__"]}, "group_by", "code"),
        ({"totals": {"n": "sum"}}, "totals.n", '{"sum": "price"}'),
        ({"totals": {"n": {"sum": ["float"]}}}, "totals.n", '{"sum": "price"}'),
        ({"totals": {"n": {"average": "float"}}}, "totals.n", "avg"),
        ({"totals": {"n": {"sum": "char"}}}, "totals.n", "takes a number"),
        ({"totals": {"n": {"max": "boolean"}}}, "totals.n", "group_by"),
        ({"totals": {"n": {"sum": "station"}}}, "totals.n", "station__FIELD"),
        ({"totals": {"n": {"max": "date__year"}}}, "totals.n", "group_by"),
        ({"totals": {"sky": "count"}, "group_by": ["sky"]}, "totals", "another name"),
        ({"order": ["-coun"]}, "order", '"count"'),
    ],
)
def test_a_wrong_question_says_what_to_send(root, arguments, place, advice):
    failure = refused("input", root, "entity_aggregate", type=READING, **arguments)
    assert places(failure) == [place]
    assert advice in failure.message
