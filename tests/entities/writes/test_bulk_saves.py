"""Rows that are saved together end up as they would through the admin's view, one at a time."""

import json
import re
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from decimal import Decimal
from pprint import pformat

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.core.validators import RegexValidator
from django.db import transaction
from django.db.models.signals import m2m_changed, post_init, post_save, pre_save
from django.forms import ModelForm, TextInput
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from handrail.entities.policies.access import access_to
from handrail.entities.policies.site_code import save_runs_site_code
from handrail.models import Edit
from handrail.tools import Caller, Context
from tests.entities.admins import inline, staff
from tests.queries import captured_queries
from tests.wire import exposed, ok, refused, run
from tests.zoo.feeds import Delivery, Feed, Mill
from tests.zoo.models import Specimen

LONG_AGO = datetime(2020, 1, 1, 12, 0, 0, 123456, tzinfo=UTC)
MILLS = (1, 2)
CODES = ["a", "b", "c", "d", "e"]


@pytest.fixture
def site(administer):
    Mill.objects.bulk_create(Mill(pk=key, name=f"Mill {key}") for key in MILLS)
    site = administer(Feed, readonly_fields=["double_stock", "updated"])
    administer(Mill, site=site)
    administer(Delivery, site=site)
    return site


@contextmanager
def receiver(signal, sender):
    """Give the site code of its own, which does nothing. Each row then goes through the view."""

    def hear(**kwargs):
        pass

    signal.connect(hear, sender=sender)
    try:
        yield
    finally:
        signal.disconnect(hear, sender=sender)


def mostly(usual, *odd):
    return st.sampled_from([*usual * (24 // len(usual)), *odd])


STORED = st.fixed_dictionaries(
    {
        "name": mostly(["Oats", "Bran"], "", " Rye "),
        "kind": mostly(["hay", "seed"], "gone"),
        "mill_id": st.sampled_from(MILLS),
        "price": st.sampled_from([Decimal("1.50"), Decimal(2), Decimal("600.00")]),
        "stock": mostly([0, 1, 7, 49], 99),
        "notes": mostly(["", "Dry.", "Dry\r\nand cool."], "Dry. \n"),
        "due": st.sampled_from([None, LONG_AGO]),
        "contact": mostly(["", "a@example.org"], "nobody"),
        "facts": st.sampled_from([{}, {"fibre": 3}]),
        "leaflet": st.sampled_from(["", "feed.pdf"]),
    }
)
SENT = {
    "name": mostly(["Oats", "Corn", " Corn "], "", "Far too long a name"),
    "barcode": st.sampled_from(["x", "X", "bar-a", "bar-c", "y", "z", "", None]),
    "kind": mostly(["hay", "Seed"], "gone"),
    "mill": mostly(["zoo.mill:1", "zoo.mill:2"], "zoo.mill:9", None),
    "shelf": st.sampled_from([0, 1, 2, 7, 8, None]),
    "price": mostly(["4", "1.5", "0.10"], "1.005", "1000"),
    "stock": mostly([0, 1, 50], -1, 51),
    "is_organic": st.booleans(),
    "notes": st.sampled_from(["", "Wet.", "Dry\nand cool."]),
    "due": st.sampled_from([None, "2027-03-01T09:30:00.5+01:00"]),
}
RELATIVE = {
    "stock": st.sampled_from([{"add": 1}, {"add": -1}]),
    "price": st.just({"multiply": 2}),
    "shelf": st.sampled_from([{"add": 1}, {"add": -1}, {"add": 10}]),
    "notes": st.just({"find": "Dry", "replace": "Wet"}),
    "facts": st.just({"fat": 1}),
    "resellers": st.just({"add": ["zoo.mill:2"]}),
}


def some_of(values):
    names = st.lists(st.sampled_from(sorted(values)), min_size=1, max_size=2, unique=True)
    return names.flatmap(lambda chosen: st.fixed_dictionaries({name: values[name] for name in chosen}))


@st.composite
def imports(draw):
    codes = draw(st.lists(st.sampled_from([*CODES, "n", "m"]), min_size=2, max_size=5, unique=True))
    needed = {"name": "New", "mill": "zoo.mill:1"}
    rows = [({} if code in CODES else needed) | draw(some_of(SENT)) | {"code": code} for code in codes]
    return "entity_import", {"rows": rows, "key": ["code"], "create": True}


EDITS = (some_of(SENT) | some_of(RELATIVE)).map(lambda values: ("entity_update_many", {"all": True, "values": values}))


def fill(rows):
    for shelf, (code, values) in enumerate(zip(CODES, rows, strict=False)):
        Feed.objects.create(code=code, barcode=f"bar-{code}", shelf=shelf, **values)
    Feed.objects.update(created=LONG_AGO, updated=LONG_AGO)
    Feed.objects.get(pk="a").resellers.add(MILLS[0])


def tables():
    """Return all that is stored, less the keys and times that differ from run to run."""
    stamped = ("created", "updated")
    feeds = [row | {name: row[name] > LONG_AGO for name in stamped} for row in Feed.objects.order_by("pk").values()]
    log = LogEntry.objects.values_list(
        "user", "content_type", "object_id", "object_repr", "action_flag", "change_message"
    )
    edits = [
        edit
        | {
            "id": 0,
            "at": 0,
            "request": 0,
            "change": 0,
            "undoes": bool(edit["undoes"]),
            "data": json.loads(edit["data"]),
        }
        for edit in Edit.objects.order_by("row_id", "pk").values()
    ]
    for edit in edits:
        edit["data"].get("seals", {}).pop("created", None)
    return feeds, sorted(Feed.resellers.through.objects.values_list("feed", "mill")), sorted(log), edits


def said(outcome):
    text = json.dumps([outcome.message, outcome.outputs if outcome.ok else outcome.details()], sort_keys=True)
    return re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}|\d{4}-\d\d-\d\d[T ]\d\d:\d\d\S*", "…", text)


def both_ways(user, story):
    """Fail unless a story gives the same with and without site code."""
    assert not runs_site_code(user, Feed)
    results = []
    for code in (nullcontext(), receiver(post_init, Feed)):
        with transaction.atomic(), code:
            results.append([*story(), tables()])
            transaction.set_rollback(True)
    assert pformat(results[0]).splitlines() == pformat(results[1]).splitlines()


@settings(max_examples=60, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(st.lists(STORED, min_size=5, max_size=5), EDITS | imports(), mostly([False], *[True] * 4), some_of(SENT))
def test_a_batch_and_its_undo_give_what_the_view_gives(site, root, rows, call, dry_run, later):
    def story():
        fill(rows)
        outcome = run(root, call[0], type="zoo.feed", dry_run=dry_run, **call[1])
        yield said(outcome), tables()
        if outcome.ok and outcome.outputs["saved"]:
            run(root, "entity_save", entity="zoo.feed:b", values=later)
            yield said(run(root, "entity_undo", change=outcome.outputs["change"], skip_conflicts="name" in later))

    both_ways(root, story)


@settings(max_examples=15, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(st.lists(STORED, min_size=3, max_size=3), EDITS | imports(), st.sampled_from([{}, {"stock": 3}, {"name": ""}]))
def test_an_approval_gives_what_the_view_gives(site, root, client, rows, call, later):
    def story():
        fill(rows)
        outcome = run(root, call[0], type="zoo.feed", **call[1])
        if outcome.ok and (url := outcome.outputs.get("approval_url")):
            Feed.objects.filter(pk="b").update(**later)
            response = client.post(url, {"decision": "approve"})
            yield response.status_code, response.context and response.context["error"]

    client.force_login(root)
    with exposed(Feed, write=True, approval=True, site=site):
        both_ways(root, story)


def deliveries(count):
    Delivery.objects.all().delete()
    Delivery.objects.bulk_create(Delivery(notes=f"No. {n}", sacks=n, mill_id=1) for n in range(count))


def queries_of(action):
    with captured_queries() as queries:
        action()
    return len(queries)


def test_the_queries_of_an_edit_its_undo_and_its_approval_do_not_grow_with_the_rows(site, root, client):
    def counts(rows):
        deliveries(rows)
        values, replies = {"sacks": {"add": 1}, "mill": "zoo.mill:2"}, []

        def edit():
            replies.append(ok(root, "entity_update_many", type="zoo.delivery", all=True, values=values))

        yield queries_of(edit)
        yield queries_of(lambda: ok(root, "entity_undo", change=replies[0]["change"]))
        with exposed(Delivery, write=True, approval=True, site=site):
            edit()
            assert sorted(Delivery.objects.values_list("sacks", "mill")) == [(n, 1) for n in range(rows)]
            yield queries_of(lambda: client.post(replies[1]["approval_url"], {"decision": "approve"}))
        assert sorted(Delivery.objects.values_list("sacks", "mill")) == [(n + 1, 2) for n in range(rows)]

    client.force_login(root)
    list(counts(2))
    assert list(counts(40)) == list(counts(4))


def test_new_rows_get_their_own_defaults_and_can_be_undone(site, root):
    def add(count):
        rows = [{"notes": f"No. {n}"} for n in range(count)]
        replies.append(ok(root, "entity_import", type="zoo.delivery", rows=rows, create=True))

    replies = []
    with exposed(Delivery, write=True, delete=True, site=site):
        add(2)
        assert queries_of(lambda: add(4)) == queries_of(lambda: add(40))
        assert len({*Delivery.objects.values_list("ticket")}) == 46
        assert replies[1]["can_undo"]
        assert replies[1]["sample"][0]["ref"] == f"zoo.delivery:{Delivery.objects.order_by('pk')[2].pk}"
        ok(root, "entity_undo", change=replies[1]["change"])
    assert Delivery.objects.count() == 42


def test_one_bad_row_does_not_send_the_others_through_the_view(site, root):
    deliveries(200)
    Delivery.objects.filter(sacks=150).update(notes="")
    with captured_queries() as queries:
        failure = refused("input", root, "entity_update_many", type="zoo.delivery", all=True, values={"sacks": 999})
    assert [problem.location for problem in failure.errors] == ["values.notes"]
    assert len(queries) < 200
    assert not any([Delivery.objects.filter(sacks=999), Edit.objects.all(), LogEntry.objects.all()])


def test_long_texts_go_in_statements_that_a_database_takes(site, root):
    deliveries(40)
    with captured_queries() as queries:
        ok(root, "entity_update_many", type="zoo.delivery", all=True, values={"notes": "Oats and bran." * 5000})
    assert max(len(query["sql"]) for query in queries) < 1_000_000
    assert Edit.objects.count() == Delivery.objects.filter(notes__startswith="Oats").count() == 40


def test_a_row_that_an_edit_hides_cannot_be_undone(administer, root):
    administer(Delivery, get_queryset=lambda self, request: Delivery.objects.exclude(sacks=1))
    Delivery.objects.bulk_create(Delivery(notes="Oats", sacks=sacks) for sacks in (0, 5, 6))
    reply = ok(root, "entity_update_many", type="zoo.delivery", all=True, values={"sacks": {"add": 1}})
    assert (reply["count"], reply["can_undo"]) == (3, False)


def test_every_kind_of_column_is_written_as_it_was_sent(administer, root):
    administer(Specimen)
    values = {
        "big": 2**40,
        "boolean": True,
        "char": "é",
        "date": "2027-01-31",
        "datetime": "2027-01-31T09:30:00Z",
        "decimal": "1.2500",
        "duration": "P1DT2H",
        "email": "a@example.org",
        "float": 0.1,
        "maybe": False,
        "time": "09:30:00",
        "url": "https://example.org/",
        "uuid": "0f0e0d0c-0b0a-4908-8706-050403020100",
    }
    alone, *others, empty = Specimen.objects.bulk_create(Specimen(pk=key) for key in range(1, 9))
    ok(root, "entity_save", entity="zoo.specimen:1", values=values)
    rows = [{"id": row.pk, **values} for row in others] + [{"id": empty.pk, "text": "Only this."}]
    with captured_queries() as queries:
        ok(root, "entity_import", type="zoo.specimen", rows=rows, key=["id"])
    assert sum(query["sql"].startswith("UPDATE") and "zoo_specimen" in query["sql"] for query in queries) == 1
    assert len({*Specimen.objects.exclude(pk=empty.pk).values_list(*values)}) == 1
    assert [Specimen.objects.get(pk=row.pk).big for row in (alone, empty)] == [2**40, None]


def runs_site_code(user, model):
    return save_runs_site_code(access_to(Context(Caller(user=user)), model), None)


def passing(name, base=admin.ModelAdmin):
    def method(*args, **kwargs):
        return getattr(base, name)(*args, **kwargs)

    return {name: method}


class OwnWidget(TextInput):
    pass


@pytest.mark.parametrize(
    "attributes",
    [
        *map(passing, ["save_model", "save_related", "log_change", "has_change_permission", "get_readonly_fields"]),
        *map(passing, ["get_form", "add_view", "response_add", "formfield_for_dbfield", "construct_change_message"]),
        {"form": type("OwnForm", (ModelForm,), {})},
        {"formfield_overrides": {type(Mill._meta.get_field("name")): {"widget": OwnWidget}}},
        {"inlines": [inline(Delivery, **passing("get_formset", admin.TabularInline))]},
    ],
)
def test_an_admins_own_code_is_noticed(administer, root, attributes):
    administer(Mill, **attributes)
    assert runs_site_code(root, Mill)


def test_code_for_the_list_alone_does_not_count(administer):
    administer(Mill, inlines=[inline(Delivery)], **passing("get_search_results"), **passing("get_queryset"))
    assert not runs_site_code(staff("add_mill"), Mill)


@pytest.mark.parametrize(
    ("signal", "sender"),
    [
        (pre_save, Feed),
        (post_save, None),
        (post_init, Feed),
        (post_save, LogEntry),
        (m2m_changed, Feed.resellers.through),
    ],
)
def test_a_receiver_is_noticed(site, root, signal, sender):
    assert not runs_site_code(root, Feed)
    with receiver(signal, sender):
        assert runs_site_code(root, Feed)


@pytest.mark.parametrize(
    ("target", "name", "value"),
    [
        *((Feed, name, lambda self, *args, **kwargs: None) for name in ("save", "clean", "validate_unique")),
        (Feed.__base__, "full_clean", lambda self: None),
        (admin.ModelAdmin, "save_model", lambda *args: None),
        (Feed._meta.get_field("name"), "validators", [lambda value: None]),
        (Feed._meta.get_field("name"), "validators", [type("Own", (RegexValidator,), {})()]),
        (Feed._meta.get_field("name"), "default", lambda: "Oats"),
        (Feed._meta.get_field("name"), "pre_save", lambda *args: "Oats"),
    ],
)
def test_a_models_own_code_and_a_patch_are_noticed(site, root, monkeypatch, target, name, value):
    if isinstance(target, type):
        monkeypatch.setattr(target, name, value)
    else:
        monkeypatch.setitem(vars(target), name, value)
    assert runs_site_code(root, Feed)
