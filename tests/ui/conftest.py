from io import BytesIO

import PIL.Image
import pytest
from django.core.cache import cache
from django.core.files.base import ContentFile
from django.test import override_settings

from blog.models import Image
from tests.servers import serve
from tests.ui.gallery.models import Photo
from tests.ui.hosts import Host, bundle

URLCONF = "tests.ui.offers"


@pytest.fixture(autouse=True, scope="module")
def _urls():
    with override_settings(ROOT_URLCONF=URLCONF):
        yield


@pytest.fixture(autouse=True)
def _fresh():
    cache.clear()


@pytest.fixture(scope="session")
def host_script(tmp_path_factory):
    return bundle(tmp_path_factory.mktemp("host"))


@pytest.fixture
def host(page, host_script):
    from playwright.sync_api import expect

    expect.set_options(timeout=20_000)
    host = Host(page, host_script)
    yield host
    assert not host.refusals


@pytest.fixture
def site(transactional_db):
    with serve(urlconf=URLCONF, threads=4) as site:
        yield site


@pytest.fixture
def guarded_site(transactional_db):
    with serve(urlconf="tests.ui.guarded_urls", threads=4) as site:
        yield site


def encoded(picture, kind="PNG", **options):
    picture.save(file := BytesIO(), kind, **options)
    return file.getvalue()


def stored(title, data=None):
    data = encoded(PIL.Image.new("RGB", (48, 32), "seagreen")) if data is None else data
    return Image.objects.create(title=title, file=ContentFile(data, "picture.png"))


def photo(caption, **values):
    data = encoded(PIL.Image.new("RGB", (48, 32), "tomato"))
    return Photo.objects.create(caption=caption, file=ContentFile(data, "photo.png"), **values)
