"""These classes convert definitions, calls and replies to each provider's function calling format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, Unpack

from asgiref.sync import sync_to_async
from pydantic import BaseModel

from handrail.agents.toolbox import Arguments, Options, Toolbox, Tools, base64_of, content_of, text_of
from handrail.tools import Definition, Outcome

Json: TypeAlias = dict[str, Any]
Call: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Reply:
    """``message`` goes back to the model. ``outcome`` is for the site, and it alone has the result's ``meta``."""

    message: Json
    outcome: Outcome


class FunctionCalling(Toolbox, ABC):
    """A subclass converts to and from one provider's format."""

    _id_key = "id"

    def definitions(self) -> list[Json]:
        """Return the request's ``tools``: those that the user may call now."""
        return [self._define(definition) for definition in self.available()]

    def reply(self, call: BaseModel | Call) -> Reply:
        """Run one call from the model's response, given as the provider's own object or as its JSON."""
        fields = call.model_dump() if isinstance(call, BaseModel) else call
        # This is checked first, because a write that has taken effect must not lose its reply.
        if not fields.get(key := self._id_key):
            raise TypeError(f"{type(self).__name__}.reply takes a whole function call, and this one has no {key}.")
        outcome = self.call(*self._read(fields))
        return Reply(self._answer(fields, outcome), outcome)

    async def adefinitions(self) -> list[Json]:
        return await sync_to_async(self.definitions)()

    async def areply(self, call: BaseModel | Call) -> Reply:
        return await sync_to_async(self.reply)(call)

    @abstractmethod
    def _define(self, definition: Definition) -> Json: ...

    @abstractmethod
    def _read(self, call: Call) -> tuple[str, Arguments]: ...

    @abstractmethod
    def _answer(self, call: Call, outcome: Outcome) -> Json: ...


class _OpenAI(FunctionCalling):
    """OpenAI's two APIs share this."""

    _provider = "OpenAI"

    def __init__(self, user: Any, tools: Tools, *, strict: bool = False, **options: Unpack[Options]) -> None:
        super().__init__(user, tools, dialect="strict" if strict else "plain", **options)

    def _function(self, definition: Definition) -> Json:
        # The Responses API makes a function strict unless it says otherwise.
        return _named(definition) | {"parameters": definition.input_schema, "strict": self.dialect == "strict"}


class OpenAIChatTools(_OpenAI):
    """In the Chat Completions API, a call is an item of ``message.tool_calls``, and its reply a message."""

    def _define(self, definition: Definition) -> Json:
        return {"type": "function", "function": self._function(definition)}

    def _read(self, call: Call) -> tuple[str, Arguments]:
        return call["function"]["name"], call["function"].get("arguments")

    def _answer(self, call: Call, outcome: Outcome) -> Json:
        return {"role": "tool", "tool_call_id": call["id"], "content": text_of(outcome)}


class OpenAIResponsesTools(_OpenAI):
    """In the Responses API, a call is a ``function_call`` item of the output, and its reply an input item."""

    _id_key = "call_id"

    def _define(self, definition: Definition) -> Json:
        return {"type": "function", **self._function(definition)}

    def _read(self, call: Call) -> tuple[str, Arguments]:
        return call["name"], call.get("arguments")

    def _answer(self, call: Call, outcome: Outcome) -> Json:
        output = content_of(
            outcome,
            lambda text: {"type": "input_text", "text": text},
            lambda image: {"type": "input_image", "image_url": f"data:{image.mime_type};base64,{base64_of(image)}"},
        )
        return {"type": "function_call_output", "call_id": call["call_id"], "output": output}


class AnthropicTools(FunctionCalling):
    """In the Messages API, a call is a ``tool_use`` block, and its reply a block of the next user message."""

    def __init__(self, user: Any, tools: Tools, **options: Unpack[Options]) -> None:
        super().__init__(user, tools, dialect="plain", **options)

    def _define(self, definition: Definition) -> Json:
        return _named(definition) | {"input_schema": definition.input_schema}

    def _read(self, call: Call) -> tuple[str, Arguments]:
        return call["name"], call["input"]

    def _answer(self, call: Call, outcome: Outcome) -> Json:
        content: str | list[Json] = content_of(
            outcome,
            lambda text: {"type": "text", "text": text},
            lambda image: {
                "type": "image",
                "source": {"type": "base64", "media_type": image.mime_type, "data": base64_of(image)},
            },
        )
        return {"type": "tool_result", "tool_use_id": call["id"], "content": content, "is_error": not outcome.ok}


class GeminiTools(FunctionCalling):
    """In ``generate_content``, a call is a ``function_call``, and its reply a part of the next user turn."""

    _id_key = "name"

    def __init__(self, user: Any, tools: Tools, **options: Unpack[Options]) -> None:
        super().__init__(user, tools, dialect="gemini", **options)

    def definitions(self) -> list[Json]:
        declarations = super().definitions()
        return [{"function_declarations": declarations}] if declarations else []

    def _define(self, definition: Definition) -> Json:
        schema = definition.input_schema
        return _named(definition) | ({"parameters": schema} if schema["properties"] else {})

    def _read(self, call: Call) -> tuple[str, Arguments]:
        return call["name"], call.get("args")

    def _answer(self, call: Call, outcome: Outcome) -> Json:
        response = {"name": call["name"], "response": {"output" if outcome.ok else "error": text_of(outcome)}}
        return {"function_response": response | ({"id": call["id"]} if call.get("id") else {})}


def _named(definition: Definition) -> Json:
    return {"name": definition.name, "description": definition.description}
