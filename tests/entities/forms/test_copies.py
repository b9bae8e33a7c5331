"""entity_new makes a draft from a stored row."""

import datetime
import uuid
from decimal import Decimal

import pytest
from django import forms
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage
from django.db import models
from django.db.models.functions import Lower

from blog.models import Article, Author, Image
from tests.entities.admins import draft, fresh, inline, new, places, staff, value_of
from tests.wire import exposed, ok, ref, refused
from tests.zoo.models import Animal, Enclosure, Keeper, Note, Species, Specimen


def copied(user, row, *include, **values):
    return ok(user, "entity_new", copy_of=ref(row), include=list(include), values=values)


def saved(user, started, model, **values):
    return model.objects.get(pk=ok(user, "entity_save", entity=started["entity"], values=values)["ref"].split(":")[1])


def test_a_copy_has_the_values_and_what_include_names(editor, article, tags):
    started = copied(editor, article, "tags", "sources", title="Ferry again", price={"add": 1})
    assert (started["ref"], Article.objects.count()) == (None, 1)
    assert started["not_copied"] == {"slug": "The save makes it from title.", "updated_at": "You may not set it."}
    twin = saved(editor, started, Article)
    assert (twin.slug, twin.body, twin.author, twin.notes) == (
        "ferry-again",
        article.body,
        article.author,
        article.notes,
    )
    assert (twin.price, list(twin.tags.all())) == (Decimal("2.50"), tags[:1])
    assert [source.title for source in twin.sources.all()] == ["Timetable"] == [s.title for s in article.sources.all()]


def test_what_is_not_included_is_named_and_can_be_added_to(editor, article, tags):
    left = copied(editor, article)["not_copied"]
    assert left["tags"] == left["sources"] == "Name it in include."
    assert left["slug"] == "It must be unique."
    more = {"tags": {"add": [tags[1].pk]}, "sources": {"add": [{"title": "B", "url": "https://example.org"}]}}
    twin = saved(editor, copied(editor, article, "tags", "sources", slug="b", **more), Article)
    assert (twin.tags.count(), twin.sources.count()) == (2, 2)


def test_every_kind_of_value_is_copied_exactly(root):
    values = {
        "big": 2**62,
        "boolean": True,
        "char": " padded ",
        "nullable_char": None,
        "maybe": False,
        "integer": 0,
        "date": datetime.date(2027, 1, 31),
        "time": datetime.time(1, 2, 3, 4),
        "duration": datetime.timedelta(1, 5),
        "datetime": datetime.datetime(2026, 10, 25, 0, 30, 1, 5, datetime.UTC),
        "decimal": Decimal("1.2345"),
        "float": 0.1,
        "ip": "::1",
        "json": {"add": 1, "b": [None]},
        "uuid": uuid.uuid4(),
        "text": "Long\r\n" * 2000,
        "keeper": Keeper.objects.create(code="k"),
    }
    started = copied(root, Specimen.objects.create(**values))
    assert started["not_copied"] == {}
    twin = saved(root, started, Specimen)
    assert {name: getattr(twin, name) for name in values} == values


def test_an_empty_value_is_copied_over_a_default(root, administer):
    administer(Specimen, fields=["char"], get_changeform_initial_data=lambda self, request: {"char": "preset"})
    assert saved(root, copied(root, Specimen.objects.create()), Specimen).char == ""


def test_hidden_and_read_only_fields_start_as_in_any_new_row(contributor, article):
    Article.objects.update(status="published")
    started = copied(contributor, article, title="Again")
    assert started["not_copied"]["status"] == "You may not set it."
    assert "notes" not in str(started)
    twin = saved(contributor, started, Article)
    assert (twin.status, twin.notes) == ("draft", "")


def test_secrets_are_left_out(root, administer):
    class Masking(forms.ModelForm):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            if self.instance.pk:
                self.initial["text"] = "****"

        class Meta:
            widgets = {"char": forms.PasswordInput}

    administer(Specimen, form=Masking, fields=["char", "text", "json"])
    options = {"host": "a", "api_key": "sesame", "headers": [["Authorization", "sesame"]]}
    started = copied(root, Specimen.objects.create(char="sesame", text="sesame", json=options))
    assert started["not_copied"].keys() == {"char", "text", "json"}
    twin = saved(root, started, Specimen)
    assert (twin.char, twin.text, twin.json) == ("", "", {"host": "a", "headers": [["Authorization", ""]]})


def test_a_key_is_never_copied(root, administer):
    administer(Note)
    administer(Species)
    note, species = Note.objects.create(text="A"), Species.objects.create(id="lynx", name="Lynx")
    assert saved(root, copied(root, note), Note).pk != note.pk
    started = copied(root, species)
    assert started["not_copied"] == {"id": "It must be unique."}
    assert places(refused("input", root, "entity_save", entity=started["entity"])) == ["id"]


def test_of_fields_that_are_unique_together_one_is_left_out_unless_another_is_given(root, administer):
    administer(Animal, fields=["enclosure", "name"])
    pen, other = (Enclosure.objects.create(name=name) for name in "ab")
    animal = pen.animals.create(name="Rex")
    assert copied(root, animal)["not_copied"] == {"name": "It must be unique together with enclosure."}
    assert saved(root, copied(root, animal, enclosure=other.pk), Animal).name == "Rex"


@pytest.mark.parametrize(
    ("constraint", "left"),
    [
        (models.UniqueConstraint(Lower("name").desc(), name="c"), {"name"}),
        (models.UniqueConstraint(fields=["name", "area"], name="c"), {"name"}),
        (models.UniqueConstraint(fields=["name", "warden"], name="c"), set()),
        (models.UniqueConstraint(fields=["name"], condition=models.Q(locked=True), name="c"), set()),
    ],
)
def test_a_constraint_counts_where_the_copy_would_surely_break_it(root, administer, monkeypatch, constraint, left):
    administer(Enclosure)
    monkeypatch.setattr(Enclosure._meta, "constraints", [constraint])
    assert copied(root, Enclosure.objects.create(name="a"))["not_copied"].keys() == left


def test_a_file_is_copied_even_where_the_storage_overwrites(editor, image, monkeypatch, tmp_path):
    content = image.file.read()
    monkeypatch.setattr(Image.file.field, "storage", FileSystemStorage(tmp_path, allow_overwrite=True))
    original = Image.objects.create(title="A", file=ContentFile(content, f"{'n' * 89}.png"))
    started = copied(editor, original)
    assert len(list(tmp_path.rglob("*.png"))) == 1
    twin = saved(editor, started, Image)
    original.file.delete()
    assert twin.file.read() == content


def test_a_file_that_cannot_be_copied_is_named(root, settings):
    settings.HANDRAIL = {"MAX_UPLOAD_BYTES": 3}
    large, gone = Specimen.objects.create(file=ContentFile(b"1234", "a.txt")), Specimen.objects.create(file="gone.txt")
    assert "too large" in copied(root, large)["not_copied"]["file"]
    assert "no file" in copied(root, gone)["not_copied"]["file"]


@pytest.fixture
def pen(administer):
    administer(Enclosure, fields=["name"], inlines=[inline(Animal)])
    pen = Enclosure.objects.create(name="a")
    for name in ("Rex", "Tom"):
        animal = pen.animals.create(name=name, legs=3, record=ContentFile(name.encode(), "r.txt"))
        animal.feeders.add(Keeper.objects.create(code=name))
    return pen


def test_the_rows_of_an_inline_are_copied_with_their_files_and_members(root, pen):
    started = copied(root, pen, "animals")
    assert started["not_copied"] == {"animals.chip": "It must be unique."}
    rows = saved(root, started, Enclosure).animals.order_by("name")
    assert [(a.name, a.legs, a.record.read(), a.feeders.get().code) for a in rows] == [
        ("Rex", 3, b"Rex", "Rex"),
        ("Tom", 3, b"Tom", "Tom"),
    ]
    assert len({animal.record.name for animal in Animal.objects.all()}) == 4


def test_an_inline_takes_the_right_to_add_its_rows(pen):
    user = staff("add_enclosure", "view_enclosure", "view_animal")
    started = copied(user, pen, "animals")
    assert "may not add" in started["not_copied"]["animals"]
    assert not saved(user, started, Enclosure).animals.exists()
    blind = staff("add_enclosure", "view_enclosure")
    assert copied(blind, pen)["not_copied"] == {}
    assert places(refused("input", blind, "entity_new", copy_of=ref(pen), include=["animals"])) == ["include.0"]


def test_a_copy_takes_the_right_to_see_the_row_and_to_add_one(contributor, editors_article, article):
    assert places(refused("input", contributor, "entity_new", copy_of=ref(editors_article))) == ["copy_of"]
    refused("access", contributor, "entity_new", copy_of=ref(article.author))


def test_a_copy_waits_for_approval_like_any_new_row(editor, article):
    with exposed(Article, write=True, approval=True):
        assert "approval_url" in ok(editor, "entity_save", entity=copied(editor, article, title="B")["entity"])
    assert Article.objects.get() == fresh(article)


def test_unclear_arguments_are_refused(root, article):
    for place, arguments in (
        ("type", {}),
        ("include", {"type": "article", "include": ["tags"]}),
        ("copy_of", {"type": "author", "copy_of": ref(article)}),
        ("copy_of", {"copy_of": draft(root, article, title="Unsaved")}),
        ("copy_of", {"copy_of": new(root, Author)}),
        ("include.0", {"copy_of": ref(article.author), "include": ["articles"]}),
    ):
        assert places(refused("input", root, "entity_new", **arguments)) == [place]
    handle = ok(root, "entity_load", type="article", id=str(article.pk))["entity"]
    assert value_of(root, ok(root, "entity_new", type="article", copy_of=handle)["entity"], "body") == article.body
