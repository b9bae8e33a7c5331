"""The manual's pages on the entity tools, and what everyday jobs cost over MCP."""

import re
from decimal import Decimal

import pytest
from django.contrib import admin
from django.core.management.color import no_style
from django.db import connection, models
from django.test.utils import isolate_apps

from blog.models import Article, Author, Tag
from handrail import entities
from handrail.entities.policies.exposures import exposures
from handrail.mcp import Server
from handrail.tokens import issue
from tests import docs
from tests.mcp.clients import Wire
from tests.servers import ROOT
from tests.wire import WIRE

PAGE = "docs/how-to/edit-content.md"
BODY = "Boats wait for the turn.\r\n" * 1000 + "Then teh tide comes in. " + "Gulls circle the quay.  \n" * 1000

urlpatterns = Server("entity-tools", tools=entities.TOOLS).urls


def test_each_job_takes_the_calls_and_the_text_that_the_manual_says(root):
    author, tag = Author.objects.create(pk=1, name="The Editor"), Tag.objects.create(pk=1, name="coast")
    published = {"author": author, "price": Decimal("1.95"), "status": "published"}
    Article.objects.bulk_create(
        Article(pk=n, title=f"Article {n}", slug=f"a{n}", body="The harbour" if n <= 40 else "Inland", **published)
        for n in range(1, 301)
    )
    Article.objects.filter(pk=1).update(title="Harbour ferry returns")
    Article.objects.create(pk=301, title="Tides", slug="tides", body=BODY, author=author)
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), [Article]):
            cursor.execute(statement)
    wire, sizes = Wire(issue(root)[1]), []

    def call(tool, /, **arguments):
        result = wire.call(tool, **arguments)
        assert not result["isError"], result["content"][0]
        sizes[-1].append(sum(len(block["text"].encode()) for block in result["content"]))
        return result["structuredContent"]

    for block in docs.blocks(PAGE, "pycon"):
        sizes.append([])
        docs.check_session(block, PAGE, {"call": call})

    jobs = re.findall(r"^\| (.+) \| (\d) \| under (\d) KB \|$", (ROOT / PAGE).read_text(), re.MULTILINE)
    assert len(jobs) == 5
    for (job, calls, kilobytes), replies in zip(jobs, sizes, strict=False):
        print(job, replies)
        assert len(replies) == int(calls), job
        assert sum(replies) < int(kilobytes) * 1000, job
    assert Article.objects.filter(price="2.15").count() == 300
    assert tag.articles.count() == 40
    assert len(BODY) > 50_000
    assert Article.objects.get(pk=301).body == BODY.replace("teh", "the")
    assert Article.objects.get(slug="night-buses-return").sources.count() == 3


@pytest.fixture
def nothing_exposed():
    before = dict(exposures)
    exposures.clear()
    yield
    exposures.clear()
    exposures.update(before)


@pytest.mark.urls(__name__)
@isolate_apps("tests.vault")
def test_the_list_of_tools_is_small_and_the_same_for_1_model_and_for_56(root, nothing_exposed):
    wire, site, lists = Wire(issue(root)[1]), admin.AdminSite(), []
    for number in range(56):
        model = type(f"Kind{number}", (models.Model,), {"__module__": "tests.vault.models"})
        site.register(model)
        entities.expose(model, write=True, delete=True, site=site)
        if number in (0, 55):
            lists.append(wire.send("tools/list"))
    assert len(lists[0].json()["result"]["tools"]) == len(entities.TOOLS)
    assert lists[0].content == lists[1].content
    print(len(lists[0].content), "bytes")
    assert len(lists[0].content) < 30_000


def test_the_page_on_exposing_a_model(nothing_exposed, editor, contributor, article, editors_article):
    docs.run("docs/how-to/expose.md", editor=editor, contributor=contributor, editors_article=editors_article)


def test_the_reference_has_every_tool_with_its_arguments():
    text = (ROOT / "docs/reference/entity-tools.md").read_text().partition("## The tools")[2].partition("\n## ")[0]
    rows = dict(re.findall(r"^\| `(\w+)` \|([^|]*)\|", text, re.MULTILINE))
    for tool in entities.TOOLS:
        schema = tool.definition(WIRE).input_schema
        own = {*schema.get("properties", ())} - {"idempotency_key"}
        assert {*re.findall(r"`(\w+)`", rows[tool.name])} == own, tool.name
        assert {*re.findall(r"\*\*`(\w+)`", rows[tool.name])} == {*schema.get("required", ())}, tool.name
