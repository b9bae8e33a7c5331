"""A user's own changes are listed in one call and undone in another, whole or but for the rows that block."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission
from django.db import transaction
from django.test import Client
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blog.models import Article, Author, Source
from handrail.models import Edit, Proposal
from tests.entities.admins import new
from tests.entities.history.test_history import history, save
from tests.queries import captured_queries
from tests.wire import exposed, ok, ref, refused


def stories(user, count, stem="t"):
    rows = [Article(title=f"{stem}{n}", slug=f"{stem}{n}", body="B", author=user.author) for n in range(count)]
    Article.objects.bulk_create(rows)
    return list(Article.objects.filter(slug__in=[row.slug for row in rows]).order_by("pk"))


def content():
    articles = [row | {"updated_at": None} for row in Article.objects.order_by("pk").values()]
    links = sorted(Article.tags.through.objects.values_list("article", "tag"))
    return articles, links, list(Source.objects.order_by("pk").values()), list(Author.objects.order_by("pk").values())


def create(user, title="Made", **values):
    handle = new(user, Article, **{"title": title, "body": "B", "author": ref(user.author)} | values)
    receipt = ok(user, "entity_save", entity=handle)
    return Article.objects.get(pk=receipt["ref"].partition(":")[2]), receipt["change"]


def delete(user, row):
    return ok(user, "entity_delete", entity=ref(row))["change"]


def own(user, **arguments):
    return ok(user, "entity_history", **arguments)["changes"]


def ids(user):
    return [change["change"] for change in own(user)]


def bulk(user, **values):
    return ok(user, "entity_update_many", type="blog.article", all=True, values=values)["change"]


def test_forty_changes_are_undone_in_two_calls(editor, contributor, article, tags):
    rows = stories(editor, 10)
    save(editor, rows[0], hero_alt="Yesterday")
    Edit.objects.update(at=timezone.now() - timedelta(days=1))
    before = content()
    for row in rows * 3:
        save(editor, row, price={"add": 1})
    made, _ = create(editor)
    save(editor, made, title="Made again", tags=[ref(tags[1])])
    bulk(editor, hero_alt="All")
    for row in rows[:4]:
        save(editor, row, title="Doomed")
    for row in (rows[0], rows[1], article):
        delete(editor, row)
    listed = ok(editor, "entity_history", since=(timezone.now() - timedelta(hours=1)).isoformat())
    assert (len(listed["changes"]), listed.keys()) == (40, {"changes"})
    undone = ok(editor, "entity_undo", changes=sorted(change["change"] for change in listed["changes"]))
    assert (undone["count"], content()) == (12, before)
    assert [change.get("undone") for change in own(editor)] == [None, *[True] * 40, None]


def test_own_changes_are_summed_up_and_paged(editor, contributor, article, settings):
    save(contributor, article, title="Theirs")
    stories(editor, 4)
    changes = [bulk(editor, hero_alt="All"), *(save(editor, article, title=f"T{n}") for n in range(12))]
    first = {"tool": "entity_update_many", "count": 5, "verb": "change", "ref": ref(article), "fields": ["hero_alt"]}
    assert own(editor)[-1].items() >= first.items()
    assert own(editor, since="2999-01-01") == own(editor, entity=ref(article), since="2999-01-01T00:00Z") == []
    settings.HANDRAIL = settings.HANDRAIL | {"MAX_REPLY_CHARS": 2000}
    pages = [ok(editor, "entity_history")]
    while offset := pages[-1].get("next_offset"):
        pages.append(ok(editor, "entity_history", offset=offset))
    assert len(pages) > 1
    assert [change["change"] for page in pages for change in page["changes"]] == changes[::-1]


def test_own_changes_leave_out_rows_that_are_now_hidden(editor, contributor, article):
    stories(contributor, 2)
    save(contributor, article, title="Mine")
    bulk(contributor, hero_alt="All")
    Article.objects.filter(pk=article.pk).update(author=editor.author)
    [change] = own(contributor)
    assert (change["count"], change["label"]) == (2, "t0")


def test_the_queries_of_the_list_do_not_grow(editor):
    counts = []
    for stem, size in (("a", 1), ("b", 1), ("c", 6)):
        for row in stories(editor, size, stem):
            save(editor, row, title="New")
        bulk(editor, hero_alt=stem)
        with captured_queries() as queries:
            own(editor)
        counts.append(len(queries))
    assert counts[1] == counts[2]


class TestBlockingRows:
    @pytest.fixture
    def rows(self, editor):
        return stories(editor, 8)

    @pytest.fixture
    def change(self, editor, rows):
        change = bulk(editor, hero_alt="Bulk")
        Article.objects.filter(pk__in=[row.pk for row in rows[:4]]).update(hero_alt="Later")
        Article.objects.filter(pk=rows[4].pk).delete()
        return change

    def test_all_are_listed_with_the_offer_to_undo_the_rest(self, editor, rows, change):
        before, failure = content(), refused("input", editor, "entity_undo", changes=[change])
        assert [problem.message.split(": ")[0] for problem in failure.errors] == [f"In {ref(r)}" for r in rows[4::-1]]
        assert "skip_conflicts" in failure.message
        assert content() == before

    def test_a_dry_run_tells_what_would_be_skipped(self, editor, rows, change):
        before, told = content(), ok(editor, "entity_undo", change=change, skip_conflicts=True, dry_run=True)
        assert (told["count"], told["saved"], content()) == (3, False, before)
        why = "hero_alt has been edited since."
        assert told["skipped"][-1] == {"ref": ref(rows[0]), "label": "t0", "change": change, "why": why}
        assert told["skipped"] == ok(editor, "entity_undo", change=change, skip_conflicts=True)["skipped"]

    def test_the_rest_can_be_undone_later(self, editor, rows, change):
        assert ok(editor, "entity_undo", change=change, skip_conflicts=True)["count"] == 3
        assert own(editor)[-1]["undone"] == "partly"
        Article.objects.filter(pk=rows[7].pk).update(hero_alt="After the undo")
        Article.objects.filter(hero_alt="Later").update(hero_alt="Bulk")
        rest = ok(editor, "entity_undo", change=change, skip_conflicts=True)
        assert (rest["count"], [each["ref"] for each in rest["skipped"]]) == (4, [ref(rows[4])])
        assert list(Article.objects.order_by("pk").values_list("hero_alt", flat=True)) == [""] * 6 + ["After the undo"]


def test_a_hidden_row_is_neither_named_nor_counted(editor, contributor, article):
    stories(editor, 5, "secret")
    change = bulk(editor, hero_alt="All")
    Article.objects.filter(slug="secret0").delete()
    failure = refused("input", contributor, "entity_undo", change=change)
    assert (len(failure.errors), "blog.article" in failure.message) == (1, False)
    [skipped] = ok(contributor, "entity_undo", change=change, skip_conflicts=True)["skipped"]
    assert skipped.keys() == {"change", "why"}


def test_no_hook_runs_before_a_refusal(editor, article, administer):
    made, _ = create(editor)
    save(editor, made, body="Second")
    save(editor, article, title="One")
    Article.objects.update(title="A colleague's")
    save(editor, article, title="Two")
    saved = []
    administer(Article, save_model=lambda self, request, obj, form, change: saved.append(obj) or obj.save())
    failure = refused("input", editor, "entity_undo", changes=ids(editor))
    assert (len(failure.errors), saved) == (2, [])


def test_a_wrong_id_is_named_and_stops_everything(editor, article):
    change = save(editor, article, title="New")
    [problem] = refused("input", editor, "entity_undo", changes=[change, "x"], skip_conflicts=True).errors
    assert (problem.path, Article.objects.get().title) == (("changes", 1), "New")
    assert refused("input", editor, "entity_undo").errors[0].path == ("changes",)


def test_undone_goes_when_the_undo_is_undone(editor, article):
    change, states = save(editor, article, title="New"), []
    for _ in range(3):
        change = ok(editor, "entity_undo", change=change)["change"]
        states.append((own(editor)[-1].get("undone"), history(editor, article)[-1].get("undone")))
    assert states == [(True, True), (None, None), (True, True)]


def test_an_edit_is_not_applied_to_another_row_that_took_the_id(editor):
    [row] = stories(editor, 1)
    edit = save(editor, row, title="Same")
    delete(editor, row)
    Article.objects.create(pk=row.pk, title="Same", slug="other", body="B", author=editor.author)
    undone = ok(editor, "entity_undo", changes=[edit, delete(editor, row)], skip_conflicts=True)
    assert (len(undone["skipped"]), Article.objects.get().title) == (1, "Same")


def approve(user):
    client = Client()
    client.force_login(user)
    url = f"/admin/handrail/proposal/{Proposal.objects.get(status='waiting').pk}/change/"
    review = client.get(url).context["review"]
    response = client.post(url, {"decision": "approve"})
    return review.obstacle or (response.context["error"] if response.status_code == 200 else None)


def play(user, row, tags, script):
    """Make a day's changes. Each is to the newest row that the script has made, or else to ``row``."""
    rows, last = [row], None
    for number, move in enumerate(script):
        if move == "create" or not rows:
            made, last = create(user, f"Made {number}")
            rows.append(made)
        elif move == "delete":
            last = delete(user, rows.pop())
        elif move == "undo":
            last = last and ok(user, "entity_undo", change=last)["change"]
            rows = list(Article.objects.order_by("pk"))
        else:
            source = {"add": [{"title": f"S{number}", "url": "https://example.org/"}]}
            values = {"title": f"T{number}", "tags": [ref(tags[number % 3])], "sources": source}
            last = save(user, rows[-1], **{move: values[move]}) or last


SCRIPTS = [
    "title title",
    "title title delete",
    "create title",
    "create tags sources delete",
    "sources tags delete create",
    "title undo",
    "title undo undo",
    "delete undo title",
    "title delete undo undo",
    "create title undo",
]


@pytest.mark.parametrize("needs_approval", [False, True])
@pytest.mark.parametrize("script", SCRIPTS)
def test_later_changes_of_the_set_are_no_conflict(editor, root, article, tags, script, needs_approval):
    before = content()
    play(editor, article, tags, script.split())
    after, changes = content(), ids(editor)
    with exposed(Article, write=True, delete=True, approval=needs_approval):
        receipt = ok(editor, "entity_undo", changes=changes)
        if needs_approval and receipt["count"]:
            assert (receipt["saved"], content()) == (False, after)
            assert approve(root) is None
    assert content() == before
    if receipt["count"]:
        ok(editor, "entity_undo", change=str(Edit.objects.latest("pk").change))
        assert content() == after


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow], max_examples=12)
@given(st.lists(st.sampled_from(["title", "tags", "sources", "create", "delete", "undo"]), min_size=3, max_size=7))
def test_any_day_is_undone(editor, article, tags, script):
    with transaction.atomic():
        before = content()
        play(editor, article, tags, ["title", *script])
        ok(editor, "entity_undo", changes=ids(editor))
        assert content() == before
        transaction.set_rollback(True)


class TestThroughApproval:
    def test_rows_that_depend_on_each_other(self, editor, root, contributor, article):
        before = content()
        save(editor, article, author=ref(editor.author))
        delete(editor, contributor.author)
        with exposed(Article, write=True, delete=True, approval=True):
            assert ok(editor, "entity_undo", changes=ids(editor))["approval_url"]
            assert approve(root) is None
        assert content() == before

    def test_an_edit_after_the_proposal_stops_the_delete(self, editor, root):
        made, _ = create(editor)
        save(editor, made, title="Second")
        with exposed(Article, write=True, delete=True, approval=True):
            ok(editor, "entity_undo", changes=ids(editor))
            Article.objects.update(body="A colleague's")
            assert "has changed" in approve(root)
            assert "has changed" in approve(editor)
        assert Article.objects.get().title == "Second"

    def test_the_approver_must_be_allowed_every_later_write(self, editor, contributor, article):
        contributor.user_permissions.add(*Permission.objects.filter(codename__startswith="delete_"))
        save(editor, article, title="First", notes="Private")
        save(editor, article, title="Second")
        with exposed(Article, write=True, delete=True, approval=True):
            ok(editor, "entity_undo", changes=ids(editor))
            assert "permission" in approve(contributor)
        assert Article.objects.get().title == "Second"

    def test_another_owners_row_that_comes_back_is_not_shown(self, editor, contributor, article, editors_article):
        delete(editor, editors_article)
        save(editor, article, title="New")
        with exposed(Article, write=True, delete=True, approval=True):
            url, client = ok(editor, "entity_undo", changes=ids(editor))["approval_url"], Client()
            client.force_login(contributor)
            assert client.get(url).status_code == 404

    def test_skipped_rows_are_left_out(self, editor, root):
        rows = stories(editor, 2)
        bulk(editor, hero_alt="One")
        bulk(editor, hero_alt="Two")
        Article.objects.filter(pk=rows[0].pk).update(hero_alt="Later")
        with exposed(Article, write=True, approval=True):
            refused("input", editor, "entity_undo", changes=ids(editor))
            assert not Proposal.objects.exists()
            assert len(ok(editor, "entity_undo", changes=ids(editor), skip_conflicts=True)["skipped"]) == 1
            assert approve(root) is None
        assert sorted(Article.objects.values_list("hero_alt", flat=True)) == ["", "Later"]
