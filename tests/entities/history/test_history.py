"""History and undo."""

import base64
import json
from datetime import time, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from django import forms
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blog.models import Article, Author, Image, Source
from handrail import Context
from handrail.entities.catalogue import entity_save
from handrail.entities.history.reading import visible_edits
from handrail.handles.expiry import purge
from handrail.models import Edit
from handrail.tools import Caller
from tests.entities.admins import fresh, inline, new, staff
from tests.wire import WIRE, exposed, ok, ref, refused, run
from tests.zoo.models import Keeper, Species, Specimen


def save(user, row, **values):
    return ok(user, "entity_save", entity=ref(row), values=values)["change"]


def history(user, row):
    return ok(user, "entity_history", entity=ref(row))["changes"]


def state(article):
    columns = Article.objects.filter(pk=article.pk).values().get() | {"updated_at": None}
    return columns, sorted(article.tags.values_list("pk")), list(Source.objects.order_by("pk").values())


def test_a_save_records_who_through_what_and_each_value(editor, article, tags):
    source = article.sources.get()
    values = {
        "title": "New",
        "author": ref(editor.author),
        "tags": {"add": [ref(tags[1])]},
        "sources": {"change": {str(source.pk): {"title": "Times"}}},
    }
    arguments = {"entity": ref(article), "values": values}
    result = entity_save.run(editor, arguments, invoker=WIRE, credential="laptop", client_name="Inspector")
    [change] = history(editor, article)
    who = {"user": "editor", "invoker": "agent", "token": "laptop", "client": "Inspector", "tool": "entity_save"}
    assert change.items() >= (who | {"change": result.outputs["change"], "can_undo": True}).items()
    fields = {entry.pop("field"): entry for entry in change["fields"]}
    assert fields["title"] == {"old": article.title, "new": "New"}
    assert fields["author"]["new"]["ref"] == ref(editor.author)
    assert fields["tags"] == {"removed": [], "added": [{"ref": ref(tags[1]), "label": "science"}]}
    assert fields[f"sources.{source.pk}.title"] == {"old": "Timetable", "new": "Times"}


def test_a_bulk_edit_and_a_run_of_steps_are_one_change_each(editor, article, editors_article):
    bulk = ok(editor, "entity_update_many", type="blog.article", all=True, values={"price": {"add": 1}})
    steps = [{"tool": "entity_save", "arguments": {"entity": ref(article), "values": {"title": t}}} for t in "AB"]
    run = ok(editor, "run_steps", steps=steps)
    assert [str(change) for change in Edit.objects.order_by("pk").values_list("change", flat=True)] == [
        *[bulk["change"]] * 2,
        *[run["change"]] * 2,
    ]
    assert ok(editor, "entity_undo", change=run["change"])["count"] == 1
    assert ok(editor, "entity_undo", change=bulk["change"])["count"] == 2
    assert list(Article.objects.order_by("pk").values_list("title", "price")) == [
        (article.title, Decimal("1.50")),
        (editors_article.title, Decimal(0)),
    ]


def test_a_failed_call_records_nothing(editor, article):
    steps = [{"tool": "entity_save", "arguments": {"entity": ref(article), "values": {"title": t}}} for t in ("A", "")]
    refused("input", editor, "run_steps", steps=steps)
    assert not Edit.objects.exists()


def test_history_is_shown_through_the_viewers_policy(editor, contributor, article, editors_article):
    save(editor, article, notes="Private")
    both = save(editor, article, notes="More private", title="Public")
    [change] = history(contributor, article)
    assert change["change"] == both
    assert "rivate" not in json.dumps(change)
    refused("access", contributor, "entity_undo", change=both)
    hidden = refused("input", contributor, "entity_undo", change=save(editor, editors_article, title="X"))
    assert hidden.message == refused("input", contributor, "entity_undo", change="nonsense").message


def test_a_password_is_never_recorded(root):
    with exposed(User, write=True):
        handle = ok(root, "entity_new", type="auth.user", values={"username": "new"})["entity"]
        ok(root, "entity_save", entity=handle, values={"password1": "Tr1cky-horse", "password2": "Tr1cky-horse"})
    data = Edit.objects.get().data
    assert "Tr1cky" not in data
    assert User.objects.get(username="new").password not in data


def test_an_undo_is_a_new_change_that_can_itself_be_undone(editor, article):
    first = save(editor, article, title="New")
    second = ok(editor, "entity_undo", change=first)["change"]
    assert history(editor, article)[0].items() >= {"change": second, "undoes": first, "tool": "entity_undo"}.items()
    assert ok(editor, "entity_undo", change=first) == {"count": 0, "saved": False, "change": None}
    ok(editor, "entity_undo", change=second)
    assert Article.objects.get().title == "New"


def test_an_undo_never_overwrites_a_later_edit_and_is_all_or_nothing(editor, article, editors_article):
    change = ok(editor, "entity_update_many", type="blog.article", all=True, values={"hero_alt": "Bulk"})["change"]
    Article.objects.filter(pk=article.pk).update(hero_alt="Later")
    [problem] = refused("input", editor, "entity_undo", change=change).errors
    assert problem.data == {"old": "Bulk", "theirs": "Later", "ours": ""}
    assert sorted(Article.objects.values_list("hero_alt", flat=True)) == ["Bulk", "Later"]


def test_an_undo_keeps_later_edits_to_other_fields(editor, article):
    change = save(editor, article, title="New")
    save(editor, article, body="Later")
    ok(editor, "entity_undo", change=change)
    assert Article.objects.values_list("title", "body").get() == (article.title, "Later")


def test_an_undo_is_validated(editor, article, editors_article):
    change = save(editor, article, slug="moved")
    save(editor, editors_article, slug=article.slug)
    assert "slug" in refused("input", editor, "entity_undo", change=change).message


class TestUndoingAnAddition:
    @pytest.fixture
    def change(self, editor, tags):
        values = {"title": "T", "body": "B", "author": ref(editor.author), "tags": [ref(tags[0])]}
        values["sources"] = {"add": [{"title": "S", "url": "https://example.org/"}]}
        return ok(editor, "entity_save", entity=ok(editor, "entity_new", type="blog.article", values=values)["entity"])[
            "change"
        ]

    def test_deletes_the_row(self, editor, change):
        ok(editor, "entity_undo", change=change)
        assert not Article.objects.exists()

    @pytest.mark.parametrize(
        "later",
        [
            lambda: Article.objects.update(body="Later"),
            lambda: Source.objects.update(title="Later"),
            lambda: Article.objects.get().tags.set([]),
            lambda: Article.objects.get().sources.create(title="Later"),
        ],
    )
    def test_is_refused_after_a_later_edit(self, editor, change, later):
        later()
        refused("input", editor, "entity_undo", change=change)
        assert Article.objects.exists()

    def test_needs_the_right_to_delete(self, editor, change):
        with exposed(Article, write=True):
            refused("access", editor, "entity_undo", change=change)


def test_a_replaced_file_comes_back(editor, image):
    content = base64.b64encode(Path(image.file.path).read_bytes()).decode()
    change = save(editor, image, file={"name": "other.png", "base64": content})
    assert "other" in Image.objects.get().file.name
    ok(editor, "entity_undo", change=change)
    assert Image.objects.get().file.name == image.file.name


def test_history_is_kept_as_long_as_the_setting_says(editor, article, settings):
    change = save(editor, article, title="New")
    Edit.objects.update(at=timezone.now() - timedelta(days=400))
    settings.HANDRAIL = {"HISTORY_DAYS": None}
    assert (purge(), len(history(editor, article))) == (0, 1)
    settings.HANDRAIL = {}
    assert history(editor, article) == []
    refused("input", editor, "entity_undo", change=change)
    assert purge() == 1


words = st.text("ab \n", min_size=1, max_size=6).filter(str.strip)
edits = st.fixed_dictionaries(
    {},
    optional={
        "title": words,
        "body": words,
        "hero_alt": words | st.just(""),
        "status": st.sampled_from(["draft", "review"]),
        "price": st.decimals(0, 99, places=2).map(str),
        "published_at": st.none() | st.just("2027-01-02T03:04:05.678Z"),
        "hero": st.booleans(),
        "tags": st.sets(st.integers(0, 2)),
        "sources": st.sampled_from(["add", "change", "remove"]),
    },
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow], max_examples=25)
@given(st.lists(edits, min_size=1, max_size=5))
def test_random_edits_undone_in_reverse_leave_every_field_as_it_began(editor, article, tags, image, script):
    with transaction.atomic():
        Article.objects.update(body="  Spaces that a form would strip \r\n")
        began, changes = state(article), []
        for number, edit in enumerate(script):
            values, source = dict(edit), article.sources.last()
            if "hero" in edit:
                values["hero"] = ref(image) if edit["hero"] else None
            if "tags" in edit:
                values["tags"] = [ref(tags[index]) for index in edit["tags"]]
            if edit.get("sources") == "add" or ("sources" in edit and source is None):
                values["sources"] = {"add": [{"title": f"S{number}", "url": "https://example.org/"}]}
            elif "sources" in edit:
                changed = {"change": {str(source.pk): {"title": f"C{number}"}}}
                values["sources"] = changed if edit["sources"] == "change" else {"remove": [source.pk]}
            changes.append(save(editor, article, **values))
        for change in filter(None, reversed(changes)):
            ok(editor, "entity_undo", change=change)
        assert state(article) == began
        transaction.set_rollback(True)


def seen_in_the_admin(user, change):
    edits = list(Edit.objects.filter(change=change).order_by("pk"))
    return [section for _, section in visible_edits(Context(Caller(user=user)), edits)]


@pytest.mark.parametrize(
    ("field", "old", "new"),
    [
        ("nullable_char", "", "x"),
        ("nullable_char", None, "x"),
        ("nullable_char", "  ", "x"),
        ("url", "example.org", "https://example.com/"),
        ("json", {}, [1]),
        ("json", "", 1),
        ("json", None, {"a": None}),
        ("json", {"a": 1}, {"a": True}),
        ("maybe", None, False),
        ("time", time(1, 2, 3, 4), "05:00"),
        ("duration", timedelta(microseconds=-1), "P1D"),
    ],
)
def test_an_undo_restores_the_very_value(root, field, old, new):
    row = Specimen.objects.create(**{field: old})
    ok(root, "entity_undo", change=save(root, row, **{field: new}))
    assert repr(getattr(fresh(row), field)) == repr(old)


def test_an_undo_that_the_form_would_alter_is_refused(editor, administer):
    administer(Author, form=type("Form", (forms.ModelForm,), {"clean_name": lambda f: f.cleaned_data["name"].upper()}))
    assert (
        "would alter" in refused("input", editor, "entity_undo", change=save(editor, editor.author, name="N")).message
    )


def test_a_field_that_only_the_form_has_is_noted_and_bars_an_undo(editor, administer):
    administer(Author, form=type("Form", (forms.ModelForm,), {"credit": forms.CharField(required=False)}))
    change = save(editor, editor.author, name="New", credit="s3cret")
    [entry] = history(editor, editor.author)
    assert (entry["can_undo"], entry["fields"][-1]) == (False, {"field": "credit", "old": None, "new": "(set)"})
    assert "s3cret" not in Edit.objects.get().data
    refused("input", editor, "entity_undo", change=change)


@pytest.mark.parametrize("edited", [False, True])
def test_undoing_an_addition_minds_fields_that_the_add_form_lacks(root, edited):
    with exposed(User, write=True, delete=True):
        values = {"password1": "Tr1cky-horse", "password2": "Tr1cky-horse"}
        change = ok(root, "entity_save", entity=new(root, User, username="new"), values=values)["change"]
        User.objects.filter(username="new").update(email="later@example.org" * edited)
        assert run(root, "entity_undo", change=change).ok is not edited


def test_undoing_an_added_inline_row_minds_its_hidden_fields(root, article, administer):
    administer(Article, inlines=[inline(Source, fields=["title"])])
    change = save(root, article, sources={"add": [{"title": "Added"}]})
    Source.objects.filter(title="Added").update(url="https://example.org/later")
    assert "url" not in refused("input", root, "entity_undo", change=change).message


def test_only_the_undo_among_steps_is_recorded_as_one(editor, article, editors_article):
    change = save(editor, article, title="New")
    other = {"tool": "entity_save", "arguments": {"entity": ref(editors_article), "values": {"title": "X"}}}
    ok(editor, "run_steps", steps=[{"tool": "entity_undo", "arguments": {"change": change}}, other])
    assert [history(editor, row)[0].get("undoes") for row in (article, editors_article)] == [change, None]


def test_a_row_does_not_inherit_the_history_of_an_earlier_one_with_its_key(root, administer):
    with exposed(Species, write=True, delete=True, site=administer(Species)):
        row = Species.objects.create(id="owl", name="Private")
        change = save(root, row, name="Owl")
        ok(root, "entity_delete", entity=ref(row))
        Species.objects.create(id="owl", name="Owl")
        assert history(root, row) == seen_in_the_admin(staff("view_species"), change) == []
        refused("input", root, "entity_undo", change=change)


@pytest.mark.django_db(databases=["default", "other"])
def test_history_is_of_one_database(root, administer):
    def get_queryset(self, request):
        return Keeper.objects.using("default" if request.user.is_superuser else "other")

    administer(Keeper, get_queryset=get_queryset)
    row, tenant = Keeper.objects.create(code="private"), staff("change_keeper")
    Keeper.objects.using("other").create(pk=row.pk, code="same")
    change = save(root, row, code="same")
    assert seen_in_the_admin(tenant, change) == []
    refused("input", tenant, "entity_undo", change=change)


def test_a_superuser_sees_nothing_of_a_row_that_their_policy_hides(editor, root, administer):
    administer(Author, get_queryset=lambda self, request: Author.objects.filter(user=request.user))
    assert seen_in_the_admin(root, save(editor, editor.author, name="Private")) == []


class TestAnInlineThatHidesRows:
    @pytest.fixture(autouse=True)
    def _admin(self, administer):
        def get_queryset(self, request):
            return Source.objects.all() if request.user.is_superuser else Source.objects.exclude(title="Covert")

        administer(Article, inlines=[inline(Source, get_queryset=get_queryset)])

    def test_does_not_show_one_after_it_is_removed(self, root, editor, article):
        covert = article.sources.create(title="Covert", url="https://example.org/")
        save(root, article, sources={"remove": [covert.pk]})
        assert (len(history(root, article)), history(editor, article)) == (1, [])

    def test_does_not_record_a_row_that_leaves_it_as_removed(self, root, editor, article):
        key = article.sources.get().pk
        save(editor, article, sources={"change": {str(key): {"title": "Covert"}}})
        [change] = history(root, article)
        assert change["fields"] == [{"field": f"sources.{key}.title", "old": "Timetable", "new": "Covert"}]
        assert not change["can_undo"]


def test_a_bulk_edit_and_its_undo_keep_what_hooks_write_to_their_other_rows(root, administer):
    def save_model(self, request, obj, form, change):
        obj.save()
        Specimen.objects.exclude(pk=obj.pk).update(integer=F("integer") + 1)

    administer(Specimen, save_model=save_model)
    Specimen.objects.bulk_create([Specimen(integer=0), Specimen(integer=0)])
    change = ok(root, "entity_update_many", type="zoo.specimen", all=True, values={"char": "x"})["change"]
    assert list(Specimen.objects.values_list("integer", flat=True)) == [1, 1]
    ok(root, "entity_undo", change=change)
    assert list(Specimen.objects.values_list("integer", flat=True)) == [2, 2]
