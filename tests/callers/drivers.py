"""Each caller behind one interface: a function of a tool's name and arguments that says what came back."""

import asyncio
import io
import json
from contextlib import suppress
from dataclasses import dataclass, field

from anthropic.types import ToolUseBlock
from django.core.management import CommandError, call_command
from google.genai import types
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from openai.types.chat import ChatCompletionMessageFunctionToolCall
from openai.types.responses import ResponseFunctionToolCall
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from handrail import testing
from handrail.agents import AnthropicTools, GeminiTools, OpenAIChatTools, OpenAIResponsesTools
from handrail.agents.langchain import get_tools
from handrail.agents.pydantic_ai import HandrailToolset
from handrail.tools import registry
from tests.agents.constrained import written
from tests.callers.offers import TOOLS, server
from tests.mcp.clients import over_http
from tests.wire import WIRE


@dataclass
class Seen:
    ok: bool
    text: str
    """All that a model would read. Its last line is JSON."""
    meta: dict | None = field(default=None)

    @property
    def data(self):
        return json.loads(self.text.rpartition("\n")[2])


def joined(content):
    if isinstance(content, str):
        return content
    texts = [block.get("text") if isinstance(block, dict) else block for block in content]
    return "\n".join(text for text in texts if isinstance(text, str))


def python(user, name, arguments):
    outcome = registry[name].run(user, arguments, invoker=WIRE)
    notes, data = (outcome.hints, outcome.outputs) if outcome.ok else ((), outcome.details())
    return Seen(outcome.ok, "\n".join([outcome.message, *notes, json.dumps(data)]), outcome.meta)


def mcp(url, token, name, arguments):
    async def call():
        async with over_http(url, token) as client:
            return await client.call_tool(name, arguments)

    result = asyncio.run(call())
    return Seen(not result.is_error, joined([block.model_dump() for block in result.content]), result.meta)


def testing_client(user, name, arguments):
    reply = testing.Client(server, user).call(name, arguments)
    return Seen(reply.ok, joined(reply.result["content"]), reply.meta)


def command_line(user, name, arguments):
    out = io.StringIO()
    with suppress(CommandError):
        call_command(
            "handrail", "call", name, f"--user={user}", "--format=json", "--json", json.dumps(arguments), stdout=out
        )
    got = json.loads(out.getvalue())
    message, meta = got.pop("message"), got.pop("meta")
    return Seen(got["ok"], "\n".join([message, *got.get("hints", ()), json.dumps(got.get("outputs", got))]), meta)


def openai_chat(user, name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    reply = OpenAIChatTools(user, TOOLS).reply(
        ChatCompletionMessageFunctionToolCall(id="c1", type="function", function=function)
    )
    assert reply.message["tool_call_id"] == "c1"
    return Seen(reply.outcome.ok, reply.message["content"], reply.outcome.meta)


def openai_strict(user, name, arguments):
    tools = OpenAIResponsesTools(user, TOOLS, strict=True)
    [schema] = [one["parameters"] for one in tools.definitions() if one["name"] == name]
    text = json.dumps(written(arguments, schema))
    reply = tools.reply(
        ResponseFunctionToolCall(call_id="c1", id="f1", type="function_call", name=name, arguments=text)
    )
    assert reply.message["call_id"] == "c1"
    return Seen(reply.outcome.ok, joined(reply.message["output"]), reply.outcome.meta)


def anthropic(user, name, arguments):
    reply = AnthropicTools(user, TOOLS).reply(ToolUseBlock(id="c1", type="tool_use", name=name, input=arguments))
    assert reply.message["tool_use_id"] == "c1"
    return Seen(not reply.message["is_error"], joined(reply.message["content"]), reply.outcome.meta)


def gemini(user, name, arguments):
    tools = GeminiTools(user, TOOLS)
    [declared] = [one for one in tools.definitions()[0]["function_declarations"] if one["name"] == name]
    args = written(arguments, declared["parameters"]) if "parameters" in declared else None
    reply = tools.reply(types.FunctionCall(id="c1", name=name, args=args))
    response = types.Part.model_validate(reply.message).function_response
    assert (response.id, response.name) == ("c1", name)
    [(key, text)] = response.response.items()
    return Seen(key == "output", text, reply.outcome.meta)


def scripted_agent(toolset, *turns, **options):
    """A Pydantic AI agent whose model makes each turn's calls, given as (name, arguments), and then stops."""
    waiting = list(turns)

    def model(messages, info):
        return ModelResponse([ToolCallPart(*call) for call in waiting.pop(0)] if waiting else [TextPart("Done.")])

    return Agent(FunctionModel(model), toolsets=[toolset], **options)


def tool_parts(run):
    return [part for message in run.all_messages() for part in message.parts if part.part_kind == "tool-return"]


def pydantic_ai(user, name, arguments):
    [part] = tool_parts(asyncio.run(scripted_agent(HandrailToolset(user, TOOLS), [(name, arguments)]).run("Go.")))
    return Seen(is_success(part), joined(part.content), part.metadata)


def is_success(part):
    return part.outcome == "success"


class ScriptedChat(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def scripted_chat(*turns):
    calls = [[{"name": name, "args": args, "id": f"c{n}"} for n, (name, args) in enumerate(turn)] for turn in turns]
    return ScriptedChat(messages=iter([*(AIMessage("", tool_calls=turn) for turn in calls), AIMessage("Done.")]))


def tool_messages(state):
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def langchain(user, name, arguments):
    agent = create_agent(scripted_chat([(name, arguments)]), get_tools(user, TOOLS))
    [message] = tool_messages(agent.invoke({"messages": ["Go."]}))
    assert message.tool_call_id == "c0"
    return Seen(message.status == "success", joined(message.content), message.artifact)


IN_PROCESS = {
    driver.__name__: driver
    for driver in (
        *(python, testing_client, command_line),
        *(openai_chat, openai_strict, anthropic, gemini, pydantic_ai, langchain),
    )
}
