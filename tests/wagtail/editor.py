"""Wagtail's own editor, used as a browser uses it, and what it leaves in the database."""

import json
from contextlib import contextmanager

from bs4 import BeautifulSoup
from django.core.management.color import no_style
from django.db import connection, transaction
from django.test import Client
from django.urls import reverse
from taggit.models import Tag
from wagtail.models import ModelLogEntry, Page, PageLogEntry, PageSubscription, Revision, TaskState, WorkflowState

from tests.wagtail.cms.models import Category, EventPage, EventTag, Notice, NoticeLine, Speaker, Talk

TABLES = [Page, EventPage, Speaker, Talk, EventTag, EventPage.categories.through, Category, Notice, NoticeLine]
TABLES += [Revision, PageLogEntry, ModelLogEntry, PageSubscription, WorkflowState, TaskState]
VARYING = ("timestamp", "uuid", "translation_key", "created")


def address(name, row, *args):
    namespace = "wagtailadmin_pages" if isinstance(row, Page) else row.snippet_viewset.url_namespace
    return reverse(f"{namespace}:{name}", args=[row.pk, *args])


def client_of(user):
    client = Client()
    client.force_login(user)
    return client


def inputs_of(user, url):
    """Return what the page's form would send, less what its scripts add."""
    response = client_of(user).get(url)
    assert response.status_code == 200
    page = BeautifulSoup(response.content, "html.parser")
    data = {}
    for each in page.find_all(["input", "textarea", "select"], attrs={"name": True}):
        if "__prefix__" in each["name"] or (each.get("type") == "checkbox" and not each.has_attr("checked")):
            continue
        if each.name == "select":
            values = [option["value"] for option in each.select("option[selected]")]
        else:
            default = "on" if each.get("type") == "checkbox" else ""
            values = [each.text.removeprefix("\n") if each.name == "textarea" else each.get("value", default)]
        data.setdefault(each["name"], []).extend(values)
    return data


def submit(user, url, **typed):
    """Open a page of the editor, type into it and send it. A double underscore in a name stands for a hyphen."""
    data = inputs_of(user, url) | {name.replace("__", "-"): value for name, value in typed.items()}
    return post(user, url, data)


def post(user, url, data=None):
    response = client_of(user).post(url, data or {})
    assert response.status_code == 302, response.context["form"].errors
    return response


def _steady(value):
    """Return a value without the times and random ids in it."""
    if isinstance(value, dict):
        return {
            name: bool(item) if name in VARYING or name.endswith("_at") else _steady(item)
            for name, item in value.items()
        }
    return [*map(_steady, value)] if isinstance(value, list) else value


def database():
    """Return the content, the revisions, the audit log and the workflows' state."""
    rows = {model._meta.label: list(model._base_manager.order_by("pk").values()) for model in TABLES}
    return _steady(json.loads(json.dumps(rows, default=str)))


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def reset_sequences():
    """Make the next ids follow the stored ones. PostgreSQL does not take an id back in a rollback."""
    with connection.cursor() as cursor:
        for sql in connection.ops.sequence_reset_sql(no_style(), [*TABLES, Tag]):
            cursor.execute(sql)


def assert_same(in_editor, with_tools):
    """Fail unless both functions change the database, and in the same way."""
    before = database()
    reset_sequences()
    with rolled_back():
        in_editor()
        expected = database()
    assert expected != before
    reset_sequences()
    with_tools()
    for table, rows in database().items():
        assert rows == expected[table], table
