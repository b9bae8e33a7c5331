"""Files reach a field through a link or as base64, pass its validation, and leave nothing behind otherwise."""

import base64
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from io import BytesIO
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx2
import PIL.Image
import pytest
from django.contrib import admin
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.validators import FileExtensionValidator
from django.test import Client
from django.utils import timezone

from blog.models import Image
from handrail.handles.expiry import purge
from handrail.models import Handle
from handrail.tokens import issue
from tests.browsers import look_at, screenshot
from tests.mcp.clients import Wire
from tests.servers import serve
from tests.vault.models import Reading
from tests.wire import exposed, ok, ref, refused

SITE = "http://testserver"
EVERY_BYTE = bytes(range(256)) + b"\r\n--\n\xef\xbb\xbf "


@pytest.fixture(autouse=True)
def _site(settings, tmp_path):
    settings.HANDRAIL = {"SITE_URL": SITE, "MAX_UPLOAD_BYTES": 2000}
    settings.MEDIA_ROOT = str(tmp_path / "media")
    with exposed(Reading, write=True):
        yield


@pytest.fixture
def visitor():
    """Has no login and no CSRF token."""
    return Client(enforce_csrf_checks=True)


@pytest.fixture
def link(root):
    return ok(root, "file_upload_link")


@pytest.fixture
def reading(db):
    return Reading.objects.create()


@pytest.fixture
def stored(tmp_path):
    return lambda: sorted(file.name for file in (tmp_path / "media").rglob("*") if file.is_file())


def png():
    file = BytesIO()
    PIL.Image.new("RGB", (4, 4)).save(file, "PNG")
    return file.getvalue()


def inline(name, content):
    return {"name": name, "base64": base64.b64encode(content).decode()}


def saved(user, reading, value):
    ok(user, "entity_save", entity=ref(reading), values={"file": value})
    reading.refresh_from_db()
    return reading.file.name, Path(reading.file.path).read_bytes()


def test_a_program_puts_a_file_and_a_save_stores_it(root, visitor, link, reading, stored):
    assert (
        "No file has come"
        in refused("input", root, "entity_save", entity=ref(reading), values={"file": link["handle"]}).message
    )
    response = visitor.put(link["url"] + "data.bin", EVERY_BYTE)
    assert (response.status_code, response.json()) == (201, {"received": True})
    assert stored() == []
    assert saved(root, reading, link["handle"]) == ("data.bin", EVERY_BYTE)


def test_a_person_posts_a_file_from_the_page(root, visitor, link, reading):
    assert visitor.head(link["url"]).status_code == 200
    page = visitor.get(link["url"])
    assert 'type="file"' in page.text
    assert (page["Referrer-Policy"], "no-store" in page["Cache-Control"]) == ("no-referrer", True)
    assert visitor.post(link["url"], {"file": SimpleUploadedFile("Größe.txt", EVERY_BYTE)}).status_code == 201
    assert saved(root, reading, link["handle"]) == ("Größe.txt", EVERY_BYTE)


@pytest.mark.parametrize(
    ("ending", "headers", "name"),
    [
        (quote("Shot 9.30\u202fAM.txt"), {}, "Shot_9.30_AM.txt"),
        ("?name=../../settings.py", {}, "settings.py"),
        ("?name=" + quote("C:\\Users\\x\\a\x00.txt"), {}, "a.txt"),
        ("", {"Content-Disposition": "attachment; filename*=UTF-8''%C3%A9t%C3%A9.txt"}, "été.txt"),
        ("", {"Content-Disposition": "attachment; filename*=nonsense''a%20b.txt"}, "a_b.txt"),
        ("", {}, "upload.txt"),
    ],
)
def test_a_files_name_is_kept_without_its_folder(root, visitor, link, reading, ending, headers, name):
    assert visitor.put(link["url"] + ending, b"text", "text/plain", headers=headers).status_code == 201
    assert saved(root, reading, link["handle"]) == (name, b"text")


def test_a_link_works_once(root, visitor, link, reading):
    assert [visitor.put(link["url"] + "a.txt", text).status_code for text in (b"first", b"second")] == [201, 410]
    assert visitor.get(link["url"]).status_code == 410
    assert saved(root, reading, link["handle"])[1] == b"first"


def test_the_same_file_again_is_told_that_it_has_arrived(visitor, link):
    sent = [visitor.post(link["url"], {"file": SimpleUploadedFile("a.png", data)}) for data in (png(), png(), b"")]
    assert [response.status_code for response in sent] == [201, 201, 410]


@pytest.mark.parametrize(("name", "content"), [("a.png", png()[:-30]), ("a.jpg", b"no picture")])
def test_an_unreadable_image_leaves_the_link_open(root, visitor, link, reading, image, name, content):
    response = visitor.post(link["url"], {"file": SimpleUploadedFile(name, content)})
    assert (response.status_code, "cannot be read as an image" in response.text) == (422, True)
    assert saved(root, reading, link["handle"]) == (name, content)
    assert 'type="file"' in visitor.get(link["url"]).text
    assert visitor.put(link["url"] + "b.png", png()).status_code == 201
    assert saved(root, image, link["handle"]) == ("images/b.png", png())


def test_a_link_expires(visitor, link, monkeypatch):
    start = time.time()
    monkeypatch.setattr(time, "time", lambda: start + (link["minutes"] - 1) * 60)
    assert visitor.get(link["url"]).status_code == 200
    monkeypatch.setattr(time, "time", lambda: start + (link["minutes"] + 1) * 60)
    assert visitor.put(link["url"], b"late").status_code == 410


def test_a_mistyped_link_and_that_of_an_inactive_user_take_nothing(root, visitor, link):
    assert visitor.put(link["url"][:-3] + "/", b"text").status_code == 410
    root.is_active = False
    root.save()
    assert visitor.put(link["url"], b"text").status_code == 410


def test_a_refused_file_does_not_use_the_link_up(visitor, link):
    url, limit = link["url"], link["max_bytes"]
    refusals = [
        (visitor.put(url, b"x" * (limit + 1)), 413, "at most 2000 bytes"),
        (visitor.post(url, {"file": SimpleUploadedFile("a.txt", b"x" * (limit + 1))}), 413, "one of up to 2.0\xa0KB"),
        (visitor.post(url, {"file": SimpleUploadedFile("a.txt", b"")}), 400, "empty"),
        (visitor.post(url, b"text", "text/plain"), 400, "curl -T"),
        (visitor.put(url, b"--x--", "multipart/form-data; boundary=x"), 400, "the file itself"),
        (visitor.put(url), 400, "Content-Length"),
        (visitor.put(url + "?name=..", b"text"), 400, "needs a name"),
    ]
    for response, status, advice in refusals:
        assert (response.status_code, advice in response.text) == (status, True), response.text
    assert visitor.put(url, b"x" * limit).status_code == 201


def test_an_upload_belongs_to_the_user_who_asked_for_it(editor, visitor, link, image):
    visitor.put(link["url"] + "a.png", png())
    failure = refused("input", editor, "entity_save", entity=ref(image), values={"file": link["handle"]})
    assert "does not exist" in failure.message


def test_a_link_takes_its_origin_from_the_request_or_else_from_the_setting(root, settings):
    settings.HANDRAIL = {"SITE_URL": "https://example.org/"}
    assert ok(root, "file_upload_link")["url"].startswith("https://example.org/handrail/upload/")
    result = Wire(issue(root)[1], HTTP_HOST="localhost:8123").call("file_upload_link")
    assert result["structuredContent"]["url"].startswith("http://localhost:8123/handrail/upload/")
    settings.HANDRAIL = {}
    before = Handle.objects.count()
    assert "SITE_URL" in refused("runtime", root, "file_upload_link").message
    assert Handle.objects.count() == before


def test_a_link_needs_no_login_where_the_rest_of_the_site_does(visitor, link, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]
    assert visitor.put(link["url"], b"text").status_code == 201


@pytest.mark.parametrize(
    "written",
    [
        lambda text: text,
        lambda text: text.rstrip("="),
        lambda text: re.sub("(.{76})", "\\1\r\n", text),
        lambda text: text.replace("+", "-").replace("/", "_"),
        lambda text: "data:application/octet-stream;base64," + text,
    ],
)
def test_a_small_file_comes_as_base64(root, reading, written):
    value = {"name": "data.bin", "base64": written(base64.b64encode(EVERY_BYTE).decode())}
    assert saved(root, reading, value) == ("data.bin", EVERY_BYTE)


def test_the_size_limit_and_the_fields_own_validation_hold_for_base64(root, reading, image, stored, monkeypatch):
    monkeypatch.setattr(Reading._meta.get_field("file"), "validators", [FileExtensionValidator(["csv"])])
    for row, value, reason in [
        (reading, inline("a.csv", b"x" * 2001), "at most 2000 bytes"),
        (reading, inline("a.exe", b"x"), "Allowed extensions are: csv"),
        (reading, {"name": "a.csv", "base64": "not base64!"}, "not base64"),
        (image, inline("a.png", b"no picture"), "valid image"),
        (image, inline("a.html", png()), "not allowed"),
    ]:
        assert reason in refused("input", root, "entity_save", entity=ref(row), values={"file": value}).message
    assert stored() == ["harbour.png"]


def test_a_file_goes_where_its_field_says_and_replaces_no_other(root, image):
    new = ok(root, "entity_new", type="blog.image", values={"title": "New", "file": inline("harbour.png", png())})
    ok(root, "entity_save", entity=new["entity"])
    file = Image.objects.get(title="New").file
    assert re.fullmatch(r"images/harbour_\w+\.png", file.name)
    assert Path(file.path).read_bytes() == png() != Path(image.file.path).read_bytes()


def test_no_file_is_left_after_a_failure_or_a_dry_run(root, reading, stored, monkeypatch):
    values = {"file": inline("a.txt", b"text")}
    save = {"tool": "entity_save", "arguments": {"entity": ref(reading), "values": values}}
    refused("input", root, "entity_save", entity=ref(reading), values=values | {"email": "nobody"})
    refused("input", root, "run_steps", steps=[save, {"tool": "entity_load"}])
    ok(root, "run_steps", steps=[save], dry_run=True)
    monkeypatch.setattr(admin.site.get_model_admin(Reading), "save_related", lambda *arguments: 1 / 0)
    refused("runtime", root, "entity_save", **save["arguments"])
    assert (stored(), Handle.objects.count()) == ([], 0)


def test_nothing_is_left_of_an_expired_draft(root, visitor, link, reading, stored):
    visitor.put(link["url"] + "a.txt", b"text")
    handle = ok(root, "field_set_value", entity=ref(reading), field="file", value=link["handle"])["entity"]
    Handle.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    refused("input", root, "entity_save", entity=handle)
    assert (purge(), Handle.objects.count(), stored()) == (2, 0, [])


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("server", ["gunicorn", "uvicorn"])
@pytest.mark.server
def test_a_broken_upload_is_not_kept_and_one_of_several_at_once_is(link, server):
    path = urlsplit(link["url"]).path + "a.bin"
    with serve(server=server, threads=4) as site:
        with socket.create_connection(("127.0.0.1", urlsplit(site.url).port), timeout=30) as broken:
            broken.sendall(f"PUT {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\nhalf".encode())
            broken.shutdown(socket.SHUT_WR)
            assert b" 201 " not in broken.recv(100)

        def put(number):
            return httpx2.put(site.url + path, content=bytes([number]) * 3_000_000, timeout=60, trust_env=False)

        with ThreadPoolExecutor(4) as pool:
            statuses = [response.status_code for response in pool.map(put, range(4))]
    assert sorted(statuses) == [201, 410, 410, 410]
    kept = Handle.objects.get().data
    assert bytes(kept).endswith(bytes([statuses.index(201)]) * 3_000_000)


@pytest.mark.browser
@pytest.mark.django_db(transaction=True)
def test_the_page_takes_a_file_in_a_browser(root, link, reading, page, tmp_path):
    def send(content, name="a.bin"):
        (tmp_path / name).write_bytes(content)
        page.set_input_files("[type=file]", tmp_path / name)
        page.click("button")

    with serve(threads=4, overrides={"HANDRAIL": {"MAX_UPLOAD_BYTES": 1024 * 1024}}) as site:
        page.set_viewport_size({"width": 600, "height": 420})
        page.goto(url := link["url"].replace(SITE, site.url))
        screenshot(page, "upload-form")
        send(b"x" * 30_000_000)
        assert "too large. Choose one of up to 1.0\xa0MB" in page.inner_text("[role=alert]")
        screenshot(page, "upload-too-large")
        send(b"no picture", "a.jpg")
        page.wait_for_selector("text=cannot be read as an image")
        look_at(page, "upload-unreadable")
        # The first click of two has sent the file already.
        Client().post(url, {"file": SimpleUploadedFile("a.bin", EVERY_BYTE)})
        send(EVERY_BYTE)
        page.wait_for_selector("text=The file has arrived")
        screenshot(page, "upload-done")
        page.emulate_media(color_scheme="dark")
        page.goto(url)
        assert "has been used" in page.inner_text("[role=alert]")
        screenshot(page, "upload-used")
    assert saved(root, reading, link["handle"]) == ("a.bin", EVERY_BYTE)
