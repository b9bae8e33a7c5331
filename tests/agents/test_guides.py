"""The callers' pages of the manual, run with the providers' real clients against scripted replies."""

import json
import os
import re
import subprocess
import sys
import unittest
from decimal import Decimal
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest
from django.core.management import load_command_class
from google import genai
from pydantic_ai import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from blog.models import Article
from tests import docs
from tests.agents.constrained import written
from tests.callers.drivers import scripted_chat
from tests.servers import ROOT, environment
from tests.wire import ref, run

OFFLINE = "http://127.0.0.1"
FRAMEWORKS = "docs/how-to/frameworks.md"


def raise_price(article):
    return {"entity": ref(article), "values": {"price": {"multiply": 1.1}}}


def as_schema_says(arguments, functions):
    [schema] = [function["parameters"] for function in functions if function["name"] == "entity_save"]
    return written(arguments, schema)


def openai_reply(body, arguments):
    if body["input"][-1].get("type") == "function_call_output":
        text = {"type": "output_text", "text": body["input"][-1]["output"], "annotations": []}
        return {"output": [{"type": "message", "id": "m", "role": "assistant", "content": [text]}]}
    text = json.dumps(as_schema_says(arguments, body["tools"]))
    return {"output": [{"type": "function_call", "call_id": "c", "name": "entity_save", "arguments": text}]}


def anthropic_reply(body, arguments):
    if len(body["messages"]) > 1:
        return {"content": [{"type": "text", "text": body["messages"][-1]["content"][0]["content"]}]}
    return {"content": [{"type": "tool_use", "id": "c", "name": "entity_save", "input": arguments}]}


def gemini_reply(body, arguments):
    if len(body["contents"]) > 1:
        part = {"text": body["contents"][-1]["parts"][0]["functionResponse"]["response"]["output"]}
    else:
        [declared] = [one for one in body["tools"][0]["functionDeclarations"] if one["name"] == "entity_save"]
        assert list(declared["parameters"]["properties"]["values"]["properties"]) == ["_json"]
        args = arguments | {"values": {"_json": json.dumps(arguments["values"])}}
        part = {"functionCall": {"name": "entity_save", "args": args}}
    return {"candidates": [{"content": {"role": "model", "parts": [part]}}]}


PROVIDERS = {
    "openai": (openai_reply, lambda http: openai.OpenAI(api_key="none", base_url=OFFLINE, http_client=http)),
    "anthropic": (
        anthropic_reply,
        lambda http: anthropic.Anthropic(api_key="none", base_url=OFFLINE, http_client=http),
    ),
    "gemini": (
        gemini_reply,
        lambda http: genai.Client(
            vertexai=False, api_key="none", http_options={"base_url": OFFLINE, "httpx_client": http}
        ),
    ),
}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_function_calling_guide(editor, article, provider):
    page = docs.run("docs/how-to/function-calling.md", user=editor)
    reply, connect = PROVIDERS[provider]
    transport = httpx2.MockTransport(
        lambda request: httpx2.Response(200, json=reply(json.loads(request.content), raise_price(article)))
    )
    with httpx2.Client(transport=transport, trust_env=False) as http:
        echoed = getattr(page, f"ask_{provider}")(connect(http), "scripted", editor, "Raise the price.")
    assert echoed.startswith("Saved.")
    assert Article.objects.get().price == Decimal("1.65")


def test_the_pydantic_ai_guide(editor, article):
    parts = [ToolCallPart("entity_save", raise_price(article)), TextPart("Done.")]
    model = FunctionModel(lambda messages, info: ModelResponse([parts.pop(0)]))
    assert docs.run(FRAMEWORKS, skip=["langchain"], user=editor, model=model).result.output == "Done."
    assert Article.objects.get().price == Decimal("1.65")


def test_the_langchain_guide(editor, article):
    model = scripted_chat([("entity_save", raise_price(article))])
    page = docs.run(FRAMEWORKS, skip=["pydantic_ai"], user=editor, model=model)
    assert page.state["messages"][-1].content == "Done."
    assert Article.objects.get().price == Decimal("1.65")


def test_the_python_guide(editor, article, image):
    docs.run("docs/how-to/python.md", user=editor, article=article, image=image)
    assert Article.objects.get().hero == image


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_the_command_line_guide(editor, article):
    script = "\n".join(block.code for block in docs.blocks("docs/how-to/command-line.md", "sh"))
    env = environment() | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-eo", "pipefail", "-c", script.replace("blog.article:1", ref(article))]
    done = subprocess.run(command, cwd=ROOT / "example", env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert Article.objects.values_list("title", "price").get() == ("The ferry is back", Decimal("2.50"))
    assert "Refused with 4" in done.stdout
    assert "blog.article: view, add, change" in done.stdout


def test_the_testing_guide(db):
    tests = docs.run("docs/how-to/testing.md").TidyingTests
    names = unittest.defaultTestLoader.getTestCaseNames(tests)
    assert len(names) == 2
    for name in names:
        getattr(tests(name), name)()


def test_the_observability_guide(contributor):
    page = docs.run("docs/how-to/observability.md")
    # dictConfig would close the handlers of the tests that follow.
    script = f"""
import logging.config
logging.config.dictConfig({page.LOGGING})
logging.getLogger('handrail.calls').info('on')
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b"on\n"
    try:
        run(contributor, "entity_types")
        run(contributor, "entity_new", type="blog.author")
    finally:
        page.call_finished.disconnect(page.count_refusals)
    assert page.refusals == {("entity_new", contributor.pk): 1}


def test_the_reference_has_every_subcommand_and_option():
    sections = dict(
        re.findall(r"^## (\w+)\n\n`(.*)`$", (ROOT / "docs/reference/commands.md").read_text(), re.MULTILINE)
    )
    parser = load_command_class("handrail", "handrail").create_parser("manage.py", "handrail")
    [subcommands] = [action.choices for action in parser._actions if action.dest == "subcommand"]
    assert sections.keys() == subcommands.keys()
    for name, subparser in subcommands.items():
        options = set(re.findall(r"--[\w-]+", subparser.format_usage())) - {"--format", "--json"}
        assert set(re.findall(r"--[\w-]+", sections[name])) - {"--json"} == options, name
