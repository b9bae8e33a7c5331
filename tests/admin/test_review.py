import base64
import threading
import uuid
from datetime import timedelta
from pathlib import Path

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection, connections
from django.test import Client
from django.utils import timezone

from blog.models import Article, Image
from handrail import tokens
from handrail.entities.approval import queue
from handrail.entities.history import views as history
from handrail.models import Edit, Handle, Proposal, ToolConfiguration
from tests.wire import exposed, ok, ref

PROPOSALS, HISTORY = "/admin/handrail/proposal/", "/admin/handrail/edit/"
APPROVE = {"decision": "approve"}


@pytest.fixture
def approval():
    with exposed(Article, write=True, delete=True, approval=True):
        yield


def propose(user, row, **values):
    return ok(user, "entity_save", entity=ref(row), values=values)["approval_url"]


def save(user, row, **values):
    return f"{HISTORY}{ok(user, 'entity_save', entity=ref(row), values=values)['change']}/change/"


def title(article):
    return Article.objects.get(pk=article.pk).title


def pages(client, url):
    """The records on each page of a list."""
    found, query = [], ""
    while query is not None:
        response = client.get(url.partition("?")[0] + query if query else url)
        found.append([row["record"] for row in response.context["rows"]])
        query = response.context["older"]
    return found


def test_approving_saves_and_links_to_the_change(approval, signed_in, editor, contributor, article):
    url, client = propose(contributor, article, title="Harbour <b>boat</b> returns"), signed_in(editor)
    assert url in client.get(PROPOSALS).text
    shown = client.get(url)
    assert "&lt;b&gt;boat" in shown.text
    assert "<b>boat" not in shown.text
    assert title(article) == "Harbour ferry returns"
    done = client.post(url, APPROVE, follow=True)
    assert title(article) == "Harbour <b>boat</b> returns"
    assert f"{HISTORY}{Edit.objects.get().change}/change/" in done.text
    assert url not in client.get(PROPOSALS).text
    assert url in client.get(PROPOSALS + "?closed").text
    assert not [page for page in (PROPOSALS + "?closed", HISTORY) if "<b>boat" in client.get(page).text]
    assert "approved already" in client.post(url, {"decision": "reject", "reason": "No."}).context["error"]


def test_the_approver_can_download_a_proposed_file_and_nobody_else_can(signed_in, editor, contributor, image):
    picture = Path(image.file.path).read_bytes()
    with exposed(Image, write=True, approval=True):
        url = propose(editor, image, file={"name": "new.png", "base64": base64.b64encode(picture).decode()})
        link, client = url.replace("change/", "files/0/"), signed_in(editor)
        assert link in client.get(url).text
        file = client.get(link)
        assert (file.content, file["Content-Disposition"]) == (picture, 'attachment; filename="new.png"')
        assert signed_in(contributor).get(link).status_code == 404


def test_undo_is_not_offered_for_a_change_with_rows_out_of_reach(
    signed_in, editor, contributor, article, editors_article
):
    change = ok(editor, "entity_update_many", type="blog.article", all=True, values={"hero_alt": "All"})["change"]
    assert "not yours to alter" in signed_in(contributor).get(f"{HISTORY}{change}/change/").text
    assert not signed_in(editor).get(f"{HISTORY}{change}/change/").context["cannot_undo"]


def test_rejecting_needs_a_reason_which_the_agent_reads(approval, signed_in, editor, contributor, article):
    url, client = propose(contributor, article, title="New"), signed_in(editor)
    assert "Give a reason" in client.post(url, {"decision": "reject", "reason": " "}).text
    client.post(url, {"decision": "reject", "reason": "Too short.\r\nSay more."})
    [read] = ok(contributor, "entity_history", entity=ref(article))["proposals"]
    assert (read["status"], read["reason"]) == ("rejected", "Too short.\nSay more.")
    assert title(article) == "Harbour ferry returns"


def test_a_conflict_is_shown_and_the_proposal_still_waits(approval, signed_in, editor, article):
    url = propose(editor, article, title="Ours")
    Article.objects.update(title="Theirs")
    error = signed_in(editor).post(url, APPROVE).context["error"]
    assert all(value in error for value in ("Harbour ferry returns", "Theirs", "Ours"))
    assert (title(article), Proposal.objects.get().state) == ("Theirs", "waiting")


def test_a_crash_while_approving_changes_nothing(approval, signed_in, editor, article, monkeypatch):
    url = propose(editor, article, title="New")
    monkeypatch.setattr(admin.site.get_model_admin(Article), "save_related", lambda *args: 1 / 0)
    assert "ZeroDivisionError" in signed_in(editor).post(url, APPROVE).context["error"]
    assert (title(article), Proposal.objects.get().state) == ("Harbour ferry returns", "waiting")


def test_only_a_signed_in_person_with_the_permission_approves(approval, signed_in, editor, contributor, article):
    url = propose(editor, article, title="New", status="published")
    bearer = Client(headers={"Authorization": f"Bearer {tokens.issue(editor)[1]}"})
    assert bearer.post(url, APPROVE).url.startswith("/admin/login/")
    forged = Client(enforce_csrf_checks=True)
    forged.force_login(editor)
    assert forged.post(url, APPROVE).status_code == 403
    assert forged.get(url, APPROVE).status_code == 200
    clerk = User.objects.create_user("clerk", is_staff=True)
    assert signed_in(clerk).post(url, APPROVE).status_code == 404
    for decision in (APPROVE, {"decision": "reject", "reason": "No."}):
        refused = signed_in(contributor).post(url, decision)
        assert "do not have the permission" in refused.context["error"]
        assert 'value="Approve" disabled' in refused.text
    assert (title(article), Proposal.objects.get().state) == ("Harbour ferry returns", "waiting")


def test_proposals_show_only_the_viewers_rows_and_fields(
    approval, signed_in, editor, contributor, article, editors_article
):
    hidden, shared = propose(editor, editors_article, title="X"), propose(editor, article, title="Y", notes="Embargo")
    client = signed_in(contributor)
    listed = client.get(PROPOSALS).text
    assert shared in listed
    assert not [text for text in (hidden, "Council", "Notes") if text in listed]
    assert client.get(hidden).status_code == client.get(f"{PROPOSALS}{uuid.uuid4()}/change/").status_code == 404
    assert "Embargo" not in client.get(shared).text
    assert "Embargo" in signed_in(editor).get(shared).text


def test_an_approved_deletion_still_has_its_page(approval, signed_in, chief, editor, article):
    url = ok(chief, "entity_delete", entity=ref(article))["approval_url"]
    assert signed_in(editor).post(url, APPROVE).url == url
    assert not Article.objects.exists()
    assert "is gone" in signed_in(chief).get(PROPOSALS + "?closed").text


def test_an_expired_proposal_has_no_buttons(approval, signed_in, editor, article):
    url = propose(editor, article, title="New")
    Proposal.objects.update(at=timezone.now() - timedelta(days=8))
    assert "Expired" in signed_in(editor).get(PROPOSALS + "?closed").text
    assert 'name="decision"' not in signed_in(editor).get(url).text


def test_each_proposal_is_on_one_page(approval, signed_in, editor, contributor, article, editors_article, monkeypatch):
    monkeypatch.setattr(queue, "PAGE_SIZE", 2)
    monkeypatch.setattr(queue, "MAX_SCANNED", 3)
    for number, row in enumerate([article] * 3 + [editors_article] * 4):
        propose(editor, row, title=f"Title {number}")
    assert [len(page) for page in pages(signed_in(contributor), PROPOSALS)] == [0, 2, 1]
    Proposal.objects.update(at=timezone.now())
    assert len({one.pk for page in pages(signed_in(editor), PROPOSALS + "?before=junk") for one in page}) == 7


@pytest.mark.django_db(transaction=True)
def test_two_clicks_at_once_apply_once_under_atomic_requests(approval, editor, article, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    url, statuses, clients = propose(editor, article, title="New"), [], [Client(), Client()]
    start = threading.Barrier(2)

    def click(client):
        start.wait()
        response = client.post(url, APPROVE)
        statuses.append((response.status_code, b"approved already" in response.content))
        connections.close_all()

    for client in clients:
        client.force_login(editor)
    threads = [threading.Thread(target=click, args=[client]) for client in clients]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert statuses == [(302, False)] * 2
    assert Edit.objects.count() == 1


def test_undo_makes_a_new_change(signed_in, editor, contributor, article):
    url, client = save(contributor, article, title="New"), signed_in(editor)
    client.get(url)
    assert title(article) == "New"
    undone = client.post(url).url
    assert title(article) == "Harbour ferry returns"
    assert (Edit.objects.last().username, Edit.objects.last().invoker) == ("editor", "admin")
    assert undone in client.get(url).text
    assert url in client.get(undone).text
    assert "nothing left to undo" in client.post(url, follow=True).text


def test_undo_never_overwrites_a_later_edit(signed_in, editor, article):
    url = save(editor, article, title="New")
    Article.objects.update(title="Later")
    assert "Title has been edited since" in signed_in(editor).post(url).text
    assert title(article) == "Later"


def test_an_undo_that_needs_approval_leads_to_its_proposal(signed_in, editor, article):
    url = save(editor, article, title="New")
    with exposed(Article, write=True, approval=True):
        assert signed_in(editor).post(url).url.endswith(f"{PROPOSALS}{Proposal.objects.get().pk}/change/")
    assert title(article) == "New"


def test_what_cannot_be_undone_says_so_in_place_of_the_button(signed_in, editor, article):
    saved = save(editor, article, title="New")
    Article.objects.update(status="published")
    acted = ok(editor, "entity_action", action="publish", entities=[ref(article)])["change"]
    client = signed_in(editor)
    assert 'value="Undo"' in client.get(saved).text
    ToolConfiguration.objects.create(tool="entity_undo", enabled=False)
    assert "switched entity_undo off" in client.post(saved).context["error"]
    ToolConfiguration.objects.all().delete()
    shown = client.get(f"{HISTORY}{acted}/change/").text
    assert "cannot be undone" in shown
    assert 'value="Undo"' not in shown


def test_history_shows_only_the_viewers_rows_and_fields(signed_in, editor, contributor, article, editors_article):
    hidden = [save(editor, editors_article, title="Council votes"), save(editor, article, notes="Embargo")]
    bulk = ok(editor, "entity_update_many", type="blog.article", all=True, values={"price": "9", "notes": "Embargo 2"})
    client, shared = signed_in(contributor), f"{HISTORY}{bulk['change']}/change/"
    assert shared in client.get(HISTORY).text
    shown = client.get(HISTORY).text + client.get(shared).text
    assert not [text for text in (*hidden, "Council", "Embargo", "Notes") if text in shown]
    assert {send(url).status_code for url in hidden for send in (client.get, client.post)} == {404}
    assert client.post(shared).context["error"]
    assert "no such row" in client.get(HISTORY, {"ref": ref(editors_article)}).text


def test_history_is_paged_by_change_and_can_be_narrowed(signed_in, editor, contributor, article, monkeypatch):
    monkeypatch.setattr(history, "PAGE_SIZE", 2)
    Article.objects.bulk_create(Article(title="T", slug=f"t{n}", body="B", author=editor.author) for n in range(9))
    for number in range(3):
        save(contributor, article, title=f"Title {number}")
    ok(editor, "entity_update_many", type="blog.article", filters={"title": "T"}, values={"price": "9"})
    save(editor, article, title="Last")
    client = signed_in(editor)

    def users(query):
        return ["".join(edit.username[0] for edit in page) for page in pages(client, HISTORY + query)]

    assert users("") == users("?before=99999999999999999999") == ["ee", "cc", "c"]
    assert users("?user=contributor") == ["cc", "c"]
    assert users(f"?ref= Blog.Article:{article.pk} ") == ["ec", "cc"]
    assert users(f"?ref={ref(article)}&user=editor") == ["e"]
    assert "such as blog.article:42" in client.get(HISTORY, {"ref": "42"}).text
    monkeypatch.setattr(history, "MAX_SCANNED", 2)
    signed_in(contributor)
    assert users("") == ["e", "cc", "c"]


def test_a_user_with_records_can_be_deleted_and_the_records_stay(signed_in, chief, contributor, article):
    change = save(chief, article, title="New")
    with exposed(Article, write=True, approval=True):
        ok(chief, "entity_load", type="blog.article", id=article.pk)
        proposal = propose(chief, article, title="Newer")
        tokens.issue(chief)
        assert Handle.objects.exists()
        client = signed_in(contributor, "delete_user")
        assert client.post(f"/admin/auth/user/{chief.pk}/delete/", {"post": "yes"}).status_code == 302
        assert "Change by chief" in client.get(change).text
        assert "no longer active" in client.post(proposal, APPROVE).context["error"]


def test_the_pages_work_on_another_admin_site(approval, signed_in, editor, article):
    url, client = propose(editor, article, title="New").replace("/admin/", "/office/"), signed_in(editor)
    assert client.post(url, APPROVE).url == url
    for page in (url, "/office/handrail/proposal/?closed", "/office/handrail/edit/"):
        shown = client.get(page).text
        assert "/change/" in shown
        assert 'href="/admin/' not in shown


def test_a_proposed_new_row_is_hidden_from_those_who_could_not_add_it(approval, signed_in, chief, editor, contributor):
    values = {"title": "Scoop", "body": "B", "author": editor.author.pk}
    new = ok(chief, "entity_new", type="blog.article", values=values)["entity"]
    url = ok(chief, "entity_save", entity=new)["approval_url"]
    assert signed_in(contributor).get(url).status_code == 404
    assert "Scoop" not in signed_in(contributor).get(PROPOSALS).text
    assert "Scoop" in signed_in(editor).get(PROPOSALS).text
