"""Records what a release stores, as a fixture. A recorded file is never changed.

Run it on the source of that release:  RECORD_TO=tests/released/format_N.json pytest tests/released/record.py
"""

import base64
import json
import os
from decimal import Decimal
from io import BytesIO
from pathlib import Path

import PIL.Image
from django.apps import apps
from django.contrib.auth.models import User
from django.core import serializers
from django.test import Client
from django.utils import timezone

from blog.models import Article, Author, Tag
from handrail import HandleStore, tokens
from handrail.models import ToolConfiguration
from tests.entities.admins import draft, new, save
from tests.released.site import released_site
from tests.wire import ok, ref, refused
from tests.zoo.models import Enclosure, Note, Specimen

SOURCE = {"title": "Fares", "url": "https://example.org/fares"}
SPECIMEN = {
    "big": "9007199254740993",
    "boolean": True,
    "date": "2027-01-31",
    "datetime": "2027-01-31T09:30:00.000123+01:00",
    "decimal": "1.5",
    "duration": "P1DT2H",
    "float": 0.1,
    "json": {"sizes": [1, True, None]},
    "text": "Größe\nŁódź",
    "time": "09:30:00",
    "uuid": "0f8fad5b-d9cb-469f-a165-70867728950e",
}


def story(slug):
    """A stored article with one tag and two sources. A browser has saved its line ends."""
    article = Article.objects.create(
        title=slug, slug=slug, body="One.\r\n\r\nTwo.", author=Author.objects.get(), price=Decimal("1.50")
    )
    article.tags.add(Tag.objects.get(name="coast"))
    article.sources.create(title="Timetable", url="https://example.org/timetable")
    article.sources.create(title="Map", url="https://example.org/map")
    return article


def every_change(article):
    changed, removed = article.sources.order_by("pk")
    return {
        "title": "Changed",
        "price": "9.00",
        "tags": [ref(Tag.objects.get(name="science"))],
        "sources": {"add": [SOURCE], "change": {str(changed.pk): {"title": "Times"}}, "remove": [removed.pk]},
    }


def new_story(user, slug):
    values = {"title": slug, "body": "One.\nTwo.", "author": Author.objects.get().pk, "sources": {"add": [SOURCE]}}
    return new(user, Article, **values, tags=[ref(Tag.objects.get(name="coast"))])


def picture():
    PIL.Image.new("RGB", (2, 2), "steelblue").save(file := BytesIO(), "PNG")
    return {"title": "Harbour", "file": {"name": "harbour.png", "base64": base64.b64encode(file.getvalue()).decode()}}


def handles(user):
    drafted, contested = story("drafted"), story("contested")
    conflict = draft(user, contested, title="Ours")
    Article.objects.filter(pk=contested.pk).update(title="Theirs")
    refused("input", user, "entity_save", entity=conflict)
    return {
        "draft": draft(user, drafted, **every_change(drafted)),
        "conflict": conflict,
        "new row": new_story(user, "unsaved"),
        "default key": new(user, Note, text="Feed at nine"),
        "every type": draft(user, Specimen.objects.create(char="drafted"), **SPECIMEN),
        "masked": draft(user, Enclosure.objects.create(name="drafted", gate_code="1234"), gate_code="5678"),
        "upload": ok(user, "entity_new", type="blog.image", values=picture())["entity"],
        "value": HandleStore(user).store({"numbers": [1, 2]}),
        "bytes": HandleStore(user).store(b"\x00\xff"),
    }


def changes(user):
    changed, pair = story("changed"), [ref(story("bulk-1")), ref(story("bulk-2"))]
    receipts = {
        "change": save(user, changed, **every_change(changed)),
        "add": save(user, new_story(user, "added")),
        "bulk": ok(user, "entity_update_many", type="blog.article", entities=pair, values={"price": {"add": 1}}),
        "every type": save(user, Specimen.objects.create(char="changed"), **SPECIMEN),
        "own field": save(user, Enclosure.objects.create(name="changed"), remark="Quiet"),
        "action": ok(user, "entity_action", action="publish", entities=[ref(story("published"))]),
        "delete": ok(user, "entity_delete", entity=ref(story("deleted"))),
        "undo": ok(user, "entity_undo", change=save(user, story("undone"), title="Undone")["change"]),
    }
    return {name: receipt["change"] for name, receipt in receipts.items()}


def proposals(user, earlier):
    proposed = story("proposed")
    receipts = {
        "change": save(user, proposed, **every_change(proposed)),
        "add": save(user, new_story(user, "to-add")),
        "upload": save(user, ok(user, "entity_new", type="blog.image", values=picture())["entity"]),
        "delete": ok(user, "entity_delete", entity=ref(story("to-delete"))),
        "action": ok(user, "entity_action", action="publish", entities=[ref(story("to-publish"))]),
        "undo": ok(user, "entity_undo", change=earlier),
        "approved": save(user, story("approved"), title="Approved"),
        "rejected": save(user, story("rejected"), title="Rejected"),
    }
    urls = {name: receipt["approval_url"] for name, receipt in receipts.items()}
    (browser := Client()).force_login(user)
    assert browser.post(urls["approved"], {"decision": "approve"}).status_code == 302
    assert browser.post(urls["rejected"], {"decision": "reject", "reason": "Too soon"}).status_code == 302
    return urls


def test_record(db):
    user = User.objects.create_superuser("root")
    Author.objects.create(name="Desk")
    Tag.objects.bulk_create([Tag(name="coast"), Tag(name="science")])
    with released_site():
        names = {"handles": handles(user), "changes": changes(user)}
        earlier = save(user, story("to-undo"), title="To undo")["change"]
    with released_site(approval=True):
        names["proposals"] = proposals(user, earlier)
    _, names["token"] = tokens.issue(user, name="laptop", read_only=True, tools=["entity_list", "list_tags"])
    ToolConfiguration.objects.create(tool="entity_delete", enabled=False)
    ToolConfiguration.objects.create(
        tool="entity_list", server="newsroom", name="list_tags", description="List tags.", locked={"type": "blog.tag"}
    )
    models = [User, *apps.get_app_config("blog").get_models(), Article.tags.through, Specimen, Enclosure]
    models += [model for model in apps.get_app_config("handrail").get_models() if not model._meta.proxy]
    rows = serializers.serialize("python", [row for model in models for row in model.objects.order_by("pk")])
    for row in rows:
        row["fields"].pop("tags", None)  # The links are recorded as rows, so that they keep their ids.
    # As text, since Django's own encoder drops microseconds.
    text = json.dumps({"at": timezone.now(), **names, "rows": rows}, default=str, indent=1, ensure_ascii=False)
    Path(os.environ["RECORD_TO"]).write_text(text + "\n", encoding="utf-8")
