"""A person finds an agent's changes in the history, and undoes several from one page."""

import uuid
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from blog.models import Article
from handrail import tokens
from handrail.entities.history import views
from handrail.models import Edit, Proposal
from tests.browsers import log_in, look_at
from tests.entities.admins import administer  # noqa: F401
from tests.entities.history.test_history import save
from tests.entities.history.test_undoing_many import bulk, content, delete, stories
from tests.mcp.clients import Wire
from tests.queries import captured_queries
from tests.servers import serve
from tests.wire import exposed, ok, ref

HISTORY, UNDO = "/admin/handrail/edit/", "/admin/handrail/edit/undo/"


@pytest.fixture(autouse=True)
def _deletable():
    with exposed(Article, write=True, delete=True):
        yield


def page_of(change):
    return f"{HISTORY}{change}/change/"


def shown(client, url=HISTORY, /, **query):
    return [str(row["record"].change) for row in client.get(url, query).context["rows"]]


def test_the_filters(signed_in, editor, contributor, article):
    changes = [save(user, article, title=f"T{n}") for n, user in enumerate([editor, contributor, editor])]
    now = timezone.localtime().replace(tzinfo=None)
    for days, change, client in zip((3, 2, 0), changes, ("Claude", "Cursor", "Cursor"), strict=True):
        at = timezone.now() - timedelta(days=days)
        Edit.objects.filter(change=change).update(at=at, client=client, connection=f"token:{days}")
    client, day = signed_in(editor), (now - timedelta(days=1)).isoformat(timespec="minutes")
    assert shown(client, connection="token:2") == [changes[1]]
    assert shown(client, client="cursor") == [changes[2], changes[1]]
    assert shown(client, since=day) == [changes[2]]
    assert shown(client, until=day, user="editor") == [changes[0]]
    assert shown(client, UNDO, all="", client="cursor") == [changes[2], changes[1]]
    assert shown(client, since="soon") == shown(client, client="\0") == []


def test_a_hidden_change_lends_the_page_no_connection_and_no_count(signed_in, editor, contributor, article):
    [hidden, _] = stories(editor, 2)
    Edit.objects.filter(change=save(editor, hidden, title="X")).update(connection="token:9", credential="Covert")
    change = bulk(editor, hero_alt="All")
    client = signed_in(contributor)
    page = client.get(HISTORY, {"connection": "token:9"}).text + client.get(HISTORY).text
    assert ("Covert" in page, "1 row" in page, "3 rows" in page) == (False, True, False)
    assert ref(hidden) not in client.get(UNDO, {"change": change}).text
    assert "3 rows" in signed_in(editor).get(HISTORY).text


def test_a_bad_selection_is_refused(signed_in, editor, contributor, article, editors_article, monkeypatch):
    mine, hidden = save(contributor, article, title="Mine"), save(editor, editors_article, title="Hidden")
    client = signed_in(contributor)
    for other in (hidden, "nonsense", uuid.uuid4()):
        assert {send(UNDO, {"change": [mine, other]}).status_code for send in (client.get, client.post)} == {404}
    assert "Select the changes" in client.get(UNDO, follow=True).text
    monkeypatch.setattr(views, "MAX_SCANNED", 1)
    assert "too many" in client.get(UNDO, {"all": "", "since": "2000-01-01"}, follow=True).text
    assert Article.objects.get(pk=article.pk).title == "Mine"


def test_a_row_that_is_edited_after_the_confirmation_stops_the_undo(signed_in, editor):
    [first, _], change, client = stories(editor, 2), bulk(editor, hero_alt="All"), signed_in(editor)
    assert not client.get(UNDO, {"change": change}).context["blockers"]
    Article.objects.filter(pk=first.pk).update(hero_alt="Later")
    again = client.post(UNDO, {"change": change})
    assert [each["ref"] for each in again.context["blockers"]] == [ref(first)]
    assert 'value="Undo the rest"' in again.text
    assert sorted(Article.objects.values_list("hero_alt", flat=True)) == ["All", "Later"]


def test_who_sees_an_agents_delete(signed_in, chief, editor, contributor, article, administer):  # noqa: F811
    def get_queryset(self, request):
        return (
            Article.objects.filter(author=contributor.author) if request.user == contributor else Article.objects.all()
        )

    site = administer(Article, get_queryset=get_queryset)
    [other] = stories(editor, 1, "covert")
    with exposed(Article, write=True, delete=True, site=site, approval=True):
        url = ok(chief, "entity_delete", entity=ref(article))["approval_url"]
        signed_in(contributor, "delete_article", "delete_source").post(url, {"decision": "approve"})
    with exposed(Article, write=True, delete=True, site=site):
        approved, unapproved = str(Proposal.objects.get().change), delete(chief, other)
    assert shown(signed_in(editor)) == [unapproved, approved]
    assert shown(signed_in(contributor)) == [approved]
    assert signed_in(contributor).get(page_of(unapproved)).status_code == 404
    assert shown(signed_in(User.objects.create_user("idle", is_staff=True))) == []


@pytest.mark.parametrize("viewer", ["editor", "contributor", "chief"])
def test_the_queries_do_not_grow_with_the_rows(signed_in, contributor, request, viewer):
    client, counts = signed_in(request.getfixturevalue(viewer)), []
    rows = stories(contributor, 30)
    change = bulk(contributor, hero_alt="All")
    for more in (0, 0, 2000):
        model = Edit.objects.filter(change=change).values().first() | {"id": None}
        copies = [{"row_id": row.pk, "row_digest": row.slug} for row in stories(contributor, more, "more")]
        Edit.objects.bulk_create(Edit(**model | copy) for copy in copies)
        for row in rows[: 8 if more else 1]:
            save(contributor, row, price={"add": 1})
        with captured_queries() as of_list:
            client.get(HISTORY)
        with captured_queries() as of_change:
            page = client.get(page_of(change), {"page": 1}).context["page"]
        counts.append((len(of_list), len(of_change)))
    assert counts[1] == counts[2]
    assert (len(page), page.paginator.count) == (25, 2030)


@pytest.mark.browser
@pytest.mark.django_db(transaction=True)
def test_an_editor_takes_back_an_agents_afternoon(page, editor, contributor, article):
    rows, before = stories(editor, 30, "Story-"), content()
    agent = Wire(tokens.issue(editor, name="Laptop")[1], path="/mcp")
    agent.call("entity_update_many", type="blog.article", all=True, values={"hero_alt": "Sold out"})
    agent.call("entity_save", entity=ref(article), values={"title": "Ferry sinks", "price": "9.00"})
    agent.call("entity_delete", entity=ref(article))
    save(editor, rows[9], body="By other means")
    Article.objects.filter(pk__in=[rows[0].pk, rows[1].pk]).update(hero_alt="A colleague's words")
    listed = page.locator(".handrail-changes tbody tr")

    def press(name, role="button"):
        with page.expect_navigation():
            page.get_by_role(role, name=name, exact=True).click()

    with serve(urlconf="tests.admin.approving") as site:
        log_in(page, site.url, "editor")
        page.goto(site.url + "/admin/handrail/connection/")
        look_at(page, "history-connections")
        press("Changes by Laptop", "link")
        assert [text.strip() for text in listed.locator(".count").all_inner_texts()] == ["1 row", "1 row", "31 rows"]
        page.get_by_label("From").fill("2020-01-01T00:00")
        press("Show")
        look_at(page, "history-list")
        press("Undo all that match…")
        assert page.locator("#blockers li").count() == 2
        look_at(page, "history-confirmation")
        press("Undo the rest")
        assert "Left as they are: Story-1, Story-0" in page.inner_text(".messagelist")
        look_at(page, "history-proposal")
        press("Approve")
        assert Article.objects.get(pk=article.pk).title == article.title

        page.goto(site.url + HISTORY)
        assert listed.locator(".handrail-undone").all_inner_texts() == ["Undone", "Undone", "Partly undone"]
        look_at(page, "history-list-undone")
        listed.nth(2).locator("th a").click()
        page.wait_for_selector("#undone")
        assert page.get_by_role("button", name="Undo").count() == 0
        page.goto(site.url + page_of(Edit.objects.earliest("pk").change))
        look_at(page, "history-partly-undone")
        press("2", "link")
        assert page.locator("#rows section").count() == 6
        Article.objects.filter(hero_alt__startswith="A colleague").update(hero_alt="Sold out")
        press("Undo the rest…")
        press("Undo")
        press("Approve")
        Article.objects.filter(pk=rows[9].pk).update(body="B")
        assert content() == before

        page.goto(site.url + HISTORY)
        page.get_by_label("Select all on this page").check()
        listed.nth(2).get_by_role("checkbox").uncheck()
        press("Undo selected…")
        assert page.inner_text("h1") == "Undo 2 changes"
        press("Undo")
        press("Approve")
        page.goto(site.url + HISTORY)
        assert listed.locator(".handrail-undone").count() == 2
        assert listed.last.get_by_role("checkbox").count() == 1
        assert not Article.objects.filter(pk=article.pk).exists()
