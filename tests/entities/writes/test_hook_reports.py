"""A reply says when the site's hooks ran in vain, and when one failed after the commit."""

import gc
from contextlib import nullcontext

import pytest
from django.contrib import admin
from django.core import mail
from django.core.signals import request_finished
from django.db import OperationalError, transaction

from blog.models import Article, Author
from handrail.entities.writes.gate import ApprovalRequired
from handrail.models import Proposal
from tests.entities.admins import save, unsaved
from tests.wire import exposed, ref, run

committing = pytest.mark.django_db(transaction=True)


@pytest.fixture
def after_save(monkeypatch):
    """Make saving an author send a mail and then take a step."""

    def after_save(step):
        def save_model(request, obj, form, change):
            obj.save()
            mail.send_mail("Saved", "", None, ["desk@example.org"])
            step()

        monkeypatch.setattr(admin.site.get_model_admin(Author), "save_model", save_model)

    return after_save


def fail():
    raise ConnectionError("password=secret")


def rename(user):
    return run(user, "entity_save", entity=ref(user.author), values={"name": "New"})


def test_a_failure_says_whether_hooks_ran(editor, after_save):
    after_save(fail)
    early = unsaved(editor, editor.author, name="")
    assert ("hooks_ran" in early.details(), "already run" in early.message, mail.outbox) == (False, False, [])
    late = unsaved(editor, editor.author, "runtime", name="New")
    assert (late.details()["hooks_ran"], "already run" in late.message, len(mail.outbox)) == (True, True, 1)


def test_a_proposal_that_only_a_hook_led_to_says_that_it_ran(editor, article, after_save):
    after_save(lambda: Article.objects.update(title="By hook"))
    with exposed(Article, approval=True):
        result = rename(editor)
    assert result.outputs["approval_url"]
    assert "already run" in result.outputs["notices"][0]
    assert "already run" in result.message


@committing
def test_a_second_run_after_a_deadlock_says_that_hooks_ran_twice(editor, after_save):
    def deadlock_once():
        if len(mail.outbox) == 1:
            raise OperationalError(1213, "Deadlock found")

    after_save(deadlock_once)
    outputs = save(editor, editor.author, name="New")
    assert (outputs["saved"], len(mail.outbox)) == (True, 2)
    assert "already run" in outputs["notices"][0]


@committing
@pytest.mark.parametrize("robust", [False, True])
def test_an_on_commit_hook_that_raises_is_reported(editor, after_save, robust):
    later = []
    after_save(lambda: (transaction.on_commit(fail, robust=robust), transaction.on_commit(lambda: later.append(1))))
    result = rename(editor)
    [notice] = result.outputs["notices"]
    assert (result.outputs["saved"], result.message) == (True, f"Saved.\n{notice}")
    assert "ConnectionError" in notice
    assert "secret" not in notice
    assert ("did not run" in notice, bool(later)) == (not robust, robust)


@committing
@pytest.mark.parametrize("robust", [False, True])
def test_a_stopped_on_commit_hook_is_reported_and_the_watch_ends(editor, article, after_save, robust):
    after_save(lambda: transaction.on_commit(lambda: Article.objects.update(title="Late"), robust=robust))
    with exposed(Article, approval=True):
        assert "stopped from writing to blog.article" in rename(editor).outputs["notices"][0]
        assert Article.objects.get().title == article.title
        assert Article.objects.update(title="By hand") == 1


@committing
def test_the_approval_page_reports_an_on_commit_hook(client, root, editor, after_save):
    after_save(lambda: transaction.on_commit(fail))
    client.force_login(root)
    with exposed(Author, write=True, approval=True):
        page = client.post(rename(editor).outputs["approval_url"], {"decision": "approve"}, follow=True)
    assert "on_commit hooks failed with ConnectionError" in page.text
    assert Proposal.objects.get().state == "approved"


def test_the_approval_page_says_that_hooks_ran_before_a_failure(client, root, editor, after_save):
    after_save(fail)
    client.force_login(root)
    with exposed(Author, write=True, approval=True):
        page = client.post(rename(editor).outputs["approval_url"], {"decision": "approve"})
    assert ("already run" in page.text, Proposal.objects.get().state) == (True, "waiting")


@committing
@pytest.mark.parametrize("ending", ["robust", "dropped", "request"])
def test_an_on_commit_hook_is_stopped_in_the_sites_own_transaction(editor, article, after_save, ending):
    robust = ending == "robust"
    after_save(lambda: transaction.on_commit(lambda: Article.objects.update(title="Late"), robust=robust))
    with exposed(Article, approval=True):
        with nullcontext() if robust else pytest.raises(ApprovalRequired) as raised, transaction.atomic():
            assert rename(editor).ok
        if ending == "request":
            request_finished.send(None)
        else:
            del raised
            gc.collect()
        assert Article.objects.get().title == article.title
        assert Article.objects.update(title="By hand") == 1
