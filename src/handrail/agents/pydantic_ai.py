"""This module offers tools to Pydantic AI."""

from typing import Any, Unpack

from asgiref.sync import sync_to_async
from pydantic_core import SchemaValidator, core_schema

from handrail.agents.dialects import Dialect
from handrail.agents.toolbox import Options, Toolbox, Tools, content_of
from handrail.db.connections import recycled_connections
from handrail.tools import Failure
from handrail.tools.results import as_text, reply_parts

try:
    from pydantic_ai import BinaryContent, ModelRetry, RunContext, ToolDefinition, ToolFailed, ToolReturn
    from pydantic_ai.tools import ToolAnnotations
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
except ImportError as error:
    raise ImportError('This needs Pydantic AI. Run: pip install "django-handrail[pydantic-ai]"') from error

# The pipeline validates, so that every caller gets the same coercions and messages.
_ANYTHING = SchemaValidator(core_schema.any_schema())


class HandrailToolset(AbstractToolset[Any]):
    """This toolset acts as ``user``, which may be a synchronous function of the ``RunContext``."""

    def __init__(
        self, user: Any, tools: Tools, *, id: str | None = None, dialect: Dialect = "plain", **options: Unpack[Options]
    ) -> None:
        self._id = id
        self._user = user
        self._toolbox = Toolbox(user, tools, dialect=dialect, **options)

    @property
    def id(self) -> str | None:
        return self._id

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        toolbox = await self._toolbox_for(ctx)
        offered = {}
        for tool, definition in await sync_to_async(toolbox.offers)():
            declared = ToolDefinition(
                name=definition.name,
                description=definition.description,
                parameters_json_schema=definition.input_schema,
                strict=toolbox.dialect == "strict",
                metadata=dict(tool.meta) if tool.meta else None,
                annotations=ToolAnnotations(
                    read_only=tool.operation == "read",
                    destructive=tool.destructive,
                    idempotent=tool.idempotent,
                    open_world=tool.open_world,
                ),
            )
            offered[tool.name] = ToolsetTool(
                toolset=self, tool_def=declared, max_retries=ctx.max_retries, args_validator=_ANYTHING
            )
        return offered

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> ToolReturn[Any]:
        outcome = await (await self._toolbox_for(ctx)).acall(name, tool_args)
        if isinstance(outcome, Failure):
            raise (ModelRetry if outcome.category == "input" else ToolFailed)(as_text(reply_parts(outcome)))
        content: Any = content_of(outcome, str, lambda image: BinaryContent(image.data, media_type=image.mime_type))
        return ToolReturn(content, metadata=outcome.meta)

    async def _toolbox_for(self, ctx: RunContext[Any]) -> Toolbox:
        if not callable(self._user):
            return self._toolbox
        return self._toolbox.acting_as(await sync_to_async(recycled_connections()(self._user))(ctx))
