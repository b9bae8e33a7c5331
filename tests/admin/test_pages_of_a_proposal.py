"""The further pages of a large proposal read only their own rows."""

import pytest
from django.db.models.signals import post_init

from blog.models import Article
from handrail.models import Note
from tests.admin.test_queue import articles, propose_all, table
from tests.admin.test_review import approval  # noqa: F401 - a fixture

pytestmark = pytest.mark.usefixtures("approval")


def values(response):
    return [[line.texts for line in each.lines] for each, _ in response.context["table"]]


def test_a_further_page_has_the_same_rows_and_reads_no_others(signed_in, chief, editor):
    rows = articles(editor.author, 60)
    Article.objects.filter(pk=rows[55].pk).update(price=900)
    url, client, read = propose_all(chief, price={"multiply": 2}), signed_in(editor), set()
    whole = client.get(url, {"page": 2})
    assert 'value="Approve"' in whole.text

    def note(instance, **kwargs):
        read.add(instance.pk)

    post_init.connect(note, sender=Article)
    try:
        part = client.get(url, {"page": 2})
    finally:
        post_init.disconnect(note, sender=Article)
    assert (table(part), values(part)) == (table(whole), values(whole))
    assert len(read - {None, rows[0].pk}) == 25
    assert 'value="Approve"' not in part.text
    assert "The first page has the summary and the decision." in part.text
    assert 'value="Approve"' in client.get(url, {"page": 1}).text
    assert not any(b"Story" in bytes(note.data or b"") for note in Note.objects.all())


def test_a_further_page_asks_for_the_rights_again(signed_in, chief, editor):
    articles(editor.author, 30)
    url, client = propose_all(chief, status="review"), signed_in(editor)
    assert client.get(url).status_code == client.get(url, {"page": 2}).status_code == 200
    editor.groups.clear()
    editor.user_permissions.clear()
    assert client.get(url, {"page": 2}).status_code in (403, 404)
