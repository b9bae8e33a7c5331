"""A decorator around one of the admin's URLs is asked with the request that the view gets."""

import gc
import weakref
from functools import wraps

import pytest
from django.contrib import admin
from django.contrib.auth.decorators import user_passes_test
from django.http import HttpResponseForbidden
from django.urls import URLResolver, path

from blog.models import Article
from tests.entities.admins import fresh, save
from tests.wire import ok, ref, refused


def refusing(asked):
    """Return a decorator that refuses a POST with the title "Closed"."""

    def decorate(view):
        @wraps(view)
        def wrapper(request, *args, **kwargs):
            asked.append(request.method)
            if request.method == "POST" and request.POST.get("title") == "Closed":
                return HttpResponseForbidden()
            return view(request, *args, **kwargs)

        return wrapper

    return decorate


def decorated(patterns, decorate):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            decorated(pattern.url_patterns, decorate)
        else:
            pattern.callback = decorate(pattern.callback)
    return patterns


def around_the_admins_urls(administer, settings, decorate):
    administer(Article, fields=("title",), get_urls=lambda self: decorated(admin.ModelAdmin.get_urls(self), decorate))


def inside_admin_view(administer, settings, decorate):
    def get_urls(self):
        views = {page: decorate(getattr(self, f"{page}_view")) for page in ("change", "delete")}
        own = [
            path(f"<path:object_id>/{page}/", self.admin_site.admin_view(view), name=f"blog_article_{page}")
            for page, view in views.items()
        ]
        return own + admin.ModelAdmin.get_urls(self)

    administer(Article, fields=("title",), get_urls=get_urls)


def around_the_sites_urls(administer, settings, decorate):
    class Site(admin.AdminSite):
        def get_urls(self):
            return decorated(super().get_urls(), decorate)

    administer(Article, site=Site("decorated"), fields=("title",))


def in_the_urlconf(administer, settings, decorate):
    site = administer(Article, fields=("title",))
    settings.ROOT_URLCONF = tuple(decorated([path("staff/", site.urls)], decorate))


@pytest.mark.parametrize("place", [around_the_admins_urls, inside_admin_view, around_the_sites_urls, in_the_urlconf])
def test_a_decorator_that_refuses_only_a_post_is_obeyed(administer, settings, editor, article, place):
    place(administer, settings, refusing(asked := []))
    assert ok(editor, "entity_load", type="blog.article", id=str(article.pk))["values"] == {"title": article.title}
    refused("access", editor, "entity_save", entity=ref(article), values={"title": "Closed"})
    assert fresh(article).title == "Harbour ferry returns"

    ok(editor, "entity_update_many", type="blog.article", all=True, values={"title": "Tried"}, dry_run=True)
    assert fresh(article).title == "Harbour ferry returns"

    asked.clear()
    save(editor, article, title="Open")
    assert (fresh(article).title, asked.count("POST")) == ("Open", 1)


def test_a_url_that_cannot_be_built_again_is_refused(administer, settings, editor, article):
    site = administer(Article, fields=("title",))
    view = site.admin_view(refusing([])(site.get_model_admin(Article).change_view))
    settings.ROOT_URLCONF = (path("staff/blog/article/<path:object_id>/change/", view), path("staff/", site.urls))
    failure = refused("runtime", editor, "entity_save", entity=ref(article), values={"title": "Closed"})
    assert "a person must use it" in failure.message
    assert fresh(article).title == "Harbour ferry returns"


def test_a_decorator_that_takes_the_place_of_admin_view_is_obeyed(administer, settings, root, editor, article):
    def get_urls(self):
        view = user_passes_test(lambda user: user.is_superuser)(self.change_view)
        return [path("<path:object_id>/change/", view, name="blog_article_change"), *admin.ModelAdmin.get_urls(self)]

    settings.HANDRAIL = {"SITE_URL": "http://testserver"}
    administer(Article, fields=("title",), get_urls=get_urls)
    refused("access", editor, "entity_load", entity=ref(article))
    refused("access", editor, "entity_save", entity=ref(article), values={"title": "Closed"})
    save(root, article, title="Open")
    assert fresh(article).title == "Open"


def test_an_admin_that_a_view_makes_for_one_request_does_not_outlive_it(administer, root, article):
    made = []

    def change_view(self, request, *args, **kwargs):
        other = admin.ModelAdmin(self.model, self.admin_site)
        made.append(weakref.ref(other))
        return other.change_view(request, *args, **kwargs)

    administer(Article, change_view=change_view)
    save(root, article, title="Open")
    gc.collect()
    assert made
    assert not any(each() for each in made)
