"""No write follows from a replica's rows, and no row is read where the router would not read it."""

from itertools import cycle

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import connections
from django.forms import ModelForm
from django.test.utils import CaptureQueriesContext

from blog.models import Article, Author, Tag
from handrail.entities.policies.exposures import exposures
from tests.entities.admins import inline, save
from tests.entities.policies.test_replicas import Router, replicate
from tests.wire import exposed, ok, ref
from tests.zoo.feeds import Delivery, Mill

pytestmark = pytest.mark.django_db(transaction=True, databases=["default", "other"])


@pytest.fixture
def replica(settings, editor, article):
    replicate()
    settings.DATABASE_ROUTERS = [Router()]


@pytest.fixture
def newcomer(replica, article):
    """Return an author's user, whose name tells where it has been read."""
    user = User.objects.create_user("newcomer")
    for alias in ("default", "other"):
        User.objects.using(alias).update_or_create(pk=user.pk, defaults={"username": f"on {alias}"})
        Author.objects.using(alias).filter(pk=article.author_id).update(user=user.pk)
    return user


def test_a_related_row_that_the_router_keeps_on_the_primary_is_read_there(newcomer, root, article):
    author, link = f"blog.author:{article.author_id}", {"ref": ref(newcomer), "label": "on default"}
    assert ok(root, "entity_load", entity=author)["values"]["user"] == link
    assert link in ok(root, "field_choices", type="blog.author", field="user")["choices"]
    query = {"type": "blog.author", "filters": {"user": ref(newcomer)}}
    assert [item["values"]["user"] for item in ok(root, "entity_list", **query, fields=["user"])["items"]] == [link]
    [group] = ok(root, "entity_aggregate", **query, group_by=["user"], totals={"n": "count"})["groups"]
    assert group["user"] == link


def test_members_that_the_router_keeps_on_the_primary_are_read_there(replica, root, article, settings):
    settings.DATABASE_ROUTERS = [Router(Tag)]
    Tag.objects.using("other").filter(name="coast").update(name="stale")
    kept = exposures.pop("blog.tag")
    try:
        assert "stale" not in str(ok(root, "entity_load", entity=ref(article)))
        assert "stale" not in str(ok(root, "entity_list", type="blog.article", fields=["tags"]))
    finally:
        exposures["blog.tag"] = kept


@pytest.mark.parametrize("readonly", [[], ["author"]])
def test_a_relation_serves_in_a_query_on_the_replica(replica, root, article, administer, readonly):
    site = administer(Article, readonly_fields=readonly)
    administer(Author, site=site)
    query = {"type": "blog.article", "filters": {"author": f"blog.author:{article.author_id}"}}
    [item] = ok(root, "entity_list", **query, fields=["title", "author__name"], order=["author__name"])["items"]
    assert item["values"]["title"] == "Copy"
    assert ok(root, "entity_aggregate", **query, group_by=["author__name"], totals={"n": "count"})["groups"]


def test_a_replica_that_lacks_a_related_table_is_not_read(root, administer, settings):
    administer(Delivery)
    mill = Mill.objects.create(name="Old")
    Delivery.objects.create(mill=mill, notes="Oats")
    settings.DATABASE_ROUTERS = [Router(Mill)]
    with connections["other"].cursor() as cursor:
        cursor.execute("ALTER TABLE zoo_mill RENAME TO absent")
        try:
            [item] = ok(root, "entity_list", type="zoo.delivery", filters={"mill": ref(mill)}, fields=["mill"])["items"]
        finally:
            cursor.execute("ALTER TABLE absent RENAME TO zoo_mill")
    assert item["values"]["mill"]["label"] == "Old"


def test_the_proposer_sees_what_has_been_approved(replica, editor, root, article, client, settings):
    settings.DATABASE_ROUTERS = [Router(Session)]
    with exposed(Article, write=True, approval=True):
        url = save(editor, article, title="Approved")["approval_url"]
        replicate()
        client.force_login(root)
        client.post(url, {"decision": "approve"})
        assert Article.objects.using("default").get(pk=article.pk).title == "Approved"
        assert ok(editor, "entity_load", entity=ref(article))["values"]["title"] == "Approved"


@pytest.mark.parametrize("turns", [("default", "other"), ("other", "default"), ("other", "default", "default")])
def test_old_members_stay_away_if_the_router_sometimes_reads_the_primary(
    replica,
    root,
    article,
    administer,
    settings,
    turns,
):
    aliases = cycle(turns)

    class Balancing(Router):
        def db_for_read(self, model, **hints):
            return next(aliases) if model is Tag else "default"

    class Reading(ModelForm):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)

    administer(Article, fields=["notes", "tags"], form=Reading)
    article.tags.clear()
    settings.DATABASE_ROUTERS = [Balancing()]
    for notes in "abc":
        save(root, article, notes=notes)
    assert not Article.tags.through.objects.filter(article=article)


class Lagging(Router):
    def db_for_read(self, model, **hints):
        return "other" if model._meta.app_label in ("zoo", "handrail", "admin") else "default"


@pytest.mark.parametrize("options", [{}, {"save_model": lambda self, request, obj, form, change: obj.save()}])
def test_no_kind_of_write_needs_the_replica(root, administer, settings, client, options):
    def names():
        return list(Mill.objects.using("default").order_by("pk").values_list("name", flat=True))

    site = administer(Mill, inlines=[inline(Delivery, fields=["notes"])], **options)
    settings.DATABASE_ROUTERS = [Lagging()]
    client.force_login(root)
    with CaptureQueriesContext(connections["other"]) as reads, exposed(Mill, write=True, delete=True, site=site):
        added = ok(root, "entity_import", type="zoo.mill", rows=[{"name": "A"}, {"name": "B"}], create=True)
        ok(root, "entity_undo", change=added["change"])
        assert names() == []
        mills = [Mill.objects.create(name="Old") for _ in range(2)]
        Delivery.objects.create(mill=mills[0], notes="Oats")
        edit = {"type": "zoo.mill", "all": True, "values": {"name": "New"}}
        ok(root, "entity_undo", change=ok(root, "entity_update_many", **edit)["change"])
        ok(root, "entity_undo", change=ok(root, "entity_delete", entity=ref(mills[1]))["change"])
        assert names() == ["Old", "Old"]
        with exposed(Mill, write=True, approval=True, site=site):
            client.post(ok(root, "entity_update_many", **edit)["approval_url"], {"decision": "approve"})
    assert (names(), [each["sql"] for each in reads if "zoo_" in each["sql"] or "handrail_" in each["sql"]]) == (
        ["New", "New"],
        [],
    )
