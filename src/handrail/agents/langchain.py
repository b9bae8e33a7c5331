"""This module offers tools to LangChain."""

from typing import Any, Unpack

from asgiref.sync import sync_to_async
from pydantic import Field

from handrail.agents.dialects import Dialect
from handrail.agents.toolbox import Options, Toolbox, Tools, base64_of, content_of
from handrail.tools import Outcome

try:
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import BaseTool
except ImportError as error:
    raise ImportError('This needs LangChain. Run: pip install "django-handrail[langchain]"') from error


class HandrailTool(BaseTool):
    """This answers a tool call with a ``ToolMessage`` whose ``artifact`` is the result's metadata."""

    toolbox: Toolbox = Field(exclude=True, repr=False)
    call_id: str | None = None

    # LangChain keeps the call's id from _run, and has no other way to give a failed call an artifact.
    def run(self, *args: Any, tool_call_id: str | None = None, **kwargs: Any) -> Any:
        bound = self.model_copy(update={"call_id": tool_call_id})
        return BaseTool.run(bound, *args, tool_call_id=tool_call_id, **kwargs)

    async def arun(self, *args: Any, tool_call_id: str | None = None, **kwargs: Any) -> Any:
        bound = self.model_copy(update={"call_id": tool_call_id})
        return await BaseTool.arun(bound, *args, tool_call_id=tool_call_id, **kwargs)

    def _run(self, /, **arguments: Any) -> Any:
        return self._answer(self.toolbox.call(self.name, arguments))

    async def _arun(self, /, **arguments: Any) -> Any:
        return self._answer(await self.toolbox.acall(self.name, arguments))

    def _answer(self, outcome: Outcome) -> Any:
        content: Any = content_of(
            outcome,
            lambda text: {"type": "text", "text": text},
            lambda image: {"type": "image", "base64": base64_of(image), "mime_type": image.mime_type},
        )
        if self.call_id is None:
            return content
        status = "success" if outcome.ok else "error"
        return ToolMessage(content, tool_call_id=self.call_id, name=self.name, status=status, artifact=outcome.meta)


def get_tools(user: Any, tools: Tools, *, dialect: Dialect = "plain", **options: Unpack[Options]) -> list[BaseTool]:
    """Return the tools that ``user`` may call now, acting as that user."""
    toolbox = Toolbox(user, tools, dialect=dialect, **options)
    return [
        HandrailTool(
            name=definition.name,
            description=definition.description,
            args_schema=definition.input_schema,
            metadata=dict(tool.meta or {}) or None,
            toolbox=toolbox,
        )
        for tool, definition in toolbox.offers()
    ]


aget_tools = sync_to_async(get_tools)
