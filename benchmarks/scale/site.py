"""The newsroom with many articles, and a stopwatch."""

import gc
import json
import random
import statistics
import time

from django.contrib.auth.models import Permission
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application

from benchmarks import direct
from benchmarks.requests import Request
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
        self.token, self.application = tokens.issue(self.user)[1], get_wsgi_application()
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
        headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": body["method"], "mcp-name": name or ""}
        return outputs_of(self.post(json.dumps(body).encode(), headers))

    def post(self, body, headers):
        # Not by Django's test client, which keeps a little memory for each request.
        headers = headers | {"host": "testserver", "authorization": f"Bearer {self.token}"}
        headers |= {"content-type": "application/json", "content-length": str(len(body))}
        return direct.send_wsgi(self.application, [direct.environ(Request(0, headers, body))])[0]
