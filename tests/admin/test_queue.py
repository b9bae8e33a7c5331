"""Editors learn what waits, decide on several proposals at once, and see what is large, unusual or stale."""

import re
from decimal import Decimal

import pytest
from django.contrib.auth.models import User
from django.utils import formats, timezone

from blog.models import Article
from handrail.entities.approval import queue
from handrail.models import Proposal
from tests.admin.test_review import APPROVE, PROPOSALS, approval, propose  # noqa: F401
from tests.entities.admins import new, staff
from tests.queries import captured_queries
from tests.wire import exposed, ok, ref

pytestmark = pytest.mark.usefixtures("approval")
REJECT = {"decision": "reject", "reason": "No."}


def articles(author, count):
    rows = (
        Article(title=f"Story {n}", slug=f"s{n}", body="Text", price=10 + n % 3, author=author) for n in range(count)
    )
    return Article.objects.bulk_create(rows)


def propose_all(user, **values):
    return ok(user, "entity_update_many", type="blog.article", all=True, values=values)["approval_url"]


def propose_steps(user, *steps):
    ok(user, "run_steps", steps=[{"tool": tool, "arguments": arguments} for tool, arguments in steps])
    return f"{PROPOSALS}{Proposal.objects.latest('at').pk}/change/"


def told(response):
    return " ".join(re.findall(r'(?s)<ul class="messagelist">(.*?)</ul>', response.text))


def table(response):
    return [(each.label, remarks) for each, remarks in response.context["table"]]


def id_in(url):
    return url.split("/")[-3]


def page_of(row):
    return f"/admin/blog/article/{row.pk}/change/"


def test_the_index_counts_only_what_waits_for_its_viewer(signed_in, editor, contributor, article, editors_article):
    assert not told(signed_in(editor).get("/admin/"))
    propose(editor, article, title="Theirs to approve")
    propose(editor, article, status="published")
    propose(editor, editors_article, title="Hidden")
    deadline = formats.localize(timezone.localtime(Proposal.objects.earliest("at").expires_at))
    notice = told(signed_in(editor).get("/admin/"))
    assert notice.count("3 proposals wait for your decision") == 1
    assert deadline in notice
    assert not told(signed_in(editor).get("/admin/blog/article/"))
    assert "1 proposal waits" in told(signed_in(contributor).get("/admin/"))
    assert not told(signed_in(staff("view_article", "publish_article")).get("/admin/"))
    assert not told(signed_in(staff()).get("/admin/"))


def test_the_count_leaves_out_ones_own_if_another_must_approve_and_has_a_limit(signed_in, editor, chief, settings):
    settings.HANDRAIL = {"SEPARATE_APPROVER": True}
    for row in articles(editor.author, queue.MAX_COUNTED + 1):
        propose(editor, row, title="New")
    assert not told(signed_in(editor).get("/admin/"))
    assert f"At least {queue.MAX_COUNTED} proposals" in told(signed_in(chief).get("/admin/"))


def test_a_rows_page_links_to_its_proposals(signed_in, editor, contributor, article, editors_article):
    own, bulk = propose(contributor, article, title="New"), propose_all(editor, price="9")
    notice = told(signed_in(editor).get(page_of(article)))
    assert own in notice
    assert bulk in notice
    assert "It expires on" in notice
    assert own not in told(signed_in(editor).get(page_of(editors_article)))
    assert re.findall('href="(.*?)"', told(signed_in(contributor).get(page_of(article)))) == [own]
    assert "proposal" not in told(signed_in(staff("view_article", "publish_article")).get(page_of(article)))
    assert signed_in(editor).get("/admin/blog/article/junk/change/").status_code == 302


def test_the_notices_cost_one_query_while_nothing_waits(signed_in, editor, article):
    client = signed_in(editor)
    for url in ("/admin/", page_of(article)):
        with captured_queries() as queries:
            client.get(url)
        assert sum("handrail_" in each["sql"] for each in queries if "SAVEPOINT" not in each["sql"]) == 1


def test_several_are_decided_at_once_and_a_stale_one_holds_up_no_other(signed_in, editor, contributor):
    rows, client = articles(contributor.author, 4), signed_in(editor)
    urls = [propose(contributor, row, price="99") for row in rows]
    Article.objects.filter(pk=rows[1].pk).update(price=5)
    listed = client.get(PROPOSALS).text
    assert "<del>10.00</del><ins>99.00</ins>" in listed
    assert listed.count("It is now “5.00”") == 1
    done = told(client.post(PROPOSALS, APPROVE | {"proposal": [*map(id_in, urls[:3]), "junk"]}, follow=True))
    assert "2 proposals: Approved" in done
    assert urls[1] in done
    assert list(Article.objects.order_by("pk").values_list("price", flat=True)) == [99, 5, 99, 10]

    rest = {"proposal": [id_in(urls[1]), id_in(urls[3])]}
    unexplained = client.post(PROPOSALS, rest | {"decision": "reject"}).text
    assert "Give a reason" in unexplained
    assert unexplained.count(" checked>") == 2
    client.post(PROPOSALS, rest | REJECT)
    assert Proposal.objects.filter(status="rejected", reason="No.").count() == 2
    assert "Select the proposals" in told(client.post(PROPOSALS, APPROVE, follow=True))


def test_the_list_decides_nothing_that_its_viewer_may_not(signed_in, editor, contributor, article, editors_article):
    urls = [propose(editor, editors_article, title="Hidden"), propose(editor, article, status="published")]
    client = signed_in(contributor)
    assert 'name="proposal"' not in client.get(PROPOSALS).text
    for decision in (APPROVE, REJECT, {"decision": "withdraw"}):
        assert "Council" not in client.post(PROPOSALS, decision | {"proposal": [*map(id_in, urls)]}, follow=True).text
    assert {each.state for each in Proposal.objects.all()} == {"waiting"}


def test_a_decision_from_the_list_leads_to_the_next_and_at_last_to_the_list(signed_in, editor, contributor):
    oldest, middle, newest = (
        propose(contributor, row, title="New") + "?queue" for row in articles(contributor.author, 3)
    )
    client = signed_in(editor)
    assert middle in client.get(PROPOSALS).text
    assert client.post(middle, APPROVE).url == oldest
    assert client.post(oldest, REJECT).url == newest
    assert client.post(newest, APPROVE).url == PROPOSALS


def test_repeating_ones_own_approval_is_no_error_but_a_colleagues_is_told(
    signed_in, chief, editor, contributor, article
):
    with exposed(Article, delete=True, approval=True, fields=["title"]):
        url = ok(chief, "entity_delete", entity=ref(article))["approval_url"]
        client = signed_in(contributor, "delete_article")
        assert [client.post(url, APPROVE).url for _ in range(2)] == [PROPOSALS] * 2
        assert told(client.get(PROPOSALS)).count("Approved and saved") == 1
        assert "approved already" in signed_in(editor).post(url, APPROVE).context["error"]


def test_the_proposer_withdraws_on_the_page(signed_in, editor, contributor, article):
    url = propose(contributor, article, title="New")
    assert 'value="Withdraw"' not in signed_in(editor).get(url).text
    assert "not yours" in signed_in(editor).post(url, {"decision": "withdraw"}).context["error"]
    assert 'value="Withdraw"' in signed_in(contributor).get(url).text
    assert signed_in(contributor).post(url, {"decision": "withdraw"}, follow=True).context["state"] == "Withdrawn"


def test_a_large_proposal_is_summed_up_and_paged_with_its_unusual_rows_first(signed_in, chief, editor):
    rows = articles(editor.author, 40)
    values = [{"price": str(row.price + 1), "status": "review"} for row in rows]
    values[30]["price"], values[33]["status"], values[36]["title"] = "950", "published", "Renamed"
    saves = [("entity_save", {"entity": ref(row), "values": own}) for row, own in zip(rows[:39], values, strict=False)]
    url, client = propose_steps(chief, *saves, ("entity_delete", {"entity": ref(rows[39])})), signed_in(editor)
    first = client.get(url)
    assert dict(table(first)[:5]) == {
        "Story 30": ["Price is unlike the others."],
        "Story 33": ["Status is unlike the others."],
        "Story 36": ["Few other rows set Title."],
        "Story 39": ["Few other rows have this step."],
        "Story 0": [],
    }
    above, _, _ = first.text.partition('value="Approve"')
    for words in ("Change 39 articles · Delete 1 article", "from 11.00 to 950.00", "“In review” in 38", "Story 39"):
        assert words in above
    assert "Story 0" not in above
    assert len({label for label, _ in table(first) + table(client.get(url, {"page": 2}))}) == 40
    listed = client.get(PROPOSALS).text
    assert "and 35 more rows" in listed
    assert 'name="proposal"' not in listed


def test_a_field_that_is_hidden_has_no_say_in_the_summary_or_the_order(signed_in, editor, contributor):
    rows = articles(contributor.author, 8)
    values = [{"price": "20"} | ({"notes": "Embargo"} if row is rows[6] else {}) for row in rows]
    saves = [("entity_save", {"entity": ref(row), "values": own}) for row, own in zip(rows, values, strict=True)]
    url = propose_steps(editor, *saves)
    assert table(signed_in(editor).get(url))[0][0] == "Story 6"
    shown = signed_in(contributor).get(url)
    assert table(shown) == [(row.title, []) for row in rows]
    assert "Notes" not in shown.text


def test_many_new_rows_show_the_one_with_an_odd_number_first(signed_in, chief, editor):
    common = {"body": "B", "author": editor.author.pk}
    drafts = [new(chief, Article, title=f"New {n}", price=str(900 if n == 5 else 8 + n), **common) for n in range(8)]
    shown = signed_in(editor).get(propose_steps(chief, *(("entity_save", {"entity": each}) for each in drafts)))
    assert [label for label, remarks in table(shown) if remarks] == [table(shown)[0][0]] == ["New 5"]


@pytest.mark.parametrize("verb", ["change", "action", "delete"])
def test_every_stale_row_is_named_before_approve_and_a_deleted_one_hides_nothing(signed_in, chief, editor, verb):
    rows, client = articles(editor.author, 8), signed_in(editor)
    steps = {
        "change": [("entity_update_many", {"type": "blog.article", "all": True, "values": {"price": "99"}})],
        "action": [("entity_action", {"action": "publish", "entities": [*map(ref, rows)]})],
        "delete": [("entity_delete", {"entity": ref(row)}) for row in rows],
    }
    url = propose_steps(chief, *steps[verb])
    assert 'value="Approve" disabled' not in client.get(url).text
    Article.objects.filter(pk__in=[rows[2].pk, rows[6].pk]).update(price=Decimal(5))
    shown = client.get(url)
    assert [each.label for each in shown.context["review"].stale] == ["Story 2", "Story 6"]
    assert 'value="Approve" disabled' in shown.text

    Article.objects.filter(pk=rows[4].pk).delete()
    assert url in client.get(PROPOSALS).text
    for shown in (client.get(url), client.post(url, APPROVE)):
        assert {each.ref for each, _ in shown.context["table"][:3] if each.stale} == {ref(rows[n]) for n in (2, 4, 6)}
    assert client.post(url, REJECT, follow=True).context["state"] == "Rejected"


def test_a_proposal_whose_only_row_is_gone_shows_to_those_who_see_every_row(
    signed_in, chief, editor, contributor, editors_article
):
    url = propose(chief, editors_article, title="Scoop")
    editors_article.delete()
    assert signed_in(contributor).get(url).status_code == 404
    assert "has been deleted since" in signed_in(editor).get(url).text
    assert "permission" in signed_in(staff("view_article", "publish_article")).post(url, REJECT).context["error"]
    assert signed_in(editor).post(url, REJECT, follow=True).context["state"] == "Rejected"


def test_a_row_that_the_form_refuses_on_approval_is_named(signed_in, editor):
    rows = articles(editor.author, 3)
    url = propose_steps(
        editor, *(("entity_save", {"entity": ref(r), "values": {"slug": f"to-{r.pk}"}}) for r in rows[:2])
    )
    Article.objects.filter(pk=rows[2].pk).update(slug=f"to-{rows[1].pk}")
    assert signed_in(editor).post(url, APPROVE).context["error"].startswith(f"{ref(rows[1])}:\nslug: ")


def test_a_second_proposal_of_one_new_row_and_a_closed_account_show_before_approve(signed_in, chief, editor):
    handle, client = new(chief, Article, title="One", body="B", author=editor.author.pk), signed_in(editor)
    first, second = (ok(chief, "entity_save", entity=handle, values={"body": b})["approval_url"] for b in "CD")
    client.post(first, APPROVE)
    assert "has been added already" in client.get(second).text
    User.objects.filter(pk=chief.pk).update(is_active=False)
    assert "no longer active" in client.get(second).text


def test_nothing_is_announced_on_a_site_without_approval(signed_in, editor, article):
    with exposed(Article, write=True), captured_queries() as queries:
        signed_in(editor).get("/admin/")
    assert not [each for each in queries if "handrail_" in each["sql"]]


def test_an_import_shows_its_adds_and_changes_apart(signed_in, chief, editor):
    changed = [{"slug": row.slug, "price": "20"} for row in articles(editor.author, 4)]
    added = [{"slug": f"new-{n}", "title": f"New {n}", "body": "B", "author": editor.author.pk} for n in range(4)]
    url = ok(chief, "entity_import", type="blog.article", rows=changed + added, key="slug", create=True)["approval_url"]
    shown = signed_in(editor).get(url)
    assert sorted(shown.context["steps"]) == [("add", "articles", 4), ("change", "articles", 4)]
    assert not [remarks for _, remarks in table(shown) if remarks]
    assert signed_in(editor).post(url, APPROVE, follow=True).context["state"] == "Approved"
