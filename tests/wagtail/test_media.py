"""Images and documents follow their collections' permissions, and are saved as Wagtail's own pages save them."""

from base64 import b64decode
from io import BytesIO

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from PIL import Image as Pillow
from wagtail.documents.models import Document
from wagtail.images.models import Image
from wagtail.log_actions import registry as log
from wagtail.models import CollectionViewRestriction

from handrail.contrib.wagtail.media import ImagePolicy
from handrail.ui import picker
from tests.wagtail.content import fresh, latest, member
from tests.wagtail.media import allow, collection, document, image, png, upload
from tests.wire import exposed, ok, ref, refused, run

IMAGE, DOCUMENT = "wagtailimages.image", "wagtaildocs.document"


@pytest.fixture(autouse=True)
def own_storage(settings, tmp_path):
    settings.MEDIA_ROOT = str(tmp_path)


@pytest.fixture
def press(site):
    return collection("Press")


@pytest.fixture
def board(site):
    return collection("Board")


def listed(user, type, **arguments):
    return {item["ref"] for item in ok(user, "entity_list", type=type, **arguments)["items"]}


def added(user, type, **values):
    return ok(user, "entity_save", entity=ok(user, "entity_new", type=type, values=values)["entity"])


@pytest.mark.parametrize(("make", "views"), [(image, "wagtailimages"), (document, "wagtaildocs")])
@pytest.mark.parametrize("verbs", [["add"], ["change"], ["choose"], ["add", "choose"]])
def test_a_user_sees_and_changes_what_wagtails_list_chooser_and_editor_offer(press, board, client, make, views, verbs):
    user = allow(member("pat"), press, *verbs)
    rows = [make("Own", press, uploaded_by_user=user), make("Other", press), make("Secret", board)]
    client.force_login(user)
    shown = client.get(reverse(f"{views}_chooser:choose")).context["results"].object_list
    index = client.get(reverse(f"{views}:index"))
    shown = [*shown, *(index.context["object_list"] if index.status_code == 200 else ())]
    editable = [row for row in rows if client.get(reverse(f"{views}:edit", args=[row.pk])).status_code == 200]

    assert listed(user, rows[0]._meta.label_lower) == set(map(ref, shown)) != set()
    assert [row for row in rows if run(user, "entity_save", entity=ref(row), values={"title": "New"}).ok] == editable
    assert [row for row in rows if run(user, "entity_delete", entity=ref(row)).ok] == editable
    assert listed(user, "wagtailcore.collection") == {ref(press)}


def test_someone_who_may_only_choose_an_image_gets_none_of_the_editors_fields(press, board):
    user = allow(allow(member("pat"), press, "change"), board, "choose")
    mine, theirs = image("Mine", press, focal_point_x=5), image("Theirs", board, focal_point_x=5)

    ok(user, "entity_save", entity=ref(mine), values={"focal_point_y": 7})
    assert (fresh(mine).focal_point_x, fresh(mine).focal_point_y) == (5, 7)
    loaded = ok(user, "entity_load", entity=ref(theirs))
    assert loaded["values"]["title"] == "Theirs"
    assert not {"focal_point_x", "admin_url"} & {*loaded["values"], *loaded}
    assert listed(user, IMAGE, filters={"focal_point_x": 5}) == {ref(mine)}
    assert "only choose" in refused("access", user, "entity_save", entity=ref(theirs), values={"title": "x"}).message


@pytest.mark.parametrize(
    ("model", "views", "name", "content"),
    [(Image, "wagtailimages", "boat.png", png()), (Document, "wagtaildocs", "boat.txt", b"Ahoy")],
    ids=["image", "document"],
)
def test_an_upload_is_stored_as_wagtails_own_page_stores_it(press, board, client, model, views, name, content):
    user = allow(allow(member("pat"), press, "add"), board, "add")
    client.force_login(user)
    posted = {"title": "Boat", "collection": board.pk, "tags": "sea, wood", "file": SimpleUploadedFile(name, content)}
    client.post(reverse(f"{views}:add"), posted)
    values = {"title": "Boat", "collection": ref(board), "tags": ["sea", "wood"], "file": upload(name, content)}
    added(user, model._meta.label_lower, **values)

    def stored(row):
        columns = {
            k: v for k, v in model.objects.values().get(pk=row.pk).items() if k not in ("id", "file", "created_at")
        }
        entries = [(entry.action, entry.user) for entry in log.get_logs_for_instance(row)]
        return columns, sorted(row.tags.names()), row.file.read(), entries

    by_page, by_tool = model.objects.order_by("pk")
    assert stored(by_tool) == stored(by_page)
    assert (by_tool.uploaded_by_user, by_tool.file_size) == (user, len(content))


def test_an_upload_goes_only_into_a_collection_of_the_users(press, board):
    user = allow(member("pat"), press, "add")
    added(user, IMAGE, title="Boat", file=upload("boat.png", png()))
    assert Image.objects.get().collection == press

    user = allow(user, collection("Events"), "add")
    refused("input", user, "entity_save", entity=ref(Image.objects.get()), values={"collection": ref(board)})
    refused("access", allow(member("kim"), press, "choose"), "entity_new", type=IMAGE)


def test_wagtails_limits_on_files_hold(press, settings):
    settings.WAGTAILIMAGES_MAX_IMAGE_PIXELS, settings.WAGTAILDOCS_EXTENSIONS = 100, ["pdf"]
    user = allow(member("pat"), press, "change")
    photo, minutes = image("Boat", press), document("Minutes", press)

    large = refused("input", user, "entity_save", entity=ref(photo), values={"file": upload("a.png", png())})
    program = refused("input", user, "entity_save", entity=ref(minutes), values={"file": upload("a.exe", b"MZ")})
    assert "too many pixels" in large.message
    assert "pdf" in program.message


@pytest.mark.parametrize(
    ("make", "name", "content"),
    [(image, "photo.png", png("blue")), (document, "minutes.txt", b"2")],
    ids=["image", "document"],
)
def test_a_replaced_file_survives_a_call_that_fails_later(press, make, name, content):
    user, row = allow(member("pat"), press, "change"), make("Old", press)
    before = fresh(row).file.read()
    replace = {"tool": "entity_save", "arguments": {"entity": ref(row), "values": {"file": upload(name, content)}}}
    fail = {"tool": "entity_load", "arguments": {"entity": f"{IMAGE}:999"}}

    assert not run(user, "run_steps", steps=[replace, fail]).ok
    assert fresh(row).file.read() == before
    ok(user, "run_steps", steps=[replace])
    assert fresh(row).file.read() == content


def test_an_edit_is_undone_and_a_delete_says_that_it_cannot_be(press, django_capture_on_commit_callbacks):
    user, photo = allow(member("pat"), press, "add", "change"), image("Boat", press)
    saved = ok(user, "entity_save", entity=ref(photo), values={"title": "Ship", "tags": ["sea"]})
    ok(user, "entity_undo", changes=[saved["change"]])
    assert (fresh(photo).title, list(photo.tags.names())) == ("Boat", [])

    with django_capture_on_commit_callbacks(execute=True):
        deleted = ok(user, "entity_delete", entity=ref(photo))
    assert not photo.file.storage.exists(photo.file.name)
    assert not run(user, "entity_undo", changes=[deleted["change"]]).ok
    assert deleted["can_undo"] is False


def test_a_search_finds_titles_and_tags(press):
    user = allow(member("pat"), press, "choose")
    boat, pier, _ = image("Boat", press), image("Pier", press), image("Town", press)
    pier.tags.add("boats")
    assert listed(user, IMAGE, search="boat") == {ref(boat), ref(pier)}


@pytest.mark.parametrize("verbs", [["change"], ["choose"]])
def test_a_longer_list_takes_no_more_queries(press, verbs):
    user = allow(member("pat"), press, *verbs)

    def queries():
        for _ in range(3):
            document("Minutes", press, uploaded_by_user=user)
        with CaptureQueriesContext(connection) as made:
            listed(type(user).objects.get(pk=user.pk), DOCUMENT, fields=["title", "tags", "collection"])
        # The tools' configuration is read again as time passes.
        return sum("handrail_toolconfiguration" not in query["sql"] for query in made)

    assert queries() >= queries()


def test_an_image_is_shown_and_a_document_is_read_at_the_address_that_wagtail_serves(press):
    user, minutes = allow(member("pat"), press, "choose"), document("Minutes", press)
    [block] = run(user, "file_read", entity=ref(image("Boat", press)), field="file").content
    read = ok(user, "file_read", entity=ref(minutes), field="file")

    assert Pillow.open(BytesIO(block.data)).size == (600, 400)
    assert (read["text"], read["url"]) == ("Minutes of the meeting", f"http://testserver{minutes.url}")


@pytest.mark.parametrize("privacy", ["login", "password", "own group", "other group"])
def test_a_private_collections_document_is_read_and_copied_only_if_wagtail_serves_it(
    site, press, board, client, privacy
):
    user, minutes = allow(allow(member("pat"), press, "add"), board, "change"), document("Minutes", board)
    kind = "groups" if "group" in privacy else privacy
    restriction = CollectionViewRestriction.objects.create(collection=board, restriction_type=kind, password="x")
    restriction.groups.set((user if privacy == "own group" else site.editor).groups.all())
    client.force_login(user)
    is_served = client.get(minutes.url).streaming

    assert is_served == (privacy in ("login", "own group"))
    assert run(user, "file_read", entity=ref(minutes), field="file").ok == is_served
    assert run(user, "entity_new", type=DOCUMENT, copy_of=ref(minutes)).ok == is_served


def test_the_picker_shows_renditions_of_the_images_that_the_user_may_choose(site, press, board):
    user, boat, lost = allow(site.editor, press, "choose"), image("Boat", press), image("Lost", press)
    lost.file.storage.delete(lost.file.name)
    image("Secret", board)
    shown = run(user, picker.media_pick, entity=ref(site.article))

    assert [item["ref"] for item in shown.outputs["items"]] == [ref(lost), ref(boat)]
    assert shown.meta["previews"][ref(lost)] is None
    thumbnail = Pillow.open(BytesIO(b64decode(shown.meta["previews"][ref(boat)].partition(",")[2])))
    assert thumbnail.size == (boat.renditions.get().width, boat.renditions.get().height) == (165, 110)

    entity = shown.outputs["target"]["entity"]
    ok(user, picker.media_choose, entity=entity, field="cover", image=ref(boat))
    ok(user, "entity_save", entity=entity)
    assert latest(site.article).cover == boat


def test_an_svg_is_taken_only_where_the_site_allows_it(press, settings):
    user = allow(member("pat"), press, "add", "change")
    svg = upload("logo.svg", b'<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20"></svg>')
    refused("input", user, "entity_save", entity=ref(image("Boat", press)), values={"file": svg})

    settings.WAGTAILIMAGES_EXTENSIONS = ["png", "svg"]
    added(user, IMAGE, title="Logo", file=svg)
    assert Image.objects.get(title="Logo").width == 40


def test_a_proposed_image_is_shown_to_its_approver_and_stored_as_its_proposers(press, client):
    user, approver = allow(member("pat"), press, "add"), allow(member("kim"), press, "add", "change")
    client.force_login(approver)
    with exposed(Image, policy=ImagePolicy, write=True, approval=True):
        url = added(user, IMAGE, title="Boat", file=upload("boat.png", png()))["approval_url"]
        assert not Image.objects.exists()
        assert "data:image/webp" in client.get(url).text
        client.post(url, {"decision": "approve"})
    assert (Image.objects.get().uploaded_by_user, Image.objects.get().file.read()) == (user, png())
