"""This package defines tools and runs them. Nothing here knows a table, a handle or MCP."""

from handrail.exceptions import AccessError, CallError, DefinitionError, InputError, Problem, ToolError
from handrail.tools.base import ENTITIES_AS_HANDLES, PYTHON, Invoker
from handrail.tools.client import Answer, Client, Message
from handrail.tools.context import Caller, Context
from handrail.tools.icons import Icon
from handrail.tools.permissions import ANY_USER, Permission
from handrail.tools.pipeline import execute
from handrail.tools.registry import registry
from handrail.tools.results import AudioBlock, Block, Failure, ImageBlock, LinkBlock, Outcome, ResourceBlock, Result
from handrail.tools.schema.signatures import Definition
from handrail.tools.tool import Tool, tool
from handrail.tools.transforms import Transform, register_transform, unregister_transform

__all__ = [
    "ANY_USER",
    "ENTITIES_AS_HANDLES",
    "PYTHON",
    "AccessError",
    "Answer",
    "AudioBlock",
    "Block",
    "CallError",
    "Caller",
    "Client",
    "Context",
    "Definition",
    "DefinitionError",
    "Failure",
    "Icon",
    "ImageBlock",
    "InputError",
    "Invoker",
    "LinkBlock",
    "Message",
    "Outcome",
    "Permission",
    "Problem",
    "ResourceBlock",
    "Result",
    "Tool",
    "ToolError",
    "Transform",
    "execute",
    "register_transform",
    "registry",
    "tool",
    "unregister_transform",
]
