"""The tools beside the admin's rendered pages, for the same job, on an admin that overrides its change view."""

from importlib import import_module, reload
from itertools import count

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.test import Client
from django.urls import clear_url_caches, reverse

from benchmarks.scale.site import ARTICLE, milliseconds
from blog.models import Article


def table(site):
    article, browser, numbers, posted = site.articles[0], Client(), count(), {}
    browser.force_login(site.user)
    address = reverse("admin:blog_article_change", args=[article.pk])

    def change_view(self, request, object_id, *args, **kwargs):
        if Article.objects.filter(pk=object_id, title="Embargoed").exists():
            raise PermissionDenied
        posted.update(request.POST.lists())
        return admin.ModelAdmin.change_view(self, request, object_id, *args, **kwargs)

    def expect(status, response):
        if response.status_code != status:
            raise RuntimeError(f"The admin answered {response.status_code}.")

    def save_by_page(_):
        expect(200, browser.get(address))
        expect(302, saved := browser.post(address, posted | {"title": f"Story {next(numbers)}"}))
        expect(200, browser.get(saved["Location"]))

    jobs = {
        "Load": (
            lambda _: site.call("entity_load", type=ARTICLE, id=str(article.pk)),
            lambda _: expect(200, browser.get(address)),
        ),
        "Save": (
            lambda _: site.call("entity_save", entity=site.refs(1)[0], values={"title": f"Story {next(numbers)}"}),
            save_by_page,
        ),
        "List 25": (
            lambda _: site.call("entity_list", type=ARTICLE),
            lambda _: expect(200, browser.get(reverse("admin:blog_article_changelist"))),
        ),
        "Search": (
            lambda _: site.call("entity_list", type=ARTICLE, search="Story"),
            lambda _: expect(200, browser.get(reverse("admin:blog_article_changelist"), {"q": "Story"})),
        ),
        "Describe": (lambda _: site.call("entity_describe", type=ARTICLE), lambda _: expect(200, browser.get(address))),
    }
    yield ["Job", "Tool, ms", "Pages, ms", "Share"]
    # A URL holds the method that its admin had, so the URLs are made again.
    type(admin.site.get_model_admin(Article)).change_view = change_view
    for name in ("newsroom.urls", settings.ROOT_URLCONF):
        reload(import_module(name))
    clear_url_caches()
    for name, works in jobs.items():
        tool, pages = (milliseconds(work, rounds=3 if site.shrink > 1 else 15) for work in works)
        yield [name, f"{tool:.1f}", f"{pages:.1f}", f"{tool / pages:.0%}"]
