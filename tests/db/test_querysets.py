"""These helpers read attributes that Django does not document. The tests fail when a release changes their meaning."""

import pytest
from django.db import connection
from django.db.models import Count, F

from blog.models import Article, Tag
from handrail.db.connections import recycled_connections
from handrail.db.querysets import Select, may_exclude_rows, on_primary, read_as, sql_of
from handrail.db.transactions import UnitOfWork, in_transaction

ARTICLES = Article.objects.order_by()


@pytest.mark.parametrize(
    ("rows", "excludes"),
    [
        (ARTICLES, False),
        (ARTICLES.annotate(count=Count("tags")), False),
        (ARTICLES.filter(title="A"), True),
        (ARTICLES.none(), True),
        (ARTICLES.intersection(ARTICLES), True),
        (ARTICLES[:1], True),
        (ARTICLES.distinct("title"), True),
        (ARTICLES.extra(tables=[Tag._meta.db_table]), True),
        (ARTICLES.values("author__name"), True),
    ],
    ids=["all", "outer join", "filter", "none", "combined", "sliced", "distinct on", "extra table", "inner join"],
)
def test_each_way_of_leaving_rows_out_is_noticed(rows, excludes):
    assert may_exclude_rows(rows.query) is excludes


def test_a_querysets_statement_gives_its_values_and_an_empty_one_gives_none(article):
    rows = ARTICLES.values_list("price", "updated_at")
    with connection.cursor() as cursor:
        cursor.execute(*sql_of(rows.filter(pk=article.pk)))
        pairs = zip(map(Article._meta.get_field, ("price", "updated_at")), cursor.fetchone(), strict=True)
        assert tuple(read_as(field, value, connection) for field, value in pairs) == rows.get(pk=article.pk)
        cursor.execute(*sql_of(rows.filter(pk__in=[])))
        assert not cursor.fetchall()


def test_a_queryset_leaves_the_replica_unless_it_names_its_database(settings):
    class Replicas:
        def db_for_read(self, model, **hints):
            return "other"

    settings.DATABASE_ROUTERS = [Replicas()]
    assert (ARTICLES.db, on_primary(ARTICLES).db) == ("other", "default")
    assert on_primary(ARTICLES.using("other")).db == "other"


@pytest.mark.django_db(transaction=True)
def test_an_open_transaction_is_noticed_and_keeps_its_connection():
    assert not in_transaction()
    with UnitOfWork().atomic():
        opened = connection.connection
        with recycled_connections():
            assert in_transaction()
        assert connection.connection is opened is not None


def test_a_compiled_select_takes_new_parameters_and_keeps_a_percent_sign(db):
    Tag.objects.bulk_create(Tag(name=name) for name in ("100%s", "other"))
    select = Select(Tag.objects.filter(name="other").annotate(rest=F("id") % 1).order_by())
    [(tag, values)] = select.run(
        {name: "100%s" if value == "other" else value for name, value in select.params.items()}
    )
    assert (tag.name, list(values)) == ("100%s", [0])
