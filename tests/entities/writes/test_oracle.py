"""The same edit by the same user, through the admin's own page and through the tools, has the same outcome."""

from collections import Counter
from functools import cache

import pytest
from django.contrib.admin.models import LogEntry
from django.db import transaction
from django.test import Client
from hypothesis import given, settings
from hypothesis import strategies as st

from blog.models import Article
from tests.entities.admin_pages import FormPage
from tests.entities.admins import staff
from tests.wire import ref, run

ROWS = "sources"


def mostly(good, bad):
    return st.sampled_from([*good] * (12 * len(bad) // len(good) + 1) + [*bad])


def some(fields, most):
    names = st.lists(st.sampled_from(sorted(fields)), max_size=most, unique=True)
    return names.flatmap(lambda chosen: st.fixed_dictionaries({name: fields[name] for name in chosen}))


def edits(authors, tags, image, sources):
    """Field values, then rows to add, to change and to remove."""
    fields = {
        "title": mostly(["New", "  padded ", "<b>é😀</b>", "x" * 120], ["", "   ", "x" * 121]),
        "slug": mostly(["new-slug", " padded "], ["no spaces", "council-weighs-a-path"]),
        "body": mostly(["One\r\n\r\nTwo", " text\n"], [""]),
        "status": mostly(["review", "published"], ["gone", ""]),
        "author": mostly(authors, [None, 10**6]),
        "tags": mostly([[], tags[:1], tags[1:], tags], [[10**6]]),
        "hero": mostly([None, image], [10**6]),
        "hero_alt": mostly(["", "A ferry"], ["x" * 201]),
        "price": mostly(["0", "2.5", "9999.99", " 3 "], ["-1", "1.234", "10000", "abc", "", "NaN"]),
        "published_at": mostly([None, "2027-03-01 09:30:00"], ["2027-02-30 09:30:00"]),
        "notes": st.sampled_from(["", "Mine"]),
    }
    row = {
        "title": mostly(["Report", " Map "], ["", "x" * 121]),
        "url": mostly(["https://example.org/x"], ["no url", ""]),
    }
    return st.tuples(
        some(fields, 3),
        st.lists(st.fixed_dictionaries(row).filter(lambda values: any(values.values())), max_size=2) | st.just([]),
        st.dictionaries(st.just(sources[0]), some(row, 2).filter(bool), max_size=1),
        st.lists(st.just(sources[1]), max_size=1),
    ).filter(any)


@cache
def visit(client, url):
    """Every attempt is undone, so a page stays as it was."""
    return client.get(url)


def through_the_admin(client, article, edit):
    values, added, changed, removed = edit
    url = f"/admin/blog/article/{article.pk}/change/" if article else "/admin/blog/article/add/"
    response = visit(client, url)
    if response.status_code != 200:
        return False
    page, typed = FormPage(response.content.decode()), dict(values)
    if "published_at" in typed:
        typed["published_at_0"], _, typed["published_at_1"] = (typed.pop("published_at") or "").partition(" ")
    for prefix, row in [(page.row_of(ROWS, key), row) for key, row in changed.items()] + [
        (page.add_row(ROWS), row) for row in added
    ]:
        typed |= {f"{prefix}-{name}": value for name, value in row.items()}
    typed |= {f"{page.row_of(ROWS, key)}-DELETE": "on" for key in removed}
    # What the page has no input for, a person cannot do.
    return (
        all(page.type_in(name, value) for name, value in typed.items())
        and client.post(url, page.data).status_code == 302
    )


def through_the_tools(user, article, edit):
    values, added, changed, removed = edit
    if added or changed or removed:
        values = values | {
            ROWS: {"add": added, "change": {str(k): row for k, row in changed.items()}, "remove": removed}
        }
    if article:
        outcome = run(user, "entity_save", entity=ref(article), values=values)
    elif (outcome := run(user, "entity_new", type="blog.article", values=values)).ok:
        outcome = run(user, "entity_save", entity=outcome.outputs["entity"])
    assert outcome.ok or outcome.category != "runtime", outcome.message
    return outcome.ok


def outcome_of(attempt, *arguments):
    """Whether it was accepted, every article afterwards, and the log. Then it is undone."""
    with transaction.atomic():
        accepted = attempt(*arguments)
        columns = [field.attname for field in Article._meta.concrete_fields if field.name not in ("id", "updated_at")]
        articles = [
            (
                {name: getattr(article, name) for name in columns},
                [tag.name for tag in article.tags.all()],
                list(article.sources.order_by("pk").values_list("title", "url")),
            )
            for article in Article.objects.order_by("pk")
        ]
        # The admin also logs a save that changed nothing.
        log = list(LogEntry.objects.exclude(change_message="[]").values_list("user", "action_flag", "change_message"))
        transaction.set_rollback(True)
    return accepted, articles, log


@pytest.mark.parametrize("adding", [False, True])
def test_the_admin_and_the_tools_agree(editor, contributor, article, editors_article, tags, image, adding):
    limited = staff("publish_article", "add_article", "change_article", "view_source", "add_source")
    users = [editor] * 3 + [contributor] * 3 + [limited] * 2 + [staff("publish_article", "view_article")]
    clients = {user: Client() for user in users}
    for user, client in clients.items():
        client.force_login(user)
    article.sources.create(title="Fares", url="https://example.org/fares")
    keys = list(article.sources.order_by("pk").values_list("pk", flat=True))
    authors = [contributor.author.pk, editor.author.pk]
    verdicts = Counter()

    @settings(max_examples=40 if adding else 90)
    @given(
        st.sampled_from(users),
        st.sampled_from([article] * 6 + [editors_article]),
        edits(authors, [tag.pk for tag in tags], image.pk, keys),
    )
    def agree(user, row, edit):
        if adding:
            required = {"title": "Fresh", "slug": "fresh", "body": "Text", "author": authors[0]}
            row, edit = None, (required | edit[0], edit[1], {}, [])
        expected = outcome_of(through_the_admin, clients[user], row, edit)
        assert outcome_of(through_the_tools, user, row, edit) == expected
        verdicts[expected[0]] += 1

    agree()
    assert min(verdicts[True], verdicts[False]) >= verdicts.total() / 6, verdicts
