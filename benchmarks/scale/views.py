"""The tools beside the admin's rendered pages, for the same job, on an admin that overrides its change view."""

from importlib import import_module, reload
from itertools import count

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.urls import clear_url_caches, reverse

from benchmarks.scale.site import ARTICLE
from blog.models import Article


def rows(site):
    article, numbers, posted = site.articles[0], count(), {}
    changelist = reverse("admin:blog_article_changelist")
    address = reverse("admin:blog_article_change", args=[article.pk])

    def change_view(self, request, object_id, *args, **kwargs):
        if Article.objects.filter(pk=object_id, title="Embargoed").exists():
            raise PermissionDenied
        posted.update(request.POST.lists())
        return admin.ModelAdmin.change_view(self, request, object_id, *args, **kwargs)

    def save_by_page(_):
        site.page(address)
        saved = site.page(address, posted | {"title": f"Story, take {next(numbers)}"}, status=302)
        site.page(saved["Location"])

    jobs = {
        "Load": (
            lambda _: site.call("entity_load", type=ARTICLE, id=str(article.pk)),
            lambda _: site.page(address),
        ),
        "Save": (
            lambda _: site.call(
                "entity_save", entity=site.refs(1)[0], values={"title": f"Story, take {next(numbers)}"}
            ),
            save_by_page,
        ),
        "List 25": (
            lambda _: site.call("entity_list", type=ARTICLE),
            lambda _: site.page(changelist),
        ),
        "Search": (
            lambda _: site.call("entity_list", type=ARTICLE, search="Story"),
            lambda _: site.page(f"{changelist}?q=Story"),
        ),
        "Describe": (lambda _: site.call("entity_describe", type=ARTICLE), lambda _: site.page(address)),
    }
    yield ["Job", "Tool, ms", "Pages, ms", "Share"]
    # A URL holds the method that its admin had, so the URLs are made again.
    type(admin.site.get_model_admin(Article)).change_view = change_view
    for name in ("newsroom.urls", settings.ROOT_URLCONF):
        reload(import_module(name))
    clear_url_caches()
    for name, works in jobs.items():
        tool, pages = (site.milliseconds(work, rounds=15, seconds=1) for work in works)
        yield [name, f"{tool:.1f}", f"{pages:.1f}", f"{tool / pages:.0%}"]


def tables(site):
    yield rows(site)
