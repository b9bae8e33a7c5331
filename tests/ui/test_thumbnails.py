"""Thumbnails, as the picker's tools give them."""

import os
import random
import struct
import subprocess
import sys
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import PIL.Image
import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import Storage

from blog.models import Image
from handrail.images import decoder, thumbnails
from handrail.ui import picker
from tests.ui.conftest import encoded, stored
from tests.wire import ref, run


class Remote(Storage):
    """No more than a storage must have: no path, size or date."""

    def __init__(self):
        self.files = {}

    def _open(self, name, mode):
        return ContentFile(self.files[name])

    def _save(self, name, content):
        self.files[name] = content.read()
        return name

    def exists(self, name):
        return name in self.files


@pytest.fixture
def remote(monkeypatch):
    monkeypatch.setattr(Image._meta.get_field("file"), "storage", storage := Remote())
    return storage


def preview(user, row):
    source = run(user, picker.media_previews, type="blog.image", ids=[str(row.pk)]).meta["previews"][ref(row)]
    return source and b64decode(source.partition(",")[2])


def opened(user, data):
    return PIL.Image.open(BytesIO(preview(user, stored("Picture", data))))


def bitmap(level):
    """All of these have one size in bytes."""
    return encoded(PIL.Image.new("L", (8, 8), level), "BMP")


def tone(user, row):
    return PIL.Image.open(BytesIO(preview(user, row))).convert("L").getpixel((4, 4))


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("JPEG", "CMYK"), ("JPEG", "L"), ("PNG", "P"), ("GIF", "P"), ("WEBP", "RGB"), ("AVIF", "RGB"), ("TIFF", "LA")],
)
def test_usual_images_keep_their_shape_and_tone(editor, kind, mode):
    small = opened(editor, encoded(PIL.Image.new("RGB", (1280, 640), (102, 102, 102)).convert(mode), kind))
    assert small.size == (320, 160)
    assert small.convert("L").getpixel((9, 9)) == pytest.approx(102, abs=4)


def test_sixteen_bit_grey_and_transparency_survive(editor):
    grey = opened(editor, encoded(PIL.Image.new("I;16", (40, 40), 0x6666)))
    assert grey.convert("L").getpixel((9, 9)) == pytest.approx(102, abs=4)
    assert opened(editor, encoded(PIL.Image.new("RGBA", (40, 40), (9, 9, 9, 0)))).getpixel((9, 9))[3] == 0


def test_a_phone_photo_is_upright_and_tells_nothing_else(editor):
    exif = PIL.Image.Exif()
    exif.update({0x0112: 6, 0x013B: "A private name"})
    data = preview(editor, stored("Phone", encoded(PIL.Image.new("RGB", (4000, 3000)), "JPEG", exif=exif)))
    assert PIL.Image.open(BytesIO(data)).size == (240, 320)
    assert b"private" not in data


def test_noise_still_fits_in_the_byte_limit(editor):
    noise = PIL.Image.frombytes("RGBA", (320, 320), random.Random(1).randbytes(320 * 320 * 4))
    assert 0 < len(preview(editor, stored("Noise", encoded(noise)))) <= 8 * 1024


def test_too_many_pixels_are_not_decoded(editor, caplog):
    assert preview(editor, stored("Vast", encoded(PIL.Image.new("1", (9000, 9000))))) is None
    assert "more than 50000000 pixels" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="Memory is limited on Linux")
def test_a_small_file_that_needs_a_gigabyte_is_stopped(editor):
    # A progressive JPEG is held whole while it is decoded, however small the size that is asked for.
    data = encoded(PIL.Image.new("RGB", (8, 8)), "JPEG", progressive=True, subsampling=0)
    at = data.index(b"\xff\xc2") + 5

    def claiming(side):
        return stored("Greedy", data[:at] + struct.pack(">HH", side, side) + data[at + 4 :])

    assert preview(editor, claiming(2000))
    assert preview(editor, claiming(13_000)) is None


def test_a_file_that_takes_minutes_is_stopped(editor, caplog, monkeypatch):
    monkeypatch.setitem(decoder.MAX_SECONDS, "shrink", 1)
    data = encoded(PIL.Image.new("L", (6000, 6000)), "JPEG", progressive=True)
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    assert preview(editor, stored("Endless", data[:-2] + last_scan * 50_000 + data[-2:])) is None
    assert "took more than 1 seconds" in caplog.text


def test_a_file_past_the_size_limit_is_not_read(editor, image, caplog):
    with Path(image.file.path).open("ab") as file:
        file.truncate(thumbnails.MAX_FILE_BYTES + 1)
    assert preview(editor, image) is None
    assert "larger than" in caplog.text


def test_a_thumbnail_is_made_once_until_its_file_is_replaced(editor, image, monkeypatch):
    runs, real = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *args, **options: runs.append(args) or real(*args, **options))
    first = preview(editor, image)
    assert (preview(editor, image), len(runs)) == (first, 1)
    Path(image.file.path).write_bytes(encoded(PIL.Image.new("RGB", (90, 30))))
    assert PIL.Image.open(BytesIO(preview(editor, image))).size == (90, 30)


def test_a_slow_storage_does_not_hold_up_the_call_and_each_next_call_goes_on(editor, remote, monkeypatch):
    monkeypatch.setattr(thumbnails, "PATIENCE_SECONDS", 0)
    ids = [str(stored(f"Picture {number}").pk) for number in range(3)]
    asked = []
    remote.size = lambda name: asked.append(name) or 1
    remote.get_modified_time = lambda name: 1
    assert (len(run(editor, picker.media_pick).meta["previews"]), len(asked)) == (1, 1)
    assert len(run(editor, picker.media_previews, type="blog.image", ids=ids[1:]).outputs["shown"]) == 1


@pytest.mark.parametrize("knows_sizes", [False, True])
def test_a_storage_without_paths_or_dates_shows_what_a_file_holds_now(editor, remote, knows_sizes):
    if knows_sizes:
        remote.size = lambda name: len(remote.files[name])
    row = stored("Remote", bitmap(0))
    assert tone(editor, row) == 0
    remote.files[row.file.name] = bitmap(255)
    assert tone(editor, row) == 255


def test_tenants_with_like_files_do_not_share_a_thumbnail(editor, settings, tmp_path):
    row = Image.objects.create(title="Logo", file="logo.bmp")
    for level in (0, 255):
        settings.MEDIA_ROOT = folder = tmp_path / str(level)
        folder.mkdir()
        (folder / "logo.bmp").write_bytes(bitmap(level))
        os.utime(folder / "logo.bmp", (0, 0))
        assert tone(editor, row) == level


def test_a_storage_that_failed_once_is_asked_again(editor, remote):
    remote.size = remote.get_modified_time = lambda name: 1
    row = stored("Remote", bitmap(255))
    files, remote.files = remote.files, {}
    assert preview(editor, row) is None
    remote.files = files
    assert tone(editor, row) == 255


@pytest.mark.parametrize("executable", ["uwsgi", "uwsgi_python3", "python", "", None])
def test_an_embedded_interpreter_finds_its_own_python(editor, image, monkeypatch, tmp_path, executable):
    monkeypatch.setattr(sys, "executable", executable and str(tmp_path / executable))
    assert preview(editor, image)
