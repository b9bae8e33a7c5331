import pytest
from django.contrib import admin
from django.urls import set_urlconf

from blog.models import Tag
from tests.middleware import site
from tests.wire import exposed


@pytest.fixture
def use(db, settings, monkeypatch):
    """Give the tags to tenants, and return a function that adds the site's middleware by name."""
    settings.ROOT_URLCONF = site.__name__
    set_urlconf(None)  # Django leaves it set after a test that does not read its response to the end.
    site.visits.clear()
    Tag.objects.bulk_create([Tag(name="north pier"), Tag(name="south pier")])
    tag_admin = type(admin.site.get_model_admin(Tag))

    def save_model(self, request, tag, form, change):
        tag.name = f"{site.tenant()} {tag.name}"
        tag.save()

    monkeypatch.setattr(tag_admin, "get_queryset", lambda *_: Tag.objects.filter(name__startswith=site.tenant() or ""))
    monkeypatch.setattr(tag_admin, "save_model", save_model)

    def use(*names):
        settings.MIDDLEWARE = [*settings.MIDDLEWARE, *(f"{site.__name__}.{name}" for name in names)]

    with exposed(Tag, write=True, delete=True):
        yield use
