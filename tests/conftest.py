import gc
from decimal import Decimal
from io import BytesIO

import hypothesis
import PIL.Image
import pytest
from django.core.files.base import ContentFile

from blog.models import Article, Image, Tag
from blog.roles import staff_member
from tests.browsers import browser, page  # noqa: F401 - fixtures

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    """Spare the garbage collector the imported modules and the collected tests, which stay until the end."""
    gc.freeze()


@pytest.fixture
def editor(db):
    """Staff, with every permission of the blog app."""
    return staff_member("editor")


@pytest.fixture
def contributor(db):
    """Staff, who sees only their own articles, without the notes, and cannot change their status."""
    return staff_member("contributor")


@pytest.fixture
def tags(db):
    return [Tag.objects.create(name=name) for name in ("coast", "science", "transport")]


@pytest.fixture
def image(db):
    file = BytesIO()
    PIL.Image.new("RGB", (16, 9), "steelblue").save(file, "PNG")
    return Image.objects.create(title="Harbour at dawn", file=ContentFile(file.getvalue(), "harbour.png"))


@pytest.fixture
def article(contributor, tags):
    """The contributor's draft, with the first tag and one source."""
    article = Article.objects.create(
        title="Harbour ferry returns",
        slug="harbour-ferry-returns",
        body="The ferry sails again in May.\n\nBicycles travel free.",
        author=contributor.author,
        price=Decimal("1.50"),
        notes="Check the fares.",
    )
    article.tags.add(tags[0])
    article.sources.create(title="Timetable", url="https://example.org/timetable")
    return article


@pytest.fixture
def editors_article(editor):
    """An article that the contributor cannot see."""
    return Article.objects.create(
        title="Council weighs a path",
        slug="council-weighs-a-path",
        body="The council votes next month.",
        author=editor.author,
        notes="Hold until the vote.",
    )
