"""Many clients edit the same few rows and handles through several workers."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from blog.models import Article, Source, Tag
from tests.load.clients import Remote, serve_site, size
from tests.load.edits import EDITS, END, NEVER_DONE, Editor, Shared
from tests.wire import ref

pytestmark = [pytest.mark.load, pytest.mark.django_db(transaction=True)]

CLIENTS = 32
ROWS = 6


def stored(shared, fixtures):
    """The database, in the form of the accounts."""
    found = Counter(
        {(ref(row), "exists"): 1 for row in [*Article.objects.all(), *Tag.objects.all()] if row not in fixtures}
    )
    for article in Article.objects.all():
        name = ref(article)
        found.update((name, "tags", ref(tag)) for tag in article.tags.all())
        if name in shared.articles:
            found[name, "price"] = int(article.price * 100)
            found.update((name, "sources", source.title) for source in article.sources.all())
            for field in ("body", "notes"):
                found.update((name, field, word) for word in getattr(article, field).removesuffix(END).split())
    return found


def acknowledged(accounts, shared):
    sums = Counter()
    for account in accounts:
        sums.update(account.sums)
    for key in [key for key in sums if key[1] == "tags" and key[2] in shared.passing]:
        # Several clients may have added this member, and it goes when either of its rows does.
        sums[key] = int(all(sums[row, "exists"] for row in key[::2] if row in shared.passing))
    return sums


def test_every_acknowledged_edit_is_stored_and_no_refused_one(editor, token):
    def article(slug, **values):
        return Article.objects.create(title="First", slug=slug, body=END, notes=END, author=editor.author, **values)

    rows, full = [article(f"shared-{n}") for n in range(ROWS)], article("full", price=Decimal("9999.99"))
    tags = [Tag.objects.create(name=f"client {n}") for n in range(CLIENTS)]
    with serve_site(workers=4, threads=8) as site, ThreadPoolExecutor(CLIENTS) as pool:
        remote = Remote(site, token)
        handles = {ref(row): remote.ok("entity_load", type="blog.article", id=row.pk)["entity"] for row in rows}
        shared = Shared(list(handles), handles, ref(full), ref(editor.author))
        editors = [Editor(number, remote, shared, ref(tag)) for number, tag in enumerate(tags)]
        accounts = list(pool.map(lambda editor: editor.work(size(15, 313)), editors))
        for handle in handles.values():
            remote.ok("entity_save", entity=handle)
        log = site.output()

    outcomes = sum((account.outcomes for account in accounts), Counter())
    print(*(f"{edit}: {count} {outcome}" for (edit, outcome), count in sorted(outcomes.items())), sep="\n")
    assert stored(shared, {*rows, full, *tags}) == acknowledged(accounts, shared)
    assert Article.objects.get(pk=full.pk).price == full.price
    for passing in Article.objects.filter(slug__startswith="passing"):
        assert [source.title for source in Source.objects.filter(article=passing)] == [passing.slug]
    for row in rows:
        # Each title replaced the one that its client had seen, so together they are one chain.
        links = [(old, new) for account in accounts for name, old, new in account.titles if name == ref(row)]
        following, title = dict(links), "First"
        for _ in links:
            title = following.pop(title)
        assert Article.objects.get(pk=row.pk).title == title

    faults = [fault for account in accounts for fault in account.faults]
    assert not faults, "\n".join(faults)
    assert " failed\n" not in log
    assert "after a deadlock" not in log
    assert {edit for edit in EDITS if outcomes[edit.__name__, "done"]} == {*EDITS} - {*NEVER_DONE}
