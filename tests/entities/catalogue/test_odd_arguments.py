"""Arguments that are nearly right get a result, or a failure that the caller can act on. They never crash a tool."""

import random

import pytest
from django.core.files.base import ContentFile
from django.db import transaction

from handrail import HandleStore, Result, entities
from handrail.jobs import store
from tests.oddities import INTERNALS, ODD, spoiled
from tests.vault.exposures import vault_exposed
from tests.vault.models import Reading, Region, Slot, Station
from tests.wire import ok, ref, run

CALLS = 120
LOOKUPS = [
    *("", "", "", "__exact", "__in", "__gt", "__lte", "__range", "__isnull", "__iexact", "__contains", "__icontains"),
    *("__year", "__year__in", "__year__lt", "__date", "__date__range", "__time", "__week_day", "__second__gt", "__"),
    *("__has_key", "__a", "__a__gte", "__0", "__a__icontains", "__a__isnull", "__pk", "__id__in", "__name", "__regex"),
]
FIELDS = [field.name for field in Reading._meta.get_fields()]


@pytest.fixture
def examples(root, article):
    """Right calls of every tool."""
    region = Region.objects.create(name="north")
    station = Station.objects.create(code="a", region=region)
    Slot.objects.create(region=region, day="2027-01-31")
    for _ in range(3):
        row = Reading.objects.create(station=station, json={"a": 1}, integer=1, float=1, decimal=1, text="Rain")
    row.file.save("rain.txt", ContentFile(b"Rain"))
    with vault_exposed():
        reading, blog = ref(row), ref(article)
        handle = ok(root, "field_set_value", entity=blog, field="title", value="New")["entity"]
        change = ok(root, "entity_save", entity=reading, values={"char": "x"})["change"]
        cursor = ok(root, "entity_list", type="vault.reading", limit=1)["cursor"]
        values = {
            "tags": {"add": [ref(article.tags.get())], "remove": []},
            "sources": {"add": [{"title": "A", "url": "https://example.org"}], "change": {}, "remove": []},
            "price": {"multiply": 1.1, "round": 2},
            "author": ref(article.author),
            "status": "review",
        }
        load = {"tool": "entity_load", "arguments": {"type": "blog.article", "id": str(article.pk)}}
        yield {
            "entity_types": [{"search": "blog"}],
            "entity_describe": [{"type": "vault.reading"}, {"type": "vault.slot"}, {"entity": handle}],
            "entity_list": [
                {"type": "vault.reading", "limit": 1, "cursor": cursor},
                {"type": "vault.reading", "search": "rain", "order": ["-station__code"], "fields": ["text"]},
                {"type": "vault.slot", "filters": {"pk__in": [[region.pk, "2027-01-31"]]}, "order": ["pk"]},
                {"type": "blog.author", "search": "the", "filters": {"articles__tags__in": [1]}},
            ],
            "entity_search": [{"query": "rain", "types": ["vault.reading", "blog.article"]}],
            "entity_aggregate": [
                {"type": "vault.reading", "group_by": ["station", "datetime__week"], "order": ["-count"], "limit": 5},
                {"type": "vault.region", "search": "n", "totals": {"n": "count", "load": {"avg": "slots__load"}}},
            ],
            "entity_load": [load["arguments"], {"type": "vault.slot", "id": f'["{region.pk}","2027-01-31"]'}],
            "entity_new": [
                {"type": "blog.article", "values": values | {"price": 1}},
                {"copy_of": blog, "include": ["tags", "sources"], "values": {"title": "B"}},
                {"copy_of": reading},
            ],
            "file_read": [{"entity": reading, "field": "file", "offset": 0}],
            "field_choices": [{"type": "blog.article", "field": name, "search": "a"} for name in ("tags", "status")],
            "field_get_value": [
                {"entity": reading, "field": name, "find": "", "offset": 0, "limit": 5, "path": "a" * (name == "json")}
                for name in ("text", "json", "regions", "station", "binary")
            ],
            "field_set_value": [
                *({"entity": handle, "field": name, "value": value} for name, value in values.items()),
                {"entity": reading, "field": "json", "path": "a", "value": 2},
            ],
            "field_edit_text": [{"entity": blog, "field": "body", "find": "May", "replace": "June", "all": False}],
            "entity_diff": [{"entity": handle}],
            "entity_discard": [{"entity": handle, "fields": ["title"]}],
            "entity_save": [
                {"entity": handle, "values": values, "expect": {"price": "1.50", "author": ref(article.author)}},
            ],
            "entity_update_many": [
                {"type": "blog.article", "filters": {"price__gt": 1}, "values": values, "dry_run": False},
                {"type": "vault.reading", "entities": [reading], "values": {"float": {"add": 1}}},
            ],
            "entity_delete": [{"entity": blog, "dry_run": False}, {"entity": ref(region)}],
            "entity_action": [{"action": "publish", "entities": [blog]}],
            "entity_import": [
                {"type": "blog.article", "rows": [{"id": article.pk, **values}], "key": ["id"], "create": True},
                {
                    "type": "vault.reading",
                    "rows": [{"id": row.pk, "station": "a", "date": "3/4/2027"}],
                    "day_first": True,
                },
                {
                    "type": "vault.slot",
                    "rows": [{"region": "north", "day": "2027-01-31", "load": 1}],
                    "key": ["region", "day"],
                },
                {"type": "vault.station", "text": "Of;height\na;1,5", "columns": {"Of": "code"}, "dry_run": True},
            ],
            "entity_export": [
                {"type": "blog.article", "search": "ferry", "filters": {"price__gte": 1}, "format": "json"},
                {"type": "blog.article", "order": ["-price"], "fields": ["author__name"], "limit": 1},
            ],
            "entity_history": [{"entity": reading, "limit": 5}],
            "entity_undo": [{"change": change}],
            "file_upload_link": [{}],
            "job_status": [{"job": (job := str(store.add(root, None, outcome=Result({}), tool="entity_import").pk))}],
            "job_cancel": [{"job": job}],
            "handle_read": [{"handle": HandleStore(root).store({"a": [1]}), "offset": 0, "limit": 5}],
            "run_steps": [
                {"steps": [load, {"tool": "entity_diff", "arguments": {"entity": {"$from": "0.entity"}}}]},
            ],
        }


@pytest.fixture(autouse=True)
def _site_url(settings):
    settings.HANDRAIL = {"SITE_URL": "https://example.org"}


def attempt(user, tool, arguments):
    with transaction.atomic():
        outcome = run(user, tool, **arguments)
        transaction.set_rollback(True)
    return outcome


def assert_none_crashes(user, tool, calls):
    outcomes = [(arguments, attempt(user, tool, arguments)) for arguments in calls]
    crashes = [f"{ascii(a)[:400]}: {o.message}" for a, o in outcomes if not o.ok and o.category == "runtime"]
    assert not crashes, "\n".join(crashes)
    for _, outcome in outcomes:
        assert not INTERNALS.search(outcome.message.encode().decode()), outcome.message


@pytest.mark.parametrize("tool", [tool.name for tool in entities.TOOLS])
def test_spoiled_arguments_never_crash_a_tool(root, examples, tool):
    for arguments in examples[tool]:
        outcome = attempt(root, tool, arguments)
        assert outcome.ok, outcome.message
    chance = random.Random(tool)
    calls = {ascii(call): call for call in (spoiled(chance, chance.choice(examples[tool])) for _ in range(CALLS))}
    assert_none_crashes(root, tool, calls.values())


def test_odd_filters_never_crash_a_list(root, examples):
    chance = random.Random(0)
    filters = [
        {chance.choice(FIELDS) + chance.choice(LOOKUPS): chance.choice([odd := chance.choice(ODD), odd, [odd, odd]])}
        for _ in range(CALLS * 5)
    ]
    assert_none_crashes(root, "entity_list", [{"type": "vault.reading", "filters": f, "fields": []} for f in filters])


@pytest.mark.parametrize("side", ["values", "expect"])
def test_odd_values_never_crash_a_save(root, examples, side):
    chance, entity = random.Random(side), ref(Reading.objects.last())
    calls = [{"entity": entity, side: {chance.choice(FIELDS): chance.choice(ODD)}} for _ in range(CALLS * 2)]
    assert_none_crashes(root, "entity_save", calls)
