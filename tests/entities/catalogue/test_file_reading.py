"""file_read shows an image, gives a text in pages, and links to any other file."""

import base64
import random
from io import BytesIO

import PIL.Image
import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from blog.models import Image
from tests.entities.admins import draft, inline, name_of, new, places, staff
from tests.wire import exposed, ok, ref, refused, run
from tests.zoo.models import Enclosure, Specimen


def holding(name, content):
    return Specimen.objects.create(file=ContentFile(content, name))


def read(user, row, field="file", **more):
    outcome = run(user, "file_read", entity=name_of(row), field=field, **more)
    assert outcome.ok, outcome.message
    return outcome


def unread(user, row, field="file"):
    return refused("input", user, "file_read", entity=name_of(row), field=field)


def encoded(image, kind, **options):
    image.save(file := BytesIO(), kind, **options)
    return file.getvalue()


def seen(outcome):
    [block] = outcome.content
    image = PIL.Image.open(BytesIO(block.data))
    assert block.mime_type == image.get_format_mimetype() == "image/webp"
    return image


def sent(name, content):
    return {"name": name, "base64": base64.b64encode(content).decode()}


def test_a_small_image_is_shown_as_it_is_with_its_address(editor, image, settings):
    settings.HANDRAIL = {"SITE_URL": "https://example.org"}
    outcome = read(editor, image)
    assert seen(outcome).size == (16, 9)
    assert seen(outcome).getpixel((8, 4)) == pytest.approx((70, 130, 180), abs=6)
    assert outcome.outputs == {
        "name": image.file.name,
        "bytes": image.file.size,
        "url": f"https://example.org{image.file.url}",
    }


def test_a_large_photograph_is_scaled_down_and_turned_upright(root):
    noise = PIL.Image.frombytes("L", (2000, 1000), random.Random(0).randbytes(2_000_000))
    (exif := PIL.Image.Exif())[PIL.ExifTags.Base.Orientation] = 6
    outcome = read(root, holding("photo.jpg", encoded(noise, "JPEG", exif=exif, quality=95)))
    assert outcome.outputs["bytes"] > 1_000_000 > 2 * len(outcome.content[0].data) - 24_000
    width, height = seen(outcome).size
    assert 800 < height <= 1568
    assert height == pytest.approx(width * 2, abs=2)


@pytest.mark.parametrize(("name", "kind"), [("a.gif", "GIF"), ("a.tiff", "TIFF"), ("scan", "PNG"), ("a.jpg", "PNG")])
def test_every_format_is_sent_as_one_that_providers_take(root, name, kind):
    assert seen(read(root, holding(name, encoded(PIL.Image.new("RGB", (4, 3)), kind)))).size == (4, 3)


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.svg", "server.log", "README"])
def test_a_text_is_read_without_its_byte_order_mark(root, name):
    outputs = read(root, holding(name, "Größe;1\r\n".encode("utf-8-sig"))).outputs
    assert (outputs["text"], outputs["next_offset"]) == ("Größe;1\r\n", None)


@pytest.mark.parametrize("text", ["é😀x\n" * 6000, "😀" * 16_001, "\x01" * 9000], ids=["mixed", "wide", "escaped"])
def test_the_pages_of_a_text_add_up_to_it(root, text):
    row, pages, offset = holding("long.txt", text.encode("utf-8-sig")), [], 0
    while offset is not None:
        outputs = read(root, row, offset=offset).outputs
        pages.append(outputs["text"])
        offset = outputs["next_offset"]
    assert len(pages) > 1
    assert "".join(pages) == text


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.pdf", b"%PDF-1.7"), ("a.txt", "hi".encode("utf-16")), ("a.csv.gz", b"\x1f\x8b"), ("a.png", b"\x89PNG\r\n")],
)
def test_any_other_file_gives_only_its_address(root, name, content):
    outcome = read(root, row := holding(name, content))
    assert outcome.outputs == {"name": row.file.name, "bytes": len(content), "url": row.file.url}
    assert not outcome.content
    assert "open its url" in outcome.message


def test_a_drafted_upload_is_read_in_place_of_the_stored_file(root):
    row = holding("old.txt", b"Old")
    outputs = read(root, draft(root, row, file=sent("new.txt", b"New"))).outputs
    assert outputs == {"name": "new.txt", "bytes": 3, "text": "New", "next_offset": None}
    assert read(root, row).outputs["text"] == "Old"
    assert "has no file" in unread(root, draft(root, row, file=None)).message
    picture = sent("a.png", encoded(PIL.Image.new("RGB", (5, 2)), "PNG"))
    assert seen(read(root, new(root, Image, file=picture))).size == (5, 2)


def test_a_file_in_an_inline_is_named_by_its_row(root, administer):
    pen, other = (Enclosure.objects.create(name=name) for name in "ab")
    animal, stranger = (each.animals.create(name="x", record=ContentFile(b"Fit", "r.txt")) for each in (pen, other))
    administer(Enclosure, inlines=[inline(type(animal), fields=["name", "record"])])
    assert read(root, pen, f"animals.{animal.pk}.record").outputs["text"] == "Fit"
    handle = draft(root, pen, animals={"add": [{"name": "y", "record": sent("n.txt", b"New")}]})
    assert read(root, handle, "animals.new-1.record").outputs["text"] == "New"
    assert f"The ids are: {animal.pk}." in unread(root, pen, f"animals.{stranger.pk}.record").message
    assert "animals.ID.FIELD" in unread(root, pen, "animals").message
    unread(staff("view_enclosure"), pen, f"animals.{animal.pk}.record")


def test_a_hidden_field_or_row_is_not_read(root, editor):
    row = holding("a.txt", b"Private")
    assert read(staff("view_specimen"), row).outputs["text"] == "Private"
    assert "may not see it" in unread(editor, row).message
    with exposed(Specimen, fields=["text"]):
        assert "has no field" in unread(root, row).message


def test_a_file_that_is_named_as_a_secret_is_read_only_if_it_is_revealed(root, monkeypatch):
    monkeypatch.setattr("handrail.entities.fields.secrets.is_secret_name", lambda name: name == "file")
    row = holding("id.pem", b"Key")
    assert "named as a secret" in unread(root, row).message
    assert "secret" in ok(root, "entity_new", copy_of=ref(row))["not_copied"]["file"]
    with exposed(Specimen, reveal=["file"]):
        assert read(root, row).outputs["bytes"] == 3


def test_what_is_no_file_is_refused_with_the_reason(root):
    row = holding("gone.txt", b"x")
    default_storage.delete(row.file.name)
    failures = [unread(root, row), unread(root, row, "text"), unread(root, Specimen.objects.create())]
    assert [places(failure) for failure in failures] == [["field"]] * 3
    for failure, reason in zip(failures, ("storage has no file", "not a file field", "has no file"), strict=True):
        assert reason in failure.message
