"""Time and peak memory at one size and at ten times that."""

import itertools
import tracemalloc

from benchmarks.scale.site import ARTICLE, milliseconds, prose
from blog.models import Article
from handrail import ANY_USER, ENTITIES_AS_HANDLES, HandleStore, Invoker, testing, tool
from handrail.mcp import Server

WIRE = Invoker("agent", {ENTITIES_AS_HANDLES})
serial = itertools.count()


def succeed(site, made, **arguments):
    outcome = made.run(site.user, arguments, invoker=WIRE)
    assert outcome.ok, outcome.message
    return outcome.outputs["result"]


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool(permission=ANY_USER, operation="read")
def first_articles(count: int) -> list[Article]:
    """Give handles."""
    return list(Article.objects.filter(slug__startswith="story-").order_by("-pk")[:count])


@tool(permission=ANY_USER, operation="write")
def describe_heroes(articles: list[Article]) -> list[Article]:
    """Change every draft."""
    text = f"Hero {next(serial)}"
    for article in articles:
        article.hero_alt = text
    return articles


def defining_tools(site, count):
    def work(_):
        define = [tool(permission="blog.view_tag", operation="read", name=f"add_{n}") for n in range(count)]
        client = testing.Client(Server("many", tools=[decorator(add) for decorator in define]), site.user)
        assert len(client.tools()) == count
        return client

    return work


def listing_tools(site, count):
    client = defining_tools(site, count)(None)
    return lambda _: client.tools()


def making_handles(site, count):
    return lambda _: succeed(site, first_articles, count=count)


def changing_handles(site, count):
    handles = succeed(site, first_articles, count=count)
    return lambda _: succeed(site, describe_heroes, articles=handles)


def editing_rows(site, count):
    filters = {"id__range": [site.articles[0].pk, site.articles[count - 1].pk]}
    return lambda _: site.call("entity_update_many", type=ARTICLE, filters=filters, values={"price": {"add": 1}})


def storing(site, length):
    store, text = HandleStore(site.user), prose(length)
    return lambda _: site.call("handle_read", handle=store.store(text), offset=length // 2)


def diffing(site, length):
    old = prose(length)
    Article.objects.filter(pk=site.articles[-1].pk).update(body=old)
    new = " ".join(word if n % 100 else "changed" for n, word in enumerate(old.split()))
    handle = site.call("field_set_value", entity=f"{ARTICLE}:{site.articles[-1].pk}", field="body", value=new)["entity"]
    return lambda _: site.call("entity_diff", entity=handle)


WORKS = [
    ("Define and first list 1,000 and 10,000 tools", defining_tools, 1000),
    ("List them again", listing_tools, 1000),
    ("Return 100 and 1,000 new handles", making_handles, 100),
    ("Change 100 and 1,000 handles", changing_handles, 100),
    ("Bulk-edit 300 and 3,000 rows", editing_rows, 300),
    ("Store and read 1 and 10 MB", storing, 1_000_000),
    ("Diff 50 and 500 KB, every hundredth word changed", diffing, 50_000),
]


def peak(work):
    tracemalloc.start()
    work(None)
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size / 1e6


def table(site):
    yield ["Work", "ms", "ms at 10x", "Ratio", "Peak MB", "MB at 10x", "Ratio"]
    for name, prepare, size in WORKS:
        times, peaks = [], []
        for factor in (1, 10):
            work = prepare(site, site.size(size) * factor)
            times.append(milliseconds(work, rounds=1 if prepare in (defining_tools, editing_rows) else 5))
            peaks.append(peak(work))
        yield [name, *(f"{figure:,.1f}" for a, b in (times, peaks) for figure in (a, b, b / a))]
