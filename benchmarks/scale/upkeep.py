"""What Handrail costs at start-up, with a million handles or rows stored, and over a long run."""

import os
import subprocess
import sys
import tempfile
import uuid
from datetime import timedelta
from pathlib import Path

from django.db import connection, transaction
from django.utils import timezone

from benchmarks.scale.site import ARTICLE
from blog.models import Tag
from handrail.handles import expiry
from handrail.models import Handle

SITE = """
from django.contrib.auth.models import Group
from handrail import entities
from handrail.mcp import Server

entities.expose(Group, write=True)
urlpatterns += Server("mysite", tools=entities.TOOLS).urls
"""


def start_up(site):
    """``manage.py check`` in a new project, before and after the README's steps."""
    environment = {
        k: v for k, v in os.environ.items() if k not in ("DJANGO_SETTINGS_MODULE", "PYTHONDONTWRITEBYTECODE")
    }
    with tempfile.TemporaryDirectory() as folder:

        def run(*words):
            subprocess.run([sys.executable, *words], cwd=folder, env=environment, check=True, capture_output=True)

        run("-m", "django", "startproject", "mysite", ".")
        before = site.milliseconds(lambda _: run("manage.py", "check"), seconds=3)
        for name, text in (("settings.py", 'INSTALLED_APPS += ["handrail"]\n'), ("urls.py", SITE)):
            with Path(folder, "mysite", name).open("a") as file:
                file.write(text)
        return before, site.milliseconds(lambda _: run("manage.py", "check"), seconds=3)


def insert_rows(model, column, values, **same):
    """Add rows that differ in one column. The ORM would take a minute over a million."""
    blank = model(**same)
    others = [field for field in model._meta.concrete_fields if field.name != column and not field.primary_key]
    shared = [field.get_db_prep_save(field.pre_save(blank, add=True), connection) for field in others]
    names = ", ".join(map(connection.ops.quote_name, [column, *(field.column for field in others)]))
    statement = f"INSERT INTO {model._meta.db_table} ({names}) VALUES (%s{', %s' * len(others)})"
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(statement, ((value, *shared) for value in values))


def add_handles(site, count, days):
    row = {"user_id": site.user.pk, "kind": "json", "data": b"1", "weight": 0}
    row["expires_at"] = timezone.now() + timedelta(days=days)
    insert_rows(Handle, "id", sorted(uuid.uuid4().hex for _ in range(count)), **row)


def with_handles(site):
    def edit(_):
        handle = site.call("entity_load", type=ARTICLE, id=site.articles[2].pk)["entity"]
        site.call("field_set_value", entity=handle, field="body", value="word " * 1000)

    batch = site.milliseconds(lambda _: expiry.purge_batch(), lambda: add_handles(site, expiry.BATCH, -1))
    return site.milliseconds(edit, rounds=25), batch


def pages(site):
    """The first page of a million tags, and one near their end."""

    def page(**arguments):
        return site.call("entity_list", type="blog.tag", **arguments)

    # A cursor holds its place, so one that is taken now has the million before it.
    Tag.objects.bulk_create(Tag(name=f"zz {n:03}") for n in range(100))
    cursor = page()["cursor"]
    insert_rows(Tag, "name", (f"tag {n:07}" for n in range(site.size(1_000_000))))
    assert page(cursor=cursor)["items"][0]["label"].startswith("zz ")
    return site.milliseconds(lambda _: page(), rounds=25), site.milliseconds(lambda _: page(cursor=cursor), rounds=25)


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def long_run(site, calls):
    """Mostly small reads, with a load, a list, a save and a refusal in every fifty."""
    for number in range(calls // 50):
        article = site.articles[2 + number % 200]
        handle = site.call("entity_load", type=ARTICLE, id=article.pk)["entity"]
        site.call("entity_save", entity=handle, values={"title": f"Run {number}"})
        site.call("entity_list", type="blog.tag", filters={"id__gt": number % 5})
        site.post(b"{}", {})
        for _ in range(46):
            site.call("entity_types")
    return resident()


def rows(site):
    yield ["Measure", "Before", "After"]
    yield ["`manage.py check` without and with Handrail, ms", *(f"{time:.0f}" for time in start_up(site))]
    few = with_handles(site)
    add_handles(site, site.size(1_000_000), 7)
    names = ("Load and set, before and after storing a million handles, ms", "Purge a batch of 500, likewise, ms")
    for name, *times in zip(names, few, with_handles(site), strict=True):
        yield [name, *(f"{time:.1f}" for time in times)]
    sizes = long_run(site, site.size(5000)), long_run(site, site.size(10_000))
    yield ["Resident MB after 5,000 calls, and after 10,000 more", *(f"{size:.0f}" for size in sizes)]
    yield ["List the first page of a million rows, and a late one, ms", *(f"{time:.1f}" for time in pages(site))]


def tables(site):
    yield rows(site)
