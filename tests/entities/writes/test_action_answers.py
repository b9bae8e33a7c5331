"""An admin action that answers with a redirect, a page or a file has run, and the reply says so."""

import pytest
from django.contrib import admin
from django.core.mail import send_mail
from django.http import HttpResponse, HttpResponseForbidden, HttpResponseRedirect

from blog.models import Article
from tests.entities.admins import fresh
from tests.wire import ref, run


@pytest.fixture
def answering(editor, article, monkeypatch):
    def answering(response, *, writes=True):
        def announce(model_admin, request, rows):
            send_mail("News", "Read it.", None, ["readers@example.org"])
            if writes:
                rows.update(title="Announced")
            return response

        monkeypatch.setattr(admin.site.get_model_admin(Article), "actions", [announce])
        return run(editor, "entity_action", action="announce", entities=[ref(article)])

    return answering


@pytest.mark.parametrize(
    ("location", "messages"),
    [
        ("/sent/?n=1", ["It leads on to /sent/?n=1"]),
        ("../tag/", ["It leads on to /admin/blog/tag/"]),
        ("https://example.org/sent", ["It leads on to https://example.org/sent"]),
        (".", []),
    ],
)
def test_a_redirect_is_success(answering, article, mailoutbox, location, messages):
    outputs = answering(HttpResponseRedirect(location)).outputs
    assert (outputs["saved"], outputs["messages"]) == (True, messages)
    assert (fresh(article).title, len(mailoutbox)) == ("Announced", 1)


@pytest.mark.parametrize(("said", "content_type"), [("with a page", "text/html"), ("announce.csv", "text/csv")])
def test_what_it_wrote_before_a_page_or_a_file_is_kept(answering, article, said, content_type):
    [message] = answering(HttpResponse("Done", content_type)).outputs["messages"]
    assert said in message
    assert fresh(article).title == "Announced"


@pytest.mark.parametrize(("response", "writes"), [(HttpResponse("Sure?"), False), (HttpResponseForbidden(), True)])
def test_a_question_or_an_error_fails_and_says_that_the_action_ran(answering, article, response, writes):
    failure = answering(response, writes=writes)
    assert not failure.ok
    assert "has run" in failure.message
    assert "again repeats" in failure.message
    assert "Nothing was" not in failure.message
    assert fresh(article).title == article.title
