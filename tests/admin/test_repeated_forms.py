"""A form that is sent twice takes effect once, and both requests get the same answer."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2
import pytest
from django.db.models import F
from oauth2_provider.models import Grant

from blog.models import Tag
from handrail.admin import TokenAdmin
from handrail.models import Note, Token, ToolConfiguration
from tests.admin.conftest import URLCONF
from tests.mcp.oauth.logins import App
from tests.servers import serve

NEW_TOKEN = "/admin/handrail/token/add/"
TOKEN = {"user": "chief", "days": "30"}
COIN_TAG = "/admin/handrail/explorer/coin_tag/?server="


def filled_in(browser, url, values):
    """Open a page, and return what its form sends."""
    return values | {"csrfmiddlewaretoken": re.search(r'csrfmiddlewaretoken" value="(\w+)', browser.get(url).text)[1]}


@pytest.fixture
def browser_of_chief(signed_in, chief):
    return signed_in(chief)


def test_a_repeat_shows_the_same_token_which_the_database_does_not_hold(browser_of_chief):
    form = filled_in(browser_of_chief, NEW_TOKEN, TOKEN)
    first, second = (browser_of_chief.post(NEW_TOKEN, form) for _ in range(2))
    assert Token.objects.count() == 1
    assert first.context["secret"] in second.text
    assert "no-store" in second["Cache-Control"]
    assert not any(first.context["secret"].encode() in bytes(note.data) for note in Note.objects.all())


def test_a_late_repeat_does_nothing_and_shows_no_secret(browser_of_chief):
    form = filled_in(browser_of_chief, NEW_TOKEN, TOKEN)
    browser_of_chief.post(NEW_TOKEN, form)
    Note.objects.update(expires_at=F("expires_at") - timedelta(minutes=2))
    late = browser_of_chief.post(NEW_TOKEN, form)
    assert (late.status_code, "sent already" in late.text, Token.objects.count()) == (409, True, 1)


def test_a_page_that_is_opened_again_or_filled_in_otherwise_is_no_repeat(browser_of_chief):
    form = filled_in(browser_of_chief, NEW_TOKEN, TOKEN)
    from_a_script = TOKEN | {"csrfmiddlewaretoken": browser_of_chief.cookies["csrftoken"].value}
    for sent in (form, form | {"name": "Other"}, filled_in(browser_of_chief, NEW_TOKEN, TOKEN), *[from_a_script] * 2):
        browser_of_chief.post(NEW_TOKEN, sent)
    assert Token.objects.count() == 5


def test_a_repeat_after_a_crash_is_not_run(browser_of_chief, monkeypatch):
    form = filled_in(browser_of_chief, NEW_TOKEN, TOKEN)
    monkeypatch.setattr(TokenAdmin, "page", lambda *arguments, **context: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        browser_of_chief.post(NEW_TOKEN, form)
    assert (browser_of_chief.post(NEW_TOKEN, form).status_code, Token.objects.count()) == (409, 1)


@pytest.mark.parametrize("first_answer_arrives", [True, False])
def test_a_repeated_save_shows_its_message_once_and_no_error(browser_of_chief, first_answer_arrives):
    url = "/admin/handrail/toolconfiguration/add/"
    form = filled_in(browser_of_chief, url, {"tool": "hail", "server": "bureau", "enabled": "on"})
    browser_of_chief.post(url, form)
    if not first_answer_arrives:
        del browser_of_chief.cookies["messages"]
    page = browser_of_chief.get(browser_of_chief.post(url, form)["Location"]).text
    assert page.count("hail on bureau</a>” was added successfully") == ToolConfiguration.objects.count() == 1


def test_a_repeated_consent_gives_the_same_code(editor, settings):
    settings.ROOT_URLCONF = "tests.mcp.oauth.urls"
    app = App.registered(editor)
    form = filled_in(app.browser, app.link(), {"allow": "write"})
    assert len({app.browser.post(app.link(), form)["Location"] for _ in range(2)}) == Grant.objects.count() == 1


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_parallel_repeats_on_two_workers_take_effect_once(browser_of_chief):
    with (
        serve(urlconf=URLCONF, workers=2, threads=3) as site,
        httpx2.Client(base_url=site.url, trust_env=False, timeout=60) as http,
        ThreadPoolExecutor(4) as pool,
    ):
        http.cookies["sessionid"] = browser_of_chief.cookies["sessionid"].value
        for url, values, shown in [(NEW_TOKEN, TOKEN, "Your new token"), (COIN_TAG, {"input-name": "news"}, "Outputs")]:
            form = filled_in(http, url, values)
            (page,) = {one.result().text for one in [pool.submit(http.post, url, data=form) for _ in range(4)]}
            assert shown in page
    assert Token.objects.count() == Tag.objects.count() == 1
