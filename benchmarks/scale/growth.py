"""Time and peak memory at one size and at ten times that."""

import itertools

from django.conf import settings
from django.core.management import call_command
from django.test import override_settings
from django.urls import reverse

from benchmarks.scale.site import ARTICLE, AUTHOR, FILLED, TAG, prose
from benchmarks.scale.timing import Work
from blog.models import Article, Author, Source, Tag
from handrail import ANY_USER, ENTITIES_AS_HANDLES, HandleStore, Invoker, testing, tool
from handrail.mcp import Server
from handrail.models import Edit, Proposal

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

    return Work(work)


def listing_tools(site, count):
    client = defining_tools(site, count).run(None)
    return Work(lambda _: client.tools())


def making_handles(site, count):
    return Work(lambda _: succeed(site, first_articles, count=count))


def changing_handles(site, count):
    handles = succeed(site, first_articles, count=count)
    return Work(lambda _: succeed(site, describe_heroes, articles=handles))


def first(site, count):
    return {"id__range": [site.articles[0].pk, site.articles[count - 1].pk]}


def editing_rows(site, count):
    filters = first(site, count)
    return Work(lambda _: site.call("entity_update_many", type=ARTICLE, filters=filters, values={"price": {"add": 1}}))


def storing(site, length):
    store, text = HandleStore(site.user), prose(length)
    return Work(lambda _: site.call("handle_read", handle=store.store(text), offset=length // 2))


def diffing(site, length):
    old = prose(length)
    Article.objects.filter(pk=site.articles[-1].pk).update(body=old)
    new = " ".join(word if n % 100 else "changed" for n, word in enumerate(old.split()))
    handle = site.call("field_set_value", entity=f"{ARTICLE}:{site.articles[-1].pk}", field="body", value=new)["entity"]
    return Work(lambda _: site.call("entity_diff", entity=handle))


def totalling(site, count):
    query = {"type": ARTICLE, "filters": first(site, count), "group_by": ["updated_at__month"]}
    totals = {"takings": {"sum": "price"}, "sources": {"count": "sources"}}
    return Work(lambda _: site.call("entity_aggregate", **query, totals=totals))


def searching(site, count):
    last = site.fill(Tag, count)[-1]

    def search(_):
        assert site.call("entity_search", query=f"Name-{last}")["items"]

    return Work(search)


def exporting(site, count):
    site.fill(Tag, count)

    def download(_):
        assert site.page(site.call("entity_export", type=TAG, filters=FILLED)["url"]).getvalue().count(b"\n") > count

    return Work(download)


def importing(site, count):
    ids = site.fill(Tag, count)

    def send(text):
        assert site.call("entity_import", type=TAG, text=text)["updated"] == count

    return Work(send, lambda: "id,name\n" + "".join(f"{pk},Name {next(serial)}\n" for pk in ids))


def replace_in_tags(site):
    return site.call("entity_update_many", type=TAG, filters=FILLED, values={"name": {"find": "-", "replace": "-."}})


def replacing(site, count):
    site.fill(Tag, count)

    def replace(_):
        assert replace_in_tags(site)["count"] == count

    return Work(replace)


def undoing_rows(site, count):
    site.fill(Tag, count)
    return Work(lambda change: site.call("entity_undo", change=change), lambda: replace_in_tags(site)["change"])


def undoing_changes(site, count):
    ids = site.fill(Tag, count)

    def change(pk):
        return site.call("entity_save", entity=f"{TAG}:{pk}", values={"name": f"Name {next(serial)}"})["change"]

    return Work(lambda changes: site.call("entity_undo", changes=changes), lambda: list(map(change, ids)))


def jobs_from(rows):
    return override_settings(HANDRAIL=settings.HANDRAIL | {"JOB_ROWS": rows})


def working(site, count):
    site.fill(Tag, count)

    def work(_):
        with jobs_from(0):
            job = replace_in_tags(site)["job"]
            call_command("db_worker", "--batch", "--no-startup-delay", "--no-reload", verbosity=0)
        assert site.call("job_status", job=job)["result"]["count"] == count

    return Work(work)


def propose(site):
    values = {"name": f"Name {next(serial)}"}
    return site.call("entity_update_many", type=AUTHOR, filters=FILLED, values=values)["approval_url"]


def proposing(site, count):
    site.fill(Author, count)
    return Work(lambda _: propose(site))


def reviewing(site, count):
    address = proposing(site, count).run(None)
    return Work(lambda _: site.page(address))


def approving(site, count):
    site.fill(Author, count)

    def approve(address):
        site.page(address, {"decision": "approve"}, status=302)
        assert not Author.objects.filter(name__startswith="Name-").exists()

    return Work(approve, lambda: propose(site))


def showing_a_change(site, count):
    site.fill(Tag, count)
    address = reverse("admin:handrail_edit_change", args=[replace_in_tags(site)["change"]])
    return Work(lambda _: site.page(address))


def listing_history(site, count):
    Edit.objects.all().delete()
    undoing_changes(site, count).prepare()
    return Work(lambda _: site.page(reverse("admin:handrail_edit_changelist")))


def listing_proposals(site, count):
    Proposal.objects.all().delete()
    for pk in site.fill(Author, count):
        site.call("entity_save", entity=f"{AUTHOR}:{pk}", values={"name": "Renamed"})
    return Work(lambda _: site.page(reverse("admin:handrail_proposal_changelist")))


def editing_beside_inline_rows(site, count):
    article = site.articles[-2]
    article.sources.all().delete()
    Source.objects.bulk_create(
        Source(article=article, title=f"Notes {n}", url=f"https://example.org/{n}") for n in range(count)
    )
    entity = f"{ARTICLE}:{article.pk}"
    return Work(lambda _: site.call("entity_save", entity=entity, values={"hero_alt": f"Hero {next(serial)}"}))


def adding_a_member(site, count):
    article, links = site.articles[-3], Article.tags.through
    article.tags.clear()
    new, *others = site.fill(Tag, count + 1)
    links.objects.bulk_create(links(article=article, tag_id=pk) for pk in others)
    arguments = {"entity": f"{ARTICLE}:{article.pk}", "values": {"tags": {"add": [f"{TAG}:{new}"]}}}
    return Work(lambda _: site.call("entity_save", **arguments), lambda: article.tags.remove(new))


WORKS = [
    ("Define and first list {} tools", defining_tools, 200),
    ("List {} tools again", listing_tools, 200),
    ("Return {} new handles", making_handles, 100),
    ("Change {} handles", changing_handles, 100),
    ("Store and read {} bytes", storing, 1_000_000),
    ("Diff {} bytes, every hundredth word changed", diffing, 50_000),
    ("Totals of {} articles and their sources", totalling, 300),
    ("Search across types, with {} tags", searching, 10_000),
    ("Export and download {} tags", exporting, 2000),
    ("Import {} tags", importing, 300),
    ("Find and replace in {} tags", replacing, 300),
    ("The same as a job, with its worker: {} tags", working, 300),
    ("Bulk-edit {} articles, which have an inline", editing_rows, 15),
    ("Undo one change of {} tags", undoing_rows, 300),
    ("Undo {} changes", undoing_changes, 15),
    ("Propose a change of {} authors", proposing, 50),
    ("The review page of {} authors", reviewing, 50),
    ("Approve {} authors", approving, 50),
    ("The list page, with {} proposals", listing_proposals, 25),
    ("The history page, with {} changes", listing_history, 25),
    ("The page of a change of {} tags", showing_a_change, 300),
    ("Edit one field of an article with {} inline rows", editing_beside_inline_rows, 500),
    # This comes last, since its links keep the tags from being filled again.
    ("Add one tag to an article with {}", adding_a_member, 5000),
]


def tables(site):
    with jobs_from(10**6):
        yield site.growth(WORKS)
