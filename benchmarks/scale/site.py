"""The newsroom with many articles, and a stopwatch."""

import gc
import json
import random
import statistics
import time

from django.contrib.auth.models import Permission
from django.core.management import call_command
from django.test import Client

from blog.models import Article, Source
from blog.roles import staff_member
from handrail import tokens

ARTICLE = "blog.article"


def prose(length, seed=0):
    chance = random.Random(seed)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(2000)]
    return " ".join(chance.choices(words, k=length // 5))[:length].strip()


def milliseconds(work, prepare=lambda: None, *, rounds=5):
    """The median time of ``work(prepare())``, after one run that is not counted."""
    readings = []
    for _ in range(rounds + 1):
        given = prepare()
        gc.collect()
        began = time.perf_counter()
        work(given)
        readings.append((time.perf_counter() - began) * 1000)
    return statistics.median(readings[1:])


def message(name, arguments):
    envelope = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    method, params = ("tools/call", {"name": name, "arguments": arguments}) if name else ("tools/list", {})
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": envelope}}


def outputs_of(reply):
    result = json.loads(reply).get("result")
    if result is None or result.get("isError"):
        raise RuntimeError(reply[:1000])
    return result.get("structuredContent", result)


class Site:
    def __init__(self, shrink):
        self.shrink = shrink
        call_command("migrate", verbosity=0)
        call_command("seed", verbosity=0, stdout=None)
        self.user = staff_member("editor")
        self.user.user_permissions.add(Permission.objects.get(codename="use_explorer"))
        self.client = Client(headers={"Authorization": f"Bearer {tokens.issue(self.user)[1]}"})
        body = prose(1000)
        self.articles = Article.objects.bulk_create(
            Article(title=f"Story {n}", slug=f"story-{n}", body=body, author=self.user.author, price=1)
            for n in range(max(300, self.size(3000)))
        )
        Source.objects.bulk_create(Source(article=a, title="Notes", url="https://example.org/") for a in self.articles)

    def size(self, full):
        return max(1, full // self.shrink)

    def refs(self, count):
        return [f"{ARTICLE}:{article.pk}" for article in self.articles[:count]]

    def call(self, name=None, /, **arguments):
        """Call a tool over HTTP, in process and through the middleware. Without a name, list the tools."""
        body = message(name, arguments)
        headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": body["method"], "Mcp-Name": name or ""}
        return outputs_of(self.client.post("/mcp", body, "application/json", headers=headers).content)
