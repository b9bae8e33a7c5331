"""Each caller as a function that lists a user's tags with some session keys, and returns their names or the failure."""

import json
import re

from django.test import Client

from handrail import testing, tokens
from handrail.agents import Toolbox
from handrail.tools import registry
from tests.management.test_commands import handrail
from tests.mcp.oauth.logins import call
from tests.middleware import site

TAGS = {"type": "blog.tag"}


def _names(outputs):
    return [item["label"] for item in outputs["items"]]


def _of_outcome(outcome):
    return _names(outcome.outputs) if outcome.ok else f"({outcome.category}) {outcome.message}"


def _of_result(result):
    if not result["isError"]:
        return _names(result["structuredContent"])
    return f"({json.loads(result['content'][-1]['text'])['category']}) {result['content'][0]['text']}"


def with_token(token, **options):
    return _of_result(call(token, "entity_list", **options, **TAGS).json()["result"])


def http(user, keys):
    return with_token(tokens.issue(user, session=keys)[1])


def python(user, keys):
    return _of_outcome(registry["entity_list"].run(user, TAGS, invoker=site.WIRE, session=keys))


def agent(user, keys):
    return _of_outcome(Toolbox(user, site.server, session=keys).call("entity_list", TAGS))


def client(user, keys):
    return _of_result(testing.Client(site.server, user, session=keys).call("entity_list", TAGS).result)


def options_for(keys):
    return ["--no-session"] if keys == {} else [f"--session={key}={value}" for key, value in (keys or {}).items()]


def command(user, keys):
    done = handrail("call", "entity_list", "--user", user, "--json", json.dumps(TAGS), *options_for(keys))
    return done.err if done.status else _names(json.loads(done.out))


CALLERS = [http, python, agent, client, command]


def log_in(user, browser=None, **keys):
    browser = browser or Client()
    browser.force_login(user)
    session = browser.session
    session.update(keys)
    session.save()
    return browser


def token_from_page(browser, user):
    page = browser.post("/admin/handrail/token/add/", {"user": user.get_username(), "days": 5})
    return re.search(r"hr_[\w-]{40,}", page.text)[0]
