"""Which buttons a page shows."""

from handrail.tools import Context, Tool


def is_offered(ctx: Context, tool: Tool) -> bool:
    """Whether the caller's catalogue has this tool, and they may call it."""
    return tool.name in ctx.caller.tools and ctx.caller.tools[tool.name].permits(ctx)
