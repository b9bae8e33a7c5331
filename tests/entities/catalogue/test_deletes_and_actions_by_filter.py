"""A delete and an action take many rows, as one change or one proposal."""

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission

from blog.models import Article, Author, Source
from handrail.entities.approval.decisions import approve
from handrail.models import Edit, Proposal
from tests.entities.approval.test_approval import content, visit
from tests.wire import exposed, ok, ref, refused, run
from tests.zoo.models import Folder

ARTICLES = {"type": "blog.article"}
CHEAP = {**ARTICLES, "filters": {"price__lt": 2}}


@pytest.fixture
def articles(article, editors_article):
    """Two cheap articles, and a dear one."""
    return article, editors_article, Article.objects.create(title="Dear", slug="dear", author=article.author, price=9)


def titles(**filters):
    return sorted(Article.objects.filter(**filters).values_list("title", flat=True))


def deleting(administer, model, **attributes):
    return exposed(model, write=True, delete=True, site=administer(model, **attributes))


@pytest.mark.parametrize("call", [{"tool": "entity_delete"}, {"tool": "entity_action", "action": "publish"}], ids=str)
class TestChoosing:
    @pytest.fixture
    def send(self, editor, articles, call):
        arguments = dict(call)
        tool = arguments.pop("tool")
        return lambda user=editor, **more: run(user, tool, **arguments, **more)

    @pytest.mark.parametrize(
        "choice",
        [
            {},
            ARTICLES,
            {**ARTICLES, "filters": {}},
            {**ARTICLES, "filters": {"title__gte": ""}},
            {**ARTICLES, "entities": []},
            {"all": True},
            {"filters": {"price": 0}},
            {**CHEAP, "all": True},
            {**CHEAP, "expect_count": 3},
        ],
        ids=str,
    )
    def test_an_unclear_choice_or_a_wrong_count_changes_nothing(self, send, choice):
        assert (send(**choice).category, len(titles(status="draft"))) == ("input", 3)

    def test_a_dry_run_counts_and_names_the_rows(self, send, articles):
        outputs = send(**CHEAP, dry_run=True).outputs
        assert (outputs["matched"], outputs["saved"], len(titles(status="draft"))) == (2, False, 3)
        assert outputs["sample"] == [{"ref": ref(row), "label": row.title} for row in articles[:2]]

    def test_the_matching_rows_are_one_change(self, send):
        outputs = send(**CHEAP, expect_count=2).outputs
        assert (outputs["matched"], titles(status="draft")) == (2, ["Dear"])
        assert {str(edit.change) for edit in Edit.objects.all()} == {outputs["change"]}

    def test_entities_need_no_type(self, send, articles):
        assert send(entities=[ref(row) for row in articles[:2]]).outputs["matched"] == 2
        assert titles(status="draft") == ["Dear"]

    def test_no_match_is_no_change(self, send):
        outputs = send(**ARTICLES, filters={"price": 77}).outputs
        assert (outputs["matched"], outputs["saved"], Edit.objects.count()) == (0, False, 0)

    def test_under_approval_it_is_one_proposal(self, send, editor):
        with exposed(Article, write=True, delete=True, approval=True):
            assert send(**CHEAP).outputs["approval_url"]
            assert len(titles(status="draft")) == 3
            approve(visit(editor), Proposal.objects.get().pk)
        assert titles(status="draft") == ["Dear"]

    def test_a_type_that_is_only_read_is_refused_even_if_no_row_matches(self, send):
        assert send(type="blog.tag", filters={"name": "none"}).category == "access"


class TestDelete:
    def test_the_counts_are_of_all_the_rows_and_each_is_in_the_admins_log(self, editor, articles):
        articles[1].sources.create(title="Minutes", url="https://example.org/")
        preview = ok(editor, "entity_delete", **CHEAP, dry_run=True)["rows"]
        assert preview[0] == {"type": "blog.article", "count": 2, "labels": [row.title for row in articles[:2]]}
        assert {"type": "blog.source", "count": 2, "labels": []} in preview
        assert ok(editor, "entity_delete", **CHEAP)["rows"] == preview
        assert (Source.objects.count(), LogEntry.objects.count()) == (0, 2)

    def test_one_undo_brings_all_of_the_rows_back(self, editor, articles):
        before = content()
        ok(editor, "entity_undo", change=ok(editor, "entity_delete", **ARTICLES, all=True)["change"])
        assert content() == before

    def test_all_means_the_users_own_rows(self, contributor, articles):
        contributor.user_permissions.add(Permission.objects.get(codename="delete_article"))
        ok(contributor, "entity_delete", **ARTICLES, all=True)
        assert titles() == [articles[1].title]

    @pytest.mark.parametrize(
        "more", [{"all": True}, {"filters": {"price": 0}}, {"type": "author"}, {"expect_count": 2}]
    )
    def test_entity_goes_with_no_other_choice(self, editor, article, more):
        refused("input", editor, "entity_delete", entity=ref(article), **more)

    def test_every_protected_row_is_named_and_none_is_deleted(self, root, articles):
        failure = refused("input", root, "entity_delete", type="blog.author", all=True)
        assert [ref(row.author) in failure.message for row in articles] == [True] * 3
        assert Author.objects.count() == 2

    def test_a_row_that_the_admin_refuses_stops_the_call_before_any_hook(self, root, administer, articles):
        deleted = []
        with deleting(
            administer,
            Article,
            has_delete_permission=lambda self, request, row=None: row != articles[2],
            delete_model=lambda self, request, row: deleted.append(row),
        ):
            assert ref(articles[2]) in refused("access", root, "entity_delete", **ARTICLES, all=True).message
        assert deleted == []

    def test_a_hook_that_fails_late_takes_the_earlier_deletes_back(self, root, administer, articles):
        def delete_model(self, request, row):
            if Article.objects.count() == 1:
                raise OSError
            row.delete()

        with deleting(administer, Article, delete_model=delete_model):
            assert refused("runtime", root, "entity_delete", **ARTICLES, all=True).hooks_ran
        assert len(titles()) == 3

    def test_a_row_that_an_earlier_hook_has_deleted_is_passed_over(self, root, administer, articles):
        with deleting(administer, Article, delete_model=lambda self, request, row: Article.objects.all().delete()):
            assert ok(root, "entity_delete", **ARTICLES, all=True)["rows"][0]["count"] == 3

    def test_one_row_that_needs_approval_makes_all_wait_and_runs_no_hook(self, root, administer, articles):
        deleted = []
        site = administer(Article, delete_model=lambda self, request, row: deleted.append(row))
        with exposed(Article, write=True, delete=True, site=site, approval=lambda ctx, write: write.row == articles[0]):
            ok(root, "entity_delete", **ARTICLES, all=True)
        assert (deleted, Proposal.objects.get().targets.split()) == ([], [ref(articles[n]) for n in (2, 1, 0)])

    @pytest.mark.parametrize("approval", [False, True])
    def test_a_row_goes_before_the_chosen_row_that_it_depends_on(self, root, administer, approval):
        seen = []

        def delete_model(self, request, row):
            seen.append(row.pk)
            admin.ModelAdmin.delete_model(self, request, row)

        first = Folder.objects.create()
        second = Folder.objects.create(parent=first)
        third = Folder.objects.create(parent=second)
        site = administer(Folder, delete_model=delete_model)
        with exposed(Folder, write=True, delete=True, site=site, approval=approval):
            assert ok(root, "entity_delete", type="zoo.folder", all=True)["rows"][0]["count"] == 3
            if approval:
                approve(visit(root), Proposal.objects.get().pk)
        assert (seen, Folder.objects.count()) == ([third.pk, second.pk, first.pk], 0)

    def test_rows_that_depend_on_each_other_come_back_together(self, root, administer):
        child = Folder.objects.create(parent=Folder.objects.create())
        with deleting(administer, Folder):
            ok(root, "entity_undo", change=ok(root, "entity_delete", type="zoo.folder", all=True)["change"])
        assert Folder.objects.get(parent__isnull=False) == child


def test_an_action_runs_once_with_all_of_the_rows(editor, articles):
    assert ok(editor, "entity_action", action="publish", **ARTICLES, all=True)["messages"] == ["Published 3."]


def test_a_dry_run_of_an_action_checks_its_name(editor, articles):
    assert "publish" in refused("input", editor, "entity_action", action="publsh", **CHEAP, dry_run=True).message
