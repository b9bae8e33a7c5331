"""A page whose blocks are stored exactly as a test says, and that is read back from its revision's own JSON."""

import json
from functools import cached_property
from io import BytesIO

from django.core.files.base import ContentFile
from PIL import Image as Picture
from wagtail.documents.models import Document
from wagtail.images.models import Image

from tests.wagtail.content import fresh
from tests.wire import ok, ref, refused


def block(id, type, value):
    return {"type": type, "value": value, "id": id}


def image(title="Boat", **options):
    Picture.new("RGB", (8, 8), "teal").save(file := BytesIO(), "PNG")
    return Image.objects.create(title=title, file=ContentFile(file.getvalue(), f"{title}.png"), **options)


def document(title="Timetable"):
    return Document.objects.create(title=title, file=ContentFile(b"9:00", f"{title}.txt"))


class Article:
    """The site's article, as one user's agent edits it."""

    def __init__(self, site, *blocks, **fields):
        self.site, self.page, self.ref = site, site.article, ref(site.article)
        self.store(*blocks, **fields)

    @cached_property
    def user(self):
        return self.site.editor

    def store(self, *blocks, **fields):
        """Make a draft revision with exactly this content."""
        revision = fresh(self.page).save_revision()
        revision.content |= {"body": json.dumps(blocks), **fields}
        revision.save()

    @property
    def content(self):
        return fresh(self.page).latest_revision.content

    @property
    def stored(self):
        return json.loads(self.content["body"])

    def read(self, entity=None, field="body", **arguments):
        return ok(self.user, "field_get_value", entity=entity or self.ref, field=field, limit=20_000, **arguments)[
            "value"
        ]

    def save(self, body=None, user=None, **values):
        return ok(user or self.user, "entity_save", entity=self.ref, values=values | ({"body": body} if body else {}))

    def draft(self, body):
        return ok(self.user, "field_set_value", entity=self.ref, field="body", value=body)["entity"]

    def refusal(self, body=None, **values):
        before = self.content
        failure = refused("input", self.user, "entity_save", entity=self.ref, values=values or {"body": body})
        assert self.content == before
        return failure.message
