"""An image that cannot be decoded to its end is refused, however it comes."""

import base64
import random
import struct
import zlib
from io import BytesIO

import PIL.Image
import pytest
from django import forms
from django.core.files.base import ContentFile

from blog.models import Image
from handrail import Context, entities, tool
from tests.entities.admins import fresh, inline, places, save, unsaved
from tests.vault.models import Case, Clue
from tests.wire import ok, ref, refused

REFUSAL = "cannot be decoded to its end"


def picture(kind, frames=1, **options):
    first, *rest = (
        PIL.Image.frombytes("RGB", (64, 64), random.Random(n).randbytes(64 * 64 * 3)) for n in range(frames)
    )
    first.save(file := BytesIO(), kind, **options, **({"save_all": True, "append_images": rest} if rest else {}))
    return file.getvalue()


def sent(content, name="photo.jpg"):
    return {"name": name, "base64": base64.b64encode(content).decode()}


def blank_png(side, rows):
    """A PNG whose checksums are right, with the data of this many of its rows."""
    packer, row = zlib.compressobj(), bytes(1 + side // 8)
    data = b"".join(packer.compress(row) for _ in range(rows)) + packer.flush(zlib.Z_SYNC_FLUSH)
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0), b"IDAT" + data, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


CUT = picture("JPEG")[:-300]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("GIF", {"frames": 3}),
        ("TIFF", {"frames": 2}),
        ("PNG", {"frames": 2}),
        ("BMP", {}),
        ("WEBP", {}),
        ("AVIF", {}),
    ],
)
def test_a_whole_image_is_stored_and_one_that_was_cut_short_is_not(root, image, kind, options):
    content, name = picture(kind, **options), f"photo.{kind.lower()}"
    failure = unsaved(root, image, file=sent(content[:-300], name))
    assert "valid image" in failure.message
    assert fresh(image).file == image.file
    save(root, image, file=sent(content, name))
    with fresh(image).file as file:
        assert file.read() == content


def test_a_photo_that_has_lost_its_preview_is_whole(root, image):
    content = picture("MPO", frames=2)
    save(root, image, file=sent(content[: content.rindex(b"\xff\xd8\xff")]))
    assert fresh(image).file != image.file


def test_a_png_with_right_checksums_and_missing_rows_is_refused(root, image):
    assert REFUSAL in unsaved(root, image, file=sent(blank_png(64, 10), "a.png")).message


def test_a_small_file_with_too_many_pixels_is_refused(root, image):
    assert "more than 50000000 pixels" in unsaved(root, image, file=sent(blank_png(8000, 8000), "a.png")).message


def test_a_damaged_image_from_a_link_is_refused_as_it_is_drafted(root, image, client, settings):
    settings.HANDRAIL = {"SITE_URL": "http://testserver"}
    link = ok(root, "file_upload_link")
    client.put(link["url"] + "photo.jpg", CUT)
    failure = refused("input", root, "field_set_value", entity=ref(image), field="file", value=link["handle"])
    assert REFUSAL in failure.message


@tool(operation="write", permission="blog.change_image")
def put_photo(ctx: Context, image: Image, into_storage: bool, size: int) -> None:
    """Give the image the first bytes of a photo."""
    content = picture("JPEG")[:size]
    if into_storage:
        image.file.save("photo.jpg", ContentFile(content), save=False)
    else:
        image.file = ContentFile(content, "photo.jpg")
    entities.save(ctx, image)


@pytest.mark.parametrize("into_storage", [False, True])
def test_a_tools_own_file_is_checked(root, image, into_storage):
    arguments = {"image": ref(image), "into_storage": into_storage}
    for size in (2, -300):
        failure = refused("input", root, put_photo, size=size, **arguments)
        assert ("valid image" in failure.message, places(failure)) == (True, ["file"])
    assert fresh(image).file == image.file
    ok(root, put_photo, size=1_000_000, **arguments)
    assert fresh(image).file.width == 64


def test_an_inlines_image_is_checked(root, administer):
    form = type("Form", (forms.ModelForm,), {"photo": forms.ImageField()})
    administer(Case, fields=["title"], inlines=[inline(Clue, form=form)])
    case = Case.objects.create(title="Case")
    assert REFUSAL in unsaved(root, case, clues={"add": [{"text": "Print", "photo": sent(CUT)}]}).message


def test_a_row_whose_image_was_damaged_before_can_be_edited_and_restored(root, image):
    image.file.save("old.jpg", ContentFile(CUT))
    save(root, image, title="Renamed")
    receipt = save(root, image, file=sent(picture("JPEG")))
    ok(root, "entity_undo", change=receipt["change"])
    assert fresh(image).file == image.file
