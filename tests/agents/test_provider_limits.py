"""Nothing that Handrail sends makes a provider refuse a whole request."""

import json
import random
from base64 import b64decode
from io import BytesIO
from typing import Literal

import pytest
from django.core.checks import run_checks
from PIL import Image
from pydantic import create_model

from handrail import ANY_USER, DefinitionError, ImageBlock, Result, tokens, tool
from handrail.agents import AnthropicTools, GeminiTools, OpenAIChatTools, OpenAIResponsesTools, Toolbox
from handrail.mcp import Server, servers
from tests.agents.constrained import check_strict, nodes
from tests.mcp.oauth.conftest import route  # noqa: F401
from tests.mcp.oauth.logins import call


@pytest.fixture(autouse=True)
def own_servers(monkeypatch):
    monkeypatch.setattr("handrail.mcp.server._servers", dict(servers()))


def reported(code):
    return [message.msg for message in run_checks(databases=[]) if message.id == f"handrail.{code}"]


def copies(count):
    @tool(permission=ANY_USER, operation="read")
    def one_of_many() -> None:
        """Do nothing."""

    return [one_of_many.variant(name=f"copy_{number}") for number in range(count)]


@pytest.mark.parametrize(
    ("provider", "most"), [(OpenAIChatTools, 128), (OpenAIResponsesTools, 128), (GeminiTools, 512)]
)
def test_more_tools_than_the_provider_takes_are_refused_with_the_fix(provider, most, editor):
    tools = copies(most + 1)
    assert len(provider(editor, tools[:most]).available()) == most
    assert len(AnthropicTools(editor, tools).definitions()) == most + 1
    with pytest.raises(DefinitionError, match=f"up to {most} tools, and this user may call {most + 1}. Give"):
        provider(editor, tools).definitions()


def test_a_server_with_too_many_tools_is_reported(db):
    Server("enough", tools=copies(128))
    Server("crowded", tools=copies(129))
    assert reported("W005") == ["Server 'crowded' has 129 tools, and OpenAI's models take up to 128."]


@pytest.mark.parametrize(("width", "listed"), [(1, 1000), (400, 200)])
def test_choices_past_the_total_move_into_descriptions_and_are_still_enforced(width, listed, editor):
    choices = tuple(f"{number:0{width}}" for number in range(100))
    Answers = create_model("Answers", **{f"q{number}": (Literal[choices], ...) for number in range(12)})  # noqa: N806

    @tool(permission=ANY_USER, operation="read")
    def survey(answers: Answers) -> None:
        """Take the answers."""

    toolbox = OpenAIChatTools(editor, [survey], strict=True)
    schema = toolbox.definitions()[0]["function"]["parameters"]
    check_strict(schema)
    assert sum(len(node.get("enum", ())) for node in nodes(schema)) == listed
    assert choices[99] in schema["properties"]["answers"]["properties"]["q11"]["description"]
    answers = dict.fromkeys(Answers.model_fields, choices[0])
    assert toolbox.call("survey", {"answers": answers}).ok
    assert toolbox.call("survey", {"answers": answers | {"q11": "other"}}).category == "input"


def test_an_input_whose_name_is_not_ascii_is_refused_where_it_would_break_the_request(editor):
    @tool(permission=ANY_USER, operation="read")
    def measure(größe: int) -> int:  # noqa: PLC2401
        """Return the size."""
        return größe

    for toolbox in (AnthropicTools, GeminiTools, Toolbox):
        with pytest.raises(DefinitionError, match=r"'measure' has the input 'größe'.*Rename it"):
            toolbox(editor, [measure])
    assert OpenAIChatTools(editor, [measure]).call("measure", {"größe": 3}).ok
    assert AnthropicTools(editor, [measure.variant(locked={"größe": 3})]).call("measure").ok
    assert not reported("E033")
    Server("sizes", tools=[measure])
    assert "'größe'" in reported("E033")[0]


def picture(kind, side):
    Image.frombytes("RGB", (side, side), random.Random(0).randbytes(side * side * 3)).save(file := BytesIO(), kind)
    return ImageBlock(file.getvalue(), f"image/{kind.lower()}")


@pytest.fixture(params=["anthropic", "mcp"])
def sent(request, editor, route):  # noqa: F811
    """Return what a model gets of a tool's image: its type and its bytes, or else the reply as text."""

    def sent(image):
        @tool(permission=ANY_USER, operation="read")
        def show() -> Result[None]:
            """Show an image."""
            return Result(None, content=[image])

        if request.param == "mcp":
            route(*Server("pictures", tools=[show]).urls)
            content = call(tokens.issue(editor)[1], "show").json()["result"]["content"]
            images = [(one["mimeType"], one["data"]) for one in content if one["type"] == "image"]
        else:
            content = AnthropicTools(editor, [show]).reply({"id": "1", "name": "show", "input": {}}).message["content"]
            sources = [one["source"] for one in content if isinstance(one, dict) and one["type"] == "image"]
            images = [(one["media_type"], one["data"]) for one in sources]
        return (images[0][0], b64decode(images[0][1])) if images else json.dumps(content)

    return sent


def test_an_image_within_the_limits_is_sent_as_it_is(sent):
    image = picture("PNG", 40)
    assert sent(image) == ("image/png", image.data)


# The PNG has about 4 MB, which is over the limit only in base64.
@pytest.mark.parametrize(("kind", "side"), [("GIF", 40), ("TIFF", 40), ("PNG", 1150)])
def test_another_image_is_converted(kind, side, sent):
    mime_type, data = sent(picture(kind, side))
    assert (mime_type, Image.open(BytesIO(data)).format) == ("image/webp", "WEBP")
    assert len(data) < 1_000_000


def test_an_image_that_cannot_be_converted_is_named(sent, caplog):
    assert "[Not shown here: an image, image/svg+xml, 6 bytes.]" in sent(ImageBlock(b"<svg/>", "image/svg+xml"))
    assert "Return a PNG, JPEG or WebP" in caplog.text
