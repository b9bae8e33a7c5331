"""What a release stored opens whole, and works. Each fixture was written by record.py, on that release's source."""

import json
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pytest
from django.contrib.auth.models import User
from django.core import serializers
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from blog.models import Article, Image
from handrail import HandleStore
from handrail.models import Edit, Handle, Proposal, ToolConfiguration
from tests.entities.admins import draft, save
from tests.migrating import few_apps
from tests.released.record import every_change
from tests.released.site import released_site
from tests.wire import ok, ref, refused
from tests.zoo.models import Enclosure, Note, Specimen

RECORD = json.loads(Path(__file__).with_name("format_1.json").read_text(encoding="utf-8"))
MIGRATION = ("handrail", "0001_initial")
HANDLES, CHANGES, PROPOSALS = RECORD["handles"], RECORD["changes"], RECORD["proposals"]

BEFORE = ("1.50", ["coast"], ["Map", "Timetable"])
AFTER = ("9.00", ["science"], ["Fares", "Times"])
NEW = ("0.00", ["coast"], ["Fares"])


@pytest.fixture(autouse=True)
def root(transactional_db):
    """Fill the tables as that release had them, a moment ago, and then run every later migration."""
    with released_site():
        with few_apps():
            released = MigrationExecutor(connection).migrate([MIGRATION]).apps
        models, age = set(), timezone.now() - datetime.fromisoformat(RECORD["at"])
        for record in RECORD["rows"]:
            if record["model"].startswith("handrail."):
                models.add(model := released.get_model(record["model"]))
                values = {
                    (field := model._meta.get_field(name)).attname: field.to_python(value)
                    for name, value in record["fields"].items()
                }
                moments = {name: value + age for name, value in values.items() if isinstance(value, datetime)}
                model.objects.create(pk=record["pk"], **values | moments)
            else:
                [row] = serializers.deserialize("python", [record])
                row.save()
                models.add(type(row.object))
        with connection.cursor() as cursor:
            for statement in connection.ops.sequence_reset_sql(no_style(), models):
                cursor.execute(statement)
        with few_apps():
            call_command("migrate", "handrail", verbosity=0)
        yield User.objects.get()


def story(slug):
    return Article.objects.get(slug=slug)


def state(slug):
    article = story(slug)
    return str(article.price), [tag.name for tag in article.tags.all()], sorted(s.title for s in article.sources.all())


def assert_has_every_type(specimen):
    assert (specimen.big, specimen.decimal, specimen.float) == (2**53 + 1, Decimal("1.5"), 0.1)
    assert (specimen.json, specimen.text) == ({"sizes": [1, True, None]}, "Größe\nŁódź")
    assert (str(specimen.datetime), str(specimen.duration)) == ("2027-01-31 08:30:00.000123+00:00", "1 day, 2:00:00")


def test_drafts_show_their_changes_and_are_saved(root):
    assert len(ok(root, "entity_diff", entity=HANDLES["draft"])["changes"]) == 6
    for name in ("draft", "new row", "every type", "masked", "upload"):
        assert save(root, HANDLES[name])["saved"]
    assert (state("drafted"), state("unsaved")) == (AFTER, NEW)
    assert_has_every_type(Specimen.objects.get(char="drafted"))
    assert Enclosure.objects.get(name="drafted").gate_code == "5678"
    assert Image.objects.get().file.width == 2


def test_drafts_remember_defaults_and_what_they_were_made_from(root):
    key = ok(root, "field_get_value", entity=HANDLES["default key"], field="id")["value"]
    save(root, HANDLES["default key"])
    assert str(Note.objects.get().pk) == key
    Enclosure.objects.filter(name="drafted").update(gate_code="0000")
    story("drafted").sources.filter(title="Map").update(title="Chart")
    for name in ("conflict", "masked", "draft"):
        assert "Conflict" in refused("input", root, "entity_save", entity=HANDLES[name]).message


def test_a_conflict_that_was_shown_is_settled_by_setting_the_field(root):
    save(root, draft(root, HANDLES["conflict"], title="Ours after all"))
    assert story("contested").title == "Ours after all"


def test_stored_values(root):
    store = HandleStore(root)
    assert (store.resolve(HANDLES["value"]), store.resolve(HANDLES["bytes"])) == ({"numbers": [1, 2]}, b"\x00\xff")


def test_history_is_shown(root, client):
    client.force_login(root)
    listing = client.get("/admin/handrail/edit/").text
    for change in CHANGES.values():
        assert change in listing
        assert client.get(f"/admin/handrail/edit/{change}/change/").status_code == 200
    [entry] = ok(root, "entity_history", entity=ref(story("changed")))["changes"]
    assert {"field": "price", "old": "1.50", "new": "9.00"} in entry["fields"]
    assert {line["field"].partition(".")[0] for line in entry["fields"]} == {"title", "price", "tags", "sources"}
    [entry] = ok(root, "entity_history", entity=ref(story("published")))["changes"]
    assert (entry["action"], entry["can_undo"]) == ("Publish selected articles", False)


def test_history_is_undone(root):
    assert_has_every_type(Specimen.objects.get(char="changed"))
    for name in ("change", "add", "bulk", "every type", "undo"):
        assert ok(root, "entity_undo", change=CHANGES[name])["saved"]
    assert state("changed") == state("bulk-1") == state("bulk-2") == BEFORE
    assert not Article.objects.filter(slug="added").exists()
    assert Specimen.objects.filter(char="changed", big=None, text="", duration=None).exists()
    assert story("undone").title == "Undone"
    for name in ("own field", "action", "delete"):
        assert "cannot be undone" in refused("input", root, "entity_undo", change=CHANGES[name]).message


def test_proposals_are_shown_and_approved(root, client):
    client.force_login(root)
    assert "Too soon" in client.get(PROPOSALS["rejected"]).text
    [decided] = ok(root, "entity_history", entity=ref(story("approved")))["proposals"]
    assert decided["status"] == "approved"
    with released_site(approval=True):
        for name in ("change", "add", "upload", "delete", "action", "undo"):
            assert 'value="approve"' in client.get(PROPOSALS[name]).text
            assert client.post(PROPOSALS[name], {"decision": "approve"}).status_code == 302
    assert (state("proposed"), state("to-add")) == (AFTER, NEW)
    assert Image.objects.get().file.width == 2
    assert not Article.objects.filter(slug="to-delete").exists()
    assert (story("to-publish").status, story("to-undo").title) == ("published", "to-undo")


def test_a_proposed_delete_still_notices_a_later_edit(root, client):
    client.force_login(root)
    Article.objects.filter(slug="to-delete").update(notes="Keep this")
    with released_site(approval=True):
        assert "has changed since" in client.post(PROPOSALS["delete"], {"decision": "approve"}).text
    assert story("to-delete")


def test_the_token_and_the_tool_configurations_hold(root, client):
    def request(method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {"Authorization": f"Bearer {RECORD['token']}", "Accept": "application/json, text/event-stream"}
        return client.post("/mcp", message, "application/json", headers=headers).json()["result"]

    assert {tool["name"] for tool in request("tools/list")["tools"]} == {"entity_list", "list_tags"}
    assert request("tools/call", name="list_tags", arguments={})["structuredContent"]["count"] == 2
    assert "switched" in refused("access", root, "entity_delete", entity=ref(story("drafted"))).message


def test_a_repeated_call_finds_the_proposal_that_the_release_stored(root):
    ToolConfiguration.objects.all().delete()  # One switches entity_delete off.
    with released_site(approval=True):
        receipts = {
            "change": save(root, story("proposed"), **every_change(story("proposed"))),
            "delete": ok(root, "entity_delete", entity=ref(story("to-delete"))),
            "action": ok(root, "entity_action", action="publish", entities=[ref(story("to-publish"))]),
            "undo": ok(root, "entity_undo", change=str(Proposal.objects.exclude(undoes=None).get().undoes)),
        }
    assert {name: receipt["approval_url"] for name, receipt in receipts.items()}.items() <= PROPOSALS.items()


def test_what_a_later_release_stored_is_refused(root, client):
    Edit.objects.update(data='{"format": 2}')
    Proposal.objects.update(data='{"format": 2}')
    Handle.objects.filter(kind="entity").update(data=b'{"format": 2}')
    for failure in (
        refused("runtime", root, "entity_save", entity=HANDLES["draft"]),
        refused("runtime", root, "entity_undo", change=CHANGES["change"]),
    ):
        assert "later release of Handrail, in format 2" in failure.message
    client.force_login(root)
    for page in (client.get(PROPOSALS["change"]), client.post(PROPOSALS["change"], {"decision": "approve"})):
        assert (page.status_code, "must upgrade Handrail" in page.text) == (409, True)
    assert state("proposed") == BEFORE
