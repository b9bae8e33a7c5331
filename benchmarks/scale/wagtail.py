"""Wagtail's pages through each caller, and at ten times the size."""

import itertools

from django.core.management import call_command

from benchmarks.scale.callers import through_each_caller
from benchmarks.scale.timing import TimedSite, Work
from benchmarks.wagtail.job import paragraph
from handrail.mcp import servers
from tests.wagtail.cms.models import ArticlePage
from tests.wagtail.content import Content, publish

PAGE = "cms.articlepage"
serial = itertools.count()


class Site(TimedSite):
    def __init__(self, quick):
        call_command("migrate", run_syncdb=True, verbosity=0)
        self.content = Content()
        super().__init__(self.content.moderator, quick)

    def article(self, paragraphs):
        """Publish a page, and return its reference."""
        body = [("paragraph", paragraph(number)) for number in range(paragraphs)]
        page = ArticlePage(title="Ferry", slug=f"ferry-{next(serial)}", intro="<p>At last.</p>", body=body)
        return f"{PAGE}:{publish(self.content.news, page).pk}"

    def block_edit(self, ref):
        """Return a function that makes the arguments of a save which changes the page's first paragraph."""
        block = self.call("entity_load", entity=ref)["values"]["body"][0]["id"]
        return lambda: {"entity": ref, "values": {"body": {"change": {block: paragraph(next(serial))}}}}


def features(site):
    edit = site.block_edit(ref := site.article(10))

    def drafted():
        return {"action": "publish", "entities": [site.call("entity_save", **edit())["ref"]]}

    return {
        "List the tree": ("entity_list", lambda: {"type": "wagtailcore.page"}),
        "Describe a page": ("entity_describe", lambda: {"entity": ref}),
        "Load a page of 10 blocks": ("entity_load", lambda: {"entity": ref}),
        "Change a block": ("entity_save", edit),
        "Publish": ("entity_action", drafted),
        "Undo a draft": ("entity_undo", lambda: {"change": site.call("entity_save", **edit())["change"]}),
    }


def loading(site, count):
    ref = site.article(count)
    return Work(lambda _: site.call("entity_load", entity=ref))


def saving(site, count):
    return Work(lambda arguments: site.call("entity_save", **arguments), site.block_edit(site.article(count)))


def listing(site, count):
    for _ in range(count - ArticlePage.objects.count()):
        site.article(1)
    return Work(lambda _: site.call("entity_list", type=PAGE, limit=count))


WORKS = [
    ("Load a page of {} blocks", loading, 20),
    ("Change one of {} blocks", saving, 20),
    ("List {} pages", listing, 10),
]


def tables(site):
    yield through_each_caller(site, servers()["harbour"], features(site), has_explorer=False)
    yield site.growth(WORKS)
