"""entity_types, entity_describe and field_choices."""

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission, User

from blog.models import Article, Image, Tag
from handrail import entities
from tests.vault.exposures import vault_exposed
from tests.vault.models import Case, Office, Region, Station
from tests.wire import ok, ref, refused


@pytest.fixture(autouse=True)
def _vault():
    with vault_exposed():
        yield


def described(user, key="fields", **arguments):
    return {field["name"]: field for field in ok(user, "entity_describe", **arguments)[key]}


def labels(user, kind, field, **arguments):
    return [choice["label"] for choice in ok(user, "field_choices", type=kind, field=field, **arguments)["choices"]]


def staff_with(*codenames):
    user = User.objects.create_user("clerk", is_staff=True)
    user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
    return user


def test_types_are_those_of_this_user_with_what_they_can_do(contributor):
    assert ok(contributor, "entity_types")["types"] == [
        {"type": "blog.article", "label": "article", "can": ["view", "add", "change"]},
        {"type": "blog.author", "label": "author", "can": ["view"]},
        {"type": "blog.image", "label": "image", "can": ["view"]},
        {"type": "blog.tag", "label": "tag", "can": ["view"]},
    ]


def test_a_wrong_type_names_only_types_that_the_user_may_see(contributor):
    assert ok(contributor, "entity_describe", type=" Article ")["type"] == "blog.article"
    assert '"blog.article"' in refused("input", contributor, "entity_describe", type="articles").message
    assert "vault.case" not in refused("input", contributor, "entity_describe", type="vault.cse").message
    refused("access", contributor, "entity_describe", type="vault.case")


def test_a_user_who_is_not_staff_has_no_types(contributor):
    contributor.is_staff = False
    refused("access", contributor, "entity_types")


@pytest.mark.parametrize("rows", ["some", "none"])
def test_a_description_follows_the_users_form(contributor, editor, article, rows):
    if rows == "none":
        article.delete()
    theirs, editors = (described(user, type="blog.article") for user in (contributor, editor))
    assert editors.keys() - theirs.keys() == {"notes"}
    assert (theirs["status"]["writable"], editors["status"]["writable"]) == (False, True)
    assert {"value": "review", "label": "In review"} in theirs["status"]["choices"]
    assert theirs["title"] == {"name": "title", "type": "text", "writable": True, "required": True, "max_length": 120}
    assert (theirs["price"]["type"], theirs["price"]["decimal_places"]) == ("decimal", 2)
    assert theirs["tags"] == {"name": "tags", "type": "many_to_many", "writable": True, "to": "blog.tag"}
    assert theirs["sources"]["can"] == ["add", "change", "remove"]
    assert [field["name"] for field in theirs["sources"]["fields"]] == ["title", "url"]
    assert described(contributor, "actions", type="blog.article") == {}
    assert described(editor, "actions", type="blog.article").keys() == {"publish"}


def test_every_kind_of_field_has_its_type(root):
    types = {name: field["type"] for name, field in described(root, type="vault.reading").items()}
    same = ["boolean", "date", "datetime", "decimal", "duration", "email", "file", "integer", "json", "text", "time"]
    assert types == {name: name for name in [*same, "uuid"]} | {
        **dict.fromkeys(["char", "ip", "sky"], "text"),
        **dict.fromkeys(["float", "double"], "number"),
        **dict.fromkeys(["station", "backup"], "relation"),
        "big": "integer",
        "binary": "base64",
        "regions": "many_to_many",
    }


def test_an_entity_is_described_by_its_own_rules(db):
    clerk = staff_with("change_case")
    shown, sealed = Case.objects.create(pk=1), Case.objects.create(pk=2, sealed=True)
    assert "summary" in described(clerk, entity=ref(shown))
    assert "summary" not in described(clerk, entity=ref(sealed))


def test_a_new_rows_form_is_described_where_it_differs(root):
    assert "password" not in described(root, type="auth.user")
    assert described(root, "new_fields", type="auth.user")["password1"]["type"] == "password"
    assert "new_fields" not in ok(root, "entity_describe", type="blog.tag")


def test_choices_are_those_of_the_users_form(contributor, editor, tags):
    assert labels(contributor, "blog.article", "author") == ["The Contributor"]
    assert sorted(labels(editor, "blog.article", "author")) == ["The Contributor", "The Editor"]
    assert labels(editor, "blog.article", "status", search="REVIEW") == ["In review"]
    assert ok(editor, "field_choices", type="blog.article", field="tags", search="sci") == {
        "choices": [{"ref": ref(tags[1]), "label": "science"}],
        "more": False,
    }


def test_many_choices_are_cut_and_found_by_search(editor):
    Tag.objects.bulk_create(Tag(name=f"tag {n}") for n in range(80))
    listing = ok(editor, "field_choices", type="blog.article", field="tags")
    assert (len(listing["choices"]), listing["more"]) == (50, True)
    assert labels(editor, "blog.article", "tags", search="79") == ["tag 79"]


def test_a_choice_is_found_by_the_label_that_it_is_shown_with(root):
    Station.objects.create(code="a", region=Region.objects.create(name="north"))
    Office.objects.create(name="Harbour", code="h7")
    assert labels(root, "vault.reading", "station", search="a in north") == ["a in north"]
    assert labels(root, "vault.case", "office", search="harb") == ["Harbour"]
    assert labels(root, "vault.case", "office", search="h7") == []


def test_a_widget_that_opens_another_admin_needs_the_permission_for_it(image, monkeypatch):
    clerk = staff_with("add_article")
    entities.unexpose(Image)
    assert labels(clerk, "blog.article", "hero") == [image.title]
    monkeypatch.setattr(admin.site.get_model_admin(Article), "raw_id_fields", ["hero"])
    assert labels(clerk, "blog.article", "hero") == []


@pytest.mark.parametrize(
    ("field", "advice"),
    [
        ("tag", 'Did you mean "tags"'),
        ("title", "no choices"),
        ("sources", 'Write "sources.field"'),
        ("sources.titel", 'Did you mean "title"'),
    ],
)
def test_a_wrong_field_leads_to_the_right_one(editor, field, advice):
    assert advice in refused("input", editor, "field_choices", type="blog.article", field=field).message


def test_a_type_and_an_entity_that_disagree_are_refused(editor, article):
    refused("input", editor, "entity_describe", type="blog.tag", entity=ref(article))
