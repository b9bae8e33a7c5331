import json

import pytest
from django.db import connection
from django.test import Client

from blog.models import Tag
from handrail.models import ToolConfiguration
from tests.wire import ref

EXPLORER = "/admin/handrail/explorer/"


def run(client, tool, /, server="bureau", **typed):
    data = {name if name == "json" else f"input-{name}": value for name, value in typed.items()}
    return client.post(f"{EXPLORER}{tool}/?server={server}", data)


def whole(response):
    return json.loads(response.context["reply"]["whole"])


def sections(client):
    return {server: [row[0].name for row in rows] for server, rows in client.get(EXPLORER).context["sections"]}


@pytest.fixture
def explorer(signed_in, editor):
    return signed_in(editor, "use_explorer")


def test_the_explorer_needs_a_login_and_its_permission(client, signed_in, editor):
    assert client.get(EXPLORER).url.startswith("/admin/login/")
    signed_in(editor)
    assert client.get(EXPLORER).status_code == run(client, "hail", name="Ada").status_code == 403
    assert EXPLORER not in client.get("/admin/").text
    assert EXPLORER in signed_in(editor, "use_explorer").get("/admin/").text


def test_it_lists_what_the_users_client_would_list(explorer, desk):
    ToolConfiguration.objects.create(tool="mirror", enabled=False)
    ToolConfiguration.objects.create(tool="hail", server="bureau", name="greet")
    assert sections(explorer)["bureau"] == list(desk.tools())
    assert run(explorer, "mirror").status_code == 404


def test_only_those_who_may_configure_reach_tools_that_no_server_offers(explorer, signed_in, editor):
    assert "" not in sections(explorer)
    assert run(explorer, "coin_tag", server="", name="news").status_code == 404
    assert "coin_tag" in sections(signed_in(editor, "add_toolconfiguration"))[""]
    assert not whole(run(explorer, "coin_tag", server="", name="news"))["isError"]
    assert Tag.objects.get().name == "news"


def test_a_tool_that_the_user_may_not_run_is_not_there(signed_in, contributor):
    client = signed_in(contributor, "use_explorer", "add_toolconfiguration")
    assert "coin_tag" not in sections(client).get("", [])
    assert run(client, "coin_tag", server="", name="news").status_code == 404


def test_every_listed_tool_has_a_page(signed_in, chief):
    client = signed_in(chief)
    urls = [url for server, rows in client.get(EXPLORER).context["sections"] if server for _, _, url in rows]
    assert len(urls) > 20
    assert all("Input schema" in client.get(url).text for url in urls)


@pytest.mark.parametrize(
    ("tool", "arguments"), [("mirror", {"text": "Ada"}), ("hail", {"times": "0"}), ("entity_types", {})]
)
def test_it_shows_what_a_client_gets(explorer, desk, tool, arguments):
    sent = desk.call(tool, **arguments)
    del sent["resultType"], sent["_meta"]["io.modelcontextprotocol/serverInfo"]
    if not sent["_meta"]:
        del sent["_meta"]
    assert whole(run(explorer, tool, **arguments)) == sent


@pytest.mark.parametrize(
    ("typed", "got"),
    [
        ({"text": "", "flag": "", "level": ""}, ["unset", None, 1, None, None]),
        ({"text": " a\r\nb ", "flag": "false", "level": "2", "numbers": " [1, 2]"}, [" a\nb ", False, 2, [1, 2], None]),
        ({"text": "[1]", "numbers": "3", "anything": "4"}, ["[1]", None, 1, [3], "4"]),
        ({"json": '{"text": "", "anything": 4}', "flag": "true"}, ["", True, 1, None, 4]),
    ],
)
def test_the_form_passes_on_what_was_typed(explorer, typed, got):
    assert whole(run(explorer, "mirror", **typed))["structuredContent"] == {"result": got}


def test_what_may_be_text_keeps_its_spaces(signed_in, chief):
    assert whole(run(signed_in(chief), "mirror_either", server="", words=" a "))["structuredContent"]["result"] == " a "


@pytest.mark.parametrize(
    ("typed", "field", "words"),
    [
        ({"json": "{"}, "json", "not JSON"),
        ({"json": "[]"}, "json", "Write an object"),
        ({"json": '{"text": "a"}', "text": "b"}, "json", "Give it once"),
        ({"numbers": '[1, "x"]'}, "input-numbers", "numbers.1: Input should be a valid integer"),
    ],
)
def test_a_mistake_is_shown_beside_its_field(explorer, typed, field, words):
    assert words in run(explorer, "mirror", **typed).context["adminform"].form.errors[field][0]


def test_text_stays_text(explorer):
    html = run(explorer, "mirror", text="<u>typed</u>").text
    assert "&lt;u&gt;typed" in html
    assert not [markup for markup in ("<u>typed", "<i>Anything", "<script>inputs", "<b>meta") if markup in html]


def test_a_handle_from_the_explorer_is_saved_by_a_client(explorer, desk, article):
    drafted = whole(run(explorer, "field_set_value", entity=ref(article), field="title", value="Ferry"))
    assert not desk.call("entity_save", entity=drafted["structuredContent"]["entity"])["isError"]
    article.refresh_from_db()
    assert article.title == "Ferry"


def test_a_call_needs_a_post_with_a_csrf_token(chief):
    client = Client(enforce_csrf_checks=True)
    client.force_login(chief)
    assert client.get(f"{EXPLORER}coin_tag/?server=&input-name=news").status_code == 200
    assert run(client, "coin_tag", server="", name="news").status_code == 403
    assert not Tag.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_a_call_has_its_own_transaction_under_atomic_requests(signed_in, chief, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    assert whole(run(signed_in(chief), "coin_tag", server="", name="news"))["structuredContent"] == {"result": 0}


def test_the_pages_work_on_another_admin_site(signed_in, chief):
    client = signed_in(chief)
    for page in ("", "explorer/", "explorer/hail/?server=bureau", "token/", "token/add/", "toolconfiguration/add/"):
        response = client.get(f"/office/handrail/{page}")
        assert response.status_code == 200
        assert 'href="/admin/' not in response.text
    assert (
        'href="/office/handrail/token/"'
        in client.post("/office/handrail/token/add/", {"user": "chief", "days": 1}).text
    )


def test_null_clears_a_field_and_the_word_is_sent_as_json(explorer, article):
    def drafted(**typed):
        handle = whole(run(explorer, "field_set_value", entity=ref(article), **typed))["structuredContent"]["entity"]
        assert not whole(run(explorer, "entity_save", entity=handle))["isError"]
        article.refresh_from_db()

    drafted(field="notes", value="null")
    assert article.notes == ""
    drafted(field="notes", json='{"value": "null"}')
    assert article.notes == "null"
    assert whole(run(explorer, "mirror", text="null"))["structuredContent"]["result"][0] == "null"


def test_a_search_finds_tools_by_the_words_of_their_names_and_descriptions(explorer):
    found = explorer.get(EXPLORER, {"q": " ANOTHER greet"}).context["sections"]
    assert [row[0].name for server, rows in found if server == "bureau" for row in rows] == ["hail_through"]
    assert "has these words" in explorer.get(EXPLORER, {"q": "zeppelin"}).text
