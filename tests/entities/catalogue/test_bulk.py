"""Bulk edits, deletes, admin actions and steps."""

from decimal import Decimal

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission
from django.db.models.signals import post_delete, post_save, pre_delete, pre_save

from blog.models import Article, Source, Tag
from handrail import ANY_USER, tool
from handrail.models import Edit, Handle
from tests.wire import exposed, ok, ref, refused, run

MANY = {"type": "blog.article"}


@pytest.fixture
def hooks():
    fired = []

    def note(sender, **kwargs):
        if sender._meta.app_label != "handrail":
            fired.append(sender)

    for signal in (pre_save, post_save, pre_delete, post_delete):
        signal.connect(note)
    return fired, note


def prices():
    return list(Article.objects.order_by("pk").values_list("price", flat=True))


class TestUpdateMany:
    def test_each_row_is_calculated_from_its_own_value(self, editor, article, editors_article):
        outputs = ok(editor, "entity_update_many", **MANY, all=True, values={"price": {"multiply": 1.15, "round": 2}})
        assert (outputs["count"], outputs["matched"], prices()) == (1, 2, [Decimal("1.73"), 0])
        assert outputs["sample"] == [
            {"ref": ref(article), "changes": [{"field": "price", "old": "1.50", "new": "1.73"}]}
        ]

    def test_a_result_with_too_many_places_says_how_to_round(self, editor, article):
        failure = refused("input", editor, "entity_update_many", **MANY, all=True, values={"price": {"multiply": 1.15}})
        assert '"round": 2' in failure.message

    def test_one_bad_row_saves_none(self, editor, article, editors_article):
        failure = refused("input", editor, "entity_update_many", **MANY, all=True, values={"price": {"add": -1}})
        assert ref(editors_article) in failure.message
        assert prices() == [Decimal("1.50"), 0]

    def test_only_the_users_own_rows_are_reached(self, contributor, article, editors_article):
        ok(contributor, "entity_update_many", **MANY, all=True, values={"price": 9})
        assert prices() == [9, 0]

    @pytest.mark.parametrize("choice", [{}, {"entities": []}, {"entities": [], "filters": {}}])
    def test_leaving_out_the_choice_of_rows_never_means_all(self, editor, article, choice):
        refused("input", editor, "entity_update_many", **MANY, values={"price": 9}, **choice)

    def test_a_listed_handle_keeps_its_own_draft(self, editor, article):
        handle = ok(editor, "field_set_value", entity=ref(article), field="title", value="Draft")["entity"]
        ok(editor, "entity_update_many", **MANY, entities=[handle], values={"price": 9})
        assert Article.objects.values_list("title", "price").get() == (article.title, 9)
        assert ok(editor, "entity_diff", entity=handle)["changes"][0]["new"] == "Draft"

    @pytest.mark.parametrize("dry_run", [False, True])
    def test_rows_cannot_share_a_unique_value(self, editor, article, editors_article, dry_run):
        refused("input", editor, "entity_update_many", **MANY, all=True, values={"slug": "same"}, dry_run=dry_run)


class TestDelete:
    def test_it_reports_the_cascade_and_logs(self, editor, article):
        rows = ok(editor, "entity_delete", entity=ref(article))["rows"]
        assert rows[0] == {"type": "blog.article", "count": 1, "labels": [article.title]}
        assert {"type": "blog.source", "count": 1, "labels": []} in rows
        assert (Article.objects.count(), Source.objects.count(), LogEntry.objects.get().is_deletion()) == (0, 0, True)

    def test_a_protected_row_names_what_depends_on_it(self, editor, article):
        assert "1 of blog.article" in refused("input", editor, "entity_delete", entity=ref(article.author)).message

    def test_it_needs_the_exposure_and_the_permission(self, editor, article, image):
        refused("access", editor, "entity_delete", entity=ref(image))
        editor.groups.get().permissions.remove(Permission.objects.get(codename="delete_article"))
        refused("access", type(editor).objects.get(pk=editor.pk), "entity_delete", entity=ref(article))


class TestActions:
    def test_an_action_runs_and_its_messages_come_back(self, editor, article, editors_article):
        assert ok(editor, "entity_action", action="publish", entities=ref(article))["messages"] == ["Published 1."]
        assert Article.objects.get(status="published") == article

    def test_only_the_users_actions_exist(self, editor, contributor, article):
        refused("input", contributor, "entity_action", action="publish", entities=[ref(article)])
        refused("input", editor, "entity_action", action="delete_selected", entities=[ref(article)])
        with exposed(Article):
            refused("access", editor, "entity_action", action="publish", entities=[ref(article)])


def step(name, **arguments):
    return {"tool": name, "arguments": arguments}


class TestSteps:
    def test_outputs_flow_into_later_steps_at_any_depth(self, editor, article, tags):
        steps = [
            step("entity_list", type="blog.tag"),
            step("entity_new", **MANY, values={"title": "New", "body": "B", "author": ref(editor.author)}),
            step("entity_save", entity={"$from": "1.entity"}, values={"tags": {"add": {"$from": "0.items.*.ref"}}}),
        ]
        results = ok(editor, "run_steps", steps=steps)["results"]
        assert Article.objects.get(slug="new").tags.count() == 3
        assert ok(editor, "entity_diff", entity=results[1]["entity"]) == {"changes": []}

    def test_a_failure_keeps_its_category_and_undoes_the_rest(self, contributor, article, image):
        first = step("entity_save", entity=ref(article), values={"title": "New"})
        failure = refused("input", contributor, "run_steps", steps=[first, step("entity_load", **MANY)])
        assert failure.errors[0].location == "steps.1.arguments.id"
        refused("access", contributor, "run_steps", steps=[first, step("entity_delete", entity=ref(image))])
        refused("input", contributor, "run_steps", steps=[first, step("entity_diff", entity={"$from": "0.entty"})])
        assert (Article.objects.get().title, Handle.objects.count()) == (article.title, 0)

    def test_a_trigger_and_an_app_only_tool_are_refused_before_anything_starts(self, editor, article, hooks):
        def outside() -> None:
            """Never runs."""

        tool(permission=ANY_USER, operation="trigger", name="send_mail")(outside)
        tool(permission=ANY_USER, operation="read", name="for_page", meta={"ui": {"visibility": ["app"]}})(outside)
        for name in ("send_mail", "for_page", "run_steps"):
            refused("input", editor, "run_steps", steps=[step("entity_delete", entity=ref(article)), step(name)])
        assert hooks[0] == []

    def test_the_limit_names_itself(self, editor):
        assert "MAX_STEPS" in refused("input", editor, "run_steps", steps=[step("entity_types")] * 51).message

    def test_an_unsaved_change_is_announced(self, editor, article):
        result = run(
            editor, "run_steps", steps=[step("field_set_value", entity=ref(article), field="title", value="N")]
        )
        assert result.outputs["results"][0]["entity"] in result.hints[0]


def test_a_dry_run_runs_no_hook_and_leaves_nothing(editor, article, hooks):
    handle = ok(editor, "field_set_value", entity=ref(article), field="title", value="Draft")["entity"]
    drafts = list(Handle.objects.values())
    ok(editor, "entity_update_many", **MANY, all=True, values={"price": 9}, dry_run=True)
    assert not ok(editor, "entity_delete", entity=ref(article), dry_run=True)["saved"]
    steps = [
        step("entity_save", entity=handle, values={"body": "New"}),
        step("entity_new", **MANY),
        step("entity_action", action="publish", entities=[ref(article)]),
        step("entity_delete", entity=ref(article)),
    ]
    ok(editor, "run_steps", steps=steps, dry_run=True)
    assert (hooks[0], list(Handle.objects.values()), Edit.objects.count()) == ([], drafts, 0)
    assert Article.objects.values_list("title", "status", "price").get() == (article.title, "draft", Decimal("1.5"))


def test_a_dry_run_refuses_a_tool_that_writes_by_itself(editor):
    @tool(permission=ANY_USER, operation="write")
    def write_tag() -> None:
        """Write directly."""
        Tag.objects.create(name="raw")

    assert "dry run" in refused("input", editor, "run_steps", steps=[step("write_tag")], dry_run=True).message
