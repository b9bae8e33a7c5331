import base64
from io import StringIO
from urllib.request import urlopen

import pytest
from django.core.management import call_command

from blog.models import Article, Image
from newsroom import settings as example
from tests.servers import serve
from tests.wire import ok


def change_page(client, user, article):
    client.force_login(user)
    return client.get(f"/admin/blog/article/{article.pk}/change/")


def test_an_editor_sees_notes_and_sets_the_status(client, editor, article):
    page = change_page(client, editor, article).text
    assert article.notes in page
    assert 'name="status"' in page


def test_a_contributor_neither_sees_notes_nor_sets_the_status(client, contributor, article):
    page = change_page(client, contributor, article).text
    assert article.title in page
    assert article.notes not in page
    assert 'name="status"' not in page


def test_a_contributor_cannot_open_someone_elses_article(client, contributor, editors_article):
    assert change_page(client, contributor, editors_article).url == "/admin/"


def test_seeding_again_adds_nothing_and_keeps_edits(db):
    call_command("seed", verbosity=0)
    Article.objects.update(title="Edited")
    call_command("seed", verbosity=0)
    assert [article.title for article in Article.objects.all()] == ["Edited"] * 5
    assert [image.file.width for image in Image.objects.all()] == [960] * 8


def test_the_editor_makes_tokens_tries_tools_and_adds_images(client, editor, image):
    call_command("seed", verbosity=0)
    client.force_login(editor)
    pages = ("token/", "token/add/", "explorer/", "connection/")
    assert [client.get(f"/admin/handrail/{page}").status_code for page in pages] == [200] * 4
    file = {"name": "new.png", "base64": base64.b64encode(image.file.read()).decode()}
    new = ok(editor, "entity_new", type="blog.image", values={"title": "New", "file": file})
    assert ok(editor, "entity_save", entity=new["entity"])["saved"]


def test_the_command_line_gets_an_upload_link(editor, settings):
    settings.HANDRAIL = example.HANDRAIL
    call_command("handrail", "call", "file_upload_link", "--user", "editor", stdout=(printed := StringIO()))
    assert "http://127.0.0.1:" in printed.getvalue()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("server", ["gunicorn", "uvicorn"])
@pytest.mark.server
def test_the_site_is_served_under_wsgi_and_asgi(server):
    with serve(server=server) as site, urlopen(site.url) as page:
        assert page.url == f"{site.url}/admin/login/?next=/admin/"
