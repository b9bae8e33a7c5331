"""What one step passes to another is whole, in a dry run too."""

from pathlib import Path

import pytest
from django.contrib.admin.models import LogEntry
from django.db.models.signals import m2m_changed, post_save, pre_save

from blog.models import Article, Author, Image, Tag
from handrail.models import Proposal
from tests.entities.approval.test_approval import hook, step
from tests.wire import exposed, ok, ref, refused


def taken(path):
    return {"$from": path}


def family(**values):
    """Return the steps that add an author, and then an article by that author."""
    child = {"title": "Child", "body": "B", "author": taken("1.ref")} | values
    return [
        step("entity_new", type="blog.author", values={"name": "Parent"}),
        step("entity_save", entity=taken("0.entity")),
        step("entity_new", type="blog.article", values=child),
        step("entity_save", entity=taken("2.entity")),
    ]


@pytest.mark.parametrize("path", ["0.items.*.ref", "0.items"])
def test_a_page_that_has_more_is_not_passed_on(editor, article, tags, path):
    adding = step("entity_save", entity=ref(article), values={"tags": taken(path)})
    failure = refused("input", editor, "run_steps", steps=[step("entity_list", type="blog.tag", limit=2), adding])
    assert "only a part" in failure.message
    ok(editor, "run_steps", steps=[step("entity_list", type="blog.tag", limit=3), adding])
    assert article.tags.count() == 3


def test_one_item_of_a_page_that_has_more_is_whole(editor, article, tags):
    adding = step("entity_save", entity=ref(article), values={"tags": [taken("0.items.0.ref")]})
    ok(editor, "run_steps", steps=[step("entity_list", type="blog.tag", limit=1), adding])
    assert article.tags.count() == 1


def test_choices_that_have_more_are_not_passed_on(editor, article):
    Tag.objects.bulk_create(Tag(name=f"n{n}") for n in range(60))
    adding = step("entity_save", entity=ref(article), values={"tags": taken("0.choices.*.ref")})
    steps = [step("field_choices", type="blog.article", field="tags"), adding]
    assert "only a part" in refused("input", editor, "run_steps", steps=steps).message


def test_a_cut_text_or_a_page_of_one_is_not_passed_on(editor, article):
    Article.objects.update(body="x" * 9000)
    for read, path, words in [
        (step("entity_load", type="blog.article", id=article.pk), "0.values.body", "cut short"),
        (step("field_get_value", entity=ref(article), field="body"), "0.value", "only a part"),
    ]:
        steps = [read, step("entity_save", entity=ref(article), values={"notes": taken(path)})]
        assert words in refused("input", editor, "run_steps", steps=steps).message


def test_the_ref_of_an_unsaved_row_is_not_passed_on(editor, article):
    steps = [
        step("entity_new", type="blog.image"),
        step("entity_save", entity=ref(article), values={"hero": taken("0.ref")}),
    ]
    assert "not saved" in refused("input", editor, "run_steps", steps=steps).message


@pytest.mark.parametrize("path", ["0.values.hero.ref", "0.values.hero"])
def test_a_hidden_relation_is_not_passed_on(editor, article, editors_article, image, monkeypatch, path):
    Article.objects.filter(pk=article.pk).update(hero=image)
    hook(monkeypatch, Image, "get_queryset", lambda request: Image.objects.none())
    steps = [
        step("entity_load", type="blog.article", id=article.pk),
        step("entity_save", entity=ref(editors_article), values={"hero": taken(path)}),
    ]
    assert "hidden from you" in refused("input", editor, "run_steps", steps=steps).message


def test_a_dry_run_can_add_a_parent_and_its_child(root, tags):
    heard = []

    def hear(sender, **kwargs):
        heard.extend([sender] * (sender._meta.app_label != "handrail"))

    for signal in (pre_save, post_save, m2m_changed):
        signal.connect(hear)
    steps = [*family(tags=[ref(tags[0])]), step("field_get_value", entity=taken("3.ref"), field="tags")]
    outputs = ok(root, "run_steps", steps=steps, dry_run=True)
    assert (outputs["saved"], outputs["results"][1]["ref"], outputs["results"][3]["ref"]) == (False, None, None)
    assert outputs["results"][4]["value"][0]["ref"] == ref(tags[0])
    assert (heard, Author.objects.filter(name="Parent").count()) == ([], 0)
    refused("input", root, "run_steps", steps=family(price=-1), dry_run=True)
    results = ok(root, "run_steps", steps=steps)["results"]
    assert ref(Article.objects.get().author) == results[1]["ref"]


def test_a_dry_run_puts_no_file_in_storage(root, article, image, settings):
    from handrail import HandleStore

    upload = {"handle": HandleStore(root).store(Path(image.file.path).read_bytes()), "name": "new.png"}
    files = sorted(Path(settings.MEDIA_ROOT).rglob("*"))
    steps = [
        step("entity_new", type="blog.image", values={"title": "New", "file": upload}),
        step("entity_save", entity=taken("0.entity")),
        step("entity_save", entity=ref(article), values={"hero": taken("1.ref")}),
    ]
    ok(root, "run_steps", steps=steps, dry_run=True)
    assert sorted(Path(settings.MEDIA_ROOT).rglob("*")) == files
    ok(root, "run_steps", steps=steps)
    assert Path(Article.objects.get().hero.file.path).read_bytes() == Path(image.file.path).read_bytes()


def saved_twice(label, values, **more):
    return [
        step("entity_new", type=label, values=values),
        step("entity_save", entity=taken("0.entity")),
        step("entity_save", entity=taken("1.ref"), values=more),
    ]


def test_a_dry_run_takes_the_caller_for_a_required_user_that_save_model_fills(root, administer):
    def save_model(self, request, obj, form, change):
        obj.user = request.user
        obj.save()

    administer(LogEntry, fields=["object_repr", "action_flag"], save_model=save_model)
    steps = saved_twice("admin.logentry", {"object_repr": "A", "action_flag": 1}, object_repr="B")
    assert not ok(root, "run_steps", steps=steps, dry_run=True)["saved"]


def test_another_column_that_save_model_fills_stops_only_a_dry_run(root, editor, administer):
    def save_model(self, request, obj, form, change):
        obj.author = editor.author
        obj.save()

    administer(Article, fields=["title", "slug"], save_model=save_model)
    steps = saved_twice("blog.article", {"title": "A", "slug": "a"}, title="B")
    assert "cannot be written without" in refused("input", root, "run_steps", steps=steps, dry_run=True).message
    ok(root, "run_steps", steps=steps)
    assert Article.objects.get().title == "B"


def test_a_new_parent_and_child_that_need_approval_are_refused_before_any_hook(root, monkeypatch):
    hook(monkeypatch, Author, "save_model", lambda *arguments: pytest.fail("The hook ran."))
    with exposed(Article, write=True, approval=True):
        assert "propose that row first" in refused("input", root, "run_steps", steps=family()).message
    assert not Proposal.objects.exists()
