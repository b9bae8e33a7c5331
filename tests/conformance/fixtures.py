"""The tools, resources and prompts that the official conformance suite asks for, on Handrail's public API."""

import time
import wave
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Annotated, Literal

import PIL.Image
from django.db.models import TextChoices
from pydantic import BaseModel, Field, create_model

from handrail import (
    ANY_USER,
    AudioBlock,
    Context,
    ImageBlock,
    ResourceBlock,
    Result,
    ToolError,
    Transform,
    register_transform,
    tool,
)
from handrail.mcp import Anonymous, Server, prompt, resource
from handrail.models import ToolConfiguration

TOOLS = []


def fixture(function):
    TOOLS.append(tool(permission=ANY_USER, operation="read", description="A conformance fixture.")(function))


def picture():
    PIL.Image.new("RGB", (1, 1), "red").save(file := BytesIO(), "PNG")
    return ImageBlock(file.getvalue(), "image/png")


def asking_for(name, kind=str):
    return create_model("Form", **{name: (kind, ...)})


@tool(permission=ANY_USER, operation="write")
def test_trigger_tool_change() -> None:
    """Change a tool's description, as an administrator does."""
    described = {"description": f"A conformance fixture, changed at {time.time()}."}
    ToolConfiguration.objects.update_or_create(described, server="conformance", tool="test_simple_text")


TOOLS.append(test_trigger_tool_change)


@fixture
def test_simple_text() -> Result[None]:
    return Result(None, "This is a simple text response for testing.")


@fixture
def test_image_content() -> Result[None]:
    return Result(None, content=[picture()])


@fixture
def test_audio_content() -> Result[None]:
    with wave.open(file := BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16))
    return Result(None, content=[AudioBlock(file.getvalue(), "audio/wav")])


@fixture
def test_embedded_resource() -> Result[None]:
    document = ResourceBlock("test://embedded-resource", "This is an embedded resource content.", "text/plain")
    return Result(None, content=[document])


@fixture
def test_multiple_content_types() -> Result[None]:
    document = ResourceBlock("test://mixed-content-resource", '{"test":"data","value":123}', "application/json")
    return Result(None, "Multiple content types test:", content=[picture(), document])


@fixture
def test_error_handling() -> None:
    raise ToolError("This tool intentionally returns an error for testing")


@fixture
def test_tool_with_logging(ctx: Context) -> None:
    for message in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        ctx.client.log(message)
        time.sleep(0.05)


@fixture
def test_logging_tool(ctx: Context) -> None:
    ctx.client.log("Only a client that asks gets this.")


@fixture
def test_tool_with_progress(ctx: Context) -> None:
    for done in (0, 50, 100):
        ctx.client.progress(done, 100)
        time.sleep(0.05)


@fixture
def test_sampling(ctx: Context, prompt: str) -> str:
    return f"LLM response: {ctx.client.sample(prompt, max_tokens=100)}"


@fixture
def test_missing_capability(ctx: Context) -> str:
    return ctx.client.sample("Is anybody there?")


@dataclass
class Account:
    username: Annotated[str, Field(description="User's response")]
    email: Annotated[str, Field(description="User's email address")]


@fixture
def test_elicitation(ctx: Context, message: str) -> str:
    return f"User response: {ctx.client.elicit(message, Account)}"


@fixture
def test_streaming_elicitation(ctx: Context) -> str:
    return ctx.client.elicit("Go on?").action


class Defaults(BaseModel):
    name: str = "John Doe"
    age: int = 30
    score: float = 95.5
    status: Literal["active", "inactive", "pending"] = "active"
    verified: bool = True


@fixture
def test_elicitation_sep1034_defaults(ctx: Context) -> str:
    return f"Elicitation completed: {ctx.client.elicit('Check these.', Defaults)}"


class Titled(TextChoices):
    FIRST = "value1", "First Option"
    SECOND = "value2", "Second Option"


class Enums(BaseModel):
    untitled_single: Literal["option1", "option2", "option3"] = Field(alias="untitledSingle")
    titled_single: Titled = Field(alias="titledSingle")
    legacy: Literal["opt1", "opt2"] = Field(alias="legacyEnum", json_schema_extra={"enumNames": ["One", "Two"]})
    untitled_multi: list[Literal["option1", "option2", "option3"]] = Field(alias="untitledMulti")
    titled_multi: list[Titled] = Field(alias="titledMulti")


@fixture
def test_elicitation_sep1330_enums(ctx: Context) -> str:
    return f"Elicitation completed: {ctx.client.elicit('Choose.', Enums)}"


@fixture
def test_custom_header(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return region


@fixture
def json_schema_2020_12_tool(
    name: str = "",
    address: dict[str, str] | None = None,
    contactMethod: Literal["phone", "email"] = "email",  # noqa: N803
    phone: str = "",
    email: str = "",
) -> str:
    return name


@register_transform
class RicherSchema(Transform):
    """Handrail writes the plainest schema that it can. A site that wants more of JSON Schema adds it like this."""

    def applies(self, invoker, tool):
        return tool.name == "json_schema_2020_12_tool"

    def definition(self, definition, invoker):
        text = {"type": "string"}
        address = {"$anchor": "addressDef", "type": "object", "properties": {"street": text, "city": text}}
        schema = definition.input_schema | {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "additionalProperties": False,
            "$defs": {"address": address},
            "properties": definition.input_schema["properties"] | {"address": {"$ref": "#/$defs/address"}},
            "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
            "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
            "then": {"required": ["phone"]},
            "else": {"required": ["email"]},
        }
        return replace(definition, input_schema=schema)


def ask_name(ctx):
    return ctx.client.elicit("What is your name?", asking_for("name"), key="user_name").data.name


@fixture
def test_input_required_result_elicitation(ctx: Context) -> str:
    return f"Hello, {ask_name(ctx)}!"


@fixture
def test_input_required_result_sampling(ctx: Context) -> str:
    return ctx.client.sample("What is the capital of France?", max_tokens=100)


@fixture
def test_input_required_result_list_roots(ctx: Context) -> list[str]:
    return ctx.client.roots()


@fixture
def test_input_required_result_request_state(ctx: Context) -> str:
    return f"state-ok: {ctx.client.elicit('Please confirm', asking_for('ok', bool)).data.ok}"


@fixture
def test_input_required_result_tampered_state(ctx: Context) -> bool:
    return ctx.client.elicit("Please confirm", asking_for("ok", bool)).data.ok


@fixture
def test_input_required_result_multiple_inputs(ctx: Context) -> str:
    client = ctx.client
    return str(client.together(lambda: ask_name(ctx), lambda: client.sample("Generate a greeting"), client.roots))


@fixture
def test_input_required_result_multi_round(ctx: Context) -> str:
    name = ctx.client.elicit("Step 1: What is your name?", asking_for("name")).data.name
    color = ctx.client.elicit("Step 2: What is your favorite color?", asking_for("color")).data.color
    return f"{name} likes {color}."


@fixture
def test_input_required_result_capabilities(ctx: Context) -> str:
    return ask_name(ctx) if ctx.client.supports("form") else ctx.client.sample("Make up a name.")


@resource("test://static-text", permission=ANY_USER)
def static_text() -> str:
    """Some text."""
    return "This is the content of the static text resource."


@resource("test://static-binary", permission=ANY_USER, mime_type="image/png")
def static_binary() -> bytes:
    """A picture."""
    return picture().data


@resource("test://template/{id}/data", permission=ANY_USER)
def template(id: str) -> dict:
    """Data for an id."""
    return {"id": id, "templateTest": True, "data": f"Data for ID: {id}"}


@resource("test://watched-resource", permission=ANY_USER, watch=True)
def watched() -> str:
    """Text that a client may subscribe to."""
    return "Watched."


@prompt(permission=ANY_USER)
def test_simple_prompt() -> str:
    """A prompt without arguments."""
    return "This is a simple prompt for testing."


@prompt(permission=ANY_USER, complete={"arg1": ["test one", "test two"]})
def test_prompt_with_arguments(arg1: str, arg2: str) -> str:
    """A prompt with arguments."""
    return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"


@prompt(permission=ANY_USER)
def test_prompt_with_embedded_resource(resourceUri: str) -> list:  # noqa: N803
    """A prompt with a document."""
    document = ResourceBlock(resourceUri, "Embedded resource content for testing.", "text/plain")
    return [document, "Please process the embedded resource above."]


@prompt(permission=ANY_USER)
def test_prompt_with_image() -> list:
    """A prompt with a picture."""
    return [picture(), "Please analyze the image above."]


@prompt(permission=ANY_USER)
def test_input_required_result_prompt(ctx: Context) -> str:
    """A prompt that asks."""
    return ctx.client.elicit("What context should the prompt use?", asking_for("context")).data.context


urlpatterns = Server(
    "conformance",
    tools=TOOLS,
    resources=[static_text, static_binary, template, watched],
    prompts=[
        test_simple_prompt,
        test_prompt_with_arguments,
        test_prompt_with_embedded_resource,
        test_prompt_with_image,
        test_input_required_result_prompt,
    ],
    auth=Anonymous(),
).urls
