import django
import pytest
from django.core import mail

from blog.models import Article
from handrail import entities
from tests import docs
from tests.wire import ok, ref


def test_history_and_undo(editor, article):
    docs.run("docs/how-to/history-and-undo.md", user=editor, article=article)
    assert Article.objects.get().title == article.title


@pytest.mark.django_db(transaction=True)
def test_approval(editor, article, settings):
    settings.MANAGERS = [("Desk", "desk@example.org")] if django.VERSION < (6, 0) else ["desk@example.org"]
    page = docs.run("docs/how-to/approval.md", user=editor, article=article)
    url = ok(editor, "entity_save", entity=ref(article), values={"price": 5})["approval_url"]
    entities.proposal_created.disconnect(page.tell_the_desk)
    assert url in mail.outbox[0].body
