"""What an agent learns from entity_types and entity_describe before it asks for any row."""

import json
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
from django.contrib.auth.models import Permission, User
from django.db import models
from django.test.utils import isolate_apps
from django.utils import timezone
from django.utils.translation import gettext_lazy

from blog.models import Article, Tag
from handrail import DefinitionError, entities
from handrail.tools.results import as_text, reply_parts
from tests.entities.admins import staff
from tests.vault.exposures import vault_exposed
from tests.vault.models import Agent, Case, Topic
from tests.wire import exposed, ok, ref, refused, run


def found(user, search):
    return [kind["type"] for kind in ok(user, "entity_types", search=search)["types"]]


def relations(user, kind):
    described = ok(user, "entity_describe", type=kind).get("relations", ())
    return {each["name"]: (each["to"], each["many"]) for each in described}


@pytest.mark.parametrize("use_tz", [True, False])
def test_the_types_come_with_the_user_and_the_time_in_the_sites_zone(editor, settings, use_tz):
    settings.USE_TZ = use_tz
    with timezone.override("Asia/Kolkata"):
        reply = ok(editor, "entity_types")
    assert reply["me"] == {"ref": ref(editor), "label": editor.username}
    assert (reply["timezone"], reply["now"][-6:]) == ("Asia/Kolkata", "+05:30")
    assert abs(datetime.fromisoformat(reply["now"]) - datetime.now(UTC)) < timedelta(minutes=10)


def test_guidance_is_given_with_its_type_and_is_searched(editor):
    with exposed(Tag, guidance=gettext_lazy("Reuse a keyword before you add one.")):
        [kind] = ok(editor, "entity_types", search="KEYWORD reuse")["types"]
        assert (kind["type"], kind["guidance"]) == ("blog.tag", "Reuse a keyword before you add one.")
        assert ok(editor, "entity_describe", type="tag")["guidance"] == kind["guidance"]
    assert "guidance" not in ok(editor, "entity_describe", type="tag")


def test_guidance_must_be_text():
    with pytest.raises(DefinitionError, match="one text"):
        entities.expose(Permission, guidance=["Be kind."])


def test_a_search_finds_a_type_by_its_plural_and_never_one_that_is_hidden(editor, root):
    assert found(editor, "Articles") == ["blog.article"]
    assert found(root, "specimen") == ["zoo.specimen"]
    hidden, absent = (run(editor, "entity_types", search=word) for word in ("specimen", "unicorn"))
    assert hidden.outputs["types"] == absent.outputs["types"] == []
    assert hidden.hints == absent.hints
    assert "leave search out" in hidden.hints[0]


class Open(entities.Policy):
    def rows(self, ctx):
        return self.model.objects.none()

    def allows(self, ctx, verb, row):
        return True

    def fields(self, ctx, row):
        return []


@isolate_apps("tests.zoo")
def test_300_types_come_in_replies_that_fit_and_say_how_to_go_on(root):
    with ExitStack() as stack:
        for number in range(300):
            model = type(f"WarehouseLedgerEntry{number}", (models.Model,), {"__module__": "tests.zoo.models"})
            stack.enter_context(exposed(model, write=True, policy=Open, guidance="Ask the stock desk first."))
        replies = [run(root, "entity_types", search="zoo.warehouse")]
        while cursor := replies[-1].outputs.get("cursor"):
            replies.append(run(root, "entity_types", search="zoo.warehouse", cursor=cursor))
        assert found(root, "ledgerentry299") == ["zoo.warehouseledgerentry299"]
    texts = [as_text(reply_parts(reply)) for reply in replies]
    assert len(texts) > 1
    assert max(map(len, texts)) <= 24_000
    assert "There are 300 types" in texts[0]
    assert "with this cursor" in texts[0]
    assert all(reply.outputs["me"]["label"] == "root" for reply in replies)
    listed = [kind["type"] for reply in replies for kind in reply.outputs["types"]]
    assert len(listed) == len({*listed}) == 300


def test_relations_lead_both_ways(editor, article):
    assert relations(editor, "blog.article") == {
        "sources": ("blog.source", True),
        "author": ("blog.author", False),
        "tags": ("blog.tag", True),
        "hero": ("blog.image", False),
    }
    assert relations(editor, "blog.author") == {"articles": ("blog.article", True)}


def test_a_relation_is_left_out_where_its_type_or_its_field_is_hidden(article, root):
    assert relations(staff("view_author"), "blog.author") == {}
    assert relations(staff("view_article", "view_tag"), "blog.article") == {"tags": ("blog.tag", True)}
    with exposed(Article, fields=["title", "tags"]):
        assert relations(root, "blog.author") == {}


@pytest.mark.parametrize("model", [Agent, Case, Topic, User])
def test_the_relations_are_those_that_a_filter_and_a_load_can_follow(root, model):
    clerk, kind = staff("view_agent", "change_case", "view_topic", "view_user"), model._meta.label_lower
    Case.objects.create(title="Case", lead=Agent.objects.create(alias="A"), theme=Topic.objects.create(name="T"))
    with vault_exposed():
        for user in (clerk, root):
            listed = relations(user, kind)
            for name in (field.name for field in model._meta.get_fields() if field.is_relation):
                arguments = {"type": kind, "filters": {f"{name}__id__gt": 0}}
                if name in listed:
                    ok(user, "entity_list", **arguments)
                    [row, *_] = ok(user, "entity_list", type=kind)["items"]
                    ok(user, "entity_load", entity=row["ref"], include=[name])
                else:
                    refused("input", user, "entity_list", **arguments)
        assert "handle" not in json.dumps(relations(clerk, kind))
