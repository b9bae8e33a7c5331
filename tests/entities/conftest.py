import pytest
from django.contrib.auth.models import User

from blog.models import Article, Author, Image, Tag
from tests.entities.admins import administer  # noqa: F401
from tests.wire import exposed
from tests.zoo.models import Specimen


@pytest.fixture(autouse=True)
def _exposures():
    with (
        exposed(Article, write=True, delete=True),
        exposed(Author, write=True, delete=True),
        exposed(Image, write=True),
        exposed(Tag),
        exposed(Specimen, write=True),
    ):
        yield


@pytest.fixture
def root(db):
    return User.objects.create_superuser("root")
