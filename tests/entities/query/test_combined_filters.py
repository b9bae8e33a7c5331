"""Filters with several lookups, and with and, or and not, find what Django's own do."""

import random
from functools import reduce
from operator import and_, or_

import pytest
from django.contrib import admin
from django.db.models import Q

from tests.entities.admins import fresh, staff
from tests.vault.exposures import vault_exposed
from tests.vault.models import Case, Reading, Region, Slot, Station, Storm
from tests.wire import ok, ref, refused

NUMBERS = [("", 2), ("__gte", 2), ("__lt", 3), ("__in", [1, 3]), ("__isnull", True), ("__isnull", False), ("", None)]
TEXTS = [("", "a"), ("__in", ["a", "c"]), ("__gt", "a"), ("__isnull", True)]
LINKS = [("", 1), ("__in", [2, 3]), ("__id", 2), ("__pk__gt", 1), ("__isnull", True), ("__isnull", False)]
JSON = [("__wind", 1), ("__wind__gt", 1), ("__has_key", "wind"), ("__wind__isnull", True)]
PATHS = {
    Station: {
        **dict.fromkeys(["height", "readings__integer", "readings__big", "region__stations__height"], NUMBERS),
        **dict.fromkeys(["code", "region__name", "readings__regions__name", "region__stations__code"], TEXTS),
        **dict.fromkeys(["region", "readings", "readings__regions", "readings__backup__region"], LINKS),
    },
    Reading: {
        **dict.fromkeys(["integer", "backup__height", "station__readings__big", "station__readings__integer"], NUMBERS),
        **dict.fromkeys(["regions__name", "regions__stations__code", "station__region__name"], TEXTS),
        **dict.fromkeys(["regions", "station", "regions__stations", "regions__stations__readings"], LINKS),
        "json": JSON,
    },
}


@pytest.fixture(autouse=True)
def _vault():
    with vault_exposed():
        yield


def found(user, model, filters):
    listing = ok(user, "entity_list", type=model._meta.label_lower, filters=filters, fields=["id"], limit=100)
    assert listing["count"] == len(listing["items"])
    return {item["ref"] for item in listing["items"]}


def random_filter(chance, paths, depth):
    """Return a filter whose lookups often share a relation."""
    start = chance.choice(list(paths)).partition("__")[0]
    near = [path for path in paths if path.partition("__")[0] == start]
    filters = {}
    for _ in range(chance.randint(0 if depth else 1, 3)):
        path = chance.choice(near if chance.random() < 0.8 else list(paths))
        lookup, value = chance.choice(paths[path])
        filters[path + lookup] = value
    if depth:
        inner = [random_filter(chance, paths, chance.randrange(depth)) for _ in range(2)]
        operator = chance.choice(["and", "or", "not"])
        filters[operator] = inner[0] if operator == "not" else inner
    return filters


def djangos(model, filters):
    """Return the rows that match, with one ``filter()`` for each filter object and Python's sets for the rest."""
    lookups = {key: value for key, value in filters.items() if key not in ("and", "or", "not")}
    rows = set(model.objects.filter(Q(**lookups)))
    if "not" in filters:
        rows -= djangos(model, filters["not"])
    for operator, combine in (("and", and_), ("or", or_)):
        if operator in filters:
            rows &= reduce(combine, (djangos(model, inner) for inner in filters[operator]))
    return rows


@pytest.mark.parametrize("row_by_row", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_any_filter_finds_what_django_finds(root, monkeypatch, seed, row_by_row):
    for model in (Region, Station, Reading) if row_by_row else ():
        monkeypatch.setattr(admin.site.get_model_admin(model), "has_view_permission", lambda request, obj=None: True)
    chance, numbers = random.Random(seed), [1, 2, 3, None]
    regions = [Region.objects.create(pk=pk, name=name) for pk, name in enumerate("abc", 1)]
    stations = [
        Station.objects.create(pk=pk, code=code, height=chance.choice(numbers), region=chance.choice([*regions, None]))
        for pk, code in enumerate("abcdef", 1)
    ]
    for pk in range(1, 15):
        values = {name: chance.choice(numbers) for name in ("integer", "big")}
        values |= {name: chance.choice([*stations[:5], None]) for name in ("station", "backup")}
        reading = Reading.objects.create(pk=pk, json=chance.choice([None, {}, {"wind": 1}, {"wind": 2}]), **values)
        reading.regions.set(chance.sample(regions, chance.randint(0, 3)))
    sizes = set()
    for model in [*PATHS] * 40:
        filters = random_filter(chance, PATHS[model], chance.randint(0, 3))
        expected = {ref(row) for row in djangos(model, filters)}
        assert found(root, model, filters) == expected, filters
        sizes.add(len(expected))
    assert len(sizes) > 5


def test_a_bulk_edit_changes_only_the_rows_in_which_one_related_row_meets_every_lookup(root):
    between, around = Station.objects.create(code="between"), Station.objects.create(code="around")
    for station, integer in ((between, 105), (around, 50), (around, 200)):
        station.readings.create(integer=integer)
    low, high = {"readings__integer__gte": 100}, {"readings__integer__lte": 110}
    ok(root, "entity_update_many", type="vault.station", filters=low | high, values={"height": 1})
    assert (fresh(between).height, fresh(around).height) == (1, None)
    assert found(root, Station, {"and": [low, high]}) == {ref(between), ref(around)}


def test_not_serves_a_composite_key_and_a_child_table(root):
    region = Region.objects.create(name="north")
    for day, load in enumerate([1, 2, None], 1):
        Slot.objects.create(region=region, day=f"2027-01-0{day}", load=load)
    assert found(root, Slot, {"not": {"load": 1}}) == {f'vault.slot:["{region.pk}","2027-01-0{n}"]' for n in (2, 3)}
    _, other = Storm.objects.create(integer=1), Storm.objects.create()
    assert found(root, Storm, {"not": {"integer": 1}}) == {ref(other)}


def test_a_field_that_a_row_hides_neither_holds_nor_fails_there(db):
    clerk = staff("view_case")
    sealed = Case.objects.create(pk=1, title="Ferry", summary="harbour", sealed=True)
    shown = Case.objects.create(pk=2, title="Bridge", summary="harbour")
    assert found(clerk, Case, {"or": [{"summary": "harbour"}, {"title": "Tunnel"}]}) == {ref(shown)}
    assert found(clerk, Case, {"or": [{"summary": "harbour"}, {"title": "Ferry"}]}) == {ref(sealed), ref(shown)}
    assert found(clerk, Case, {"not": {"summary": "river"}}) == {ref(shown)}
    assert found(clerk, Case, {"not": {"summary": "harbour", "title": "Bridge"}}) == {ref(sealed)}


def nested(depth, innermost):
    for level in range(depth):
        innermost = {"not": innermost} if level % 2 else {"or": [innermost, {"id": 0}]}
    return innermost


def test_the_deepest_filter_runs(root):
    reading = Reading.objects.create()
    assert found(root, Reading, nested(5, {"regions__stations__readings__integer": None})) == {ref(reading)}
    assert found(root, Reading, nested(3, {"regions__stations__readings__regions": None})) == set()


@pytest.mark.parametrize(
    ("filters", "place", "advice"),
    [
        *(({name: empty}, f"filters.{name}", "leave") for name in ("and", "or") for empty in ([], {}, "", None)),
        *(({"not": empty}, "filters.not", "at least one lookup") for empty in ({}, "", None)),
        ({"or": [{"integer": 1}, {}]}, "filters.or.1", "at least one lookup"),
        ({"not": {"or": []}}, "filters.not.or", "one or more"),
        ({"not": {"id__in": []}}, "filters.not.id__in", "every row"),
        ({"not": [{"integer": 1}]}, "filters.not", '{"not": {"or"'),
        ({"or": [{"integer": 1}, {"not": {"station__cod": 1}}]}, "filters.or.1.not.station__cod", '"code"'),
        ({"station__code": "a", "station__height": "x"}, "filters.station__height", "x"),
        ({"integer__ne": 1}, "filters.integer__ne", '{"not"'),
        ({"or": [{"integer": n} for n in range(31)]}, "filters", "at most 30"),
        (nested(6, {"integer": 1}), "filters.not.or.0.not.or.0.not.or.0", "5 deep"),
    ],
)
def test_an_empty_or_wrong_filter_is_refused_and_changes_nothing(root, filters, place, advice):
    reading = Reading.objects.create()
    refused("input", root, "entity_update_many", type="vault.reading", filters=filters, values={"big": 1})
    [problem] = refused("input", root, "entity_list", type="vault.reading", filters=filters).errors
    assert problem.location == place
    assert advice in problem.message
    assert fresh(reading).big is None
