"""One contender loads an article and changes one paragraph, many times. Each result is checked in the database."""

import json
import logging
import re
import statistics
import time

from django.core.management import call_command
from django.test import Client

from tests.wagtail.cms.models import ArticlePage
from tests.wagtail.content import Content, fresh, latest, publish

SENTENCES = [
    "The ferry left the yard on Tuesday, after a winter in which both of its engines were rebuilt.",
    "Its crew will spend two weeks on <b>trials</b> in the sound before any passenger comes aboard.",
    "Fares stay as they were last year, and bicycles still travel free outside the morning rush.",
    "The harbour board expects a tenth more visitors once the new landing stage is open as well.",
    "Islanders have asked for a later boat on Fridays, which the council will discuss next month.",
]
PARAGRAPHS = 8
CHANGED = 4
"""The position of the paragraph that is changed."""


class Wire:
    """An MCP client that calls the site's WSGI handler, and counts the bytes of both bodies."""

    def __init__(self, token):
        headers = {"Authorization": f"Bearer {token}", "MCP-Protocol-Version": "2025-11-25"}
        self.http = Client(headers=headers | {"Accept": "application/json, text/event-stream"})
        self.calls = self.bytes = 0

    def send(self, method, **params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, separators=(",", ":"))
        answer = self.http.post("/mcp", body, content_type="application/json").getvalue()
        self.calls, self.bytes = self.calls + 1, self.bytes + len(body) + len(answer)
        return json.loads(answer)["result"]

    def call(self, name, **arguments):
        result = self.send("tools/call", name=name, arguments=arguments)
        assert not result.get("isError"), result["content"]
        return result["structuredContent"]


class Handrail:
    def token(self, user):
        from handrail import tokens

        return tokens.issue(user)[1]

    def change(self, wire, page, text):
        loaded = wire.call("entity_load", type="cms.articlepage", id=str(page.pk))
        block = loaded["values"]["body"][CHANGED]
        wire.call("entity_save", entity=loaded["entity"], values={"body": {"change": {block["id"]: text}}})
        return block["value"]


class WagtailMcp:
    def token(self, user):
        from wagtail.models import APIToken

        return APIToken.create_token(user=user, name="Benchmark")[1]

    def change(self, wire, page, text):
        # It takes a StreamField only whole, and this is the format that it takes back as it gave it.
        body = wire.call("pages_detail", page_id=page.pk, version="draft", rich_text_format="db_html")["body"]
        before, body[CHANGED]["value"] = body[CHANGED]["value"], text
        wire.call("pages_update", page_id=page.pk, fields={"body": body})
        return before


def paragraph(number):
    turn = number % len(SENTENCES)
    return f"<p>{number}. {' '.join(SENTENCES[turn:] + SENTENCES[:turn])}</p>"


def article(site):
    body = []
    for number in range(PARAGRAPHS):
        if number % 2 == 0:
            body.append(("heading", f"Part {number // 2 + 1}"))
        body.append(("paragraph", paragraph(number).replace("<p>", f'<p data-block-key="k{number:04}">')))
    return publish(site.news, ArticlePage(title="Ferry returns", slug="ferry", intro="<p>At last.</p>", body=body))


def without_keys(html):
    """Return rich text without the keys that Wagtail's editor gives to paragraphs. wagtail-mcp renews them all."""
    return re.sub(r' data-block-key="\w+"', "", html)


def blocks_of(page):
    return [block | {"value": without_keys(block["value"])} for block in page.body.raw_data]


def measure(name, rounds):
    """Return a contender's figures for one job, and for its list of tools."""
    logging.disable(logging.INFO)  # The SDK would print a line for each request.
    call_command("migrate", run_syncdb=True, verbosity=0)
    contender, site = {"Handrail": Handrail, "wagtail-mcp": WagtailMcp}[name](), Content()
    page, token = article(site), contender.token(site.editor)
    published, times = blocks_of(fresh(page)), []
    # The first round fills caches, and is not counted.
    for number in range(rounds + 1):
        wire, expected, text = Wire(token), blocks_of(latest(page)), paragraph(PARAGRAPHS + 2 + number)
        start = time.process_time()
        read = contender.change(wire, page, text)
        times.append(time.process_time() - start)
        assert without_keys(read) == expected[CHANGED]["value"], "The load did not give the latest draft."
        expected[CHANGED]["value"] = text
        assert blocks_of(latest(page)) == expected, "The draft differs in more than that paragraph."
        assert blocks_of(fresh(page)) == published, "The live page has changed."
    tools = (listing := Wire(token)).send("tools/list")["tools"]
    job = {"calls": wire.calls, "bytes": wire.bytes, "ms": round(statistics.median(times[1:]) * 1000)}
    return job | {"tools": len(tools), "listed": listing.bytes}
