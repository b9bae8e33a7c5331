"""Makes an export, and fetches its link as the user's browser would."""

import csv
import io
from urllib.parse import urlsplit

from django.test import Client

from handrail import entities
from tests.wire import ok


class Readable(entities.Policy):
    """Lets everyone read every row, without an admin."""

    def allows(self, ctx, verb, row=None):
        return verb == "view"

    def rows(self, ctx):
        return self.model.objects.all()

    def fields(self, ctx, row=None):
        return ["name"]


def browser_of(user, **session):
    browser = Client()
    browser.force_login(user)
    stored = browser.session
    stored.update(session)
    stored.save()
    return browser


def fetch(browser, url, **options):
    return browser.get(urlsplit(url).path, **options)


def content(response):
    assert response.status_code == 200, response.content
    return b"".join(response.streaming_content)


def exported(user, **arguments):
    """Return the bytes of an export."""
    return content(fetch(browser_of(user), ok(user, "entity_export", **arguments)["url"]))


def csv_rows(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
