"""The picker's tools."""

import json

import pytest
from django.contrib.auth.models import Permission, User

from blog.models import Image
from handrail import entities, tokens
from handrail.ui import picker
from tests.mcp.clients import Wire, details
from tests.queries import captured_queries
from tests.ui.conftest import photo, stored
from tests.ui.gallery import rules
from tests.ui.gallery.models import Album, Photo
from tests.wire import exposed, ok, ref, refused, run


@pytest.fixture
def gallery():
    with exposed(Photo, site=rules.site), exposed(Album, write=True, site=rules.site):
        yield


@pytest.fixture
def album(db, gallery):
    return Album.objects.create(name="Coast", cover=photo("Cover"))


def labels(outputs):
    return [item["label"] for item in outputs["items"]]


def test_previews_are_in_meta_and_nowhere_else(editor, image):
    wire = Wire(tokens.issue(editor)[1])
    results = [
        wire.call("media_pick"),
        wire.call("media_browse", type="blog.image"),
        wire.call("media_previews", type="blog.image", ids=[str(image.pk)]),
    ]
    for result in results:
        kind, _, data = result["_meta"]["previews"][ref(image)].partition(",")
        assert kind == "data:image/webp;base64"
        assert {block["type"] for block in result["content"]} == {"text"}
        assert data[:24] not in json.dumps([result["content"], result["structuredContent"]])
    assert results[0]["structuredContent"]["items"] == [
        {"id": str(image.pk), "ref": ref(image), "label": "Harbour at dawn", "chosen": False}
    ]


def test_a_model_that_is_shown_the_app_only_tools_cannot_have_previews_as_content(editor, image):
    wire = Wire(tokens.issue(editor)[1])
    seen = [wire.tools(), wire.call("media_pick")]
    for guess in ("", "null", "true", True):
        seen.append(result := wire.call("media_previews", type="blog.image", ids=[str(image.pk)], page_key=guess))
        assert {block["type"] for block in result["content"]} == {"text"}
    assert "Leave it out" in seen[-2]["content"][0]["text"]
    assert picker.PAGE_KEY not in json.dumps(seen)


def test_a_client_without_apps_can_finish_from_the_text(editor, article, image):
    wire = Wire(tokens.issue(editor)[1], revision="2025-03-26")
    text = wire.call("media_pick", entity=ref(article))["content"][0]["text"]
    assert f"- {ref(image)}: Harbour at dawn" in text
    assert "ask which they want, and set hero of the returned entity" in text


def test_pages_and_search_cover_each_image_once(editor):
    Image.objects.bulk_create(Image(title=f"{kind} {n:02}") for kind in ("Cliff", "Dune") for n in range(13))
    first = ok(editor, "media_pick", search="  dune ")
    second = ok(editor, "media_browse", type=first["type"], search=first["search"], cursor=first["cursor"])
    assert labels(first) + labels(second) == [f"Dune {n:02}" for n in range(13)]
    assert (first["count"], second["cursor"]) == (13, None)


def test_the_number_of_queries_does_not_grow_with_the_page(editor, article):
    def queries():
        with captured_queries() as captured:
            ok(editor, "media_pick", entity=ref(article))
        return sum("blog_" in query["sql"] for query in captured)

    Image.objects.create(title="One")
    queries()  # The first call also reads a sample row.
    few = queries()
    Image.objects.bulk_create(Image(title=str(n)) for n in range(10))
    assert queries() == few


def test_a_missing_or_broken_file_costs_one_tile(editor, image):
    gone, broken, blank = stored("Gone"), stored("Broken", b"\x89PNG\r\n\x1a\n..."), Image.objects.create(title="Blank")
    gone.file.storage.delete(gone.file.name)
    previews = run(editor, "media_pick").meta["previews"]
    assert previews.pop(ref(image))
    assert previews == dict.fromkeys(map(ref, (gone, broken, blank)))


def test_hidden_rows_and_hidden_files_have_no_preview(admin_user, gallery):
    rows = {secrecy: photo(secrecy or "open", secrecy=secrecy) for secrecy in ("file", "unlisted", "refused", "")}
    listed = run(admin_user, "media_pick", type="gallery.photo")
    assert sorted(labels(listed.outputs)) == ["file", "open"]
    assert {name for name, data in listed.meta["previews"].items() if data} == {ref(rows[""])}

    ids = [*(str(row.pk) for row in rows.values()), "999999", "x"]
    for key in ("", picker.PAGE_KEY):
        asked = run(admin_user, "media_previews", type="gallery.photo", ids=ids, page_key=key)
        assert asked.outputs["shown"] == [ref(rows[""])]
        assert len(asked.outputs["missing"]) == 5
        assert len(asked.content) == bool(key)


def test_an_image_field_that_is_not_exposed_is_not_shown(editor, image):
    with exposed(Image, fields=["title"]):
        failure = refused("input", editor, "media_previews", type="blog.image", ids=[str(image.pk)])
    assert "has no image field" in failure.message


def test_a_user_who_may_not_view_images_gets_none(contributor, article, image):
    contributor.groups.get().permissions.remove(Permission.objects.get(codename="view_image"))
    user = User.objects.get(pk=contributor.pk)
    refused("access", user, "media_pick", type="blog.image")
    refused("access", user, "media_previews", type="blog.image", ids=[str(image.pk)])
    assert "that you may see" in refused("input", user, "media_pick", entity=ref(article), field="hero").message


def test_only_the_fields_own_choices_are_offered_or_taken(admin_user, album):
    uncleared = photo("Uncleared", cleared=False)
    assert labels(ok(admin_user, "media_pick", entity=ref(album), field="cover")) == ["Cover"]
    assert len(labels(ok(admin_user, "media_pick", entity=ref(album), field="photos"))) == 2
    refused("input", admin_user, "media_choose", entity=ref(album), field="cover", image=ref(uncleared))
    assert "required" in refused("input", admin_user, "media_choose", entity=ref(album), field="cover").message


def test_choosing_changes_the_draft_and_not_the_row(admin_user, album):
    opened = ok(admin_user, "media_pick", entity=ref(album), field="photos")
    handle = opened["target"]["entity"]
    assert opened["multiple"]
    target = ok(admin_user, "media_choose", entity=handle, field="photos", image=ref(album.cover))
    assert (target["entity"], target["pending"], target["chosen_count"]) == (handle, ["photos"], 1)
    assert ok(admin_user, "media_pick", entity=handle, field="photos")["items"][0]["chosen"]
    assert not album.photos.exists()


def test_a_row_that_is_not_saved_yet_can_be_given_an_image(admin_user, album):
    handle = ok(admin_user, "entity_new", type="gallery.album", values={"name": "New"})["entity"]
    assert ok(admin_user, "media_pick", entity=handle, field="photos")["target"]["ref"] is None
    version = ok(admin_user, "media_choose", entity=handle, field="cover", image=ref(album.cover))["version"]
    saved = ok(admin_user, "media_save", entity=handle, field="cover", version=version)["target"]
    assert (saved["ref"], saved["pending"]) == (ref(Album.objects.get(name="New", cover=album.cover)), [])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "The types with images: blog.image, gallery.photo."),
        ({"type": "gallery.album"}, "gallery.album has no image field."),
        ({"field": "cover"}, "Pass the entity whose cover"),
        ({"entity": True}, "The fields that take images: cover, photos."),
        ({"entity": True, "field": "name"}, "name is not a relation to images"),
        ({"entity": True, "field": "covr"}, 'Did you mean "cover"?'),
        ({"entity": True, "field": "cover", "type": "blog.image"}, "cover takes a gallery.photo."),
        ({"type": "gallery.photo", "cursor": "abc"}, "cursor"),
    ],
)
def test_a_wrong_call_is_told_what_to_send(admin_user, album, arguments, said):
    arguments = {name: ref(album) if value is True else value for name, value in arguments.items()}
    assert said in refused("input", admin_user, "media_pick", **arguments).message


def test_app_only_tools_are_checked_like_any_other(contributor, article, editors_article, image):
    choice = {"field": "hero", "image": ref(image)}
    refused("input", contributor, "media_choose", entity=ref(editors_article), **choice)
    refused("input", contributor, "media_choose", entity=ref(article), field="author", image=ref(image))
    read_only = Wire(tokens.issue(contributor, read_only=True)[1])
    assert details(read_only.call("media_choose", entity=ref(article), **choice))["category"] == "access"
    assert not read_only.call("media_pick", entity=ref(article))["structuredContent"]["target"]["can_save"]


@pytest.mark.parametrize("lacking", ["media_save", "entity_save"])
def test_save_is_not_offered_to_a_caller_that_lacks_its_tools(editor, article, lacking):
    tools = {one.name: one for one in (*entities.TOOLS, *picker.TOOLS) if one.name != lacking}
    assert not picker.media_pick.run(editor, {"entity": article}, tools=tools).outputs["target"]["can_save"]


@pytest.mark.parametrize("name", picker.APP.calls)
def test_run_steps_cannot_reach_an_app_only_tool(editor, name):
    assert "only for an App's page" in refused("input", editor, "run_steps", steps=[{"tool": name}]).message
